/* A value to a described struct. Only the schema can tell whether an unquoted 8080 is meant as a
 * number or as text, so it guides the conversion to JSON; the checks are schema_decode's. */
#include "document/value.h"

#include "base/each.h"

static json_t *shape_struct(const struct value *value, const struct schema *schema);

static json_t *shape_text(const struct value *value, const struct schema *unused)
{
	return value->text ? json_string(value->text) : value_to_json(value);
}

typedef json_t *shape_fn(const struct value *value, const struct schema *schema);

static json_t *shape_list(const struct value *value, shape_fn *shape_item,
			  const struct schema *schema)
{
	if (value->type != VALUE_LIST)
		return value_to_json(value);

	json_t *array = json_array();
	ARRAY_FOR_EACH(struct value, item, value->children)
		json_array_append_new(array, shape_item(item, schema));
	return array;
}

static json_t *shape_map(const struct value *value, const struct schema *unused)
{
	if (value->type != VALUE_MAP)
		return value_to_json(value);

	json_t *object = json_object();
	ARRAY_FOR_EACH(struct value, member, value->children)
		json_object_set_new(object, member->key,
				    member->type == VALUE_NULL ? json_string("")
							       : shape_text(member, NULL));
	return object;
}

static json_t *shape_field(const struct value *value, const struct field *field)
{
	switch (field->type) {
	case FIELD_TYPE_STRING:
	case FIELD_TYPE_SIZE:
	case FIELD_TYPE_DURATION:
	case FIELD_TYPE_ENUM:
		return shape_text(value, NULL);
	case FIELD_TYPE_STRV:
		return shape_list(value, shape_text, NULL);
	case FIELD_TYPE_MAP:
		return shape_map(value, NULL);
	case FIELD_TYPE_MAPS:
		return shape_list(value, shape_map, NULL);
	case FIELD_TYPE_STRUCT:
	case FIELD_TYPE_POINTER:
		return shape_struct(value, field->schema);
	case FIELD_TYPE_LIST:
		return shape_list(value, shape_struct, field->schema);
	default:
		return value_to_json(value);
	}
}

static json_t *shape_struct(const struct value *value, const struct schema *schema)
{
	if (value->type != VALUE_MAP)
		return value_to_json(value);

	json_t *object = json_object();
	ARRAY_FOR_EACH(struct value, member, value->children) {
		const struct field *field = schema->fields;
		while (field->name && !g_str_equal(field->name, member->key))
			field++;
		json_object_set_new(object, member->key,
				    field->name ? shape_field(member, field) : json_null());
	}
	return object;
}

void *value_decode(const struct value *value, const struct schema *schema, GError **error)
{
	json_auto_t *json = shape_struct(value, schema);
	void *object = schema_decode(schema, json, error);
	if (!object)
		value_locate_path_error(value, error);
	return object;
}
