/* Keeps the cost of freeing directories out of a release. Their names go at once, but the blocks
 * are freed only when the last descriptor is closed, and on a disk with discards each costs as much
 * as a commit. So what is about to be removed is held open, and closed once releases have paused.
 */
#pragma once

#include "loop/loop.h"

struct reclaimer;

/* Descriptors, or -1. One that is open on a removed file also holds the directories above it. */
struct hold {
	int record_fd;
	int mount_point_fd;
};

struct reclaimer *reclaimer_new(struct loop *loop);
/* Then the loop must settle before it is freed. */
void reclaimer_stop(struct reclaimer *reclaimer);
void reclaimer_free(struct reclaimer *reclaimer);

/* An empty hold, which a worker may fill; or NULL if too many are out. */
struct hold *reclaimer_lend(struct reclaimer *reclaimer);
/* Takes NULL. */
void reclaimer_take_back(struct reclaimer *reclaimer, struct hold *hold);
