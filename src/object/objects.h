/* The store of Kubernetes-shaped objects, in node state. The objects of one kind are a collection.
 * At this edge they are JSON, with apiVersion and kind; never change one that is handed out.
 * Wherever a namespace is asked for, pass NULL for a kind that has none.
 *
 * There is one counter of versions: the store's revision. An object's resourceVersion is the
 * revision that last wrote it, and a list's is that of the latest change to its collection. */
#pragma once

#include "loop/daemon_context.h"
#include "object/kind.h"
#include "store/table.h"

struct objects;
struct collection;

struct objects *objects_new(struct daemon_context *context, struct tables *tables, GError **error);
/* The loop must have settled. */
void objects_free(struct objects *objects);

/* Loads the objects of a kind, which is borrowed. The collection belongs to `objects`. */
struct collection *objects_add(struct objects *objects, const struct object_kind *kind,
			       GError **error);
/* Of struct collection, in the order of adding. */
const GPtrArray *objects_collections(const struct objects *objects);

const struct object_kind *collection_kind(const struct collection *collection);
/* At least 1. It only grows, also over a restart. */
int64_t collection_version(const struct collection *collection);
/* A new object, or ERROR_NOT_FOUND with the nearest name that there is. */
json_t *collection_get(const struct collection *collection, const char *namespace, const char *name,
		       GError **error);
/* A new array, in order of namespace and name. A NULL namespace lists them all. */
json_t *collection_list(const struct collection *collection, const char *namespace);

/*
 * Watching
 */

struct object_event {
	int64_t version;
	json_t *before; /* NULL if the object is new */
	json_t *object; /* at `version`; if it was deleted, as it last was */
	bool deleted;
};

/* The key is the object's, and the detail a struct object_event. */
struct subscription *collection_subscribe(struct collection *collection, broadcast_fn *fn,
					  void *data);

/*
 * For the runner of a typed kind
 */

/* To read and to subscribe to. Its keys are names, or made by name_join. */
struct table *collection_table(const struct collection *collection);
/* The record, borrowed; or an error as from collection_get. */
const void *collection_find(const struct collection *collection, const char *namespace,
			    const char *name, GError **error);
/* Use this for txn_update, so that a deletion has a version too. */
void collection_update(const struct collection *collection, struct txn *txn, const char *key,
		       const void *record);
