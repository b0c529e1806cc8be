/* The parts that every object has, in its JSON form. A NULL object has none of them. No I/O. */
#pragma once

#include "base/json.h"

#define OBJECT_NAME_MAX_BYTES 253
/* A record that holds an object must still be within JSON_MAX_DEPTH. */
#define OBJECT_MAX_DEPTH (JSON_MAX_DEPTH - 4)

/* clang-format off */
/* JSON_FOR_EACH(item, array): anything but an array counts as empty. */
#define JSON_FOR_EACH(item, array) \
	for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
		for (json_t *item; (item = json_array_get(array, item##_index)); item##_index++)
/* JSON_FOR_EACH_MEMBER(key, value, object): the member at hand may be deleted. */
#define JSON_FOR_EACH_MEMBER(key, value, object) \
	for (void *key##_at = json_object_iter((json_t *)(object)), *key##_next, *key##_once = ""; \
	     key##_once; key##_once = NULL) \
		for (const char *key; key##_once; key##_once = NULL) \
			for (json_t *value; \
			     key##_at && (key = json_object_iter_key(key##_at)) && \
			     (value = json_object_iter_value(key##_at)) && \
			     (key##_next = json_object_iter_next((json_t *)(object), key##_at), true); \
			     key##_at = key##_next)
/* clang-format on */

/* These lend what they return. */
json_t *object_metadata(const json_t *object);
const char *object_name(const json_t *object);
const char *object_namespace(const json_t *object);
const char *object_uid(const json_t *object);
/* What a path such as "spec.pool.name" leads to, or NULL. */
json_t *object_field(const json_t *object, const char *path);

/* 0 if it has none. */
int64_t object_resource_version(const json_t *object);
void object_set_resource_version(json_t *object, int64_t version);
bool object_is_deleting(const json_t *object);
bool object_has_finalizer(const json_t *object, const char *finalizer);

/* Its members and those of its metadata can be replaced. The values are shared. */
json_t *object_copy_top(const json_t *object);
/* Makes a member of `to` what it is in `from`, be that present or absent. */
void object_copy_member(json_t *to, const json_t *from, const char *key);
/* Equality in which NULL equals NULL. */
bool object_values_equal(const json_t *a, const json_t *b);
/* How many maps and lists lie inside one another. */
unsigned int object_depth(const json_t *value);
size_t object_size_bytes(const json_t *value);

/* "namespace/name", or the name alone if the namespace is NULL. The caller frees it. */
char *object_key(const char *namespace, const char *name);
/* The group of an apiVersion, which is "" for "v1". The caller frees it. */
char *object_group(const char *api_version);
/* A wall time as Kubernetes writes it, in whole seconds. The caller frees it. */
char *object_format_time(int64_t wall_ms);
/* What tells an item of a list from the others: those of its members that the array `keys` names,
 * or with none all of it. The caller frees the text. */
char *object_item_identity(const json_t *item, const json_t *keys);
/* ERROR_CONFLICT if `given` has a uid or a resourceVersion other than these. */
bool object_check_preconditions(const json_t *given, const char *uid, int64_t version,
				GError **error);
