#pragma once

#include <jansson.h>

#include "schedule/scheduler.h"

enum schedule_detail {
	SCHEDULE_BRIEF,
	SCHEDULE_WITH_VOLUMES,
	SCHEDULE_WITH_COMMANDS, /* and what they printed, which is not for everyone to see */
};

json_t *view_schedule(const struct scheduler *scheduler, const char *key,
		      enum schedule_detail detail);
/* Of a list of struct backup, as a helper gives it. */
json_t *view_backups(const json_t *backups);
/* {"doneBytes", "totalBytes"}, or NULL if the helper is, or moves no data yet. */
json_t *view_transfer(const struct helper *helper);
