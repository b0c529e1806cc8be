/* An object is looked at when it changes, and when one of its owners goes or starts to. Reading an
 * owner is what makes its resource report that.
 *
 * Deleting too much loses data, so an owner counts as gone only when that is certain: its kind is
 * served, has objects at all and is ready, and this host can see it. A Pod is seen only on its own
 * host, so an owner that is not stored is judged only by the host through which it was named. Every
 * host judges stored owners; each write names the version that it saw, so they do not collide. */
#include "object/served/collector.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "object/custom/definitions.h"
#include "object/served/change.h"

#define NOT_READY_RETRY_MS 5000
/* More would hold up every other write to the store. */
#define MAX_CHANGES 16

struct collector {
	struct resources *resources;
	struct stored_objects *stored;
	struct table *table;
	struct workqueue *queue;
	GPtrArray *subscriptions;
	GHashTable *dependents; /* from an owner's UID to a set of keys */
	GHashTable *waiting; /* a strmap from the UID of an owner that waits for those to its key */
	unsigned int changes; /* under way */
	GHashTable *put_off;  /* the keys that found no room for theirs */
	GQueue turns;         /* the same, in order */
};

struct step {
	struct collector *collector;
	struct work *work;
};

/* One object, for one run. */
struct subject {
	struct collector *collector;
	struct work *work;
	const struct resource *resource;
	const struct stored_object *record;
	const json_t *object;
};

enum owner_state {
	OWNER_PRESENT, /* or not known to be gone */
	OWNER_GONE,    /* or waiting for its dependents to go first */
	OWNER_ORPHANING,
	OWNER_UNREADABLE,
};

static void give_next_turn(struct collector *collector)
{
	const char *key =
		collector->changes < MAX_CHANGES ? g_queue_pop_head(&collector->turns) : NULL;
	if (key) {
		workqueue_add(collector->queue, key);
		g_hash_table_remove(collector->put_off, key);
	}
}

static void on_changed(const struct change_result *result, void *data)
{
	g_autofree struct step *step = data;
	const GError *error = result->error;
	work_end(step->work, error_is(error, ERROR_CONFLICT) || error_is(error, ERROR_NOT_FOUND)
				     ? NULL
				     : error);
	step->collector->changes--;
	give_next_turn(step->collector);
}

/* Takes the body. */
static void start_change(const struct subject *subject, const char *name, enum change_verb verb,
			 json_t *body)
{
	struct collector *collector = subject->collector;
	const struct change change = {verb, object_namespace(subject->object),
				      object_name(subject->object), body, patch_merge};
	if (collector->changes == MAX_CHANGES) {
		if (!g_hash_table_contains(collector->put_off, work_key(subject->work))) {
			char *key = g_strdup(work_key(subject->work));
			g_hash_table_add(collector->put_off, key);
			g_queue_push_tail(&collector->turns, key);
		}
	} else if (work_begin(subject->work, &(struct work_step){name})) {
		collector->changes++;
		change_start(
			subject->resource->endpoints->pdata[0], &change, on_changed,
			g_memdup2(&(struct step){collector, subject->work}, sizeof(struct step)));
	}
	json_decref(body);
}

static void delete_subject(const struct subject *subject)
{
	if (!object_is_deleting(subject->object))
		start_change(subject, "delete", CHANGE_DELETE,
			     json_pack("{s{sO}}", "preconditions", "resourceVersion",
				       object_field(subject->object, "metadata.resourceVersion")));
}

/* Takes the list. */
static void replace_list(const struct subject *subject, const char *member, json_t *list)
{
	start_change(subject, "update", CHANGE_PATCH,
		     json_pack("{s{sOso}}", "metadata", "resourceVersion",
			       object_field(subject->object, "metadata.resourceVersion"), member,
			       list));
}

static void remove_finalizer(const struct subject *subject, const char *finalizer)
{
	json_t *others = json_array();
	JSON_FOR_EACH(item, object_field(subject->object, "metadata.finalizers"))
		if (!text_equal(json_string_value(item), finalizer))
			json_array_append(others, item);
	replace_list(subject, "finalizers", others);
}

/* For an owner that is not under the name that it had. */
static enum owner_state judge_missing(struct resource *resource, const char *namespace,
				      const char *uid)
{
	if (resource->provider->may_omit && resource->provider->may_omit(uid, resource->data))
		return OWNER_PRESENT;
	if (!resource->provider->shows_records)
		return OWNER_GONE;
	if (!resource_refresh(resource, NULL))
		return OWNER_UNREADABLE;

	json_auto_t *objects =
		resource_list(resource, resource->kind->namespaced ? namespace : NULL);
	JSON_FOR_EACH(object, objects)
		if (text_equal(object_uid(object), uid))
			return OWNER_PRESENT;
	return OWNER_GONE;
}

