#include "kube/shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "object/json.h"

#define META_API "meta.k8s.io/v1"

enum shape shape_choose(const struct endpoint *endpoint, const char *accept)
{
	g_auto(GStrv) types = g_strsplit(accept ?: "", ",", 0);
	STRV_FOR_EACH(type, types) {
		if (!strstr(type, "as="))
			break;
		if (strstr(type, "v=v1beta1"))
			continue;
		if (strstr(type, "as=PartialObjectMetadata"))
			return SHAPE_METADATA;
		if (strstr(type, "as=Table") && json_array_size(endpoint->columns) > 0)
			return SHAPE_TABLE;
	}
	return SHAPE_WHOLE;
}

bool shape_is_table(enum shape shape)
{
	return shape == SHAPE_TABLE || shape == SHAPE_TABLE_OF_WHOLE;
}

static json_t *metadata_only(const json_t *object)
{
	return json_pack("{sssssO}", "apiVersion", META_API, "kind", "PartialObjectMetadata",
			 "metadata", object_metadata(object));
}

/* `selector` is what stands between the brackets. */
static const json_t *select_item(const json_t *list, const char *selector)
{
	g_auto(GStrv) sides = g_str_has_prefix(selector, "?(@.")
				      ? g_strsplit(selector + strlen("?(@."), "==", 2)
				      : NULL;
	if (!sides || !sides[0] || !sides[1])
		return json_array_get(list, g_ascii_strtoull(selector, NULL, 10));

	const char *key = g_strstrip(sides[0]);
	const char *wanted = g_strstrip(g_strdelimit(sides[1], "\"')", ' '));
	JSON_FOR_EACH(item, list)
		if (text_equal(json_string_value(object_field(item, key)), wanted))
			return item;
	return NULL;
}

const json_t *shape_follow_path(const json_t *value, const char *path)
{
	while (value && *path) {
		bool is_item = *path++ == '[';
		g_autoptr(GString) step = g_string_new(NULL);
		for (; *path && !strchr(is_item ? "]" : ".[", *path); path++)
			g_string_append_c(step, *path == '\\' && path[1] ? *++path : *path);
		path += is_item && *path;
		value = is_item ? select_item(value, step->str) : json_object_get(value, step->str);
	}
	return value;
}

static json_t *age_of(const char *text, int64_t now_ms)
{
	g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
	if (!time)
		return json_null();
	int64_t age_s = MAX(0, now_ms / 1000 - g_date_time_to_unix(time));
	if (age_s < 120)
		return json_sprintf("%" PRId64 "s", age_s);
	if (age_s < 180 * 60)
		return json_sprintf("%" PRId64 "m", age_s / 60);
	return age_s < 48 * 3600 ? json_sprintf("%" PRId64 "h", age_s / 3600)
				 : json_sprintf("%" PRId64 "d", age_s / 86400);
}

static json_t *row_of(const json_t *columns, enum shape shape, const json_t *object, int64_t now_ms)
{
	json_t *cells = json_pack("[s]", object_name(object));
	JSON_FOR_EACH(column, columns) {
		const json_t *value =
			shape_follow_path(object, json_get_string(column, "jsonPath"));
		bool is_compound = json_is_array(value) || json_is_object(value);
		g_autofree char *text = is_compound ? json_print(value) : NULL;
		if (text_equal(json_get_string(column, "type"), "date"))
			json_array_append_new(cells, age_of(json_string_value(value), now_ms));
		else if (text)
			json_array_append_new(cells, json_string(text));
		else
			json_array_append(cells, (json_t *)value ?: json_null());
	}
	return json_pack("{soso}", "cells", cells, "object",
			 shape == SHAPE_TABLE ? metadata_only(object)
					      : json_incref((json_t *)object));
}

static json_t *table_of(const json_t *columns, enum shape shape, const json_t *objects,
			int64_t now_ms)
{
	json_t *headings =
		json_pack("[{ssssss}]", "name", "Name", "type", "string", "format", "name");
	JSON_FOR_EACH(column, columns)
		json_array_append_new(
			headings,
			json_pack("{sOsOsI}", "name", json_object_get(column, "name"), "type",
				  json_object_get(column, "type"), "priority",
				  json_integer_value(json_object_get(column, "priority"))));
	json_t *rows = json_array();
	JSON_FOR_EACH(object, objects)
		json_array_append_new(rows, row_of(columns, shape, object, now_ms));
	return json_pack("{sssss{}soso}", "apiVersion", META_API, "kind", "Table", "metadata",
			 "columnDefinitions", headings, "rows", rows);
}

json_t *shape_list(const struct endpoint *endpoint, enum shape shape, const json_t *objects,
		   int64_t version, int64_t now_ms)
{
	const struct resource *resource = endpoint->resource;
	json_t *list;
	if (shape_is_table(shape)) {
		list = table_of(endpoint->columns, shape, objects, now_ms);
	} else if (shape == SHAPE_METADATA) {
		list = json_pack("{sssss{}s[]}", "apiVersion", META_API, "kind",
				 "PartialObjectMetadataList", "metadata", "items");
		JSON_FOR_EACH(object, objects)
			json_array_append_new(json_object_get(list, "items"),
					      metadata_only(object));
	} else {
		json_t *kind =
			json_incref(object_field(resource->definition, "spec.names.listKind"));
		list = json_pack("{sssos{}sO}", "apiVersion", endpoint->version.api_version, "kind",
				 kind ?: json_sprintf("%sList", resource->kind->name), "metadata",
				 "items", objects);
	}
	object_set_resource_version(list, version);
	return list;
}

json_t *shape_object(const struct endpoint *endpoint, enum shape shape, const json_t *object,
		     int64_t now_ms)
{
	if (!shape_is_table(shape))
		return shape == SHAPE_METADATA ? metadata_only(object)
					       : json_incref((json_t *)object);
	json_auto_t *one = json_pack("[O]", object);
	return shape_list(endpoint, shape, one, object_resource_version(object), now_ms);
}
