/* A resource starts knowing nothing. A get teaches it one object, and a list or a watch all of
 * them. From then on its provider marks keys as stale. Soon after, or before the next read, those
 * are asked for again and compared with what was known, and each difference is an event. So two
 * changes in one turn of the loop may show as one.
 *
 * Where the provider has no versions, each difference takes the next of a counter. That starts from
 * the clock, so a version from before a restart matches nothing, and its client reads again. */
#include "object/served/resource.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "object/json.h"
#include "os/clock.h"

#define NOT_READY_RETRY_MS 1000

struct resources {
	struct daemon_context *context;
	GPtrArray *all;
	GHashTable *by_name;
	struct broadcast *events;
	struct timer *update;
	int64_t last_version;
};

static void event_free(void *data)
{
	struct object_event *event = data;
	json_decref(event->before);
	json_decref(event->object);
	g_free(event);
}

static void release_json(void *value)
{
	json_decref(value);
}

/*
 * Following the provider
 */

/* Takes `given`. */
static json_t *complete(const struct resource *resource, json_t *given)
{
	if (!given)
		return NULL;
	json_t *object = json_pack("{ssss}", "apiVersion", resource->kind->api_version, "kind",
				   resource->kind->name);
	json_object_update_missing_new(object, object_copy_top(given));
	json_decref(given);
	return object;
}

static json_t *ask_provider(const struct resource *resource, const char *key)
{
	const char *slash = resource->kind->namespaced ? strchr(key, '/') : NULL;
	g_autofree char *namespace = slash ? g_strndup(key, slash - key) : NULL;
	if (!resource->provider->get)
		return NULL;
	return complete(resource, resource->provider->get(namespace, slash ? slash + 1 : key,
							  resource->data));
}

static void add_event(GPtrArray *events, int64_t version, json_t *before, json_t *after)
{
	json_t *object = after ? json_incref(after) : object_copy_top(before);
	object_set_resource_version(object, version);
	struct object_event event = {version, json_incref(before), object, !after};
	g_ptr_array_add(events, g_memdup2(&event, sizeof(event)));
}

/* Takes `fresh`, which is NULL if there is no such object. */
static void compare(struct resource *resource, const char *key, json_t *fresh, GPtrArray *events)
{
	const struct object_provider *provider = resource->provider;
	int64_t *counter = &resource->resources->last_version;
	json_t *old = g_hash_table_lookup(resource->known, key);
	if (old && fresh && !provider->deletion_version)
		object_set_resource_version(fresh, object_resource_version(old));
	if (object_values_equal(old, fresh)) {
		json_decref(fresh);
		return;
	}

	if (old && (!fresh || !text_equal(object_uid(old), object_uid(fresh)))) {
		int64_t version = !provider->deletion_version ? ++*counter
				  : fresh                     ? object_resource_version(fresh)
					  : provider->deletion_version(resource->data);
		add_event(events, version, g_steal_pointer(&old), NULL);
	}
	if (fresh) {
		add_event(events,
			  provider->deletion_version ? object_resource_version(fresh) : ++*counter,
			  old, fresh);
		g_hash_table_insert(resource->known, g_strdup(key), fresh);
	} else {
		g_hash_table_remove(resource->known, key);
	}
}

static void compare_all(struct resource *resource, GPtrArray *events)
{
	const struct object_provider *provider = resource->provider;
	json_auto_t *all = provider->list ? provider->list(resource->data) : NULL;
	g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	JSON_FOR_EACH(object, all) {
		char *key = object_key(object_namespace(object), object_name(object));
		compare(resource, key, complete(resource, json_incref(object)), events);
		g_hash_table_add(listed, key);
	}
	g_autofree const char **keys = strmap_keys(resource->known);
	STRV_FOR_EACH(key, keys)
		if (!g_hash_table_contains(listed, key))
			compare(resource, key, NULL, events);
}

static void start_history(struct resource *resource)
{
	const struct object_provider *provider = resource->provider;
	int64_t version = provider->deletion_version ? provider->deletion_version(resource->data)
						     : ++resource->resources->last_version;
	HASH_FOR_EACH(json_t, object, resource->known)
		version = MAX(version, object_resource_version(object));
	g_queue_clear_full(&resource->history, event_free);
	resource->version = resource->history_starts = MAX(version, 1);
	resource->is_whole = true;
}

static int compare_versions(const void *a, const void *b)
{
	int64_t first = (*(struct object_event *const *)a)->version;
	int64_t second = (*(struct object_event *const *)b)->version;
	return (first > second) - (first < second);
}