static enum owner_state judge_owner(const struct subject *subject, const json_t *reference)
{
	struct resources *resources = subject->collector->resources;
	const char *namespace = object_namespace(subject->object);
	g_autofree char *group = object_group(json_get_string(reference, "apiVersion") ?: "");
	struct resource *resource =
		resources_find_kind(resources, group, json_get_string(reference, "kind") ?: "");
	if (!resource || !resource->provider->get || resource->provider->is_constant ||
	    (resource->kind->namespaced && !namespace))
		return OWNER_PRESENT;
	if (!resource->provider->is_stored &&
	    !text_equal(subject->record->owners_node, resources_context(resources)->node))
		return OWNER_PRESENT;

	g_autoptr(GError) error = NULL;
	json_auto_t *owner =
		resource_get(resource, namespace, json_get_string(reference, "name") ?: "", &error);
	if (!owner && !error_is(error, ERROR_NOT_FOUND))
		return OWNER_UNREADABLE;
	const char *uid = json_get_string(reference, "uid");
	if (!owner || !text_equal(object_uid(owner), uid))
		return judge_missing(resource, namespace, uid);
	if (object_is_deleting(owner) && object_has_finalizer(owner, FINALIZER_ORPHAN))
		return OWNER_ORPHANING;
	if (object_is_deleting(owner) && object_has_finalizer(owner, FINALIZER_FOREGROUND))
		return OWNER_GONE;
	return OWNER_PRESENT;
}

static void look_later(struct work *work)
{
	work_wait(work, &(struct work_wait){.routine = true});
	work_wake_after(work, NOT_READY_RETRY_MS);
}

/* False if its owners leave nothing to do. */
static bool follow_owners(const struct subject *subject)
{
	const json_t *references = object_field(subject->object, "metadata.ownerReferences");
	json_auto_t *present = json_array();
	bool is_orphaned = false;
	JSON_FOR_EACH(reference, references) {
		enum owner_state state = judge_owner(subject, reference);
		if (state == OWNER_UNREADABLE) {
			look_later(subject->work);
			return true;
		}
		if (state == OWNER_PRESENT)
			json_array_append(present, reference);
		is_orphaned |= state == OWNER_ORPHANING;
	}
	if (json_array_size(present) == json_array_size(references))
		return false;
	if (json_array_size(present) > 0 || is_orphaned) {
		replace_list(subject, "ownerReferences", json_incref(present));
		return true;
	}
	delete_subject(subject);
	return !object_is_deleting(subject->object);
}

static bool has_blocking_dependent(const struct collector *collector, const char *uid)
{
	GHashTable *keys = g_hash_table_lookup(collector->dependents, uid);
	HASH_FOR_EACH(const char, key, keys) {
		g_auto(StoredKey) parts = {0};
		stored_key_parse(&parts, key);
		json_auto_t *dependent = stored_objects_get(collector->stored, parts.resource,
							    parts.namespace, parts.name);
		JSON_FOR_EACH(reference, object_field(dependent, "metadata.ownerReferences"))
			if (text_equal(json_get_string(reference, "uid"), uid) &&
			    json_is_true(json_object_get(reference, "blockOwnerDeletion")))
				return true;
	}
	return false;
}

static void finish_definition(const struct subject *subject)
{
	struct collector *collector = subject->collector;
	const char *name = object_name(subject->object);
	const struct resource *defined = resources_find(collector->resources, name);
	if (!defined || !defined->definition || stored_objects_count(collector->stored, name) == 0)
		return remove_finalizer(subject, DEFINITION_FINALIZER);

	g_autofree char *prefix = g_strconcat(name, "/", NULL);
	g_autofree const char **keys = table_keys(collector->table, prefix);
	STRV_FOR_EACH(key, keys)
		workqueue_add(collector->queue, key);
}

static void finish_deletion(const struct subject *subject)
{
	struct collector *collector = subject->collector;
	const json_t *object = subject->object;
	const char *uid = object_uid(object) ?: "";
	if (object_has_finalizer(object, FINALIZER_ORPHAN)) {
		if (g_hash_table_contains(collector->dependents, uid))
			strmap_set(&collector->waiting, uid, work_key(subject->work));
		else
			remove_finalizer(subject, FINALIZER_ORPHAN);
	} else if (object_has_finalizer(object, FINALIZER_FOREGROUND)) {
		if (has_blocking_dependent(collector, uid))
			strmap_set(&collector->waiting, uid, work_key(subject->work));
		else
			remove_finalizer(subject, FINALIZER_FOREGROUND);
	} else if (g_str_equal(subject->resource->name, DEFINITIONS) &&
		   object_has_finalizer(object, DEFINITION_FINALIZER)) {
		finish_definition(subject);
	}
}

