/* Serves each struct view_kind as a provider of object/served.
 *
 * An object's name need not be its record's key, and one record may make several objects. So the
 * first request for a kind renders every record once, and notes which names each has made. From
 * then on a record that changes is rendered again, and the names that it had and has are reported.
 *
 * Controllers put finalizers and annotations on the claims and pods that they handle, and fail if
 * they cannot. Those are kept, but hold nothing up: no object ever shows as being deleted. */
#include "kubeview/kubeview.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "kubeview/kind.h"
#include "object/json.h"

/* Of what clients have added to the objects of one kind. */
#define ADDITIONS_MAX_BYTES (8 << 20)

static const struct view_kind *const kinds[] = {
	&claim_view,          &persistent_volume_view, &attachment_view,
	&snapshot_view,       &snapshot_content_view,  &storage_class_view,
	&snapshot_class_view, &attributes_class_view,  &node_view,
	&csi_node_view,       &csi_driver_view,        &pod_view,
	&secret_view,         &config_map_view,
};

static const char *const client_members[] = {"labels", "annotations", "finalizers", NULL};

struct served_view {
	const struct view_kind *type;
	sources_t sources;
	struct resource *resource;
	GPtrArray *subscriptions;
	GHashTable *record_keys; /* from an object's key to its record's */
	GHashTable *object_keys; /* from a record's key to the vector of its objects' */
	json_t *additions;       /* by an object's key: its UID, and its client_members */
	size_t additions_bytes;
	json_t *columns;
};

struct kubeview {
	struct kubeview_sources sources;
	struct served_view served[G_N_ELEMENTS(kinds)];
	struct facts_publisher *publisher;
};

static char *key_of_object(const json_t *object)
{
	return object_key(object_namespace(object), object_name(object));
}

static const char **all_keys(const struct served_view *served)
{
	const struct view_kind *type = served->type;
	return type->table ? table_keys(type->table(served->sources), NULL)
			   : type->keys(served->sources);
}

static void render(const struct served_view *served, const char *record_key, json_t *objects)
{
	size_t first = json_array_size(objects);
	served->type->render(served->sources, record_key, objects);
	for (size_t i = first; i < json_array_size(objects); i++) {
		json_t *metadata = json_object_get(json_array_get(objects, i), "metadata");
		g_autofree char *key = key_of_object(json_array_get(objects, i));
		json_auto_t *added = json_deep_copy(json_object_get(served->additions, key));
		if (added &&
		    json_equal(json_object_get(added, "uid"), json_object_get(metadata, "uid"))) {
			/* berth's own labels may have changed since, and win. */
			json_object_update_recursive(added, metadata);
			json_object_update(metadata, added);
		}
	}
}

static void report(const struct served_view *served, char *const *object_keys)
{
	STRV_FOR_EACH(key, object_keys) {
		g_auto(GStrv) parts = g_strsplit(key, "/", 2);
		resource_changed(served->resource, parts[1] ? parts[0] : NULL,
				 parts[1] ?: parts[0]);
	}
}

static void index_record(struct served_view *served, const char *record_key)
{
	json_auto_t *objects = json_array();
	served->type->render(served->sources, record_key, objects);
	char **now = NULL;
	for (size_t i = 0; i < json_array_size(objects); i++) {
		g_autofree char *key = key_of_object(json_array_get(objects, i));
		strv_append(&now, key);
		strmap_set(&served->record_keys, key, record_key);
	}

	char **before = g_hash_table_lookup(served->object_keys, record_key);
	STRV_FOR_EACH(key, before) {
		if (strv_contains(now, key) ||
		    !text_equal(strmap_get(served->record_keys, key), record_key))
			continue;
		g_hash_table_remove(served->record_keys, key);
		served->additions_bytes -=
			object_size_bytes(json_object_get(served->additions, key));
		json_object_del(served->additions, key);
	}
	report(served, before);
	report(served, now);
	if (now)
		g_hash_table_insert(served->object_keys, g_strdup(record_key), now);
	else
		g_hash_table_remove(served->object_keys, record_key);
}

static void index_all(struct served_view *served)
{
	g_autofree const char **borrowed = strmap_keys(served->object_keys);
	g_auto(GStrv) known = g_strdupv((char **)borrowed);
	STRV_FOR_EACH(key, known)
		index_record(served, key);
	g_autofree const char **present = all_keys(served);
	STRV_FOR_EACH(key, present)
		if (!g_hash_table_contains(served->object_keys, key))
			index_record(served, key);
}

