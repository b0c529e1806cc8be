/* The fairness rule of the queue for devices. It has no I/O and no clock.
 *
 * The queue is served from its head, oldest first. A workload gets all that it needs or nothing.
 * One that must wait holds back, from those behind it, the devices that it would get once others
 * release them. So small requests cannot starve a large one, and yet pass it for devices that it
 * has no use for. */
#pragma once

#include "device/allocate/allocator.h"

enum draft_fact {
	DRAFT_NOT_MADE,
	DRAFT_SOUND,
	DRAFT_FULL,   /* a shared resource claim cannot be joined yet */
	DRAFT_FAULTY, /* such as by a class that has been deleted */
};

struct search_fact {
	bool made;
	enum verdict verdict;
};

/* What has been found out about one workload, in this serving of the queue. */
struct queue_turn {
	bool same_as_turned_down; /* an older one wants the same, and did not get it */
	enum draft_fact draft;
	struct search_fact now;  /* among the devices that are free and not held back */
	struct search_fact ever; /* among those that are taken as well */
};

enum queue_step {
	QUEUE_STEP_DRAFT,
	QUEUE_STEP_SEARCH,
	QUEUE_STEP_HOLD_BACK, /* makes the search `ever` */

	/* These end the turn. */
	QUEUE_STEP_GRANT,
	QUEUE_STEP_WAIT,
	QUEUE_STEP_WAIT_ALIKE,
	QUEUE_STEP_REFUSE,  /* a waiting user is told no, though the workload keeps its place */
	QUEUE_STEP_GIVE_UP, /* likewise, for a search that is too large */
};

/* Whether a workload that enters the queue goes before one that is in it. Age is counted from the
 * workload's creation, so neither a restart nor a lost commit costs it its place. */
bool queue_goes_before(int64_t entering_created_ms, int64_t queued_created_ms);
enum queue_step queue_next_step(const struct queue_turn *turn);
