/* The capacities of a device, and how much of each a request gets. No I/O. */
#pragma once

#include <jansson.h>

#include "device/allocate/allocator.h"

#define DEVICE_MAX_CAPACITIES 64

struct capacity {
	struct counter counter; /* first, so that the one converts to the other */
	const char *name;       /* as it is published */
	char *full_name;        /* with its domain */
	const json_t *json;
};

/* Of struct capacity, which point into `published`; NULL if there are none. *sound is cleared if
 * one is malformed. */
GPtrArray *capacities_new(const char *driver, json_t *published, bool *sound);

/* What a request takes from every capacity, as a new array of struct draw: the amount that it names
 * in `requests`, rounded up by the capacity's policy; or else the policy's default, or all of it.
 * NULL if the device could not give that even when unused. */
GPtrArray *capacities_draw(const GPtrArray *capacities, const char *driver, json_t *requests);

/* The draws as an allocation states them: a strmap. */
GHashTable *capacities_describe(const GPtrArray *draws);
