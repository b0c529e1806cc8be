/* The life cycle of a described struct. schema_json.c has its JSON form. */
#include "base/schema.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"

/* Precedes each object of a shared schema. */
struct shared_head {
	struct item_text stored;
	int references;
};

static struct shared_head *head_of(const void *item)
{
	return (struct shared_head *)item - 1;
}

void *schema_new(const struct schema *schema)
{
	if (!schema->shared)
		return g_malloc0(schema->size_bytes);

	struct shared_head *head = g_malloc0(sizeof(*head) + schema->size_bytes);
	head->references = 1;
	return head + 1;
}

void *schema_item_share(const void *item)
{
	g_atomic_int_inc(&head_of(item)->references);
	return (void *)item;
}

struct item_text *schema_item_text(const void *item)
{
	return &head_of(item)->stored;
}

static void list_free(const struct field *field, GPtrArray *list)
{
	ARRAY_FOR_EACH(void, item, list) {
		if (field->type == FIELD_TYPE_MAPS)
			strmap_free(item);
		else
			schema_free(field->schema, item);
	}
	if (list)
		g_ptr_array_unref(list);
}

static void field_clear(const struct field *field, void *member)
{
	switch (field->type) {
	case FIELD_TYPE_STRING:
		g_free(*(char **)member);
		break;
	case FIELD_TYPE_STRV:
		g_strfreev(*(char ***)member);
		break;
	case FIELD_TYPE_MAP:
		strmap_free(*(GHashTable **)member);
		break;
	case FIELD_TYPE_MAPS:
	case FIELD_TYPE_LIST:
		list_free(field, *(GPtrArray **)member);
		break;
	case FIELD_TYPE_STRUCT:
		schema_clear(field->schema, member);
		break;
	case FIELD_TYPE_POINTER:
		schema_free(field->schema, *(void **)member);
		break;
	case FIELD_TYPE_JSON:
		json_decref(*(json_t **)member);
		break;
	default:
		break;
	}
}

void schema_clear(const struct schema *schema, void *object)
{
	for (const struct field *field = schema->fields; field->name; field++)
		field_clear(field, (char *)object + field->offset);
	memset(object, 0, schema->size_bytes);
}

void schema_free(const struct schema *schema, void *object)
{
	struct shared_head *head = object && schema->shared ? head_of(object) : NULL;
	if (!object || (head && !g_atomic_int_dec_and_test(&head->references)))
		return;

	schema_clear(schema, object);
	if (head)
		g_free(head->stored.text);
	g_free(head ?: object);
}

static GPtrArray *list_copy(const struct field *field, GPtrArray *list)
{
	if (field->schema && field->schema->shared && schema_list_length(list) > 0) {
		ARRAY_FOR_EACH(void, item, list)
			schema_item_share(item);
		return g_ptr_array_copy(list, NULL, NULL);
	}

	GPtrArray *copy = NULL;
	ARRAY_FOR_EACH(void, item, list)
		schema_list_add(&copy, field->type == FIELD_TYPE_MAPS
					       ? strmap_copy(item)
					       : schema_copy(field->schema, item));
	return copy;
}

static void fields_copy(const struct schema *schema, void *to, const void *from);

/* `to` and `from` are members, and `to` holds nothing. */
static void field_copy(const struct field *field, void *to, const void *from)
{
	switch (field->type) {
	case FIELD_TYPE_STRING:
		*(char **)to = g_strdup(*(char *const *)from);
		break;
	case FIELD_TYPE_BOOL:
		*(bool *)to = *(const bool *)from;
		break;
	case FIELD_TYPE_INT:
	case FIELD_TYPE_SIZE:
	case FIELD_TYPE_DURATION:
		*(int64_t *)to = *(const int64_t *)from;
		break;
	case FIELD_TYPE_ENUM:
		*(unsigned int *)to = *(const unsigned int *)from;
		break;
	case FIELD_TYPE_STRV:
		*(char ***)to = g_strdupv(*(char **const *)from);
		break;
	case FIELD_TYPE_MAP:
		*(GHashTable **)to = strmap_copy(*(GHashTable *const *)from);
		break;
	case FIELD_TYPE_MAPS:
	case FIELD_TYPE_LIST:
		*(GPtrArray **)to = list_copy(field, *(GPtrArray *const *)from);
		break;
	case FIELD_TYPE_STRUCT:
		fields_copy(field->schema, to, from);
		break;
	case FIELD_TYPE_POINTER:
		*(void **)to = schema_copy(field->schema, *(void *const *)from);
		break;
	case FIELD_TYPE_JSON:
		*(json_t **)to = json_incref(*(json_t *const *)from);
		break;
	}
}

/* Members that the schema does not list are copied as they are. */
static void fields_copy(const struct schema *schema, void *to, const void *from)
{
	memcpy(to, from, schema->size_bytes);
	for (const struct field *field = schema->fields; field->name; field++)
		field_copy(field, (char *)to + field->offset, (const char *)from + field->offset);
}

void *schema_copy(const struct schema *schema, const void *object)
{
	if (!object)
		return NULL;

	void *copy = schema_new(schema);
	fields_copy(schema, copy, object);
	return copy;
}

void schema_assign(const struct schema *schema, void *to, const void *from)
{
	g_assert(!schema->shared);
	g_autofree void *copy = schema_copy(schema, from);
	schema_clear(schema, to);
	memcpy(to, copy, schema->size_bytes);
}

void schema_field_assign(const struct field *field, void *to, const void *from)
{
	field_clear(field, (char *)to + field->offset);
	field_copy(field, (char *)to + field->offset, (const char *)from + field->offset);
}

bool schema_equal(const struct schema *schema, const void *a, const void *b)
{
	if (!a || !b)
		return a == b;

	json_auto_t *a_json = schema_encode(schema, a);
	json_auto_t *b_json = schema_encode(schema, b);
	return json_equal(a_json, b_json);
}

void schema_list_add(GPtrArray **list, void *item)
{
	if (!item)
		return;
	if (!*list)
		*list = g_ptr_array_sized_new(1);
	g_ptr_array_add(*list, item);
}

void *schema_list_edit(const struct schema *item_schema, GPtrArray *list, const void *item)
{
	guint index;
	if (!item_schema->shared || !g_ptr_array_find(list, item, &index))
		g_assert_not_reached();

	struct shared_head *head = head_of(item);
	if (g_atomic_int_get(&head->references) == 1) {
		g_clear_pointer(&head->stored.text, g_free);
	} else {
		list->pdata[index] = schema_copy(item_schema, item);
		schema_free(item_schema, (void *)item);
	}
	return list->pdata[index];
}

void schema_list_remove(const struct schema *item_schema, GPtrArray *list, void *item)
{
	g_ptr_array_remove(list, item);
	schema_free(item_schema, item);
}
