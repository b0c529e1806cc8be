#include "object/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "object/json.h"
#include "object/meta.h"
#include "os/clock.h"

#define SCHEMA_TYPE struct sent_record
const struct schema sent_record_schema = SCHEMA({
	FIELD_INT("version", version, .required = true),
	FIELD_JSON("object", object),
	FIELD_END,
});
#undef SCHEMA_TYPE

/*
 * Kept as it was sent
 */

static json_t *sent_object(const void *record)
{
	return record ? ((const struct sent_record *)record)->object : NULL;
}

static void *sent_record_new(json_t *object)
{
	return g_memdup2(&(struct sent_record){.object = object}, sizeof(struct sent_record));
}

static void *sent_to_record(const struct object_kind *kind, const json_t *old,
			    const char *namespace, const char *name, const json_t *given,
			    GError **error)
{
	size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
	if (name[length] || length > OBJECT_NAME_MAX_BYTES)
		return error_set(
			error, ERROR_INVALID,
			"metadata.name: expected up to %d letters, digits, \"-\" and \".\"",
			OBJECT_NAME_MAX_BYTES);
	if (!json_is_object(object_metadata(given)))
		return error_set(error, ERROR_INVALID, "metadata: expected an object");
	if (kind->check && !kind->check(given, old, error))
		return NULL;

	g_autofree char *uid = g_uuid_string_random();
	g_autofree char *now = clock_format(clock_wall_ms());
	const json_t *before = object_metadata(old);
	const json_t *old_spec = json_object_get(old, "spec");
	const json_t *spec = json_object_get(given, "spec");
	bool is_new_spec = !old || (old_spec != spec && !json_equal(old_spec, spec));
	json_int_t generation =
		json_integer_value(json_object_get(before, "generation")) + is_new_spec;

	json_t *object = object_copy_top(given);
	json_object_update_new(
		object, json_pack("{ssss}", "apiVersion", kind->api_version, "kind", kind->name));
	json_object_del(object_metadata(object), "resourceVersion");
	json_object_update_new(object_metadata(object),
			       json_pack("{ss*sssssIss}", "namespace", namespace, "name", name,
					 "uid", json_get_string(before, "uid") ?: uid, "generation",
					 generation, "creationTimestamp",
					 json_get_string(before, "creationTimestamp") ?: now));
	return sent_record_new(object);
}

/*
 * Typed
 */

static const struct field *spec_field(const struct object_type *type)
{
	const struct field *field = type->schema->fields;
	while (!g_str_equal(field->name, "spec"))
		field++;
	return field;
}

static void *spec_of(const struct object_type *type, const void *record)
{
	return (char *)record + spec_field(type)->offset;
}

static json_t *typed_object(const struct object_kind *kind, const struct object_meta *record,
			    const char *node)
{
	const struct object_type *type = kind->type;
	g_autofree char *created = clock_format(record->created_ms);
	json_t *meta = json_pack("{ss*ssssss}", "namespace", record->namespace, "name",
				 record->name, "uid", record->uid, "creationTimestamp", created);
	if (strmap_size(record->labels) > 0)
		json_object_set_new(meta, "labels", json_from_strmap(record->labels));
	if (strmap_size(record->annotations) > 0)
		json_object_set_new(meta, "annotations", json_from_strmap(record->annotations));
	return json_pack("{sssssososo*}", "apiVersion", kind->api_version, "kind", kind->name,
			 "metadata", meta, "spec",
			 schema_encode(spec_field(type)->schema, spec_of(type, record)), "status",
			 type->status ? type->status(record, node) : NULL);
}

static void *typed_to_record(const struct object_kind *kind, const struct object_meta *old,
			     const char *namespace, const char *name, const json_t *object,
			     GError **error)
{
	const struct object_type *type = kind->type;
	const struct schema *spec_schema = spec_field(type)->schema;
	if (!name_check(kind->name, name, error))
		return NULL;

	g_autofree char *uid = g_uuid_string_random();
	json_auto_t *wanted =
		json_pack("{s{ss*sssssIsO*sO*}sO*}", "metadata", "namespace", namespace, "name",
			  name, "uid", uid, "createdMs", (json_int_t)clock_wall_ms(), "labels",
			  json_object_get(object_metadata(object), "labels"), "annotations",
			  json_object_get(object_metadata(object), "annotations"), "spec",
			  json_object_get(object, "spec"));
	struct object_meta *given = schema_decode(type->schema, wanted, error);
	if (given && !type->check(given, error))
		schema_free(type->schema, g_steal_pointer(&given));
	if (!given || !old)
		return given;

	struct object_meta *merged = NULL;
	if (schema_equal(spec_schema, spec_of(type, old), spec_of(type, given)) ||
	    object_record_check_unused(kind, old, error) ||
	    error_prefix(error, "spec: it cannot change now")) {
		merged = schema_copy(type->schema, old);
		schema_assign(spec_schema, spec_of(type, merged), spec_of(type, given));
		strmap_free(merged->labels);
		strmap_free(merged->annotations);
		merged->labels = g_steal_pointer(&given->labels);
		merged->annotations = g_steal_pointer(&given->annotations);
	}
	schema_free(type->schema, given);
	return merged;
}

/*
 * Either
 */

const struct schema *object_record_schema(const struct object_kind *kind)
{
	return kind->type ? kind->type->schema : &sent_record_schema;
}

json_t *object_from_record(const struct object_kind *kind, const void *record, int64_t version,
			   const char *node)
{
	json_t *object = kind->type ? typed_object(kind, record, node)
				    : object_copy_top(sent_object(record));
	object_set_resource_version(object, version);
	return object;
}

const char *object_record_uid(const struct object_kind *kind, const void *record)
{
	return kind->type ? ((const struct object_meta *)record)->uid
			  : object_uid(sent_object(record));
}

bool object_record_is_sound(const struct object_kind *kind, const void *record, const char *name)
{
	if (kind->type)
		return true;
	const json_t *object = sent_object(record);
	return object_record_uid(kind, record) && text_equal(object_name(object), name) &&
	       (!kind->check || kind->check(object, NULL, NULL));
}

void *object_to_record(const struct object_kind *kind, const void *old, const char *namespace,
		       const char *name, const json_t *object, GError **error)
{
	if (!json_is_object(object))
		return error_set(error, ERROR_INVALID, "expected a %s", kind->name);
	if (kind->namespaced && !namespace_check(namespace, error))
		return NULL;
	return kind->type ? typed_to_record(kind, old, namespace, name, object, error)
			  : sent_to_record(kind, sent_object(old), namespace, name, object, error);
}

void *object_record_with_status(const struct object_kind *kind, const void *old,
				const json_t *object, GError **error)
{
	json_t *status = json_object_get(object, "status");
	if (!kind->type) {
		json_t *changed = object_copy_top(sent_object(old));
		json_object_del(changed, "status");
		if (status)
			json_object_set(changed, "status", status);
		return sent_record_new(changed);
	}
	void *record = schema_copy(kind->type->schema, old);
	if (kind->type->set_status && !kind->type->set_status(record, status, error))
		schema_free(kind->type->schema, g_steal_pointer(&record));
	return record;
}

bool object_record_check_unused(const struct object_kind *kind, const void *record, GError **error)
{
	return !kind->type || !kind->type->check_unused || kind->type->check_unused(record, error);
}
