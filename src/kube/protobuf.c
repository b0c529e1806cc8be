#include "kube/protobuf.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "kube/protobuf_schema.h"
#include "object/json.h"
#include "proto/kubernetes_core.pb-c.h"
#include "proto/kubernetes_v1beta1.pb-c.h"
#include "rpc/message.h"

#define MAGIC "k8s"
/* The last second that RFC 3339 can write. */
#define LATEST_SECOND INT64_C(253402300799)

/* The first that matches counts. A NULL apiVersion matches any. */
static const struct {
	const char *kind;
	const char *api_version;
	const ProtobufCMessageDescriptor *message;
} kinds[] = {
	{"DeleteOptions", NULL, &kubernetes__delete_options__descriptor},
	{"ResourceSlice", "resource.k8s.io/v1beta1",
	 &kubernetes__v1beta1__resource_slice__descriptor},
	{"ResourceSlice", NULL, &kubernetes__resource_slice__descriptor},
	{"DeviceTaintRule", NULL, &kubernetes__device_taint_rule__descriptor},
	{"ResourceClaim", NULL, &kubernetes__resource_claim__descriptor},
	{"CustomResourceDefinition", "apiextensions.k8s.io/v1",
	 &kubernetes__core__custom_resource_definition__descriptor},
	{"Lease", "coordination.k8s.io/v1", &kubernetes__core__lease__descriptor},
	{"Event", "v1", &kubernetes__core__event__descriptor},
	{"Event", "events.k8s.io/v1", &kubernetes__core__group_event__descriptor},
	{"Secret", "v1", &kubernetes__core__secret__descriptor},
	{"ConfigMap", "v1", &kubernetes__core__config_map__descriptor},
	{"PersistentVolume", "v1", &kubernetes__core__persistent_volume__descriptor},
	{"PersistentVolumeClaim", "v1", &kubernetes__core__persistent_volume_claim__descriptor},
	{"Pod", "v1", &kubernetes__core__only_metadata__descriptor},
	{"Node", "v1", &kubernetes__core__only_metadata__descriptor},
};

/* Each converter returns a new value, JSON's null for one that is not set, or NULL on an error. */

static json_t *convert_text(const char *text, GError **error)
{
	return json_string(text ?: "") ?: error_set(error, ERROR_INVALID, "expected UTF-8");
}

static json_t *convert_time(const Kubernetes__Time *time, GError **error)
{
	if (!time->has_seconds)
		return json_null();
	if (time->seconds < 0 || time->seconds > LATEST_SECOND)
		return error_set(error, ERROR_INVALID, "expected a time from 1970 to 9999");

	g_autofree char *text = object_format_time(time->seconds * 1000);
	return json_string(text);
}

static json_t *convert_micro_time(const Kubernetes__Core__MicroTime *time, GError **error)
{
	if (!time->has_seconds)
		return json_null();
	if (time->seconds < 0 || time->seconds > LATEST_SECOND || time->nanos < 0 ||
	    time->nanos >= 1000000000)
		return error_set(error, ERROR_INVALID, "expected a time from 1970 to 9999");

	g_autofree char *text = object_format_time(time->seconds * 1000);
	return json_sprintf("%.19s.%06dZ", text, time->nanos / 1000);
}

static json_t *convert_raw(const Kubernetes__RawExtension *extension, GError **error)
{
	if (extension->raw.len == 0)
		return json_null();
	return json_parse((const char *)extension->raw.data, extension->raw.len, error);
}

static json_t *convert_bytes(const ProtobufCBinaryData *bytes)
{
	g_autofree char *base64 = bytes->len ? g_base64_encode(bytes->data, bytes->len) : NULL;
	return json_string(base64 ?: "");
}

static json_t *convert_real(double value, GError **error)
{
	return isfinite(value) ? json_real(value)
			       : error_set(error, ERROR_INVALID, "expected a finite number");
}

