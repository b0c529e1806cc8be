#include "object/served/patch.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define DELETE_DIRECTIVE "$deleteFromPrimitiveList/"
#define MAX_SHOWN_BYTES 200

G_DEFINE_QUARK(object - malformed, object_malformed)

/*
 * Merge patches
 */

static json_t *merge(const json_t *value, const json_t *patch)
{
	if (!json_is_object(patch))
		return json_incref((json_t *)patch);

	json_t *merged = json_is_object(value) ? json_copy((json_t *)value) : json_object();
	JSON_FOR_EACH_MEMBER(key, member, patch) {
		if (json_is_null(member))
			json_object_del(merged, key);
		else
			json_object_set_new(merged, key,
					    merge(json_object_get(merged, key), member));
	}
	return merged;
}

json_t *patch_merge(const json_t *object, const json_t *patch, GError **error)
{
	return json_is_object(patch) ? merge(object, patch)
				     : error_malformed(error, "a merge patch must be an object");
}

/*
 * Strategic merge patches
 */

/* What tells the items of a list apart: "" for the whole item, NULL if the list is not merged. */
static const char *merge_key(const char *path)
{
	static const char *const keys[][2] = {
		{".metadata.finalizers", ""},
		{".metadata.ownerReferences", "uid"},
		{".status.conditions", "type"},
		{".status.addresses", "type"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (g_str_equal(keys[i][0], path))
			return keys[i][1];
	return NULL;
}

static bool has_directive(const json_t *patch, const char *directive)
{
	return text_equal(json_get_string(patch, "$patch"), directive);
}

/* The items by the text of their keys, in their order. */
static json_t *index_items(const json_t *list, const char *key)
{
	json_t *items = json_object();
	JSON_FOR_EACH(item, list) {
		g_autofree char *id = json_print(*key ? json_object_get(item, key) ?: item : item);
		json_object_set(items, id, item);
	}
	return items;
}

static json_t *list_items(const json_t *items)
{
	json_t *list = json_array();
	JSON_FOR_EACH_MEMBER(id, item, items)
		json_array_append(list, item);
	return list;
}

static json_t *merge_value(const json_t *value, const json_t *patch, const char *path,
			   GError **error);

static json_t *merge_list(const json_t *list, const json_t *patch, const char *key, GError **error)
{
	json_auto_t *items = index_items(list, key);
	JSON_FOR_EACH(item, patch)
		if (has_directive(item, "replace"))
			json_object_clear(items);

	JSON_FOR_EACH(item, patch) {
		if (has_directive(item, "replace"))
			continue;
		g_autofree char *id = json_print(*key ? json_object_get(item, key) : item);
		if (!id)
			return error_malformed(error, "an item of the patch has no \"%s\"", key);
		if (has_directive(item, "delete"))
			json_object_del(items, id);
		else if (json_object_set_new(
				 items, id,
				 merge_value(json_object_get(items, id), item, "-", error)))
			return NULL;
	}
	return list_items(items);
}

static void delete_items(json_t *object, const char *member, const json_t *unwanted)
{
	if (!json_is_array(json_object_get(object, member)))
		return;
	json_auto_t *items = index_items(json_object_get(object, member), "");
	json_auto_t *gone = index_items(unwanted, "");
	JSON_FOR_EACH_MEMBER(id, item, gone)
		json_object_del(items, id);
	json_object_set_new(object, member, list_items(items));
}

/* The members of `value` that the patch's directives leave to be merged into. */
static json_t *retained(const json_t *value, const json_t *patch)
{
	const json_t *names = json_object_get(patch, "$retainKeys");
	if (!json_is_object(value) || json_object_get(patch, "$patch"))
		return json_object();
	if (!names)
		return json_copy((json_t *)value);

	json_t *kept = json_object();
	JSON_FOR_EACH(name, names)
		object_copy_member(kept, value, json_string_value(name) ?: "");
	return kept;
}

/* The order of a merged list means nothing, so $setElementOrder is passed over. */
static json_t *merge_value(const json_t *value, const json_t *patch, const char *path,
			   GError **error)
{
	if (json_is_array(patch) && merge_key(path))
		return merge_list(value, patch, merge_key(path), error);
	if (!json_is_object(patch))
		return json_incref((json_t *)patch);

	json_auto_t *merged = retained(value, patch);
	if (has_directive(patch, "delete"))
		return json_incref(merged);
	if (json_object_get(patch, "$patch") && !has_directive(patch, "replace"))
		return error_malformed(error, "$patch must be \"replace\" or \"delete\"");

	JSON_FOR_EACH_MEMBER(key, member, patch) {
		g_autofree char *below = g_strdup_printf("%.40s.%.40s", path, key);
		if (g_str_has_prefix(key, DELETE_DIRECTIVE))
			delete_items(merged, key + strlen(DELETE_DIRECTIVE), member);
		else if (json_is_null(member))
			json_object_del(merged, key);
		else if (*key != '$' &&
			 json_object_set_new(
				 merged, key,
				 merge_value(json_object_get(merged, key), member, below, error)))
			return NULL;
	}
	return json_incref(merged);
}

json_t *patch_strategic(const json_t *object, const json_t *patch, GError **error)
{
	return json_is_object(patch) ? merge_value(object, patch, "", error)
				     : error_malformed(error, "a merge patch must be an object");
}

/*
 * JSON patches
 */

/* Where a pointer leads: to a member or an item of `parent`, which need not be there. */
typedef struct place {
	json_t *parent;
	char *key;
	size_t index; /* if the parent is an array */
	unsigned int depth;
} Place;

static void place_clear(struct place *place)
{
	g_free(place->key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Place, place_clear)

static json_t *place_value(const struct place *place)
{
	return json_is_array(place->parent) ? json_array_get(place->parent, place->index)
					    : json_object_get(place->parent, place->key);
}

static bool place_enter(struct place *place, const char *token, size_t length)
{
	GString *key = g_string_new_len(token, length);
	g_string_replace(key, "~1", "/", 0);
	g_string_replace(key, "~0", "~", 0);
	json_t *parent = place_value(place);
	g_free(place->key);
	*place = (struct place){parent, g_string_free(key, false), .depth = place->depth + 1};
	if (!json_is_array(parent))
		return json_is_object(parent);

	guint64 index = json_array_size(parent);
	bool is_index = g_str_equal(place->key, "-") ||
			g_ascii_string_to_unsigned(place->key, 10, 0, index, &index, NULL);
	place->index = index;
	return is_index;
}

/* `holder` has the document as its member "", so that the document has a place too. */
static bool place_find(struct place *place, json_t *holder, const char *pointer, bool must_exist,
		       GError **error)
{
	*place = (struct place){holder, g_strdup("")};
	bool found = pointer && (!*pointer || *pointer == '/');
	for (const char *rest = pointer; found && *rest;) {
		size_t length = strcspn(++rest, "/");
		found = place_enter(place, rest, length);
		rest += length;
	}
	if (found && (!must_exist || place_value(place)))
		return true;
	g_autofree char *shown = text_shorten(pointer ?: "", MAX_SHOWN_BYTES);
	return error_set(error, ERROR_INVALID, "the object has no \"%s\"", shown);
}

static void place_remove(const struct place *place)
{
	if (json_is_array(place->parent))
		json_array_remove(place->parent, place->index);
	else
		json_object_del(place->parent, place->key);
}

static bool place_add(const struct place *place, const json_t *value, bool replaces, GError **error)
{
	if (place->depth + object_depth(value) > OBJECT_MAX_DEPTH)
		return error_set(error, ERROR_TOO_LARGE, "an object is at most %d levels deep",
				 OBJECT_MAX_DEPTH);

	json_t *copy = json_deep_copy(value) ?: json_null();
	if (!json_is_array(place->parent))
		json_object_set_new(place->parent, place->key, copy);
	else if (replaces)
		json_array_set_new(place->parent, place->index, copy);
	else
		json_array_insert_new(place->parent, place->index, copy);
	return true;
}

/* The value that a copy or a move takes, as a new reference. */
static json_t *take_source(json_t *holder, const json_t *operation, size_t *copied_bytes,
			   GError **error)
{
	g_auto(Place) from = {0};
	if (!place_find(&from, holder, json_get_string(operation, "from"), true, error))
		return NULL;
	if ((*copied_bytes += object_size_bytes(place_value(&from))) > PATCH_MAX_COPIED_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "a patch may copy and move at most %d MiB",
				 PATCH_MAX_COPIED_BYTES >> 20);

	json_t *value = json_incref(place_value(&from));
	if (g_str_equal(json_get_string(operation, "op"), "move"))
		place_remove(&from);
	return value;
}

static bool perform(json_t *holder, const json_t *operation, size_t *copied_bytes, GError **error)
{
	const char *op = json_get_string(operation, "op") ?: "";
	const char *path = json_get_string(operation, "path");
	const json_t *value = json_object_get(operation, "value");
	g_auto(Place) place = {0};
	if (g_str_equal(op, "copy") || g_str_equal(op, "move")) {
		json_auto_t *taken = take_source(holder, operation, copied_bytes, error);
		return taken && place_find(&place, holder, path, false, error) &&
		       place_add(&place, taken, false, error);
	}

	/* As in Kubernetes, a member that is not there can be replaced, and is equal to null. */
	if (!place_find(&place, holder, path, g_str_equal(op, "remove"), error))
		return false;
	if (g_str_equal(op, "add"))
		return place_add(&place, value, false, error);
	if (g_str_equal(op, "replace") && json_is_array(place.parent) && !place_value(&place))
		return error_set(error, ERROR_INVALID, "the list has no item to replace there");
	if (g_str_equal(op, "replace"))
		return place_add(&place, value, true, error);
	if (g_str_equal(op, "test"))
		return json_equal(place_value(&place) ?: json_null(), value ?: json_null()) ||
		       error_set(error, ERROR_INVALID, "the test failed");
	if (!g_str_equal(op, "remove"))
		return error_set(error, ERROR_INVALID,
				 "op must be add, remove, replace, move, copy or test");
	place_remove(&place);
	return true;
}

json_t *patch_json(const json_t *object, const json_t *patch, GError **error)
{
	if (!json_is_array(patch))
		return error_malformed(error, "a JSON patch must be a list of operations");
	if (json_array_size(patch) > PATCH_MAX_OPERATIONS)
		return error_set(error, ERROR_TOO_LARGE, "a JSON patch has at most %d operations",
				 PATCH_MAX_OPERATIONS);

	json_auto_t *holder = json_pack("{so}", "", json_deep_copy(object));
	size_t copied_bytes = 0;
	JSON_FOR_EACH(operation, patch)
		if (!perform(holder, operation, &copied_bytes, error))
			return error_prefix(error, "operation %zu of the patch",
					    operation_index + 1);
	return json_incref(json_object_get(holder, "")) ?: json_null();
}
