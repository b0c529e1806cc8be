/* The ResourceSlices that describe the nodes, and the next write that gets them published. Pure. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Kubernetes' limit. */
#define PLAN_DEVICES_PER_SLICE 128

struct slice_write {
	const char *method; /* NULL if all is as it should be */
	char *path;
	json_t *body;
};

/* `nodes` are of struct node; `published` is the array of this driver's slices.
 *
 * A change goes out under a new generation. Until all of that generation's slices are there the
 * pool is incomplete, so berthd never allocates from half of the old list and half of the new. */
struct slice_write plan_next_write(const char *driver, const char *pool, const GPtrArray *nodes,
				   const json_t *published);
void slice_write_clear(struct slice_write *write);
