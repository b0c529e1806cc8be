#include "supervisor/pod/variables.h"

#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "supervisor/spec.h"

/* `rest` is "['KEY']" for one value, or empty for all of them as the lines of a file. */
static char *map_field(GHashTable *map, const char *rest)
{
	if (g_str_has_prefix(rest, "['") && g_str_has_suffix(rest + 2, "']")) {
		g_autofree char *key = g_strndup(rest + 2, strlen(rest) - 4);
		return g_strdup(strmap_get(map, key) ?: "");
	}
	if (*rest)
		return NULL;
	GString *lines = g_string_new(NULL);
	g_autofree const char **keys = strmap_keys(map);
	STRV_FOR_EACH(key, keys) {
		g_autofree char *value = g_strescape(strmap_get(map, key), NULL);
		g_string_append_printf(lines, "%s%s=\"%s\"", lines->len ? "\n" : "", key, value);
	}
	return g_string_free(lines, false);
}

static char *divide_up(int64_t amount, int64_t divisor)
{
	return g_strdup_printf("%" PRId64, amount / divisor + (amount % divisor != 0));
}

char *pod_field(const struct pod_spec *pod, const struct pod_place *place, const char *field,
		int64_t divisor)
{
	/* Podman chooses the address of a pod's own network only as it starts. */
	const char *pod_ip = pod->host_network ? place->host_ip : "127.0.0.1";
	const char *const texts[][2] = {
		{"spec.nodeName", place->node},
		{"spec.serviceAccountName", pod->service_account ?: "default"},
		{"metadata.namespace", pod_namespace(pod)},
		{"status.hostIP", place->host_ip},
		{"status.hostIPs", place->host_ip},
		{"status.podIP", pod_ip},
		{"status.podIPs", pod_ip},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (g_str_equal(field, texts[i][0]))
			return g_strdup(texts[i][1]);

	if (g_str_equal(field, "metadata.name"))
		return g_strdup_printf("%s-%s", pod->name, place->pod_id);
	if (g_str_equal(field, "metadata.uid"))
		return g_strconcat(place->pod_id, POD_UID_SUFFIX, NULL);
	if (g_str_has_prefix(field, "metadata.labels"))
		return map_field(pod->labels, field + strlen("metadata.labels"));
	if (g_str_has_prefix(field, "metadata.annotations"))
		return map_field(pod->annotations, field + strlen("metadata.annotations"));
	if (g_str_equal(field, "limits.cpu"))
		return divide_up(place->cpus * 1000, divisor > 0 ? divisor : 1000);
	if (g_str_equal(field, "limits.memory"))
		return divide_up(place->memory_bytes, divisor > 0 ? divisor : 1);
	return NULL;
}

json_t *pod_input(const json_t *inputs, const struct pod_reference *reference)
{
	g_autofree char *id = pod_reference_id(reference);
	return id ? json_object_get(inputs, id) : NULL;
}

char *pod_expand(const char *text, const struct pod_variables *variables, bool *has_secret)
{
	GString *expanded = g_string_new(NULL);
	for (; *text; text++) {
		const char *end = g_str_has_prefix(text, "$(") ? strchr(text, ')') : NULL;
		if (!end) {
			g_string_append_c(expanded, *text);
			text += g_str_has_prefix(text, "$$");
			continue;
		}
		g_autofree char *name = g_strndup(text + 2, end - text - 2);
		const char *secret = has_secret ? strmap_get(variables->secret, name) : NULL;
		const char *value = secret ?: strmap_get(variables->plain, name);
		if (secret)
			*has_secret = true;
		if (value && (*value || has_secret))
			g_string_append(expanded, value);
		else
			g_string_append_len(expanded, text, end + 1 - text);
		text = end;
	}
	return g_string_free(expanded, false);
}

static void set(struct pod_variables *variables, const char *name, const char *value,
		bool is_secret)
{
	GHashTable *other = is_secret ? variables->plain : variables->secret;
	if (other)
		g_hash_table_remove(other, name);
	strmap_set(is_secret ? &variables->secret : &variables->plain, name, value);
}

struct pod_variables pod_variables_of(const struct pod_spec *pod,
				      const struct container_spec *container,
				      const struct pod_place *place, const json_t *inputs)
{
	struct pod_variables variables = {0};
	ARRAY_FOR_EACH(const struct pod_variable_source, source, container->env_from) {
		json_t *input = pod_input(inputs, &source->from), *value;
		const char *key;
		json_object_foreach(input, key, value) {
			g_autofree char *name = g_strconcat(source->prefix ?: "", key, NULL);
			if (variable_name_is_valid(name))
				set(&variables, name, json_string_value(value),
				    source->from.secret);
		}
	}
	ARRAY_FOR_EACH(const struct pod_variable, variable, container->env) {
		bool is_secret = variable->from.secret;
		g_autofree char *value = NULL;
		if (variable->from.secret || variable->from.config_map)
			value = g_strdup(
				json_get_string(pod_input(inputs, &variable->from), variable->key));
		else if (variable->field)
			value = pod_field(pod, place, variable->field, variable->divisor);
		else
			value = pod_expand(variable->value ?: "", &variables, &is_secret);
		if (value)
			set(&variables, variable->name, value, is_secret);
	}
	return variables;
}

void pod_variables_clear(struct pod_variables *variables)
{
	g_clear_pointer(&variables->plain, g_hash_table_unref);
	g_clear_pointer(&variables->secret, g_hash_table_unref);
}