/* Takes the events. */
static void announce(struct resource *resource, GPtrArray *events)
{
	g_ptr_array_sort(events, compare_versions);
	const struct object_event *first = array_item_or_null(events, 0);
	bool went_back = resource->is_whole && first && first->version <= resource->version;
	if (went_back) {
		start_history(resource);
		broadcast_send(resource->events, "", NULL);
	}

	ARRAY_FOR_EACH(struct object_event, event, events) {
		broadcast_send(resource->resources->events, "", event);
		if (!resource->is_whole || went_back) {
			event_free(event);
			continue;
		}
		resource->version = event->version;
		g_queue_push_tail(&resource->history, event);
		if (resource->history.length > RESOURCE_HISTORY_EVENTS) {
			struct object_event *oldest = g_queue_pop_head(&resource->history);
			const struct object_event *next = g_queue_peek_head(&resource->history);
			resource->history_starts =
				oldest->version == next->version ? 0 : oldest->version;
			event_free(oldest);
		}
		broadcast_send(resource->events, "", event);
	}
	g_ptr_array_unref(events);
}

static bool update(struct resource *resource, bool wholly, GError **error)
{
	const struct object_provider *provider = resource->provider;
	if (!resource->resources)
		return error_set(error, ERROR_UNAVAILABLE, "the definition of %s has changed",
				 resource->name);
	if (!resource->has_started && provider->start)
		provider->start(resource, resource->data);
	resource->has_started = true;
	if (provider->is_ready && !provider->is_ready(resource->data, error))
		return false;

	GPtrArray *events = g_ptr_array_new();
	if (resource->is_whole ? resource->all_are_stale : wholly) {
		compare_all(resource, events);
	} else {
		g_autofree const char **keys =
			strmap_keys(resource->all_are_stale ? resource->known : resource->stale);
		STRV_FOR_EACH(key, keys)
			compare(resource, key, ask_provider(resource, key), events);
	}
	resource->all_are_stale = false;
	g_hash_table_remove_all(resource->stale);
	announce(resource, events);
	if (wholly && !resource->is_whole)
		start_history(resource);
	return true;
}

static void update_all(void *data)
{
	struct resources *resources = data;
	ARRAY_FOR_EACH(struct resource, resource, resources->all)
		if ((resource->all_are_stale || g_hash_table_size(resource->stale) > 0) &&
		    !update(resource, false, NULL))
			timer_start(resources->update, NOT_READY_RETRY_MS);
}

void resource_changed(struct resource *resource, const char *namespace, const char *name)
{
	if (!resource->has_started || !resource->resources)
		return;

	g_autofree char *key = name ? object_key(namespace, name) : NULL;
	if (!key)
		resource->all_are_stale = true;
	else if (resource->is_whole || g_hash_table_contains(resource->known, key))
		g_hash_table_add(resource->stale, g_steal_pointer(&key));
	else
		return;
	timer_start(resource->resources->update, 0);
}

/*
 * Reading
 */

json_t *resource_get(struct resource *resource, const char *namespace, const char *name,
		     GError **error)
{
	g_autofree char *key = object_key(resource->kind->namespaced ? namespace : NULL, name);
	json_t *object = NULL;
	if (resource->provider->is_constant) {
		object = ask_provider(resource, key);
		object_set_resource_version(object, 1);
	} else if (!update(resource, false, error)) {
		return NULL;
	} else if (!strchr(name, '/')) {
		GPtrArray *events = g_ptr_array_new();
		compare(resource, key, ask_provider(resource, key), events);
		announce(resource, events);
		object = json_incref(g_hash_table_lookup(resource->known, key));
	}
	g_autofree char *shown = object ? NULL : text_shorten(name, OBJECT_NAME_MAX_BYTES);
	return object
		       ?: error_set(error, ERROR_NOT_FOUND, "%s \"%s\" not found", resource->name,
				    shown);
}

bool resource_refresh(struct resource *resource, GError **error)
{
	return update(resource, true, error);
}

json_t *resource_list(const struct resource *resource, const char *namespace)
{
	json_t *list = json_array();
	g_autofree const char **keys = strmap_keys(resource->known);
	STRV_FOR_EACH(key, keys) {
		json_t *object = g_hash_table_lookup(resource->known, key);
		if (!namespace || text_equal(namespace, object_namespace(object)))
			json_array_append(list, object);
	}
	return list;
}

struct subscription *resource_subscribe(struct resource *resource, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(resource->events, fn, data);
}

/* A version between two known ones is from before the store was restored from a backup. Of events
 * that share a version, the client may have had only the first. */
bool resource_replay(const struct resource *resource, int64_t after_version, broadcast_fn *fn,
		     void *data)
{
	bool known = after_version == resource->history_starts;
	for (const GList *link = resource->history.head; link; link = link->next) {
		const struct object_event *event = link->data;
		if (known)
			fn("", event, data);
		known |= event->version == after_version;
	}
	return known || after_version == resource->version;
}

/*
 * The set of resources
 */