/* `slot` holds one value of the field's type. */
static json_t *convert_value(const ProtobufCFieldDescriptor *field, const void *slot,
			     GError **error)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_BOOL:
		return json_boolean(*(const protobuf_c_boolean *)slot);
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
	case PROTOBUF_C_TYPE_SFIXED32:
	case PROTOBUF_C_TYPE_ENUM:
		return json_integer(*(const int32_t *)slot);
	case PROTOBUF_C_TYPE_UINT32:
	case PROTOBUF_C_TYPE_FIXED32:
		return json_integer(*(const uint32_t *)slot);
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
		return json_integer(*(const int64_t *)slot);
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
		if (*(const uint64_t *)slot > INT64_MAX)
			return error_set(error, ERROR_INVALID, "expected a number below 2^63");
		return json_integer(*(const int64_t *)slot);
	case PROTOBUF_C_TYPE_FLOAT:
		return convert_real(*(const float *)slot, error);
	case PROTOBUF_C_TYPE_DOUBLE:
		return convert_real(*(const double *)slot, error);
	case PROTOBUF_C_TYPE_STRING:
		return convert_text(*(char *const *)slot, error);
	case PROTOBUF_C_TYPE_BYTES:
		return convert_bytes(slot);
	case PROTOBUF_C_TYPE_MESSAGE:
		return kube_message_to_json(*(ProtobufCMessage *const *)slot, error);
	}
	return error_set(error, ERROR_INVALID, "the field's type is not known");
}

static size_t slot_size_bytes(ProtobufCType type)
{
	switch (type) {
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		return sizeof(int64_t);
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_MESSAGE:
		return sizeof(void *);
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	default:
		return sizeof(int32_t);
	}
}

static const void *member_at(const ProtobufCMessage *message, size_t offset)
{
	return (const char *)message + offset;
}

/* protoc makes a map into a list of messages named after it, each with a key and a value. */
static bool is_map(const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *item = field->descriptor;
	return field->type == PROTOBUF_C_TYPE_MESSAGE && g_str_has_suffix(item->name, "Entry");
}

static bool add_entry(json_t *map, const ProtobufCMessage *entry, GError **error)
{
	const ProtobufCFieldDescriptor *fields = entry->descriptor->fields;
	json_auto_t *key = convert_value(&fields[0], member_at(entry, fields[0].offset), error);
	json_t *value =
		key ? convert_value(&fields[1], member_at(entry, fields[1].offset), error) : NULL;
	if (value && json_object_set_new(map, json_string_value(key), value) != 0)
		return error_set(error, ERROR_INVALID, "expected a map whose keys are strings");
	return value;
}

static json_t *convert_repeated(const ProtobufCMessage *message,
				const ProtobufCFieldDescriptor *field, GError **error)
{
	size_t count = *(const size_t *)member_at(message, field->quantifier_offset);
	const char *slots = *(char *const *)member_at(message, field->offset);
	size_t slot_bytes = slot_size_bytes(field->type);
	if (count == 0)
		return json_null();

	json_auto_t *all = is_map(field) ? json_object() : json_array();
	for (size_t i = 0; i < count; i++) {
		const void *slot = slots + i * slot_bytes;
		if (is_map(field) ? !add_entry(all, *(ProtobufCMessage *const *)slot, error)
				  : json_array_append_new(all, convert_value(field, slot, error)))
			return NULL;
	}
	return json_incref(all);
}

/* Go writes most strings that were never set as empty ones. In metadata and the core kinds those
 * are noise. Elsewhere some are real values, and the others read back the same either way. */
static bool is_set(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return *(const uint32_t *)member_at(message, field->quantifier_offset) == field->id;
	if (field->quantifier_offset)
		return *(const protobuf_c_boolean *)member_at(message, field->quantifier_offset);
	if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
		return true;

	const char *value = *(char *const *)member_at(message, field->offset);
	if (!value || value == field->default_value)
		return false;
	bool drops_empty = message->descriptor == &kubernetes__object_meta__descriptor ||
			   g_str_equal(message->descriptor->package_name, "kubernetes.core");
	return field->type != PROTOBUF_C_TYPE_STRING || *value || field->default_value ||
	       !drops_empty;
}

