/* The devices of one pool, as read from its ResourceSlices at one moment. No I/O. */
#pragma once

#include <jansson.h>

#include "device/allocate/allocator.h"
#include "device/allocate/placement.h"
#include "device/cel/value.h"
#include "device/objects.h"

/* A pool remembers what this many sets of selectors match, and then starts afresh. */
#define POOL_MAX_SELECTIONS 256
/* One set of selectors may cost CEL_MAX_COST for a pool, and this much more for each device. */
#define SELECTION_COST_PER_DEVICE 10000

struct device {
	struct candidate candidate; /* first, so that the one converts to the other */
	const struct pool *pool;
	const char *name;
	const json_t *json;
	json_t *taints;               /* its own and those of rules; or NULL */
	GPtrArray *capacities;        /* of struct capacity; or NULL */
	const struct cel_value *view; /* the `device` of a selector */
	const char *obstacle;         /* why it cannot be allocated, completing "it ..."; or NULL */

	/* Kept by the inventory. */
	bool taken; /* so that nobody else can have it, or a share of it */
	bool unhealthy;
	uint64_t held_in;
};

struct pool {
	char *driver;
	char *name;
	GPtrArray *devices;
	GHashTable *by_name;
	const char *obstacle;        /* that of all its devices, if it is incomplete or invalid */
	bool is_here;                /* some slice or device is on this node */
	bool has_binding_conditions; /* on any device */

	json_t *slices; /* which the devices point into */
	GHashTable *counters;
	GHashTable *selections;
	struct cel_arena *arena;
};

/* Whether a ResourceSlice says enough to be filed under a pool. */
bool slice_check(const json_t *slice, GError **error);
const char *slice_driver(const json_t *slice);
const char *slice_pool(const json_t *slice);

/* `slices` is an array of checked slices of one pool, and is not empty. Only those of the highest
 * generation count, and of their devices those that `node` can reach. */
struct pool *pool_new(const json_t *slices, const struct placed_node *node);
void pool_free(struct pool *pool);

void pool_add_taint(struct pool *pool, const struct taint_rule *rule);

/* What some CEL expressions, tried in order, make of a pool. */
struct selection {
	GPtrArray *devices; /* those that pass them all, and those in `failed` */
	GHashTable *failed; /* the set of those on which one cannot be evaluated */
	GError *error;
};

/* Borrowed until the next call. It fails if the expressions cost too much. */
const struct selection *pool_select(struct pool *pool, char *const *expressions, GError **error);
/* Sets the error that put a device in `failed`, and returns false. */
bool device_explain_failure(const struct device *device, char *const *expressions, GError **error);