struct resource *resource_new(const struct object_kind *kind,
			      const struct object_provider *provider, void *data)
{
	g_autofree char *group = object_group(kind->api_version);
	struct resource *resource = g_rc_box_new(struct resource);
	*resource = (struct resource){
		.kind = kind,
		.provider = provider,
		.data = data,
		.name = g_strconcat(kind->plural, *group ? "." : "", group, NULL),
		.endpoints = g_ptr_array_new_with_free_func(g_free),
		.known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_json),
		.stale = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.events = broadcast_new(),
	};
	return resource;
}

static void resource_clear(void *data)
{
	struct resource *resource = data;
	broadcast_free(resource->events);
	g_queue_clear_full(&resource->history, event_free);
	g_hash_table_unref(resource->stale);
	g_hash_table_unref(resource->known);
	g_ptr_array_unref(resource->endpoints);
	g_free(resource->name);
	if (resource->provider->free_data)
		resource->provider->free_data(resource->data);
}

struct resource *resource_ref(struct resource *resource)
{
	return g_rc_box_acquire(resource);
}

void resource_unref(struct resource *resource)
{
	g_rc_box_release_full(resource, resource_clear);
}

struct endpoint *resource_add_endpoint(struct resource *resource,
				       const struct object_version *version)
{
	struct endpoint *endpoint = g_new(struct endpoint, 1);
	*endpoint = (struct endpoint){resource, *version, resource->kind->verbs};
	endpoint->version.fields = version->fields ?: resource->kind->fields;
	g_ptr_array_add(resource->endpoints, endpoint);
	return endpoint;
}

void resources_remove(struct resources *resources, const char *name)
{
	struct resource *resource = resources_find(resources, name);
	if (!resource)
		return;

	/* Its watchers still hear of the last changes. */
	if (resource->is_whole)
		update(resource, false, NULL);
	g_hash_table_remove(resources->by_name, name);
	g_ptr_array_remove(resources->all, resource);
	resource->resources = NULL;
	broadcast_send(resource->events, "", NULL);
	resource_unref(resource);
}

void resources_serve(struct resources *resources, struct resource *resource)
{
	resources_remove(resources, resource->name);
	resource->resources = resources;
	g_ptr_array_add(resources->all, resource);
	g_hash_table_insert(resources->by_name, resource->name, resource);
}

struct resource *resources_add(struct resources *resources, const struct object_kind *kind,
			       const struct object_provider *provider, void *data)
{
	struct resource *resource = resource_new(kind, provider, data);
	resource_add_endpoint(resource, &(struct object_version){kind->api_version});
	for (const struct object_version *other = kind->versions; other && other->api_version;
	     other++)
		resource_add_endpoint(resource, other);
	resources_serve(resources, resource);
	return resource;
}

struct resources *resources_new(struct daemon_context *context)
{
	struct resources *resources = g_new(struct resources, 1);
	*resources = (struct resources){
		.context = context,
		.all = g_ptr_array_new(),
		.by_name = g_hash_table_new(g_str_hash, g_str_equal),
		.events = broadcast_new(),
		.update = timer_new(context->loop, update_all, resources),
		.last_version = clock_wall_ms() * 1000,
	};
	return resources;
}

void resources_free(struct resources *resources)
{
	if (!resources)
		return;

	ARRAY_FOR_EACH(struct resource, resource, resources->all)
		resource_unref(resource);
	g_ptr_array_unref(resources->all);
	g_hash_table_unref(resources->by_name);
	broadcast_free(resources->events);
	timer_free(resources->update);
	g_free(resources);
}

struct daemon_context *resources_context(const struct resources *resources)
{
	return resources->context;
}

struct resource *resources_find(const struct resources *resources, const char *name)
{
	return g_hash_table_lookup(resources->by_name, name);
}

struct endpoint *resources_find_endpoint(const struct resources *resources, const char *api_version,
					 const char *plural)
{
	g_autoptr(GPtrArray) endpoints = resources_endpoints(resources);
	ARRAY_FOR_EACH(struct endpoint, endpoint, endpoints)
		if (g_str_equal(endpoint->resource->kind->plural, plural) &&
		    g_str_equal(endpoint->version.api_version, api_version))
			return endpoint;
	return NULL;
}

struct resource *resources_find_kind(const struct resources *resources, const char *group,
				     const char *kind)
{
	ARRAY_FOR_EACH(struct resource, resource, resources->all) {
		const char *dot = strchr(resource->name, '.');
		if (g_str_equal(resource->kind->name, kind) &&
		    g_str_equal(dot ? dot + 1 : "", group))
			return resource;
	}
	return NULL;
}

GPtrArray *resources_endpoints(const struct resources *resources)
{
	GPtrArray *endpoints = g_ptr_array_new();
	for (int custom = 0; custom <= 1; custom++)
		ARRAY_FOR_EACH(struct resource, resource, resources->all)
			if ((resource->definition != NULL) == custom)
				g_ptr_array_extend(endpoints, resource->endpoints, NULL, NULL);
	return endpoints;
}

struct subscription *resources_subscribe(struct resources *resources, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(resources->events, fn, data);
}