static json_t *convert_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
			     GError **error)
{
	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return convert_repeated(message, field, error);
	if (!is_set(message, field))
		return json_null();
	return convert_value(field, member_at(message, field->offset), error);
}

json_t *kube_message_to_json(const ProtobufCMessage *message, GError **error)
{
	if (!message)
		return json_object();

	const ProtobufCMessageDescriptor *type = message->descriptor;
	if (type == &kubernetes__time__descriptor)
		return convert_time((const void *)message, error);
	if (type == &kubernetes__core__micro_time__descriptor)
		return convert_micro_time((const void *)message, error);
	if (type == &kubernetes__quantity__descriptor)
		return convert_text(((const Kubernetes__Quantity *)message)->string, error);
	if (type == &kubernetes__raw_extension__descriptor)
		return convert_raw((const void *)message, error);

	json_auto_t *object = json_object();
	for (unsigned int i = 0; i < type->n_fields; i++) {
		json_t *value = convert_field(message, &type->fields[i], error);
		if (!value)
			return error_prefix(error, "%s", type->fields[i].name);
		if (g_str_equal(type->fields[i].name, "inline"))
			json_object_update_new(object, value);
		else if (!json_is_null(value))
			json_object_set_new(object, type->fields[i].name, value);
	}
	return json_incref(object);
}

static const ProtobufCMessageDescriptor *find_kind(const json_t *object, GError **error)
{
	const char *name = json_get_string(object, "kind");
	const char *api_version = json_get_string(object, "apiVersion");
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (text_equal(kinds[i].kind, name) &&
		    text_equal(kinds[i].api_version ?: api_version, api_version))
			return kinds[i].message;

	g_autofree char *shown = text_shorten(name ?: "", 64);
	return error_set(error, ERROR_UNSUPPORTED,
			 "objects of kind \"%s\" are not accepted in protobuf", shown);
}

bool kube_protobuf_is_partial(const json_t *object)
{
	const ProtobufCMessageDescriptor *message = find_kind(object, NULL);
	return message == &kubernetes__core__only_metadata__descriptor ||
	       message == &kubernetes__resource_claim__descriptor;
}

static json_t *convert_envelope(const Kubernetes__Unknown *envelope, GError **error)
{
	if (!text_is_empty(envelope->contentencoding))
		return error_set(error, ERROR_INVALID, "encoded content is not accepted");

	json_auto_t *object = kube_message_to_json((const void *)envelope->typemeta, error);
	const ProtobufCMessageDescriptor *kind = object ? find_kind(object, error) : NULL;
	if (!kind)
		return NULL;

	g_autoptr(ProtobufCMessage) message = rpc_message_decode(
		kind, envelope->raw.data, envelope->raw.len, KUBE_MAX_DECODED_BYTES, error);
	json_t *fields = message ? kube_message_to_json(message, error) : NULL;
	if (!fields)
		return NULL;
	json_object_update_new(object, fields);
	if (kind == &kubernetes__core__custom_resource_definition__descriptor &&
	    !kube_protobuf_open_schemas(object, error))
		return NULL;
	return json_incref(object);
}

json_t *kube_protobuf_decode(const void *body, size_t size_bytes, GError **error)
{
	if (size_bytes < sizeof(MAGIC) || memcmp(body, MAGIC, sizeof(MAGIC)) != 0)
		return error_set(error, ERROR_INVALID,
				 "a body in protobuf must start with \"" MAGIC "\\0\"");

	g_autoptr(ProtobufCMessage) envelope = rpc_message_decode(
		&kubernetes__unknown__descriptor, (const uint8_t *)body + sizeof(MAGIC),
		size_bytes - sizeof(MAGIC), KUBE_MAX_DECODED_BYTES, error);
	return envelope ? convert_envelope((const void *)envelope, error) : NULL;
}
