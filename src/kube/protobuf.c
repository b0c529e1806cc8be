#include "kube/protobuf.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "proto/kubernetes.pb-c.h"
#include "rpc/message.h"

#define MAGIC "k8s"
#define MAX_DECODED_BYTES (8 << 20)
/* The last second that RFC 3339 can write. */
#define LATEST_SECOND INT64_C(253402300799)

static const ProtobufCMessageDescriptor *const kinds[] = {
	&kubernetes__resource_slice__descriptor,
	&kubernetes__resource_claim__descriptor,
	&kubernetes__delete_options__descriptor,
};

/* Each converter returns a new value, JSON's null for one that is not set, or NULL on an error. */
static json_t *convert_message(const ProtobufCMessage *message, GError **error);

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

	g_autofree char *text = clock_format(time->seconds * 1000);
	return json_string(text);
}

static json_t *convert_raw(const Kubernetes__RawExtension *extension, GError **error)
{
	if (extension->raw.len == 0)
		return json_null();
	return json_parse((const char *)extension->raw.data, extension->raw.len, error);
}

/* `slot` holds one value of the field's type. */
static json_t *convert_value(const ProtobufCFieldDescriptor *field, const void *slot,
			     GError **error)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_BOOL:
		return json_boolean(*(const protobuf_c_boolean *)slot);
	case PROTOBUF_C_TYPE_INT64:
		return json_integer(*(const int64_t *)slot);
	case PROTOBUF_C_TYPE_STRING:
		return convert_text(*(char *const *)slot, error);
	case PROTOBUF_C_TYPE_MESSAGE:
		return convert_message(*(ProtobufCMessage *const *)slot, error);
	default:
		g_assert_not_reached();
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
	return value && json_object_set_new(map, json_string_value(key), value) == 0;
}

static json_t *convert_repeated(const ProtobufCMessage *message,
				const ProtobufCFieldDescriptor *field, GError **error)
{
	size_t count = *(const size_t *)member_at(message, field->quantifier_offset);
	const char *slots = *(char *const *)member_at(message, field->offset);
	size_t slot_bytes = field->type == PROTOBUF_C_TYPE_BOOL    ? sizeof(protobuf_c_boolean)
			    : field->type == PROTOBUF_C_TYPE_INT64 ? sizeof(int64_t)
								   : sizeof(void *);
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

/* Go writes most strings that were never set as empty ones. In metadata those are noise. Elsewhere
 * some are real values, and the others read back the same either way. */
static bool is_set(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field->quantifier_offset)
		return *(const protobuf_c_boolean *)member_at(message, field->quantifier_offset);

	const char *value = *(char *const *)member_at(message, field->offset);
	return value && (field->type != PROTOBUF_C_TYPE_STRING || *value ||
			 message->descriptor != &kubernetes__object_meta__descriptor);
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

static json_t *convert_message(const ProtobufCMessage *message, GError **error)
{
	if (!message)
		return json_object();

	const ProtobufCMessageDescriptor *type = message->descriptor;
	if (type == &kubernetes__time__descriptor)
		return convert_time((const void *)message, error);
	if (type == &kubernetes__quantity__descriptor)
		return convert_text(((const Kubernetes__Quantity *)message)->string, error);
	if (type == &kubernetes__raw_extension__descriptor)
		return convert_raw((const void *)message, error);

	json_auto_t *object = json_object();
	for (unsigned int i = 0; i < type->n_fields; i++) {
		json_t *value = convert_field(message, &type->fields[i], error);
		if (!value)
			return error_prefix(error, "%s", type->fields[i].name);
		if (!json_is_null(value))
			json_object_set_new(object, type->fields[i].name, value);
	}
	return json_incref(object);
}

static const ProtobufCMessageDescriptor *find_kind(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (text_equal(kinds[i]->short_name, name))
			return kinds[i];

	g_autofree char *shown = text_shorten(name ?: "", 64);
	return error_set(error, ERROR_INVALID, "objects of kind \"%s\" are not accepted", shown);
}

static json_t *convert_envelope(const Kubernetes__Unknown *envelope, GError **error)
{
	if (!text_is_empty(envelope->contentencoding))
		return error_set(error, ERROR_INVALID, "encoded content is not accepted");

	json_auto_t *object = convert_message((const void *)envelope->typemeta, error);
	const ProtobufCMessageDescriptor *kind =
		object ? find_kind(json_get_string(object, "kind"), error) : NULL;
	if (!kind)
		return NULL;

	g_autoptr(ProtobufCMessage) message = rpc_message_decode(
		kind, envelope->raw.data, envelope->raw.len, MAX_DECODED_BYTES, error);
	json_t *fields = message ? convert_message(message, error) : NULL;
	if (!fields)
		return NULL;
	json_object_update_new(object, fields);
	return json_incref(object);
}

json_t *kube_protobuf_decode(const void *body, size_t size_bytes, GError **error)
{
	if (size_bytes < sizeof(MAGIC) || memcmp(body, MAGIC, sizeof(MAGIC)) != 0)
		return error_set(error, ERROR_INVALID,
				 "a body in protobuf must start with \"" MAGIC "\\0\"");

	g_autoptr(ProtobufCMessage) envelope = rpc_message_decode(
		&kubernetes__unknown__descriptor, (const uint8_t *)body + sizeof(MAGIC),
		size_bytes - sizeof(MAGIC), MAX_DECODED_BYTES, error);
	return envelope ? convert_envelope((const void *)envelope, error) : NULL;
}
