/* Asks the container engines which containers refer to volumes, since they tell nobody when one is
 * removed. */
#pragma once

#include "request/measure.h"

/* As request_measure, if `measures`. Meanwhile it has the engines asked, and gives them
 * USAGE_WAIT_MS. Afterwards the service's name_containers has what they last said. */
struct operation *request_references(const struct volume_service *service, struct mounter *mounter,
				     const char *key, bool is_one, bool measures);
