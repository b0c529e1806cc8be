/* The inside of a request set. request_set.c builds and solves it, request_result.c makes
 * allocations of an answer, and request_explain.c says why there is none. */
#pragma once

#include "device/allocate/request_set.h"

/* From the most to the least available. Up to AVAILABILITY_TAKEN it is only a matter of time. */
enum availability {
	AVAILABILITY_FREE,
	AVAILABILITY_HELD_BACK,
	AVAILABILITY_FULL, /* other shares leave too little of it */
	AVAILABILITY_TAKEN,
	AVAILABILITY_UNHEALTHY,
	AVAILABILITY_TAINTED,
	AVAILABILITY_UNUSABLE,
	AVAILABILITY_AWAY,
	/* These do not match. */
	AVAILABILITY_TOO_SMALL,
	AVAILABILITY_SELECTOR_FAILS,
	AVAILABILITY_COUNT,
};

/* One alternative of a request. */
struct choice {
	struct option option; /* first, so that the one converts to the other */
	const struct alternative *alternative;
	char *name; /* as in a result */
	struct class_meaning meaning;
	char **expressions;
	GPtrArray *matches[AVAILABILITY_COUNT]; /* of struct device */
	guint match_count;
	/* Kubernetes would reach this device, and fail on it, before it had found enough. */
	const struct device *failed_on;
	/* For allocationMode All: a pool that may have more devices than it shows. */
	const struct pool *unsettled;
};

struct requested_resource_claim {
	const struct resource_claim_spec *spec;
	GPtrArray *needs; /* borrowed from the request set */
	struct constraint constraints[RESOURCE_CLAIM_MAX_ITEMS];
};

struct request_set {
	struct inventory *inventory;
	class_lookup_fn *lookup;
	void *data;
	GPtrArray *claims;
	GPtrArray *needs;
};

static inline bool choice_is_possible(const struct choice *choice)
{
	return !choice->unsettled && choice->option.count <= REQUEST_MAX_DEVICES;
}

static inline bool choice_has_enough(const struct choice *choice)
{
	return choice_is_possible(choice) &&
	       choice->matches[AVAILABILITY_FREE]->len >= choice->option.count;
}
