/* What objects.c shares with write.c. */
#pragma once

#include "object/objects.h"

struct objects {
	struct daemon_context *context;
	struct tables *tables;
	/* A record for each kind, by the name of its table. Only its revision counts: a deletion
	 * rewrites it, and so leaves a version behind that outlasts a restart. */
	struct table *markers;
	GPtrArray *collections;
};

struct collection {
	struct objects *objects;
	const struct object_kind *kind;
	struct table *table;
	struct subscription *subscription;
	int64_t version;
	struct broadcast *events; /* NULL until someone subscribes */
};

char *collection_key(const struct collection *collection, const char *namespace, const char *name);
