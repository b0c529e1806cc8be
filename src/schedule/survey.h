/* How a schedule's volumes stand, for schedule/plan.h and for those who show it. */
#pragma once

#include "schedule/plan.h"
#include "volume/service.h"

enum schedule_health {
	SCHEDULE_OK,
	SCHEDULE_FAILED,
	SCHEDULE_OVERDUE,
};

/* It borrows from the catalog, until the loop turns. */
struct schedule_survey {
	GArray *volumes; /* of struct scheduled, sorted by name */
	char *lack;      /* why it has fewer volumes than it should, or NULL */

	enum schedule_health health;
	char *problem;   /* NULL if it is ok */
	int64_t next_ms; /* the wall time at which it could turn overdue */
};

void schedule_survey_take(const struct volume_service *service, const struct schedule *schedule,
			  struct schedule_survey *survey);
void schedule_survey_clear(struct schedule_survey *survey);
typedef struct schedule_survey schedule_survey_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(schedule_survey_t, schedule_survey_clear)

/* The volume of this name, if a schedule can have it. */
const struct volume *schedule_find_volume(const struct catalog *catalog, const char *namespace,
					  const char *name, GError **error);
/* What keeps a volume from being run, completing "waiting for ...". */
char *scheduled_describe_wait(const struct scheduled *one);
