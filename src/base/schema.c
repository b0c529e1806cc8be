/* The life cycle of a described struct. schema_json.c has its JSON form. */
#include "base/schema.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"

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
	if (object)
		schema_clear(schema, object);
	g_free(object);
}

static GPtrArray *list_copy(const struct field *field, GPtrArray *list)
{
	GPtrArray *copy = NULL;
	ARRAY_FOR_EACH(void, item, list)
		schema_list_add(&copy, field->type == FIELD_TYPE_MAPS
					       ? strmap_copy(item)
					       : schema_copy(field->schema, item));
	return copy;
}

/* Turns a shallow copy into a deep one. */
static void unshare_fields(const struct schema *schema, void *object)
{
	for (const struct field *field = schema->fields; field->name; field++) {
		void **member = (void **)((char *)object + field->offset);
		switch (field->type) {
		case FIELD_TYPE_STRING:
			*member = g_strdup(*member);
			break;
		case FIELD_TYPE_STRV:
			*member = g_strdupv(*member);
			break;
		case FIELD_TYPE_MAP:
			*member = strmap_copy(*member);
			break;
		case FIELD_TYPE_MAPS:
		case FIELD_TYPE_LIST:
			*member = list_copy(field, *member);
			break;
		case FIELD_TYPE_STRUCT:
			unshare_fields(field->schema, member);
			break;
		case FIELD_TYPE_POINTER:
			*member = schema_copy(field->schema, *member);
			break;
		case FIELD_TYPE_JSON:
			json_incref(*member);
			break;
		default:
			break;
		}
	}
}

void *schema_copy(const struct schema *schema, const void *object)
{
	if (!object)
		return NULL;

	void *copy = g_memdup2(object, schema->size_bytes);
	unshare_fields(schema, copy);
	return copy;
}

void schema_assign(const struct schema *schema, void *to, const void *from)
{
	g_autofree void *copy = schema_copy(schema, from);
	schema_clear(schema, to);
	memcpy(to, copy, schema->size_bytes);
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

void schema_list_remove(const struct schema *item_schema, GPtrArray *list, void *item)
{
	g_ptr_array_remove(list, item);
	schema_free(item_schema, item);
}
