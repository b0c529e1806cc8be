#include "kube/protobuf_schema.h"

#include "base/each.h"
#include "base/error.h"
#include "kube/protobuf.h"
#include "object/json.h"
#include "proto/kubernetes_core.pb-c.h"
#include "rpc/message.h"

#define MAX_LEVELS (OBJECT_MAX_DEPTH / 2)

static json_t *open_schema(const json_t *encoded, unsigned int level, GError **error);

/* With its keywords as JSON has them, but the schemas inside it still closed. */
static json_t *decode_level(const json_t *encoded, GError **error)
{
	gsize size_bytes;
	g_autofree guchar *bytes = g_base64_decode(json_string_value(encoded) ?: "", &size_bytes);
	g_autoptr(ProtobufCMessage) message =
		rpc_message_decode(&kubernetes__core__schema__descriptor, bytes, size_bytes,
				   KUBE_MAX_DECODED_BYTES, error);
	json_auto_t *fields = message ? kube_message_to_json(message, error) : NULL;
	if (!fields)
		return NULL;

	json_t *schema = json_object();
	JSON_FOR_EACH_MEMBER(name, value, fields) {
		g_autofree char *keyword = g_strdelimit(g_strdup(name), "_", '-');
		json_t *inner = json_object_get(value, "schema");
		if (g_str_equal(keyword, "items") || g_str_equal(keyword, "additionalProperties"))
			json_object_set(schema, keyword, inner ?: json_object_get(value, "allows"));
		else if (!json_is_false(value) || g_str_equal(keyword, "default"))
			json_object_set(schema, keyword, value);
	}
	return schema;
}

static bool open_member(json_t *map, const char *key, unsigned int level, GError **error)
{
	const json_t *encoded = json_object_get(map, key);
	return !json_is_string(encoded) ||
	       json_object_set_new(map, key, open_schema(encoded, level, error)) == 0;
}

static json_t *open_schema(const json_t *encoded, unsigned int level, GError **error)
{
	if (level > MAX_LEVELS)
		return error_set(error, ERROR_TOO_LARGE, "a schema is at most %d levels deep",
				 MAX_LEVELS);
	json_auto_t *schema = decode_level(encoded, error);
	if (!schema)
		return NULL;

	STRV_FOR_EACH(key, ((const char *[]){"items", "additionalProperties", "not", NULL}))
		if (!open_member(schema, key, level + 1, error))
			return NULL;
	json_t *properties = json_object_get(schema, "properties");
	JSON_FOR_EACH_MEMBER(key, value, properties)
		if (!open_member(properties, key, level + 1, error))
			return NULL;
	STRV_FOR_EACH(key, ((const char *[]){"allOf", "oneOf", "anyOf", NULL})) {
		json_t *list = json_object_get(schema, key);
		JSON_FOR_EACH(item, list)
			if (json_array_set_new(list, item_index,
					       open_schema(item, level + 1, error)))
				return NULL;
	}
	return json_incref(schema);
}

bool kube_protobuf_open_schemas(json_t *definition, GError **error)
{
	JSON_FOR_EACH(version, object_field(definition, "spec.versions"))
		if (!open_member(json_object_get(version, "schema"), "openAPIV3Schema", 1, error))
			return false;
	return true;
}
