#include "cdi/rules.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cdi/name.h"

#define CLOS_MAX_BYTES 4096

enum version {
	V0_3,
	V0_4,
	V0_5,
	V0_6,
	V0_7,
	V0_8,
	V1_0,
	V1_1
};

static const char *const version_names[] = {"0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0",
					    "0.8.0", "1.0.0", "1.1.0", NULL};
static const char *const node_types[] = {"", "b", "c", "u", "p", NULL};
static const char *const hook_names[] = {
	"prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop",
	NULL};
static const char *const rdt_keys[] = {
	"closID",           "l3CacheSchema", "memBwSchema", "schemata",
	"enableMonitoring", "enableCMT",     "enableMBM",   NULL};

static enum version edits_version(const struct cdi_edits *edits)
{
	if (schema_list_length(edits->net_devices) > 0 ||
	    json_object_get(edits->intel_rdt, "schemata") ||
	    json_object_get(edits->intel_rdt, "enableMonitoring"))
		return V1_1;
	if (edits->intel_rdt || json_array_size(edits->additional_gids) > 0)
		return V0_7;
	ARRAY_FOR_EACH(struct cdi_device_node, node, edits->device_nodes)
		if (!text_is_empty(node->host_path))
			return V0_5;
	ARRAY_FOR_EACH(struct cdi_mount, mount, edits->mounts)
		if (!text_is_empty(mount->type))
			return V0_4;
	return V0_3;
}

static enum version device_version(const struct cdi_device *device)
{
	enum version own = V0_3;
	if (strmap_size(device->annotations) > 0)
		own = V0_6;
	else if (device->name && g_ascii_isdigit(*device->name))
		own = V0_5;
	return MAX(own, edits_version(&device->edits));
}

static enum version spec_version(const struct cdi_spec *spec)
{
	const char *class = spec->kind ? strchr(spec->kind, '/') : NULL;
	enum version version = edits_version(&spec->edits);
	if (strmap_size(spec->annotations) > 0 || (class && strchr(class, '.')))
		version = MAX(version, V0_6);
	ARRAY_FOR_EACH(struct cdi_device, device, spec->devices)
		version = MAX(version, device_version(device));
	return version;
}

const char *cdi_spec_lowest_version(const struct cdi_spec *spec)
{
	return version_names[spec_version(spec)];
}

static bool check_version(const struct cdi_spec *spec, GError **error)
{
	const char *declared = spec->version ?: "";
	unsigned int version;
	if (!schema_parse_enum(version_names, declared + (*declared == 'v'), &version, error))
		return error_prefix(error, "cdiVersion");
	if (version < spec_version(spec))
		return error_set(error, ERROR_INVALID,
				 "cdiVersion: this spec uses features of version %s",
				 cdi_spec_lowest_version(spec));
	return true;
}

static bool check_choice(const char *field, const char *const *names, const char *text,
			 GError **error)
{
	unsigned int index;
	return schema_parse_enum(names, text ?: "", &index, error) ||
	       error_prefix(error, "%s", field);
}

static bool check_given(const char *field, const char *text, GError **error)
{
	return !text_is_empty(text) ||
	       error_set(error, ERROR_INVALID, "%s: this field is required", field);
}

static bool check_id(const char *field, const json_t *id, GError **error)
{
	if (!id || (json_is_integer(id) && json_integer_value(id) >= 0 &&
		    json_integer_value(id) <= UINT32_MAX))
		return true;
	return error_set(error, ERROR_INVALID, "%s: expected the number of a user or group", field);
}

static bool check_env(char *const *env, GError **error)
{
	for (size_t i = 0; env && env[i]; i++)
		if (*env[i] == '=' || !strchr(env[i], '='))
			return error_set(error, ERROR_INVALID, "env[%zu]: expected KEY=value", i);
	return true;
}

static bool check_node(const void *item, GError **error)
{
	const struct cdi_device_node *node = item;
	const char *permissions = node->permissions ?: "";
	if (permissions[strspn(permissions, "rwm")] && !g_str_equal(permissions, "none"))
		return error_set(error, ERROR_INVALID, "permissions: expected letters of \"rwm\"");
	if (node->major < 0 || node->major > UINT32_MAX || node->minor < 0 ||
	    node->minor > UINT32_MAX)
		return error_set(error, ERROR_INVALID,
				 "major: the device numbers are out of range");
	return check_given("path", node->path, error) &&
	       check_choice("type", node_types, node->type, error) &&
	       check_id("uid", node->uid, error) && check_id("gid", node->gid, error);
}

