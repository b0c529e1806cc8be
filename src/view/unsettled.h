/* All that is not settled, for the status. */
#pragma once

#include <jansson.h>

#include "loop/workqueue.h"

/* The rest are only counted, which keeps the reply quick when much is going on. */
#define STATUS_MAX_LISTED 200
#define STATUS_BRIEF_LISTED 20

void view_add_unsettled(json_t *status, struct workboard *board, unsigned int max_listed);
