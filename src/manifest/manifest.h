/* Documents to requests for berth's API. It does no I/O.
 *
 * A manifest gathers the objects of any number of files: Kubernetes objects, berth's own Plugin,
 * and Nomad volume specifications. It goes on after a mistake, so that one run shows them all. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "manifest/object.h"

#define MANIFEST_MAX_OBJECTS 5000
/* A selector of a few lines can multiply out to a megabyte. */
#define MANIFEST_MAX_TOPOLOGIES 100000

struct manifest {
	GPtrArray *objects; /* struct manifest_object */
	GPtrArray *errors;  /* GError, each starting with a file and line */

	GPtrArray *parts; /* the objects that have gone into drivers */
	char *namespace;
	bool namespace_is_forced;
	GPtrArray *files; /* the documents of each, which the objects point into */
	size_t topologies;
};

/* Objects that name no namespace go into `namespace`. If that is forced, naming another one is a
 * mistake. */
struct manifest *manifest_new(const char *namespace, bool forced);
void manifest_free(struct manifest *manifest);

/* `file` names the text in messages. */
void manifest_add(struct manifest *manifest, const char *file, const char *bytes,
		  size_t size_bytes);

/* For an object that is not skipped after all. */
bool manifest_check_namespace(const struct manifest *manifest, const struct manifest_object *object,
			      GError **error);

/* After the last file, in this order. Between the two, paired objects get their paths. Each does
 * nothing if the manifest has errors, and may add one. */
void manifest_drop_repeats(struct manifest *manifest);
/* So that each object comes after those that it needs. */
void manifest_sort(struct manifest *manifest);
