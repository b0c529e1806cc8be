#include "object/private.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "object/record.h"

static const struct table_spec markers_spec = {"resource-versions", &sent_record_schema,
					       .version = 1};

static void collection_free(void *data)
{
	struct collection *collection = data;
	subscription_free(collection->subscription);
	broadcast_free(collection->events);
	g_free(collection);
}

struct objects *objects_new(struct daemon_context *context, struct tables *tables, GError **error)
{
	struct table *markers = table_new(tables, &markers_spec, error);
	if (!markers)
		return NULL;
	struct objects *objects = g_new(struct objects, 1);
	*objects = (struct objects){context, tables, markers,
				    g_ptr_array_new_with_free_func(collection_free)};
	return objects;
}

void objects_free(struct objects *objects)
{
	if (objects)
		g_ptr_array_unref(objects->collections);
	g_free(objects);
}

static json_t *render(const struct collection *collection, const void *record, int64_t version)
{
	return object_from_record(collection->kind, record, version,
				  collection->objects->context->node);
}

static void on_change(const char *key, const void *detail, void *data)
{
	struct collection *collection = data;
	const struct table_change *change = detail;
	int64_t version = change->after ? table_revision(collection->table, key)
					: table_revision(collection->objects->markers,
							 collection->kind->table);
	collection->version = MAX(collection->version, version);
	if (!collection->events)
		return;

	json_auto_t *before = change->before ? render(collection, change->before, version) : NULL;
	json_auto_t *object = render(collection, change->after ?: change->before, version);
	broadcast_send(collection->events, key,
		       &(struct object_event){version, before, object, !change->after});
}

struct collection *objects_add(struct objects *objects, const struct object_kind *kind,
			       GError **error)
{
	const struct table_spec spec = {kind->table, object_record_schema(kind),
					.version = kind->since};
	struct table *table = table_new(objects->tables, &spec, error);
	if (!table)
		return NULL;

	int64_t version = MAX(1, table_revision(objects->markers, kind->table));
	g_autofree const char **keys = table_keys(table, NULL);
	STRV_FOR_EACH(key, keys) {
		const char *slash = kind->namespaced ? strchr(key, '/') : NULL;
		if (!object_record_is_sound(kind, table_get(table, key), slash ? slash + 1 : key))
			return error_set(error, ERROR_CORRUPT, "the stored %s %s is damaged",
					 kind->name, key);
		version = MAX(version, table_revision(table, key));
	}

	struct collection *collection = g_new(struct collection, 1);
	*collection = (struct collection){
		.objects = objects,
		.kind = kind,
		.table = table,
		.subscription = table_subscribe(table, on_change, collection),
		.version = version,
	};
	g_ptr_array_add(objects->collections, collection);
	return collection;
}

const GPtrArray *objects_collections(const struct objects *objects)
{
	return objects->collections;
}

const struct object_kind *collection_kind(const struct collection *collection)
{
	return collection->kind;
}

int64_t collection_version(const struct collection *collection)
{
	return collection->version;
}

struct table *collection_table(const struct collection *collection)
{
	return collection->table;
}

char *collection_key(const struct collection *collection, const char *namespace, const char *name)
{
	return collection->kind->namespaced ? name_join(namespace, name) : g_strdup(name);
}

const void *collection_find(const struct collection *collection, const char *namespace,
			    const char *name, GError **error)
{
	g_autofree char *key = collection_key(collection, namespace, name);
	const void *record = table_get(collection->table, key);
	if (record || !error)
		return record;

	g_autofree const char **keys = table_keys(collection->table, NULL);
	const char *nearest = text_nearest(key, keys);
	return error_set(error, ERROR_NOT_FOUND, "there is no %s %s%s%s%s", collection->kind->name,
			 key, nearest ? "; did you mean " : "", nearest ?: "", nearest ? "?" : "");
}

json_t *collection_get(const struct collection *collection, const char *namespace, const char *name,
		       GError **error)
{
	g_autofree char *key = collection_key(collection, namespace, name);
	const void *record = collection_find(collection, namespace, name, error);
	return record ? render(collection, record, table_revision(collection->table, key)) : NULL;
}

json_t *collection_list(const struct collection *collection, const char *namespace)
{
	const struct table *table = collection->table;
	g_autofree char *prefix = namespace ? collection_key(collection, namespace, "") : NULL;
	g_autofree const char **keys = table_keys(table, prefix);
	json_t *list = json_array();
	STRV_FOR_EACH(key, keys)
		json_array_append_new(list, render(collection, table_get(table, key),
						   table_revision(table, key)));
	return list;
}

void collection_update(const struct collection *collection, struct txn *txn, const char *key,
		       const void *record)
{
	const struct object_kind *kind = collection->kind;
	const struct table *markers = collection->objects->markers;
	txn_update(txn, collection->table, key, record);
	if (!record)
		txn_put(txn, markers, kind->table, &(struct sent_record){0});
	/* Two new objects must not both take the last place. */
	else if (kind->max_objects > 0 && !table_get(collection->table, key))
		txn_update(txn, markers, kind->table, &(struct sent_record){0});
}

struct subscription *collection_subscribe(struct collection *collection, broadcast_fn *fn,
					  void *data)
{
	if (!collection->events)
		collection->events = broadcast_new();
	return broadcast_subscribe(collection->events, fn, data);
}