static void look(struct collector *collector, struct work *work)
{
	const struct stored_object *record = table_get(collector->table, work_key(work));
	g_auto(StoredKey) parts = {0};
	if (!record || !stored_key_parse(&parts, work_key(work)))
		return;
	if (!tables_are_current(table_owner(collector->table), NULL))
		return look_later(work);

	struct resource *resource = resources_find(collector->resources, parts.resource);
	if (!resource || !resource->provider->is_stored || resource->endpoints->len == 0)
		return;
	json_auto_t *object = resource_get(resource, parts.namespace, parts.name, NULL);
	const struct subject subject = {collector, work, resource, record, object};
	if (object && resource->is_closing && !object_is_deleting(object))
		delete_subject(&subject);
	else if (object && !follow_owners(&subject) && object_is_deleting(object))
		finish_deletion(&subject);
}

static void run(struct work *work, void *collector)
{
	look(collector, work);
	give_next_turn(collector);
}

static void forget_dependent(struct collector *collector, const char *uid, const char *key)
{
	GHashTable *keys = g_hash_table_lookup(collector->dependents, uid);
	if (keys && g_hash_table_remove(keys, key) && g_hash_table_size(keys) == 0)
		g_hash_table_remove(collector->dependents, uid);

	const char *owner = strmap_get(collector->waiting, uid);
	if (owner) {
		workqueue_add(collector->queue, owner);
		g_hash_table_remove(collector->waiting, uid);
	}
}

static void note_dependent(struct collector *collector, const char *uid, const char *key)
{
	GHashTable *keys = g_hash_table_lookup(collector->dependents, uid);
	if (!keys)
		g_hash_table_insert(
			collector->dependents, g_strdup(uid),
			keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
	g_hash_table_add(keys, g_strdup(key));
}

static void add_keys(struct collector *collector, GHashTable *keys)
{
	HASH_FOR_EACH(const char, key, keys)
		workqueue_add(collector->queue, key);
}

static void on_record(const char *key, const void *detail, void *data)
{
	struct collector *collector = data;
	const struct table_change *change = detail;
	const struct stored_object *before = change->before, *after = change->after;
	g_auto(StoredKey) parts = {0};
	if (!stored_key_parse(&parts, key))
		return;

	STRV_FOR_EACH(uid, before ? before->owner_uids : NULL)
		forget_dependent(collector, uid, key);
	STRV_FOR_EACH(uid, after ? after->owner_uids : NULL)
		note_dependent(collector, uid, key);

	/* A kind that is defined anew has forgotten which owners were read. */
	if (before && g_str_equal(parts.resource, DEFINITIONS))
		HASH_FOR_EACH(GHashTable, keys, collector->dependents)
			add_keys(collector, keys);

	const struct resource *resource = resources_find(collector->resources, parts.resource);
	bool is_closing = resource && resource->is_closing;
	if (after && (after->owner_uids || after->is_deleting || is_closing))
		workqueue_add(collector->queue, key);
	if (is_closing && stored_objects_count(collector->stored, parts.resource) == 0) {
		g_autofree char *definition = g_strconcat(DEFINITIONS "/", parts.resource, NULL);
		workqueue_add(collector->queue, definition);
	}
}

static void on_object(const char *key, const void *detail, void *data)
{
	struct collector *collector = data;
	const struct object_event *event = detail;
	if (event->deleted || object_is_deleting(event->object))
		add_keys(collector, g_hash_table_lookup(collector->dependents,
							object_uid(event->object) ?: ""));
}

static void note_record(const char *key, const void *record, void *collector)
{
	on_record(key, &(struct table_change){.after = record}, collector);
}

struct collector *collector_new(struct resources *resources, struct stored_objects *stored)
{
	struct collector *collector = g_new(struct collector, 1);
	*collector = (struct collector){
		.resources = resources,
		.stored = stored,
		.table = stored_objects_table(stored),
		.queue = workqueue_new(resources_context(resources)->board, STORED_OBJECT, run,
				       collector),
		.subscriptions = subscriptions_new(),
		.put_off = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.dependents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)g_hash_table_unref),
	};
	g_ptr_array_add(collector->subscriptions,
			table_subscribe(collector->table, on_record, collector));
	g_ptr_array_add(collector->subscriptions,
			resources_subscribe(resources, on_object, collector));
	table_each(collector->table, note_record, collector);
	return collector;
}

void collector_stop(struct collector *collector)
{
	workqueue_stop(collector->queue);
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;

	g_ptr_array_unref(collector->subscriptions);
	workqueue_free(collector->queue);
	g_hash_table_unref(collector->dependents);
	strmap_free(collector->waiting);
	g_queue_clear(&collector->turns);
	g_hash_table_unref(collector->put_off);
	g_free(collector);
}
