/* The planner for one allocated resource claim. It has no I/O and no clock.
 *
 * The stored allocation is the intent: it names the drivers and the workloads before any driver
 * hears of the claim, and it goes only when every driver has certainly unprepared, or is stored as
 * owing that. A claim has one part for each driver, and one step in flight.
 *
 *	UNPREPARED -prepare-> ANSWERED -verify-> VERIFIED -record-> READY
 *	    |  ^                 |
 *	    |  +---unprepare-- BROKEN   (a reboot, CDI names that resolve to nothing, or an
 *	    |                           unprepare that has begun)
 *	    v
 *	UNCERTAIN                       (a failed call, or a restart; either call mends it)
 *
 * BROKEN exists because a driver that has lost its CDI files still remembers the claim, and answers
 * a second prepare from memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum part_fact {
	PART_UNPREPARED,
	PART_UNCERTAIN,
	PART_BROKEN,
	PART_ANSWERED,
	PART_VERIFIED,
	PART_READY,
};

struct resource_claim_part {
	enum part_fact fact;
	bool in_use; /* a workload may have been given its devices since the host started */
	bool redone; /* it has been found broken since it was last ready */
	bool driver_is_up;
	bool held_back; /* by an unprepare that is still owed: see device/debts.h */
};

/* The workloads that the claim is reserved for, counted by what they want. */
struct consumer_counts {
	unsigned int confirmed;
	unsigned int unconfirmed;
	unsigned int leaving;
	bool forced; /* one of those that leave was released by force */
	bool loaded; /* every stored workload has been announced */
};

struct resource_claim_state {
	struct consumer_counts counts;
	struct resource_claim_part *parts;
	size_t part_count;
	bool unbound; /* its binding conditions are not met: see device/allocate/binding.h */
};

enum resource_claim_step_kind {
	RESOURCE_CLAIM_STEP_NONE,
	RESOURCE_CLAIM_STEP_AWAIT_LOAD,
	RESOURCE_CLAIM_STEP_AWAIT_DRIVER,
	RESOURCE_CLAIM_STEP_AWAIT_DEBT,
	RESOURCE_CLAIM_STEP_AWAIT_BINDING,
	RESOURCE_CLAIM_STEP_PREPARE,
	RESOURCE_CLAIM_STEP_VERIFY, /* that the CDI names resolve */
	RESOURCE_CLAIM_STEP_RECORD, /* the driver's answer, and the present boot */
	RESOURCE_CLAIM_STEP_UNPREPARE,
	RESOURCE_CLAIM_STEP_PASS_OVER,  /* leave a debt with a driver that is away */
	RESOURCE_CLAIM_STEP_DROP,       /* the reservations of those who leave, while others stay */
	RESOURCE_CLAIM_STEP_DEALLOCATE, /* and with that the last reservations */
};

struct resource_claim_step {
	enum resource_claim_step_kind kind;
	size_t part;
	bool forced; /* an unprepare that leaves a debt if it fails, and then counts as done */
};

enum step_outcome {
	STEP_DONE,
	STEP_NOT_SENT, /* the driver certainly did nothing */
	STEP_FAILED,
};

/* What is known of a part that is found in the store at a start. */
struct resource_claim_part resource_claim_part_restore(bool same_boot, bool recorded_as_prepared);

/* Call this before each plan, once the consumers have been counted. */
void resource_claim_note_driver(struct resource_claim_state *state, size_t part,
				bool is_device_plugin, bool is_up);

struct resource_claim_step resource_claim_next_step(const struct resource_claim_state *state);
void resource_claim_step_began(struct resource_claim_state *state, struct resource_claim_step step);
void resource_claim_step_ended(struct resource_claim_state *state, struct resource_claim_step step,
			       enum step_outcome outcome);

bool resource_claim_is_ready(const struct resource_claim_state *state);
/* Whether a failed verification would be the last word, with nothing more to try. */
bool resource_claim_part_is_beyond_repair(const struct resource_claim_part *part);