static void on_record(const char *record_key, const void *detail, void *data)
{
	struct served_view *served = data;
	if (served->type->is_few)
		index_all(served);
	else
		index_record(served, record_key);
}

static void on_plugin(const char *name, const void *detail, void *data)
{
	const struct plugin_event *event = detail;
	if (event->change == PLUGIN_RECONFIGURED)
		index_all(data);
}

static void start(struct resource *resource, void *data)
{
	struct served_view *served = data;
	const struct view_kind *type = served->type;
	if (type->table)
		g_ptr_array_add(served->subscriptions,
				table_subscribe(type->table(served->sources), on_record, served));
	if (type->subscribe)
		type->subscribe(served->sources, on_record, served, served->subscriptions);
	/* A change of settings is announced under every type. */
	if (type->follows_settings)
		g_ptr_array_add(served->subscriptions,
				registry_subscribe(served->sources->registry, PLUGIN_CSI_NODE,
						   on_plugin, served));
	struct endpoint *endpoint = resource->endpoints->pdata[0];
	endpoint->columns = served->columns = view_columns(type->kind.plural);
	index_all(served);
}

static bool is_ready(void *data, GError **error)
{
	const struct served_view *served = data;
	return catalog_can_be_read(served->sources->catalog, error);
}

static bool may_omit(const char *uid, void *data)
{
	const struct served_view *served = data;
	return served->type->may_omit && served->type->may_omit(uid);
}

static json_t *get(const char *namespace, const char *name, void *data)
{
	const struct served_view *served = data;
	g_autofree char *key = object_key(namespace, name);
	const char *record_key = strmap_get(served->record_keys, key);
	if (!record_key && served->type->admit_own)
		return stored_objects_get(served->sources->stored, served->type->kind.plural,
					  namespace, name);

	json_auto_t *objects = json_array();
	if (record_key)
		render(served, record_key, objects);
	for (size_t i = 0; i < json_array_size(objects); i++) {
		g_autofree char *found = key_of_object(json_array_get(objects, i));
		if (g_str_equal(found, key))
			return json_incref(json_array_get(objects, i));
	}
	return NULL;
}

static json_t *list(void *data)
{
	const struct served_view *served = data;
	json_t *objects = json_array();
	g_autofree const char **keys = all_keys(served);
	STRV_FOR_EACH(key, keys)
		render(served, key, objects);

	json_auto_t *own = served->type->admit_own ? stored_objects_list(served->sources->stored,
									 served->type->kind.plural)
						   : NULL;
	for (size_t i = 0; i < json_array_size(own); i++) {
		g_autofree char *key = key_of_object(json_array_get(own, i));
		if (!strmap_get(served->record_keys, key))
			json_array_append(objects, json_array_get(own, i));
	}
	return objects;
}

static bool is_zero(const json_t *value)
{
	JSON_FOR_EACH_MEMBER(key, member, value)
		if (!is_zero(member))
			return false;
	return !json_is_true(value) && json_array_size(value) == 0 &&
	       json_string_length(value) == 0 && json_number_value(value) == 0;
}

/* A client that sends the whole object back adds empty fields, and drops those that it does not
 * know. Neither counts as a change. The caller frees the path of one. */
static char *find_change(const json_t *old, const json_t *new)
{
	if (!old)
		return is_zero(new) ? NULL : g_strdup("");
	if (json_is_array(old) && json_array_size(old) == json_array_size(new)) {
		for (size_t i = 0; i < json_array_size(old); i++) {
			g_autofree char *inner =
				find_change(json_array_get(old, i), json_array_get(new, i));
			if (inner)
				return g_strdup_printf("[%zu]%s", i, inner);
		}
		return NULL;
	}
	if (!json_is_object(old))
		return !new || json_equal(old, new) ? NULL : g_strdup("");

	JSON_FOR_EACH_MEMBER(key, value, new) {
		g_autofree char *inner = find_change(json_object_get(old, key), value);
		if (inner)
			return g_strconcat(".", key, inner, NULL);
	}
	return NULL;
}

/* The object's metadata without what clients have added. */
static json_t *own_metadata(const struct served_view *served, const struct object_update *update)
{
	g_autofree char *key = object_key(update->namespace, update->name);
	json_auto_t *objects = json_array();
	served->type->render(served->sources, strmap_get(served->record_keys, key), objects);
	JSON_FOR_EACH(object, objects)
		if (text_equal(object_name(object), update->name))
			return json_incref(object_metadata(object));
	return NULL;
}

