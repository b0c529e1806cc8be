#include "object/served/stored.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "object/custom/structure.h"
#include "object/json.h"
#include "store/operation.h"

/* Every deletion rewrites this record, and so leaves a version behind. */
#define DELETION_KEY "deletion"

struct usage {
	unsigned int objects;
	size_t bytes;
};

struct stored_objects {
	struct resources *resources;
	struct table *table;
	struct subscription *subscription;
	GHashTable *usage; /* from a resource's name to struct usage */
	size_t bytes;
};

#define SCHEMA_TYPE struct stored_object
static const struct schema stored_object_schema = SCHEMA({
	FIELD_STRING("text", text),
	FIELD_STRV("ownerUids", owner_uids),
	FIELD_STRING("ownersNode", owners_node),
	FIELD_BOOL("deleting", is_deleting),
	FIELD_BOOL("secret", is_secret),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool holds_secret(const void *record)
{
	return ((const struct stored_object *)record)->is_secret;
}

const struct table_spec stored_objects_spec = {"kubernetes-objects", &stored_object_schema,
					       .version = 2, .holds_secret = holds_secret};

bool stored_key_parse(struct stored_key *parts, const char *key)
{
	const char *first = strchr(key, '/'), *last = strrchr(key, '/');
	if (!first)
		return false;
	*parts = (struct stored_key){
		g_strndup(key, first - key),
		first == last ? NULL : g_strndup(first + 1, last - first - 1),
		g_strdup(last + 1),
	};
	return true;
}

void stored_key_clear(struct stored_key *parts)
{
	g_free(parts->resource);
	g_free(parts->namespace);
	g_free(parts->name);
}

char *stored_key_format(const char *resource, const char *namespace, const char *name)
{
	return g_strconcat(resource, "/", namespace ?: "", namespace ? "/" : "", name, NULL);
}

static size_t size_of(const struct stored_object *record)
{
	return record && record->text ? strlen(record->text) : 0;
}

static void on_change(const char *key, const void *detail, void *data)
{
	struct stored_objects *stored = data;
	const struct table_change *change = detail;
	g_auto(StoredKey) parts = {0};
	if (!stored_key_parse(&parts, key))
		return;

	struct usage *usage = g_hash_table_lookup(stored->usage, parts.resource);
	if (!usage)
		g_hash_table_insert(stored->usage, g_strdup(parts.resource),
				    usage = g_new0(struct usage, 1));
	usage->objects += (change->after != NULL) - (change->before != NULL);
	usage->bytes += size_of(change->after) - size_of(change->before);
	stored->bytes += size_of(change->after) - size_of(change->before);
	if (usage->objects == 0)
		g_hash_table_remove(stored->usage, parts.resource);

	operations_notify(resources_context(stored->resources), STORED_OBJECT, key);
	struct resource *resource = resources_find(stored->resources, parts.resource);
	if (resource)
		resource_changed(resource, parts.namespace, parts.name);
}

static void count_record(const char *key, const void *record, void *stored)
{
	on_change(key, &(struct table_change){.after = record}, stored);
}

struct stored_objects *stored_objects_new(struct resources *resources, struct tables *catalog,
					  GError **error)
{
	struct table *table = table_new(catalog, &stored_objects_spec, error);
	if (!table)
		return NULL;

	struct stored_objects *stored = g_new(struct stored_objects, 1);
	*stored = (struct stored_objects){
		resources, table, table_subscribe(table, on_change, stored),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
	table_each(table, count_record, stored);
	return stored;
}

void stored_objects_free(struct stored_objects *stored)
{
	if (!stored)
		return;

	subscription_free(stored->subscription);
	g_hash_table_unref(stored->usage);
	g_free(stored);
}

struct table *stored_objects_table(const struct stored_objects *stored)
{
	return stored->table;
}

bool stored_objects_are_loaded(const struct stored_objects *stored, GError **error)
{
	return table_is_loaded(stored->table) ||
	       error_set(error, ERROR_UNAVAILABLE, "the catalog has not been read from etcd yet");
}

static json_t *read_object(const struct stored_objects *stored, const char *key)
{
	const struct stored_object *record = table_get(stored->table, key);
	json_t *object = record ? json_parse(record->text, size_of(record), NULL) : NULL;
	if (!object_name(object)) {
		json_decref(object);
		return NULL;
	}
	object_set_resource_version(object, table_revision(stored->table, key));
	return object;
}

json_t *stored_objects_get(const struct stored_objects *stored, const char *resource,
			   const char *namespace, const char *name)
{
	g_autofree char *key = stored_key_format(resource, namespace, name);
	return read_object(stored, key);
}

json_t *stored_objects_list(const struct stored_objects *stored, const char *resource)
{
	g_autofree char *prefix = stored_key_format(resource, NULL, "");
	g_autofree const char **keys = table_keys(stored->table, prefix);
	json_t *list = json_array();
	STRV_FOR_EACH(key, keys)
		json_array_append_new(list, read_object(stored, key));
	return list;
}

unsigned int stored_objects_count(const struct stored_objects *stored, const char *resource)
{
	const struct usage *usage = g_hash_table_lookup(stored->usage, resource);
	return usage ? usage->objects : 0;
}

int64_t stored_objects_deletion_version(const struct stored_objects *stored)
{
	return table_revision(stored->table, DELETION_KEY);
}

/*
 * Writing
 */

static struct stored_object *record_new(const struct stored_objects *stored,
					const struct stored_object *old, const json_t *given)
{
	json_auto_t *object = object_copy_top(given);
	json_object_del(object_metadata(object), "resourceVersion");
	struct stored_object *record = g_new0(struct stored_object, 1);
	record->text = json_print(object);
	record->is_deleting = object_is_deleting(object);

	bool has_new_owner = false;
	const json_t *owners = object_field(object, "metadata.ownerReferences");
	JSON_FOR_EACH(owner, owners) {
		const char *uid = json_get_string(owner, "uid") ?: "";
		strv_append(&record->owner_uids, uid);
		has_new_owner |= !old || !strv_contains(old->owner_uids, uid);
	}
	if (has_new_owner)
		record->owners_node = g_strdup(resources_context(stored->resources)->node);
	else if (old && record->owner_uids)
		record->owners_node = g_strdup(old->owners_node);
	return record;
}

/* An object that is on its way out can always be written, or a full store could not be emptied. */
static bool check_room(const struct stored_objects *stored, const char *resource,
		       const struct stored_object *old, const struct stored_object *record,
		       GError **error)
{
	const struct usage *usage =
		g_hash_table_lookup(stored->usage, resource) ?: &(struct usage){0};
	if (size_of(record) <= size_of(old) || (old && record->is_deleting && !old->is_deleting))
		return true;

	size_t growth_bytes = size_of(record) - size_of(old);
	if (size_of(record) > STORED_MAX_OBJECT_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "the object is over the limit of %d KiB",
				 STORED_MAX_OBJECT_BYTES >> 10);
	if (!old && usage->objects >= STORED_MAX_KIND_OBJECTS)
		return error_set(error, ERROR_TOO_LARGE, "there are already %d %s",
				 STORED_MAX_KIND_OBJECTS, resource);
	if (usage->bytes + growth_bytes > STORED_MAX_KIND_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "%s would take more than %d MiB", resource,
				 STORED_MAX_KIND_BYTES >> 20);
	if (stored->bytes + growth_bytes > STORED_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "the stored Kubernetes objects would take more than %d MiB",
				 STORED_MAX_BYTES >> 20);
	return true;
}

struct commit {
	update_done_fn *done;
	void *data;
};

static void on_committed(enum txn_outcome outcome, const GError *error, void *data)
{
	g_autofree struct commit *commit = data;
	g_autoptr(GError) lost = NULL;
	if (outcome == TXN_CONFLICT)
		lost = error_new(ERROR_CONFLICT, "the object has been modified");
	commit->done(lost ?: error, commit->data);
}

void stored_objects_write(struct stored_objects *stored, const char *resource,
			  const struct object_update *update, update_done_fn *done, void *data)
{
	g_autofree char *key = stored_key_format(resource, update->namespace, update->name);
	const struct stored_object *old = table_get(stored->table, key);
	struct stored_object *record =
		update->object ? record_new(stored, old, update->object) : NULL;
	if (record)
		record->is_secret = g_str_equal(resource, "secrets");
	struct txn *txn = txn_new(table_owner(stored->table));
	GError *error = NULL;
	if (record && !check_room(stored, resource, old, record, &error))
		txn_refuse(txn, error);

	txn_update(txn, stored->table, key, record);
	if (!record)
		txn_put(txn, stored->table, DELETION_KEY, &(struct stored_object){0});
	schema_free(&stored_object_schema, record);
	txn_commit(txn, on_committed,
		   g_memdup2(&(struct commit){done, data}, sizeof(struct commit)));
}

/*
 * As a provider
 */

struct source {
	struct object_provider provider;
	struct stored_objects *stored;
	char *resource;
	struct stored_options options;
};

static json_t *get_object(const char *namespace, const char *name, void *data)
{
	const struct source *source = data;
	json_t *object = stored_objects_get(source->stored, source->resource, namespace, name);
	structure_add_defaults(source->options.defaults, object, NULL);
	return object;
}

static json_t *list_objects(void *data)
{
	const struct source *source = data;
	json_t *list = stored_objects_list(source->stored, source->resource);
	JSON_FOR_EACH(object, list)
		structure_add_defaults(source->options.defaults, object, NULL);
	return list;
}

static bool is_ready(void *data, GError **error)
{
	const struct source *source = data;
	return stored_objects_are_loaded(source->stored, error);
}

static bool admit(const struct object_update *update, void *data, GError **error)
{
	const struct stored_options *options = &((const struct source *)data)->options;
	return !options->admit || options->admit(update, options->data, error);
}

static void write_object(const struct object_update *update, update_done_fn *done, void *done_data,
			 void *data)
{
	const struct source *source = data;
	stored_objects_write(source->stored, source->resource, update, done, done_data);
}

static int64_t deletion_version(void *data)
{
	const struct source *source = data;
	return stored_objects_deletion_version(source->stored);
}

static void source_free(void *data)
{
	struct source *source = data;
	if (source->options.free_data)
		source->options.free_data(source->options.data);
	g_free(source->resource);
	g_free(source);
}

struct resource *stored_resource_new(struct stored_objects *stored, const struct object_kind *kind,
				     const struct stored_options *options)
{
	struct source *source = g_new(struct source, 1);
	*source = (struct source){
		.provider =
			{
				.get = get_object,
				.list = list_objects,
				.is_ready = is_ready,
				.admit = admit,
				.write = write_object,
				.deletion_version = deletion_version,
				.is_stored = true,
				.finalizer = options->finalizer,
				.free_data = source_free,
			},
		.stored = stored,
		.options = *options,
	};
	struct resource *resource = resource_new(kind, &source->provider, source);
	source->resource = g_strdup(resource->name);
	return resource;
}
