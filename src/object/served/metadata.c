#include "object/served/metadata.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define LABEL_MAX_BYTES 63
#define MAX_SHOWN_BYTES 100

static bool is_word(const char *text, size_t length, const char *allowed)
{
	return length > 0 && strspn(text, allowed) >= length && g_ascii_isalnum(text[0]) &&
	       g_ascii_isalnum(text[length - 1]);
}

bool is_dns_label(const char *text)
{
	return text && strlen(text) <= LABEL_MAX_BYTES &&
	       is_word(text, strlen(text), G_CSET_a_2_z G_CSET_DIGITS "-");
}

bool is_dns_subdomain(const char *text)
{
	if (!text || strlen(text) > OBJECT_NAME_MAX_BYTES)
		return false;
	for (;; text++) {
		size_t length = strcspn(text, ".");
		if (!is_word(text, length, G_CSET_a_2_z G_CSET_DIGITS "-"))
			return false;
		if (!*(text += length))
			return true;
	}
}

bool is_label_value(const char *text)
{
	return text && (!*text || (strlen(text) <= LABEL_MAX_BYTES &&
				   is_word(text, strlen(text),
					   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.")));
}

bool is_qualified_name(const char *text)
{
	const char *slash = text ? strchr(text, '/') : NULL;
	g_autofree char *prefix = slash ? g_strndup(text, slash - text) : NULL;
	const char *name = slash ? slash + 1 : text;
	return (!prefix || is_dns_subdomain(prefix)) && is_label_value(name) && *name;
}

static bool refuse(const char *text, const char *expected, GError **error)
{
	g_autofree char *shown = text_shorten(text ?: "", MAX_SHOWN_BYTES);
	return error_set(error, ERROR_INVALID, "\"%s\": expected %s", shown, expected);
}

static bool check_labels(const json_t *labels, const json_t *old, GError **error)
{
	JSON_FOR_EACH_MEMBER(key, value, labels) {
		if (json_equal(value, json_object_get(old, key)))
			continue;
		if (!is_qualified_name(key))
			return refuse(key, "a key such as \"example.com/tier\"", error);
		if (!is_label_value(json_string_value(value)))
			return refuse(key,
				      "a value of up to 63 letters, digits, \"-\", \"_\" and \".\"",
				      error);
	}
	return true;
}

static bool check_annotations(const json_t *annotations, const json_t *old, GError **error)
{
	size_t size_bytes = 0;
	JSON_FOR_EACH_MEMBER(key, value, annotations) {
		g_autofree char *lower = g_ascii_strdown(key, -1);
		if (!json_object_get(old, key) && !is_qualified_name(lower))
			return refuse(key, "a key such as \"example.com/note\"", error);
		if (!json_is_string(value))
			return refuse(key, "text as its value", error);
		size_bytes += strlen(key) + json_string_length(value);
	}
	return size_bytes <= METADATA_MAX_ANNOTATION_BYTES ||
	       error_set(error, ERROR_INVALID, "together they are over the limit of %d KiB",
			 METADATA_MAX_ANNOTATION_BYTES >> 10);
}

static bool check_finalizers(const json_t *finalizers, const json_t *old, GError **error)
{
	JSON_FOR_EACH(finalizer, finalizers)
		if (!is_qualified_name(json_string_value(finalizer)))
			return refuse(json_string_value(finalizer),
				      "a name such as \"example.com/cleanup\"", error);
	return true;
}

static bool check_owners(const json_t *owners, const json_t *old, GError **error)
{
	if (json_array_size(owners) > METADATA_MAX_OWNERS)
		return error_set(error, ERROR_INVALID, "there may be at most %d",
				 METADATA_MAX_OWNERS);

	unsigned int controllers = 0;
	JSON_FOR_EACH(owner, owners) {
		STRV_FOR_EACH(key, ((const char *[]){"apiVersion", "kind", "name", "uid", NULL}))
			if (text_is_empty(json_get_string(owner, key)))
				return error_set(error, ERROR_INVALID, "each needs its %s", key);
		STRV_FOR_EACH(key, ((const char *[]){"controller", "blockOwnerDeletion", NULL})) {
			const json_t *flag = json_object_get(owner, key) ?: json_null();
			if (!json_is_boolean(flag) && !json_is_null(flag))
				return error_set(error, ERROR_INVALID, "%s must be true or false",
						 key);
		}
		controllers += json_is_true(json_object_get(owner, "controller"));
	}
	return controllers <= 1 ||
	       error_set(error, ERROR_INVALID, "only one can be the controller");
}

static const struct {
	const char *key;
	json_type type;
	const char *expected;
	bool (*check)(const json_t *value, const json_t *old, GError **error);
} members[] = {
	{"generateName", JSON_STRING, "text"},
	{"labels", JSON_OBJECT, "a map", check_labels},
	{"annotations", JSON_OBJECT, "a map", check_annotations},
	{"ownerReferences", JSON_ARRAY, "a list", check_owners},
	{"finalizers", JSON_ARRAY, "a list", check_finalizers},
};

json_t *metadata_from_client(const json_t *given, const json_t *old, GError **error)
{
	json_auto_t *metadata = json_object();
	for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
		const char *key = members[i].key;
		json_t *value = json_object_get(given, key);
		if (!value || json_is_null(value))
			continue;
		if (json_typeof(value) != members[i].type)
			return error_set(error, ERROR_INVALID, "metadata.%s: expected %s", key,
					 members[i].expected);

		const json_t *before = json_object_get(old, key);
		if (members[i].check && !json_equal(value, before) &&
		    !members[i].check(value, before, error))
			return error_prefix(error, "metadata.%s", key);
		if (json_object_size(value) || json_array_size(value) || json_string_length(value))
			json_object_set(metadata, key, value);
	}
	return json_incref(metadata);
}
