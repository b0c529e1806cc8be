#include "manifest/driver/workload.h"

#include <string.h>

#include "base/strmap.h"
#include "base/text.h"
#include "document/scalar.h"

/* Variables can double each other, so an expansion stops growing here. */
#define EXPANSION_MAX_BYTES 4096

/* As Kubernetes names them. */
#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#elif defined(__powerpc64__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#define ARCHITECTURE NULL
#endif

const GPtrArray *children_at(const struct value *parent, const char *path)
{
	const struct value *value = value_get(parent, path);
	return value ? value->children : NULL;
}

bool is_true_at(const struct value *parent, const char *path)
{
	const char *text = value_get_text(parent, path);
	bool truth;
	return text && scalar_parse_bool(text, &truth) && truth;
}

bool is_listed_at(const struct value *parent, const char *path, const char *text)
{
	VALUE_FOR_EACH(item, parent, path)
		if (item->text && g_str_equal(item->text, text))
			return true;
	return false;
}

bool object_is(const struct manifest_object *object, const char *group, const char *kind)
{
	const char *version = value_get_text(object->source, "apiVersion");
	return version && text_equal(value_get_text(object->source, "kind"), kind) &&
	       path_below(version, group);
}

bool is_helm_errand(const struct value *source)
{
	const struct value *hook =
		value_member(value_get(source, "metadata.annotations"), "helm.sh/hook");
	return hook && hook->text && !strstr(hook->text, "install") &&
	       !strstr(hook->text, "upgrade");
}

const struct value *workload_pod_spec(const struct manifest_object *object)
{
	static const char *const names[] = {"DaemonSet", "Deployment", "StatefulSet", NULL};
	STRV_FOR_EACH(kind, names)
		if (object_is(object, "apps", kind) || object_is(object, "extensions", kind))
			return value_get(object->source, "spec.template.spec");
	return NULL;
}

/* NULL for a label that only a cluster's owner could give. */
static const char *own_label(const char *key)
{
	if (key && g_str_has_prefix(key, "beta."))
		key += strlen("beta.");
	if (text_equal(key, "kubernetes.io/os"))
		return "linux";
	return text_equal(key, "kubernetes.io/arch") ? ARCHITECTURE : NULL;
}

static bool term_allows_host(const struct value *term)
{
	VALUE_FOR_EACH(expression, term, "matchExpressions") {
		const char *own = own_label(value_get_text(expression, "key"));
		const char *relation = value_get_text(expression, "operator");
		if (own &&
		    text_equal(relation, is_listed_at(expression, "values", own) ? "NotIn" : "In"))
			return false;
	}
	return true;
}

static bool pod_allows_host(const struct value *spec)
{
	if (text_equal(value_get_text(spec, "os.name"), "windows"))
		return false;
	VALUE_FOR_EACH(label, spec, "nodeSelector")
		if (own_label(label->key) && !text_equal(label->text, own_label(label->key)))
			return false;

	const GPtrArray *terms = children_at(
		spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution."
		      "nodeSelectorTerms");
	ARRAY_FOR_EACH(const struct value, term, terms)
		if (term_allows_host(term))
			return true;
	return !terms || terms->len == 0;
}

const char *workload_exclusion(const struct manifest_object *workload)
{
	if (is_helm_errand(workload->source))
		return "it is a Helm hook that installs nothing";
	if (text_equal(value_get_text(workload->source, "spec.replicas"), "0"))
		return "it has no replicas";
	return pod_allows_host(workload_pod_spec(workload))
		       ? NULL
		       : "it is for another operating system or architecture";
}

unsigned int pod_count_selectors(const struct value *spec)
{
	unsigned int count = 0;
	VALUE_FOR_EACH(label, spec, "nodeSelector")
		count += !own_label(label->key);
	return count;
}

