#include "cli/apply/preview.h"

#include "base/json.h"
#include "base/text.h"
#include "cli/framework/output.h"

static bool is_set(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static json_t *list_privileges(const json_t *pod, const json_t *container)
{
	json_t *privileges = json_array(), *capability;
	if (is_set(container, "privileged"))
		json_array_append_new(privileges, json_string("privileged"));
	static const char *const namespaces[] = {"hostNetwork", "hostPID", "hostIPC"};
	for (size_t i = 0; i < G_N_ELEMENTS(namespaces); i++)
		if (is_set(pod, namespaces[i]))
			json_array_append_new(privileges, json_string(namespaces[i]));
	size_t i;
	json_array_foreach(json_object_get(container, "addCapabilities"), i, capability)
		json_array_append(privileges, capability);
	return privileges;
}

static json_t *list_host_paths(const json_t *pod, const json_t *container)
{
	json_t *paths = json_array(), *mount, *volume;
	size_t i, j;
	json_array_foreach(json_object_get(container, "mounts"), i, mount) {
		json_array_foreach(json_object_get(pod, "volumes"), j, volume) {
			const char *path = json_get_string(volume, "hostPath");
			if (!path || !json_equal(json_object_get(volume, "name"),
						 json_object_get(mount, "volume")))
				continue;
			bool shares =
				text_equal(json_get_string(mount, "propagation"), "Bidirectional");
			json_array_append_new(paths,
					      json_pack("{s:s, s:b, s:b}", "path", path, "readOnly",
							is_set(mount, "readOnly"), "sharesMounts",
							shares));
		}
	}
	return paths;
}

static bool has_word(const json_t *right, const char *member, const char *word)
{
	size_t i;
	json_t *item;
	json_array_foreach(json_object_get(right, member), i, item)
		if (text_equal(json_string_value(item), word) ||
		    text_equal(json_string_value(item), "*"))
			return true;
	return false;
}

/* As "NAMESPACE/NAME", where either may be "*". */
static json_t *list_readable_secrets(const json_t *pod)
{
	char **found = NULL;
	size_t i;
	json_t *right;
	json_array_foreach(json_object_get(pod, "rights"), i, right) {
		if (!has_word(right, "apiGroups", "") || !has_word(right, "resources", "secrets") ||
		    !(has_word(right, "verbs", "get") || has_word(right, "verbs", "list") ||
		      has_word(right, "verbs", "watch")))
			continue;
		const json_t *names = json_object_get(right, "resourceNames");
		for (size_t j = 0; j < MAX(json_array_size(names), 1); j++) {
			g_autofree char *secret =
				g_strjoin("/", json_get_string(right, "namespace") ?: "*",
					  json_string_value(json_array_get(names, j)) ?: "*", NULL);
			if (!strv_contains(found, secret))
				strv_append(&found, secret);
		}
	}
	json_t *list = json_from_strv(found);
	g_strfreev(found);
	return list;
}

static json_t *describe(const json_t *pod, const json_t *container, bool is_init)
{
	json_t *paths = list_host_paths(pod, container), *path;
	json_t *entry = json_pack(
		"{s:O, s:O, s:O, s:O*, s:o, s:o}", "pod", json_object_get(pod, "name"), "name",
		json_object_get(container, "name"), "image", json_object_get(container, "image"),
		"serves", json_object_get(container, "serves"), "privileges",
		list_privileges(pod, container), "hostPaths", paths);
	if (is_set(pod, "needsApi") || json_object_get(pod, "rights"))
		json_object_set_new(entry, "kubernetesApi",
				    json_string(is_set(pod, "needsApi") ? "always" : "auto"));
	if (json_object_get(pod, "rights"))
		json_object_set_new(entry, "readableSecrets", list_readable_secrets(pod));
	if (!is_init)
		return entry;

	/* With privileges it can load a module or enter the host's namespaces. */
	bool changes_host = is_set(container, "privileged");
	size_t i;
	json_array_foreach(paths, i, path)
		changes_host |= !is_set(path, "readOnly");
	json_t *command = json_array();
	json_array_extend(command, json_object_get(container, "command"));
	json_array_extend(command, json_object_get(container, "args"));
	json_object_update_new(entry, json_pack("{s:b, s:b, s:o}", "init", true, "changesHost",
						changes_host, "command", command));
	return entry;
}

json_t *preview_new(const json_t *body)
{
	json_t *containers = json_array(), *settings = json_object(), *pod, *item;
	size_t i, j;
	json_array_foreach(json_object_get(body, "pods"), i, pod) {
		json_array_foreach(json_object_get(pod, "initContainers"), j, item)
			json_array_append_new(containers, describe(pod, item, true));
		json_array_foreach(json_object_get(pod, "containers"), j, item)
			json_array_append_new(containers, describe(pod, item, false));
	}
	const char *key;
	json_object_foreach(json_object_get(body, "settings"), key, item)
		if (!json_is_null(item))
			json_object_set(settings, key, item);
	return json_pack("{s:o, s:o}", "containers", containers, "settings", settings);
}

static void print_words(const char *label, const json_t *words, const char *separator)
{
	g_autoptr(GString) line = g_string_new(NULL);
	for (size_t i = 0; i < json_array_size(words); i++)
		g_string_append_printf(line, "%s%s", i > 0 ? separator : "",
				       json_string_value(json_array_get(words, i)));
	if (line->len > 0)
		output_line("    %-11s %s", label, line->str);
}

static void print_container(const json_t *container)
{
	const char *serves = json_get_string(container, "serves");
	const char *remark = is_set(container, "changesHost") ? ", which can change the host" : "";
	output_line("  %s %s/%s%s%s", is_set(container, "init") ? "init container" : "container",
		    json_get_string(container, "pod"), json_get_string(container, "name"),
		    serves ? ", which serves " : remark, serves ?: "");
	output_line("    %-11s %s", "image:", json_get_string(container, "image"));
	print_words("command:", json_object_get(container, "command"), " ");
	print_words("privileges:", json_object_get(container, "privileges"), ", ");

	const char *api = json_get_string(container, "kubernetesApi");
	if (api)
		output_line("    %-11s %s", "API:",
			    g_str_equal(api, "always") ? "with the rights that the files give it"
						       : "only if it does not start without");
	print_words("secrets:", json_object_get(container, "readableSecrets"), ", ");

	size_t i;
	json_t *path;
	json_array_foreach(json_object_get(container, "hostPaths"), i, path)
		output_line("    %-11s %s%s%s", i == 0 ? "host paths:" : "",
			    json_get_string(path, "path"),
			    is_set(path, "readOnly") ? " (read-only)" : "",
			    is_set(path, "sharesMounts") ? " (its mounts reach the host)" : "");
}

void preview_print(const json_t *preview)
{
	size_t i;
	json_t *item;
	json_array_foreach(json_object_get(preview, "containers"), i, item)
		print_container(item);
	const char *key;
	json_object_foreach(json_object_get(preview, "settings"), key, item) {
		g_autofree char *text = json_print(item);
		output_line("  setting %s=%s", key, json_string_value(item) ?: text);
	}
}