/* Of a label or an annotation that is berth's. */
static char *find_metadata_change(const struct served_view *served,
				  const struct object_update *update)
{
	json_auto_t *own = own_metadata(served, update);
	STRV_FOR_EACH(member, client_members) {
		const json_t *sent = json_object_get(object_metadata(update->object), member);
		JSON_FOR_EACH_MEMBER(key, value, json_object_get(own, member))
			if (!json_equal(value, json_object_get(sent, key)))
				return g_strjoin(".", "", "metadata", member, key, NULL);
	}
	return NULL;
}

static bool is_berths(const struct served_view *served, const struct object_update *update)
{
	g_autofree char *key = object_key(update->namespace, update->name);
	return strmap_get(served->record_keys, key);
}

static bool admit(const struct object_update *update, void *data, GError **error)
{
	const struct served_view *served = data;
	const struct view_kind *type = served->type;
	if (type->admit_own && is_berths(served, update))
		return error_set(error, ERROR_DENIED, "%s %s is berth's own; change it with berth",
				 type->kind.name, update->name);
	if (type->admit_own)
		return !update->object || type->admit_own(update->object, error);

	json_auto_t *fixed = json_deep_copy(update->object);
	json_object_del(fixed, "metadata");
	if (type == &node_view)
		json_object_del(json_object_get(fixed, "spec"), "providerID");
	g_autofree char *path = find_change(update->old, fixed);
	if (!path && !type->write)
		path = find_metadata_change(served, update);
	return !path || error_set(error, ERROR_DENIED,
				  "%s of %s %s follows from berth's records; change it with berth",
				  path + 1, type->kind.name, update->name);
}

static bool keep_additions(struct served_view *served, const struct object_update *update,
			   GError **error)
{
	g_autofree char *key = object_key(update->namespace, update->name);
	json_auto_t *added = json_pack(
		"{s:O}", "uid", json_object_get(json_object_get(update->old, "metadata"), "uid"));
	json_auto_t *own = own_metadata(served, update);
	STRV_FOR_EACH(member, client_members) {
		json_auto_t *value =
			json_copy(json_object_get(object_metadata(update->object), member));
		JSON_FOR_EACH_MEMBER(name, text, json_object_get(own, member))
			json_object_del(value, name);
		if (json_array_size(value) > 0 || json_object_size(value) > 0)
			json_object_set(added, member, value);
	}

	size_t size_bytes = served->additions_bytes + object_size_bytes(added) -
			    object_size_bytes(json_object_get(served->additions, key));
	if (size_bytes > ADDITIONS_MAX_BYTES)
		return error_set(
			error, ERROR_TOO_LARGE,
			"the metadata that clients have added to %s is over the limit of %d MiB",
			served->type->kind.plural, ADDITIONS_MAX_BYTES >> 20);
	served->additions_bytes = size_bytes;
	json_object_set(served->additions, key, added);
	resource_changed(served->resource, update->namespace, update->name);
	return true;
}

static void write_object(const struct object_update *update, update_done_fn *done, void *done_data,
			 void *data)
{
	struct served_view *served = data;
	const struct view_kind *type = served->type;
	g_autoptr(GError) error = NULL;
	if (type->admit_own) {
		stored_objects_write(served->sources->stored, type->kind.plural, update, done,
				     done_data);
	} else if (type->write) {
		type->write(served->sources, update, done, done_data);
	} else {
		keep_additions(served, update, &error);
		done(error, done_data);
	}
}

struct kubeview *kubeview_new(const struct kubeview_sources *sources)
{
	static const struct object_provider provider = {
		.get = get,
		.list = list,
		.start = start,
		.is_ready = is_ready,
		.admit = admit,
		.write = write_object,
		.may_omit = may_omit,
		.shows_records = true,
	};
	struct kubeview *view = g_new0(struct kubeview, 1);
	view->sources = *sources;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		struct served_view *served = &view->served[i];
		*served = (struct served_view){
			kinds[i],
			&view->sources,
			.subscriptions = subscriptions_new(),
			.object_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							     (GDestroyNotify)g_strfreev),
			.additions = json_object(),
		};
		served->resource =
			resources_add(sources->resources, &kinds[i]->kind, &provider, served);
	}
	view->publisher = facts_publisher_new(&view->sources);
	return view;
}

void kubeview_stop(struct kubeview *view)
{
	facts_publisher_stop(view->publisher);
}

void kubeview_free(struct kubeview *view)
{
	facts_publisher_free(view->publisher);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		struct served_view *served = &view->served[i];
		g_ptr_array_unref(served->subscriptions);
		g_hash_table_unref(served->object_keys);
		strmap_free(served->record_keys);
		json_decref(served->additions);
		json_decref(served->columns);
	}
	g_free(view);
}
