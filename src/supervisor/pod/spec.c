#include "supervisor/pod/spec.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "supervisor/pod/variables.h"
#include "supervisor/spec.h"

const char *const pull_policy_names[] = {"IfNotPresent", "Always", "Never", NULL};
const char *const propagation_names[] = {"None", "HostToContainer", "Bidirectional", NULL};
const char *const host_path_type_names[] = {
	"",           "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket",
	"CharDevice", "BlockDevice",       NULL};

#define REFERENCE_FIELDS                                                                           \
	FIELD_STRING("secret", from.secret), FIELD_STRING("configMap", from.config_map),           \
		FIELD_BOOL("optional", from.optional)

#define SCHEMA_TYPE struct pod_file
static const struct schema file_schema = SCHEMA({
	FIELD_STRING("key", key),
	FIELD_STRING("field", field),
	FIELD_STRING("path", path, .required = true),
	FIELD_STRING("mode", mode),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_file_source
static const struct schema file_source_schema = SCHEMA({
	REFERENCE_FIELDS,
	FIELD_LIST("items", items, &file_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_volume
static const struct schema volume_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("hostPath", host_path),
	FIELD_ENUM("type", type, host_path_type_names),
	FIELD_BOOL("emptyDir", empty_dir),
	FIELD_LIST("files", files, &file_source_schema),
	FIELD_STRING("defaultMode", default_mode),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_variable
static const struct schema variable_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("value", value),
	FIELD_STRING("field", field),
	FIELD_INT("divisor", divisor),
	REFERENCE_FIELDS,
	FIELD_STRING("key", key),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_variable_source
static const struct schema variable_source_schema = SCHEMA({
	REFERENCE_FIELDS,
	FIELD_STRING("prefix", prefix),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_mount
static const struct schema mount_schema = SCHEMA({
	FIELD_STRING("volume", volume, .required = true),
	FIELD_STRING("path", path, .required = true),
	FIELD_STRING("subPath", sub_path),
	FIELD_BOOL("readOnly", read_only),
	FIELD_ENUM("propagation", propagation, propagation_names),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_socket
static const struct schema socket_schema = SCHEMA({
	FIELD_STRING("volume", volume, .required = true),
	FIELD_STRING("path", path, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct container_spec
const struct schema container_spec_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("image", image, .required = true),
	FIELD_ENUM("imagePullPolicy", pull_policy, pull_policy_names),
	FIELD_STRV("command", command),
	FIELD_STRV("args", arguments),
	FIELD_STRING("workingDir", working_directory),
	FIELD_STRING("serves", serves),
	FIELD_POINTER("socket", socket, &socket_schema),
	FIELD_BOOL("required", required),
	FIELD_LIST("envFrom", env_from, &variable_source_schema),
	FIELD_LIST("env", env, &variable_schema),
	FIELD_LIST("mounts", mounts, &mount_schema),
	FIELD_BOOL("privileged", privileged),
	FIELD_STRING("user", user),
	FIELD_STRING("group", group),
	FIELD_STRV("addCapabilities", add_capabilities),
	FIELD_STRV("dropCapabilities", drop_capabilities),
	FIELD_BOOL("readOnlyRoot", read_only_root),
	FIELD_BOOL("noNewPrivileges", no_new_privileges),
	FIELD_STRV("preStop", pre_stop),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_right
static const struct schema right_schema = SCHEMA({
	FIELD_STRING("namespace", namespace),
	FIELD_STRV("apiGroups", groups),
	FIELD_STRV("resources", resources),
	FIELD_STRV("resourceNames", names),
	FIELD_STRV("verbs", verbs),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_spec
const struct schema pod_spec_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("namespace", namespace),
	FIELD_MAP("labels", labels),
	FIELD_MAP("annotations", annotations),
	FIELD_STRING("serviceAccountName", service_account),
	FIELD_LIST("rights", rights, &right_schema),
	FIELD_BOOL("needsApi", needs_api),
	FIELD_BOOL("hostNetwork", host_network),
	FIELD_BOOL("hostPID", host_pid),
	FIELD_BOOL("hostIPC", host_ipc),
	FIELD_STRV("hostAliases", host_aliases),
	FIELD_STRING("fsGroup", fs_group),
	FIELD_STRV("supplementalGroups", supplemental_groups),
	FIELD_STRV("imagePullSecrets", image_pull_secrets),
	FIELD_DURATION("terminationGracePeriod", grace_ms),
	FIELD_DURATION("startTimeout", start_timeout_ms),
	FIELD_LIST("volumes", volumes, &volume_schema),
	FIELD_LIST("initContainers", init_containers, &container_spec_schema),
	FIELD_LIST("containers", containers, &container_spec_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

const char *pod_namespace(const struct pod_spec *pod)
{
	return pod->namespace ?: DEFAULT_NAMESPACE;
}

const struct pod_volume *pod_find_volume(const struct pod_spec *pod, const char *name)
{
	ARRAY_FOR_EACH(const struct pod_volume, volume, pod->volumes)
		if (text_equal(volume->name, name))
			return volume;
	return NULL;
}

bool pod_path_is_inside(const char *path)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	return *path && *path != '/' && !strv_contains(parts, "..");
}

char *pod_reference_id(const struct pod_reference *reference)
{
	if (reference->secret)
		return g_strconcat("secret/", reference->secret, NULL);
	return reference->config_map ? g_strconcat("configMap/", reference->config_map, NULL)
				     : NULL;
}

static bool refers(const struct pod_reference *reference)
{
	return reference->secret || reference->config_map;
}

static void add_use(GPtrArray *uses, const struct pod_reference *from, const char *key)
{
	if (refers(from))
		g_ptr_array_add(uses,
				g_memdup2(&(struct pod_use){from, key}, sizeof(struct pod_use)));
}

GPtrArray *container_uses(const struct pod_spec *pod, const struct container_spec *container)
{
	GPtrArray *uses = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH(const struct pod_variable_source, source, container->env_from)
		add_use(uses, &source->from, NULL);
	ARRAY_FOR_EACH(const struct pod_variable, variable, container->env)
		add_use(uses, &variable->from, variable->key);
	ARRAY_FOR_EACH(const struct pod_mount, mount, container->mounts) {
		const struct pod_volume *volume = pod_find_volume(pod, mount->volume);
		ARRAY_FOR_EACH(const struct pod_file_source, source, volume->files) {
			if (schema_list_length(source->items) == 0)
				add_use(uses, &source->from, NULL);
			ARRAY_FOR_EACH(const struct pod_file, item, source->items)
				add_use(uses, &source->from, item->key);
		}
	}
	return uses;
}

static bool check_reference(const struct pod_reference *reference, GError **error)
{
	if (reference->secret && reference->config_map)
		return error_set(error, ERROR_INVALID, "give secret or configMap, not both");
	return (!reference->secret || name_check("secret", reference->secret, error)) &&
	       (!reference->config_map || name_check("config map", reference->config_map, error));
}

static bool check_mode(const char *mode, GError **error)
{
	return !mode || g_ascii_string_to_unsigned(mode, 8, 0, 0777, NULL, NULL) ||
	       error_set(error, ERROR_INVALID, "\"%s\" is not a mode; try \"0644\"", mode);
}

static bool check_id(const char *field, const char *id, GError **error)
{
	return !id || g_ascii_string_to_unsigned(id, 10, 0, G_MAXINT32, NULL, NULL) ||
	       error_set(error, ERROR_INVALID, "%s: \"%s\" is not a number", field, id);
}

static bool check_inside(const char *field, const char *path, GError **error)
{
	return (pod_path_is_inside(path) && !strchr(path, ':')) ||
	       error_set(error, ERROR_INVALID,
			 "%s: \"%s\" must be a relative path without \"..\" or a colon", field,
			 path);
}

static bool check_absolute(const char *field, const char *path, GError **error)
{
	return (path[0] == '/' && !strchr(path, ':')) ||
	       error_set(error, ERROR_INVALID,
			 "%s: \"%s\" must be an absolute path without a colon", field, path);
}

static bool check_field(const struct pod_spec *pod, const char *field, GError **error)
{
	struct pod_place anywhere = {.pod_id = "", .node = "", .host_ip = ""};
	g_autofree char *value = pod_field(pod, &anywhere, field, 0);
	return value || error_set(error, ERROR_INVALID, "a pod has no field \"%s\"", field);
}

static bool check_volume(const struct pod_spec *pod, const struct pod_volume *volume,
			 GError **error)
{
	if (!name_check("volume", volume->name, error) || !check_mode(volume->default_mode, error))
		return false;
	if (pod_find_volume(pod, volume->name) != volume)
		return error_set(error, ERROR_INVALID, "another one has this name");
	if (!!volume->host_path + volume->empty_dir + (schema_list_length(volume->files) > 0) != 1)
		return error_set(error, ERROR_INVALID, "give one of hostPath, emptyDir and files");
	ARRAY_FOR_EACH(const struct pod_file_source, source, volume->files) {
		if (!check_reference(&source->from, error))
			return false;
		ARRAY_FOR_EACH(const struct pod_file, item, source->items) {
			if (!(refers(&source->from) ? item->key : item->field))
				return error_set(error, ERROR_INVALID, "%s needs a %s", item->path,
						 refers(&source->from) ? "key" : "field");
			if (!check_inside("path", item->path, error) ||
			    !check_mode(item->mode, error) ||
			    (item->field && !check_field(pod, item->field, error)))
				return false;
		}
	}
	return !volume->host_path || check_absolute("hostPath", volume->host_path, error);
}

static bool check_env(const struct pod_spec *pod, const struct container_spec *container,
		      GError **error)
{
	ARRAY_FOR_EACH(const struct pod_variable_source, source, container->env_from)
		if (!check_reference(&source->from, error))
			return error_prefix(error, "envFrom");
	ARRAY_FOR_EACH(const struct pod_variable, variable, container->env) {
		if (!variable_name_is_valid(variable->name))
			return error_set(error, ERROR_INVALID,
					 "env: \"%s\" cannot be the name of a variable",
					 variable->name);
		if (refers(&variable->from) && !variable->key)
			return error_set(error, ERROR_INVALID, "env: %s needs a key",
					 variable->name);
		if (!check_reference(&variable->from, error) ||
		    (variable->field && !check_field(pod, variable->field, error)))
			return error_prefix(error, "env: %s", variable->name);
	}
	return true;
}

static bool check_container(const struct pod_spec *pod, const struct container_spec *container,
			    GError **error)
{
	if (!name_check("container", container->name, error) ||
	    !image_name_check(container->image, error) || !check_env(pod, container, error) ||
	    !check_id("user", container->user, error) ||
	    !check_id("group", container->group, error))
		return false;
	ARRAY_FOR_EACH(const struct pod_mount, mount, container->mounts) {
		if (!pod_find_volume(pod, mount->volume))
			return error_set(error, ERROR_INVALID, "mounts: there is no volume \"%s\"",
					 mount->volume);
		if (strchr(mount->path, ':'))
			return check_absolute("mounts", mount->path, error);
		if (!text_is_empty(mount->sub_path) &&
		    !check_inside("subPath", mount->sub_path, error))
			return false;
	}
	if (!container->socket)
		return true;
	const struct pod_volume *volume = pod_find_volume(pod, container->socket->volume);
	if (!volume || (!volume->host_path && !volume->empty_dir))
		return error_set(error, ERROR_INVALID,
				 "socket: there is no hostPath or emptyDir volume \"%s\"",
				 container->socket->volume);
	return check_inside("socket", container->socket->path, error);
}

static bool check_containers(const struct pod_spec *pod, GError **error)
{
	g_auto(GStrv) names = NULL;
	for (int is_init = 0; is_init < 2; is_init++) {
		ARRAY_FOR_EACH(const struct container_spec, container,
			       is_init ? pod->init_containers : pod->containers) {
			if (strv_contains(names, container->name))
				return error_set(error, ERROR_INVALID,
						 "two containers are called \"%s\"",
						 container->name);
			strv_append(&names, container->name);
			if (is_init && (container->serves || container->socket))
				return error_set(error, ERROR_INVALID,
						 "init container %s cannot serve", container->name);
			if (!check_container(pod, container, error))
				return error_prefix(error, "container %s", container->name);
		}
	}
	return schema_list_length(pod->containers) > 0 ||
	       error_set(error, ERROR_INVALID, "it needs at least one container");
}

bool pod_spec_check(const struct pod_spec *pod, GError **error)
{
	if (!name_check("pod", pod->name, error) || !namespace_check(pod_namespace(pod), error) ||
	    !check_id("fsGroup", pod->fs_group, error))
		return false;
	STRV_FOR_EACH(group, pod->supplemental_groups)
		if (!check_id("supplementalGroups", group, error))
			return false;
	STRV_FOR_EACH(secret, pod->image_pull_secrets)
		if (!name_check("secret", secret, error))
			return error_prefix(error, "imagePullSecrets");
	ARRAY_FOR_EACH(const struct pod_volume, volume, pod->volumes)
		if (!check_volume(pod, volume, error))
			return error_prefix(error, "volume %s", volume->name);
	return check_containers(pod, error);
}
