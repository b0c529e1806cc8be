/* A set of fields is a tree of JSON objects. Its keys are "f:NAME" for a member of a map, "k:{...}"
 * for an item of a list with keys and "v:VALUE" for an item of a set; "." stands for an item
 * itself. Each function here opens a value into its parts under those same keys, so that maps and
 * lists are treated alike. A value that cannot be opened is owned and replaced as a whole. */
#include "object/served/apply.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define MAX_PATH_BYTES 200

struct place {
	char path[MAX_PATH_BYTES]; /* such as ".spec.size"; a long one is cut */
	const json_t *schema;
};

static struct place place_below(const struct place *place, const char *key)
{
	struct place below = {.schema = json_object_get(place->schema, "items")};
	if (*key == 'f')
		below.schema =
			json_object_get(json_object_get(place->schema, "properties"), key + 2)
				?: json_object_get(place->schema, "additionalProperties");
	g_snprintf(below.path, sizeof(below.path), *key == 'f' ? "%s.%s" : "%s[%s]", place->path,
		   key + 2);
	return below;
}

/* A new array of the members that tell a list's items apart, which is empty for a set; or NULL. */
static json_t *list_keys(const struct place *place)
{
	const char *type = json_get_string(place->schema, "x-kubernetes-list-type");
	if (g_str_equal(place->path, ".metadata.finalizers") || text_equal(type, "set"))
		return json_array();
	if (g_str_equal(place->path, ".metadata.ownerReferences"))
		return json_pack("[s]", "uid");
	if (text_equal(type, "map"))
		return json_incref(json_object_get(place->schema, "x-kubernetes-list-map-keys"));
	if (!place->schema && g_str_equal(place->path, ".status.conditions"))
		return json_pack("[s]", "type");
	if (!place->schema && g_str_equal(place->path, ".status.devices"))
		return json_pack("[ssss]", "device", "driver", "pool", "shareID");
	return NULL;
}

static char *item_key(const json_t *item, const json_t *keys)
{
	g_autofree char *text = object_item_identity(item, keys);
	return g_strconcat(json_array_size(keys) ? "k:" : "v:", text, NULL);
}

/* A new object with the parts in their order, or NULL. */
static json_t *open_value(const json_t *value, const struct place *place)
{
	json_auto_t *keys = json_is_array(value) ? list_keys(place) : NULL;
	if (!keys &&
	    (!json_is_object(value) ||
	     text_equal(json_get_string(place->schema, "x-kubernetes-map-type"), "atomic")))
		return NULL;

	json_t *parts = json_object();
	JSON_FOR_EACH(item, value) {
		g_autofree char *key = item_key(item, keys);
		json_object_set(parts, key, item);
	}
	JSON_FOR_EACH_MEMBER(name, member, value) {
		g_autofree char *key = g_strconcat("f:", name, NULL);
		json_object_set(parts, key, member);
	}
	return parts;
}

static json_t *close_value(const json_t *parts, bool is_list)
{
	json_t *value = is_list ? json_array() : json_object();
	JSON_FOR_EACH_MEMBER(key, part, parts) {
		if (is_list)
			json_array_append(value, part);
		else
			json_object_set(value, key + 2, part);
	}
	return value;
}

/* `others` maps the name of each other manager to its set at some place. */
static json_t *others_below(const json_t *others, const char *key)
{
	json_t *below = json_object();
	JSON_FOR_EACH_MEMBER(manager, set, others)
		if (json_object_get(set, key))
			json_object_set(below, manager, json_object_get(set, key));
	return below;
}

/* Removes from `parts` what is in the set `had` but not among the parts `wanted`. */
static void remove_dropped(json_t *parts, const json_t *had, const json_t *wanted,
			   const json_t *others, const struct place *place)
{
	JSON_FOR_EACH_MEMBER(key, set, had) {
		const json_t *part = json_object_get(parts, key);
		if (!part || json_object_get(wanted, key))
			continue;

		const struct place below = place_below(place, key);
		json_auto_t *owners = others_below(others, key);
		json_auto_t *inner = open_value(part, &below);
		bool is_whole = !inner || json_object_get(set, ".");
		if (inner)
			remove_dropped(inner, set, NULL, owners, &below);
		if (json_object_size(owners) == 0 && (is_whole || json_object_size(inner) == 0))
			json_object_del(parts, key);
		else if (inner)
			json_object_set_new(parts, key, close_value(inner, json_is_array(part)));
	}
}

struct merge {
	const json_t *live;
	const json_t *wanted;
	const json_t *had; /* the manager's set from last time */
	const json_t *others;
	json_t *has; /* gets its new set */
};

static json_t *merge_value(const struct merge *merge, const struct place *place, bool force,
			   GError **error)
{
	json_auto_t *wanted = open_value(merge->wanted, place);
	if (!wanted) {
		if (!force && !object_values_equal(merge->live, merge->wanted))
			JSON_FOR_EACH_MEMBER(manager, set, merge->others) {
				g_autofree char *path = g_utf8_make_valid(place->path, -1);
				return error_set(error, ERROR_CONFLICT,
						 "Apply failed: conflict with \"%s\": %s",
						 strchr(manager, '/') + 1, path);
			}
		return json_incref((json_t *)merge->wanted);
	}

	bool is_list = json_is_array(merge->wanted);
	json_auto_t *parts =
		(json_is_array(merge->live) == is_list ? open_value(merge->live, place) : NULL)
			?: json_object();
	remove_dropped(parts, merge->had, wanted, merge->others, place);
	JSON_FOR_EACH_MEMBER(key, part, wanted) {
		const struct place below = place_below(place, key);
		json_auto_t *others = others_below(merge->others, key);
		json_t *has = *key == 'k' ? json_pack("{s{}}", ".") : json_object();
		json_object_set_new(merge->has, key, has);
		const struct merge inner = {json_object_get(parts, key), part,
					    json_object_get(merge->had, key), others, has};
		if (json_object_set_new(parts, key, merge_value(&inner, &below, force, error)))
			return NULL;
	}
	return close_value(parts, is_list);
}

