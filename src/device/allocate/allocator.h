/* The search for devices. It knows nothing of selectors, health or claims: each need comes with
 * the devices that would do. No I/O. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "device/cel/quantity.h"

/* A step is one look at one device; this many take some tens of milliseconds. */
#define ALLOCATOR_MAX_STEPS 2000000

/* Something that several devices draw on, such as the memory of a GPU that can be partitioned; or
 * a capacity that the shares of one device draw on. */
struct counter {
	quantity_t capacity;
	quantity_t used;  /* by the devices that are allocated */
	quantity_t held;  /* of a capacity, for requests that wait */
	quantity_t drawn; /* the search's own */
	uint64_t held_in; /* see inventory_hold_back */
};

struct draw {
	struct counter *counter;
	quantity_t amount;
};

/* What the search sees of a device. */
struct candidate {
	/* By "domain/name": a vector of its values, not empty and with none twice. Equal text means
	 * equal type and value. */
	GHashTable *attributes;
	GPtrArray *draws;   /* of struct draw, no counter twice; or NULL */
	bool shareable;     /* several needs can have it, each of them once */
	bool drawing;       /* it is allocated, so its draws are in `used` */
	struct need *owner; /* the search's own */
	guint users;        /* the search's own */
};

/* Every device chosen under it has the attribute. Either some value is common to all of them, or
 * no value is common to any two. */
struct constraint {
	const char *attribute;
	bool distinct;
	GHashTable *counts; /* the search's own: how many of its devices have each value */
	guint devices;      /* the search's own */
};

struct option {
	GPtrArray *candidates; /* of struct candidate, the most wanted first */
	guint count;
	GPtrArray *constraints; /* of struct constraint, which options may share; or NULL */
	GHashTable
		*shares; /* by shareable candidate: its draws on that one's capacities; or NULL */
	bool admin; /* it draws nothing, and keeps a device only from the rest of its own claim */
};

struct need {
	GPtrArray *options; /* of struct option, the most wanted first */
	const void
		*admin_claim; /* the same for all needs of a claim with an admin option; or NULL */
	/* The answer. The caller provides the empty array. */
	struct option *chosen;
	GPtrArray *devices;
	int64_t visited; /* the search's own */
};

enum verdict {
	VERDICT_FOUND,
	VERDICT_IMPOSSIBLE,
	VERDICT_GAVE_UP,
};

/* Meets every need, with no device twice unless it may be. Of all answers it finds one with the
 * earliest option for the first need, then for the second, and so on. With `all_free`, counters
 * count as unused. The fields marked as the search's own must be zero, and are again afterwards. */
enum verdict allocator_solve(const GPtrArray *needs, bool all_free);
