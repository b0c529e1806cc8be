/* Secret and ConfigMap. No message here quotes a value. */
#include <string.h>

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "manifest/driver/workload.h"
#include "manifest/kinds.h"

#define BASE64_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* GLib's decoder passes over whatever is not base64, which would turn a password that was pasted in
 * clear into other bytes without a word. Line breaks are allowed, since base64(1) makes them. */
static bool is_base64(const char *text)
{
	size_t digits = 0, padding = 0;
	for (; *text; text++) {
		if (*text == '=')
			padding++;
		else if (padding == 0 && strchr(BASE64_ALPHABET, *text))
			digits++;
		else if (!g_ascii_isspace(*text))
			return false;
	}
	return padding <= 2 && (digits + padding) % 4 == 0;
}

static json_t *as_base64_map(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *map = as_text_map(value, rule, error);
	if (!map)
		return NULL;

	ARRAY_FOR_EACH(struct value, member, value->children) {
		if (text_is_empty(member->text))
			continue;
		if (!is_base64(member->text))
			return value_error(member, error,
					   "this is not base64; plain text goes under stringData");
		size_t size_bytes;
		g_autofree char *bytes = (char *)g_base64_decode(member->text, &size_bytes);
		if (!g_utf8_validate_len(bytes, size_bytes, NULL))
			return value_error(member, error,
					   "this decodes to binary data, but a secret holds text; "
					   "plain text goes under stringData");
		json_object_set_new(map, member->key, json_stringn(bytes, size_bytes));
	}
	return json_incref(map);
}

static const struct rule secret_rules[] = {
	{HEADER_KEYS},
	{"data", "data", as_base64_map},
	{"stringData", "stringData", as_text_map},
	{"type", NULL, as_text},
	{"immutable", NULL, as_bool},
	{0},
};

static const char *skip_secret(const struct value *source)
{
	static const char *const types[] = {
		"kubernetes.io/service-account-token",
		"helm.sh/release.v1",
		NULL,
	};
	return g_strv_contains(types, value_get_text(source, "type") ?: "")
		       ? "secrets of its type serve only Kubernetes"
		       : NULL;
}

/* stringData wins over data, as in Kubernetes. */
static bool finish_secret(struct manifest_object *object, GError **error)
{
	json_t *data = json_object();
	json_object_update(data, json_object_get(object->body, "data"));
	json_object_update(data, json_object_get(object->body, "stringData"));
	json_object_clear(object->body);
	json_object_set_new(object->body, "data", data);
	return true;
}

const struct kind secret_kind = {
	.name = "Secret",
	.api_versions = "v1",
	.collection = "secrets",
	.namespaced = true,
	.skip = skip_secret,
	.rules = secret_rules,
	.finish = finish_secret,
};

/* Without line breaks, as the API takes it. */
static json_t *as_binary_map(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *map = as_text_map(value, rule, error);
	ARRAY_FOR_EACH(struct value, member, map ? value->children : NULL) {
		if (text_is_empty(member->text))
			continue;
		if (!is_base64(member->text))
			return value_error(member, error,
					   "this is not base64; plain text goes under data");
		size_t size_bytes;
		g_autofree guchar *bytes = g_base64_decode(member->text, &size_bytes);
		g_autofree char *plain = g_base64_encode(bytes, size_bytes);
		json_object_set_new(map, member->key, json_string(plain));
	}
	return json_incref(map);
}

static const struct rule config_map_rules[] = {
	{HEADER_KEYS},
	{"binaryData", "binaryData", as_binary_map},
	{"data", "data", as_text_map},
	{"immutable", NULL, as_bool},
	{0},
};

/* Most ConfigMaps are an application's, so one that berth cannot hold is no mistake. */
static const char *skip_config_map(const struct value *source)
{
	if (is_helm_errand(source))
		return "it is a Helm hook that installs nothing";
	if (!name_check("config map", value_get_text(source, "metadata.name") ?: "", NULL))
		return "berth cannot hold a ConfigMap of that name";
	return NULL;
}

const struct kind config_map_kind = {
	.name = "ConfigMap",
	.api_versions = "v1",
	.collection = "configmaps",
	.namespaced = true,
	.skip = skip_config_map,
	.rules = config_map_rules,
};
