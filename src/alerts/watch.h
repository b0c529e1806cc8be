/* Makes warnings of what is otherwise found only by asking: work that has stalled, and volumes that
 * fill up or that their drivers call abnormal. Each is told once, and once more when it is over.
 * It takes a timer, so it runs only for --on-event. */
#pragma once

#include "view/report.h"

#define WATCH_STALLS_EVERY_MS 5000
#define WATCH_VOLUMES_EVERY_MS 60000
/* An outage must not push all else out of the history. The others are told in later rounds. */
#define WATCH_MAX_NEWS_PER_ROUND 20
/* A nearly full volume has to get this far below the mark, or it would warn at each wobble. */
#define WATCH_RELIEF_PERCENT 5

struct watch;

/* The sources are copied. */
struct watch *watch_new(const struct report_sources *sources);
void watch_stop(struct watch *watch);
void watch_free(struct watch *watch);
