/* The planner for one workload's devices. It has no I/O and no clock.
 *
 * A workload queues until the allocator grants it all that it needs, stores that in one
 * transaction, waits for its claims to be prepared, and gets its alias. It leaves in the opposite
 * order, so that the alias never leads to a device that has become someone else's. Once it has
 * begun to leave it finishes, even if it is wanted again. */
#pragma once

#include <stdbool.h>

#include "device/resource_claim_plan.h"

enum device_phase {
	DEVICES_GONE,      /* nothing is wanted and nothing may be left to unprepare */
	DEVICES_WAITING,   /* in the queue, holding nothing */
	DEVICES_ALLOCATED, /* its own, on disk, but not certainly prepared */
	DEVICES_READY,
	DEVICES_RELEASING,
};

enum alias_fact {
	ALIAS_ABSENT,
	ALIAS_UNCERTAIN,
	ALIAS_WRITTEN,
};

struct consumer_state {
	/* One that is neither wanted nor leaving was found in the store and not yet announced. */
	bool wanted;
	bool confirmed;
	bool leaving;
	bool forced;

	unsigned int resource_claims_needed;
	unsigned int resource_claims_held; /* stored with a reservation for it */
	bool resource_claims_ready;
	bool binding_failed; /* on a claim that it holds: see device/allocate/binding.h */
	bool granted;        /* devices are set aside for it, in memory only */
	bool should_ask;     /* a device plugin might prefer others */
	enum alias_fact alias;
};

enum consumer_step {
	CONSUMER_STEP_NONE,
	CONSUMER_STEP_QUEUE,
	CONSUMER_STEP_ASK,
	CONSUMER_STEP_STORE,
	CONSUMER_STEP_WRITE_ALIAS,
	CONSUMER_STEP_START_OVER, /* it holds only some of its claims: leave, then queue again */
	CONSUMER_STEP_REBIND,     /* likewise, since a binding has failed */
	CONSUMER_STEP_RETURN_GRANT,
	CONSUMER_STEP_REMOVE_ALIAS,
	CONSUMER_STEP_FINISH_LEAVING,
};

void consumer_note_wanted(struct consumer_state *state);
void consumer_note_confirmed(struct consumer_state *state);
void consumer_note_unwanted(struct consumer_state *state);
/* A stored claim has come to be reserved for it, or is found so at a start, which is `restored`.
 * `loaded` says that every stored workload has been announced. */
void consumer_note_reserved(struct consumer_state *state, bool restored, bool loaded);
void consumer_note_loaded(struct consumer_state *state);

enum consumer_step consumer_next_step(const struct consumer_state *state);
void consumer_step_began(struct consumer_state *state, enum consumer_step step);
/* An ASK is done if it was the last and there is advice; a STORE that lost to another writer is
 * STEP_NOT_SENT. If this clears `granted`, the runner gives the grant back. */
void consumer_step_ended(struct consumer_state *state, enum consumer_step step,
			 enum step_outcome outcome);
enum device_phase consumer_phase(const struct consumer_state *state);

/* Counts the workload among the consumers of a claim that is reserved for it. */
void consumer_count(const struct consumer_state *state, struct consumer_counts *counts);
/* Whether its reservations may go. */
bool consumer_has_let_go(const struct consumer_state *state);