GPtrArray *pod_containers(const struct value *spec)
{
	GPtrArray *containers = g_ptr_array_new();
	VALUE_FOR_EACH(container, spec, "initContainers")
		if (text_equal(value_get_text(container, "restartPolicy"), "Always"))
			g_ptr_array_add(containers, (void *)container);
	VALUE_FOR_EACH(container, spec, "containers")
		g_ptr_array_add(containers, (void *)container);
	return containers;
}

const struct value *pod_volume(const struct value *spec, const char *name)
{
	VALUE_FOR_EACH(volume, spec, "volumes")
		if (name && text_equal(value_get_text(volume, "name"), name))
			return volume;
	return NULL;
}

const char *path_below(const char *path, const char *directory)
{
	size_t length = g_str_equal(directory, "/") ? 0 : strlen(directory);
	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

/* Distributions move kubelet's directory, but keep its name. What follows it in the path, which is
 * "" or starts with a slash; or NULL. Its program, its settings and its logs have that name too. */
static const char *after_kubelet_dir(const char *path)
{
	static const char *const children[] = {
		"pods", "plugins", "plugins_registry", "device-plugins", "pod-resources", NULL};
	const char *at = strstr(path, KUBELET_DIR);
	if (at && path_below(at, KUBELET_DIR))
		return at + strlen(KUBELET_DIR);
	if (path_below(path, "/etc") || path_below(path, "/var/log") ||
	    g_str_has_suffix(path, "bin/kubelet"))
		return NULL;

	for (at = path; (at = strstr(at, "/kubelet")); at++) {
		const char *below = path_below(at, "/kubelet");
		STRV_FOR_EACH(child, below ? children : NULL)
			if (!*below || path_below(below, child))
				return at + strlen("/kubelet");
	}
	return NULL;
}

char *volume_host_path(const struct value *volume)
{
	const char *written = value_get_text(volume, "hostPath.path");
	if (!written || *written != '/')
		return NULL;

	g_autofree char *path = g_canonicalize_filename(written, "/");
	const char *rest = after_kubelet_dir(path);
	return rest ? g_strconcat(KUBELET_DIR, rest, NULL) : g_steal_pointer(&path);
}

/* By kubelet's rules: $$ is a $, and an unknown $(NAME) stays as it is. */
static char *expand(const char *text, GHashTable *variables)
{
	GString *result = g_string_new(NULL);
	while (*text) {
		const char *end = g_str_has_prefix(text, "$(") ? strchr(text, ')') : NULL;
		g_autofree char *name = end ? g_strndup(text + 2, end - text - 2) : NULL;
		const char *value = name ? strmap_get(variables, name) : NULL;
		if (value && result->len + strlen(value) <= EXPANSION_MAX_BYTES) {
			g_string_append(result, value);
			text = end + 1;
		} else {
			g_string_append_c(result, *text);
			text += g_str_has_prefix(text, "$$") ? 2 : 1;
		}
	}
	return g_string_free(result, false);
}

/* `fields` is a strmap of those of the pod's own fields that are known, or NULL. */
static GHashTable *known_variables(const struct value *container, GHashTable *fields)
{
	GHashTable *variables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	VALUE_FOR_EACH(variable, container, "env") {
		const char *name = value_get_text(variable, "name");
		const char *value = value_get_text(variable, "value");
		const char *field = value_get_text(variable, "valueFrom.fieldRef.fieldPath");
		if (name && value)
			g_hash_table_insert(variables, g_strdup(name), expand(value, variables));
		else if (name && field && strmap_get(fields, field))
			strmap_set(&variables, name, strmap_get(fields, field));
	}
	return variables;
}

static gboolean has_no_value(void *name, void *value, void *data)
{
	return text_is_empty(value);
}

char *container_expand_sub_path(const struct value *container, const char *text, GHashTable *fields)
{
	g_autoptr(GHashTable) variables = known_variables(container, fields);
	g_hash_table_foreach_remove(variables, has_no_value, NULL);
	return expand(text, variables);
}

/* What a command such as `sh -c` runs, or NULL. */
static const char *find_script(const GPtrArray *words)
{
	if (words->len < 3 || !g_regex_match_simple("(^|/)(a|ba|da)?sh$", words->pdata[0], 0, 0))
		return NULL;
	for (guint i = 1; i + 1 < words->len; i++)
		if (g_regex_match_simple("^-[a-z]*c[a-z]*$", words->pdata[i], 0, 0))
			return words->pdata[i + 1];
	return NULL;
}

/* Enough of a shell to find flags. A variable that is not known becomes $(NAME), as in arguments.
 */
static void add_script_words(GPtrArray *words, const char *script, GHashTable *variables)
{
	g_autoptr(GRegex) variable = g_regex_new("\\$(?|\\{(\\w+)\\}|(\\w+))", 0, 0, NULL);
	g_auto(GStrv) parts = NULL;
	if (!g_shell_parse_argv(script, NULL, &parts, NULL))
		return;
	for (char **part = parts; *part; part++) {
		(*part)[strcspn(*part, ";&|")] = '\0';
		g_autofree char *word = g_regex_replace(variable, *part, -1, 0, "$(\\1)", 0, NULL);
		g_ptr_array_add(words, expand(word ?: "", variables));
	}
}

char **container_words(const struct value *container)
{
	g_autoptr(GHashTable) variables = known_variables(container, NULL);
	GPtrArray *words = g_ptr_array_new();
	VALUE_FOR_EACH(word, container, "command")
		g_ptr_array_add(words, expand(word->text ?: "", variables));
	VALUE_FOR_EACH(word, container, "args")
		g_ptr_array_add(words, expand(word->text ?: "", variables));
	const char *script = find_script(words);
	if (script)
		add_script_words(words, script, variables);
	g_ptr_array_add(words, NULL);
	return (char **)g_ptr_array_free(words, false);
}

char *container_variable(const struct value *container, const char *name)
{
	g_autoptr(GHashTable) variables = known_variables(container, NULL);
	return g_strdup(strmap_get(variables, name));
}

char **container_texts(const struct value *container)
{
	char **texts = container_words(container);
	g_autoptr(GHashTable) variables = known_variables(container, NULL);
	g_autofree const char **names = strmap_keys(variables);
	STRV_FOR_EACH(name, names)
		strv_append(&texts, strmap_get(variables, name));
	return texts;
}

static char *find_flag(const struct value *container, const char *name, bool is_switch)
{
	g_auto(GStrv) words = container_words(container);
	const char *value = NULL;
	for (char **word = words; *word; word++) {
		const char *flag = *word + strspn(*word, "-");
		if (flag == *word || !g_str_has_prefix(flag, name))
			continue;
		const char *rest = flag + strlen(name);
		if (*rest == '=')
			value = rest + 1;
		else if (!*rest)
			value = is_switch ? "true" : word[1];
	}
	return g_strdup(value);
}

char *container_flag(const struct value *container, const char *name)
{
	return find_flag(container, name, false);
}

bool container_switch(const struct value *container, const char *name)
{
	g_autofree char *value = find_flag(container, name, true);
	return value && (*value == '1' || g_ascii_tolower(*value) == 't');
}

char *container_repository(const struct value *container)
{
	const char *image = value_get_text(container, "image") ?: "";
	char *repository = g_strndup(image, strcspn(image, "@"));
	char *tag = strchr(strrchr(repository, '/') ?: repository, ':');
	if (tag)
		*tag = '\0';
	return repository;
}

const struct value *container_host_mount(const struct value *spec, const struct value *container,
					 const char *host_path)
{
	VALUE_FOR_EACH(mount, container, "volumeMounts") {
		g_autofree char *path =
			volume_host_path(pod_volume(spec, value_get_text(mount, "name")));
		if (path && g_str_equal(path, host_path))
			return mount;
	}
	return NULL;
}

bool container_shares_mounts(const struct value *container)
{
	VALUE_FOR_EACH(mount, container, "volumeMounts")
		if (text_equal(value_get_text(mount, "mountPropagation"), "Bidirectional"))
			return true;
	return false;
}