static bool check_mount(const void *item, GError **error)
{
	const struct cdi_mount *mount = item;
	return check_given("hostPath", mount->host_path, error) &&
	       check_given("containerPath", mount->container_path, error);
}

static bool check_hook(const void *item, GError **error)
{
	const struct cdi_hook *hook = item;
	return check_choice("hookName", hook_names, hook->name, error) &&
	       check_given("path", hook->path, error) && check_env(hook->env, error);
}

static bool check_net_device(const void *item, GError **error)
{
	const struct cdi_net_device *device = item;
	return check_given("hostInterfaceName", device->host_interface, error) &&
	       check_given("name", device->name, error);
}

static bool check_each(const char *field, const GPtrArray *list,
		       bool (*check)(const void *item, GError **error), GError **error)
{
	ARRAY_FOR_EACH_AT(void, item, item_index, list) {
		if (!check(item, error)) {
			g_prefix_error(error, "%s[%u].", field, item_index);
			return false;
		}
	}
	return true;
}

static bool check_gids(const json_t *gids, GError **error)
{
	if (gids && !json_is_array(gids))
		return error_set(error, ERROR_INVALID, "additionalGids: expected a list");
	for (size_t i = 0; i < json_array_size(gids); i++)
		if (!check_id("additionalGids", json_array_get(gids, i), error))
			return false;
	return true;
}

static bool check_rdt(json_t *rdt, GError **error)
{
	if (rdt && !json_is_object(rdt))
		return error_set(error, ERROR_INVALID, "intelRdt: expected an object");

	const char *key;
	json_t *value;
	json_object_foreach(rdt, key, value)
		if (!check_choice("intelRdt", rdt_keys, key, error))
			return false;

	/* It names a directory, or with "/" the top one. */
	const char *class = json_string_value(json_object_get(rdt, "closID")) ?: "";
	if (!g_str_equal(class, "/") && (strpbrk(class, "/\n") || strlen(class) >= CLOS_MAX_BYTES ||
					 g_str_equal(class, ".") || g_str_equal(class, "..")))
		return error_set(error, ERROR_INVALID, "intelRdt.closID: expected a file's name");
	return true;
}

static bool check_distinct_interfaces(const GPtrArray *devices, GError **error)
{
	g_autoptr(GHashTable) on_host = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) inside = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH_AT(struct cdi_net_device, device, device_index, devices)
		if (!g_hash_table_add(on_host, device->host_interface) ||
		    !g_hash_table_add(inside, device->name))
			return error_set(
				error, ERROR_INVALID,
				"netDevices[%u]: an earlier one has this interface or name",
				device_index);
	return true;
}

static bool check_edits(const struct cdi_edits *edits, GError **error)
{
	if (check_env(edits->env, error) &&
	    check_each("deviceNodes", edits->device_nodes, check_node, error) &&
	    check_each("mounts", edits->mounts, check_mount, error) &&
	    check_each("hooks", edits->hooks, check_hook, error) &&
	    check_each("netDevices", edits->net_devices, check_net_device, error) &&
	    check_distinct_interfaces(edits->net_devices, error) &&
	    check_gids(edits->additional_gids, error) && check_rdt(edits->intel_rdt, error))
		return true;
	g_prefix_error(error, "containerEdits.");
	return false;
}

static bool check_device(const void *item, GError **error)
{
	const struct cdi_device *device = item;
	if (!cdi_device_name_check(device->name, error))
		return error_prefix(error, "name");
	if (cdi_edits_are_empty(&device->edits))
		return error_set(error, ERROR_INVALID,
				 "containerEdits: a device needs at least one edit");
	return check_edits(&device->edits, error);
}

static bool check_distinct(const GPtrArray *devices, GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH_AT(struct cdi_device, device, device_index, devices)
		if (!g_hash_table_add(names, device->name))
			return error_set(error, ERROR_INVALID,
					 "devices[%u].name: an earlier device has this name",
					 device_index);
	return true;
}

bool cdi_spec_check(const struct cdi_spec *spec, GError **error)
{
	if (!cdi_kind_check(spec->kind, error))
		return error_prefix(error, "kind");
	if (schema_list_length(spec->devices) == 0)
		return error_set(error, ERROR_INVALID, "devices: a spec needs at least one device");
	return check_edits(&spec->edits, error) &&
	       check_each("devices", spec->devices, check_device, error) &&
	       check_distinct(spec->devices, error) && check_version(spec, error);
}
