/* Secret. No message here quotes a value. */
#include <string.h>

#include "base/each.h"
#include "base/text.h"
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
		"kubernetes.io/dockercfg",
		"kubernetes.io/dockerconfigjson",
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
	return json_object_size(data) > 0 ||
	       value_error(object->source, error, "a Secret needs data or stringData");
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
