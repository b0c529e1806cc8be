/* A table that describes a struct, so that one piece of code can make, free, copy and compare it,
 * and turn it into JSON and back.
 *
 *	#define SCHEMA_TYPE struct claim
 *	const struct schema claim_schema = SCHEMA({
 *		FIELD_STRING("workload", workload, .required = true),
 *		FIELD_ENUM("state", state, claim_state_names),
 *		FIELD_END,
 *	});
 *	#undef SCHEMA_TYPE
 *
 * The struct owns all that it points to. In JSON a field that is zero, NULL or empty is left out
 * unless it is required, and an absent or null one reads as zero. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum field_type {
	FIELD_TYPE_STRING,
	FIELD_TYPE_BOOL,
	FIELD_TYPE_INT,
	FIELD_TYPE_SIZE,
	FIELD_TYPE_DURATION,
	FIELD_TYPE_ENUM,
	FIELD_TYPE_STRV,
	FIELD_TYPE_MAP,
	FIELD_TYPE_MAPS,
	FIELD_TYPE_STRUCT,
	FIELD_TYPE_POINTER,
	FIELD_TYPE_LIST,
	FIELD_TYPE_JSON,
};

struct field {
	const char *name;
	enum field_type type;
	size_t offset;
	bool required;
	const struct schema *schema; /* of a struct, a pointer's target or a list's items */
	const char *const *names;    /* of an enum's values, NULL-terminated */

	/* For stored records. `since` is the format that added the field; 0 means 1. A new value of
	 * an old enum cannot be marked, so add a field instead. While a cluster has a host that
	 * does not read that format, a record that sets the field is refused, unless the field is
	 * advisory: then the record is stored without it. */
	unsigned int since;
	bool advisory;

	bool is_rest; /* see FIELD_REST */
};

struct schema {
	size_t size_bytes;
	const struct field *fields; /* ended by FIELD_END */
	/* For the items of a list that can be long. A copy of the list shares them, so an item is
	 * changed only through schema_list_edit, and made only by schema_new, a copy or decoding.
	 */
	bool shared;
};

/* clang-format off */
#define SCHEMA(...) {sizeof(SCHEMA_TYPE), (const struct field[])__VA_ARGS__}
#define SHARED_SCHEMA(...) {sizeof(SCHEMA_TYPE), (const struct field[])__VA_ARGS__, true}
#define FIELD_END {0}

/* Does not compile unless the member has the C type that the field's type needs. */
#define FIELD(key, member, kind, c_type, ...) \
	{key, kind, _Generic(((SCHEMA_TYPE *)0)->member, c_type: offsetof(SCHEMA_TYPE, member)), \
	 __VA_ARGS__}

#define FIELD_STRING(key, member, ...) FIELD(key, member, FIELD_TYPE_STRING, char *, __VA_ARGS__)
#define FIELD_BOOL(key, member, ...) FIELD(key, member, FIELD_TYPE_BOOL, bool, __VA_ARGS__)
#define FIELD_INT(key, member, ...) FIELD(key, member, FIELD_TYPE_INT, int64_t, __VA_ARGS__)
/* Bytes. Written as a number; read from that or from text such as "10Gi". */
#define FIELD_SIZE(key, member, ...) FIELD(key, member, FIELD_TYPE_SIZE, int64_t, __VA_ARGS__)
/* Milliseconds in the struct; text such as "30s" in JSON. */
#define FIELD_DURATION(key, member, ...) \
	FIELD(key, member, FIELD_TYPE_DURATION, int64_t, __VA_ARGS__)
#define FIELD_ENUM(key, member, value_names, ...) \
	FIELD(key, member, FIELD_TYPE_ENUM, unsigned int, .names = value_names, __VA_ARGS__)
#define FIELD_STRV(key, member, ...) FIELD(key, member, FIELD_TYPE_STRV, char **, __VA_ARGS__)
/* A strmap, and a list of them. */
#define FIELD_MAP(key, member, ...) FIELD(key, member, FIELD_TYPE_MAP, GHashTable *, __VA_ARGS__)
#define FIELD_MAPS(key, member, ...) FIELD(key, member, FIELD_TYPE_MAPS, GPtrArray *, __VA_ARGS__)
/* A struct inside this one. */
#define FIELD_STRUCT(key, member, of, ...) \
	{key, FIELD_TYPE_STRUCT, offsetof(SCHEMA_TYPE, member), .schema = of, __VA_ARGS__}
/* A pointer to a struct, or NULL. */
#define FIELD_POINTER(key, member, of, ...) \
	{key, FIELD_TYPE_POINTER, offsetof(SCHEMA_TYPE, member), .schema = of, __VA_ARGS__}
/* Pointers to structs. The array is NULL until it has an item: see schema_list_add. */
#define FIELD_LIST(key, member, of, ...) \
	FIELD(key, member, FIELD_TYPE_LIST, GPtrArray *, .schema = of, __VA_ARGS__)
/* A value that only passes through. Copies share it, so never change it in place. */
#define FIELD_JSON(key, member, ...) FIELD(key, member, FIELD_TYPE_JSON, json_t *, __VA_ARGS__)
/* Makes its struct decode from any JSON, and encode to the same again: it keeps whatever no other
 * field has taken. It comes last. */
#define FIELD_REST(member) FIELD_JSON("", member, .is_rest = true)
/* clang-format on */

/* A zeroed struct is a valid empty one, so g_new0 also makes it, unless its schema is shared. */
void *schema_new(const struct schema *schema);
void schema_clear(const struct schema *schema, void *object);
void schema_free(const struct schema *schema, void *object);
void *schema_copy(const struct schema *schema, const void *object);
/* Clears `to`, then fills it. */
void schema_assign(const struct schema *schema, void *to, const void *from);
bool schema_equal(const struct schema *schema, const void *a, const void *b);

/* These take the whole struct, and act on one field of it. */
bool schema_field_is_zero(const struct field *field, const void *object);
void schema_field_assign(const struct field *field, void *to, const void *from);
/* Even if it is zero. NULL for a NULL pointer. */
json_t *schema_field_encode(const struct field *field, const void *object);

json_t *schema_encode(const struct schema *schema, const void *object);

/* An unknown field is an error that suggests the nearest known one. Messages start with the path
 * of the field, as in `volumes[0].size: ...`. */
void *schema_decode(const struct schema *schema, const json_t *json, GError **error);

/* A list has no free function of its own; its owner's schema frees the items. `add` takes the item,
 * which may also be a strmap for FIELD_MAPS. `remove` frees it. */
void schema_list_add(GPtrArray **list, void *item);
void schema_list_remove(const struct schema *item_schema, GPtrArray *list, void *item);

/* Returns the item of a shared schema, or a copy that has taken its place, for changing. */
void *schema_list_edit(const struct schema *item_schema, GPtrArray *list, const void *item);

/* What a shared item was decoded from, for store/record.c. It goes when the item is edited. */
struct item_text {
	char *text; /* or NULL */
	unsigned int size_bytes;
	unsigned int format;
};

struct item_text *schema_item_text(const void *item);
/* Another reference to a shared item, for schema_free to drop. */
void *schema_item_share(const void *item);

static inline guint schema_list_length(const GPtrArray *list)
{
	return list ? list->len : 0;
}

/* The index of `name` among an enum's names, or an error that lists them. */
bool schema_parse_enum(const char *const *names, const char *name, unsigned int *value,
		       GError **error);