/* A new set without the fields whose values differ, or NULL if none remains. */
static json_t *unchanged_fields(const json_t *set, const json_t *old, const json_t *value,
				const struct place *place)
{
	if (object_values_equal(old, value))
		return json_incref((json_t *)set);

	json_auto_t *before = open_value(old, place);
	json_auto_t *after = open_value(value, place);
	json_auto_t *kept = json_object();
	JSON_FOR_EACH_MEMBER(key, inner, before && after ? set : NULL) {
		if (!json_object_get(after, key))
			continue;
		const struct place below = place_below(place, key);
		json_object_set_new(kept, key,
				    unchanged_fields(inner, json_object_get(before, key),
						     json_object_get(after, key), &below));
	}
	if (after)
		object_copy_member(kept, set, ".");
	return json_object_size(kept) > 0 ? json_incref(kept) : NULL;
}

void apply_carry_managers(json_t *object, const json_t *old, const json_t *schema)
{
	json_auto_t *entries = json_array();
	const json_t *before = object_field(old, "metadata.managedFields");
	JSON_FOR_EACH(entry, before) {
		json_auto_t *copy = json_is_object(entry) ? json_copy(entry) : NULL;
		json_t *set = unchanged_fields(json_object_get(entry, "fieldsV1"), old, object,
					       &(struct place){.schema = schema});
		if (json_object_set_new(copy, "fieldsV1", set) == 0)
			json_array_append(entries, copy);
	}
	if (json_array_size(entries) > 0)
		json_object_set(object_metadata(object), "managedFields", entries);
	else
		json_object_del(object_metadata(object), "managedFields");
}

static char *manager_id(const json_t *entry)
{
	return g_strconcat(json_get_string(entry, "subresource") ?: "", "/",
			   json_get_string(entry, "manager") ?: "", NULL);
}

/* What names the object, or is the server's to set, belongs to no manager. */
static json_t *owned_part(const json_t *wanted, bool is_status)
{
	json_t *part = is_status ? json_object() : json_copy((json_t *)wanted);
	json_auto_t *metadata = json_object();
	STRV_FOR_EACH(key, ((const char *[]){"labels", "annotations", "finalizers",
					     "ownerReferences", NULL}))
		object_copy_member(metadata, object_metadata(wanted), key);
	STRV_FOR_EACH(key, ((const char *[]){"apiVersion", "kind", "metadata", NULL}))
		json_object_del(part, key);
	if (is_status)
		object_copy_member(part, wanted, "status");
	else if (json_object_size(metadata) > 0)
		json_object_set(part, "metadata", metadata);
	return part;
}

/* Takes `mine`, and puts it in the place of the manager's last entry. */
static bool record_manager(json_t *object, json_t *mine, GError **error)
{
	g_autofree char *id = manager_id(mine);
	json_auto_t *by_id = json_object();
	const json_t *carried = object_field(object, "metadata.managedFields");
	JSON_FOR_EACH(entry, carried) {
		g_autofree char *other = manager_id(entry);
		json_object_set(by_id, other, entry);
	}
	json_object_set_new(by_id, id, mine);
	if (json_object_size(json_object_get(mine, "fieldsV1")) == 0)
		json_object_del(by_id, id);
	if (json_object_size(by_id) > APPLY_MAX_MANAGERS)
		return error_set(error, ERROR_TOO_LARGE, "an object has at most %d field managers",
				 APPLY_MAX_MANAGERS);

	json_object_set_new(object_metadata(object), "managedFields", close_value(by_id, true));
	return true;
}

json_t *apply_merge(const json_t *live, const json_t *wanted, const struct apply_options *options,
		    GError **error)
{
	json_auto_t *mine = json_pack(
		"{so ss sO* ss s{} ss*}", "manager", json_text(options->manager), "operation",
		"Apply", "apiVersion", json_object_get(wanted, "apiVersion"), "fieldsType",
		"FieldsV1", "fieldsV1", "subresource", options->is_status ? "status" : NULL);
	json_auto_t *others = json_object();
	const json_t *entries = object_field(live, "metadata.managedFields");
	JSON_FOR_EACH(entry, entries) {
		g_autofree char *other = manager_id(entry);
		json_object_set(others, other, json_object_get(entry, "fieldsV1"));
	}
	g_autofree char *id = manager_id(mine);
	json_auto_t *had = json_incref(json_object_get(others, id));
	json_object_del(others, id);

	json_auto_t *part = owned_part(wanted, options->is_status);
	json_auto_t *merged = merge_value(
		&(struct merge){live, part, had, others, json_object_get(mine, "fieldsV1")},
		&(struct place){.schema = options->schema}, options->force, error);
	if (!merged)
		return NULL;

	json_auto_t *object = object_copy_top(merged);
	object_copy_member(object, wanted, "apiVersion");
	object_copy_member(object, wanted, "kind");
	STRV_FOR_EACH(key, ((const char *[]){"name", "namespace", "uid", "resourceVersion", NULL}))
		json_object_set(object_metadata(object), key,
				json_object_get(object_metadata(wanted), key));
	apply_carry_managers(object, live, options->schema);
	return record_manager(object, json_incref(mine), error) ? json_incref(object) : NULL;
}
