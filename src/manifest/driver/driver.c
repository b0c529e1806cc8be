/* From the workloads of a vendor's manifest to the request that installs the driver.
 *
 * 1. Each workload that would run on this host is asked what it serves (member.c).
 * 2. Those members are named, which groups them into drivers (naming.c).
 * 3. In each driver, one member is chosen for each half, and the DaemonSets that share a directory
 *    of the host with them join as helpers. So does a DRA driver's controller of claims.
 * 4. The chosen members are translated (pod.c), and all the sidecars' flags become settings.
 *
 * Whatever stands in the way becomes the driver's refusal, and not an error of the manifest: it is
 * of no concern if the plugin turns out to run by other means, or is being deleted. Workloads that
 * are part of no driver stay skipped, unless that would leave a driver's manifest with nothing
 * installed and nothing said. */
#include "manifest/driver/driver.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "manifest/driver/demands.h"
#include "manifest/driver/naming.h"
#include "manifest/driver/pod.h"
#include "manifest/driver/rights.h"
#include "manifest/driver/sidecar.h"
#include "manifest/driver/workload.h"
#include "manifest/kinds.h"

/* Naming compares members with each other, so their number has a bound. */
#define MEMBERS_MAX 200

const struct kind driver_kind = {.name = "Plugin", .collection = "plugins", .has_dry_run = true};

static struct manifest_object *driver_new(const struct manifest_object *workload, const char *name)
{
	struct manifest_object *driver = manifest_object_new(KIND_DRIVER, driver_kind.name,
							     workload->source, workload->namespace);
	g_autofree char *escaped = g_uri_escape_string(name, NULL, false);
	driver->name = g_strdup(name);
	driver->path = manifest_path(NULL, driver_kind.collection, escaped);
	return driver;
}

/* For a workload that no plugin can be made of. It takes the reason. */
static struct manifest_object *refuse_workload(const struct manifest_object *workload,
					       GError *reason)
{
	struct manifest_object *driver = driver_new(workload, workload->name);
	driver->kind_name = workload->kind_name;
	driver->refusal = reason;
	manifest_object_locate_error(driver, &driver->refusal);
	return driver;
}

static void add_part(struct manifest_object *driver, struct manifest_object *part)
{
	if (!g_ptr_array_find(driver->parts, part, NULL))
		g_ptr_array_add(driver->parts, part);
	part->is_part = true;
}

/* Sidecars in a pod of their own call the driver through a socket on the host, so the pod that
 * listens there serves their half too. */
static bool lend_halves(const GPtrArray *group, GError **error)
{
	ARRAY_FOR_EACH(struct member, caller, group) {
		if (caller->defect) {
			g_propagate_error(error, g_error_copy(caller->defect));
			return false;
		}
		if (caller->server || !caller->serves)
			continue;
		bool is_heard = false;
		ARRAY_FOR_EACH(struct member, member, group) {
			if (!member->server || !member->socket_host_path ||
			    !text_equal(member->socket_host_path, caller->socket_host_path))
				continue;
			member->serves |= caller->serves;
			member->provisions |= caller->provisions;
			is_heard = true;
		}
		if (!is_heard)
			return value_error(
				caller->spec, error,
				"no container in these files listens on the socket that "
				"these sidecars call; give all the driver's files at once");
	}
	return true;
}

/* Of several members for one half, a plain host gets the one that asks least of its node. Some
 * vendors give each sidecar a copy of the controller, and the provisioner's is the fullest. */
static const struct member *choose(const GPtrArray *group, unsigned int serves)
{
	const struct member *best = NULL;
	int best_rank = 0;
	ARRAY_FOR_EACH(const struct member, member, group) {
		int rank = (serves == SERVES_CONTROLLER && member->provisions ? 1000 : 0) -
			   (int)pod_count_selectors(member->spec);
		if (member->server && (member->serves & serves) && (!best || rank > best_rank)) {
			best = member;
			best_rank = rank;
		}
	}
	return best;
}

/* Whether a path is the host's or kubelet's, so that sharing it ties no two pods together. */
static bool is_common_path(const char *path)
{
	static const char *const trees[] = {
		"/dev",      "/sys",
		"/proc",     "/etc",
		"/lib",      "/usr",
		"/boot",     "/var/log",
		"/run/udev", "/run/systemd",
		"/run/cdi",  "/run/mount",
		"/run/dbus", "/run/containerd",
		NULL,
	};
	static const char *const exact[] = {"/",    "/run", "/var",  "/var/lib", "/tmp",
					    "/mnt", "/opt", "/home", NULL};
	if (path_below(path, "/var/run"))
		path += strlen("/var");
	STRV_FOR_EACH(tree, trees)
		if (path_below(path, tree))
			return true;
	const char *plugin = path_below(path, KUBELET_DIR "/plugins");
	if (path_below(path, KUBELET_DIR))
		return text_is_empty(plugin) || path_below(plugin, "kubernetes.io");
	return g_strv_contains(exact, path);
}

static bool is_helper_of(const struct manifest_object *workload, const struct member *member)
{
	const struct value *spec = workload_pod_spec(workload);
	if (!g_str_equal(workload->kind_name, "DaemonSet") ||
	    !g_str_equal(workload->namespace, member->workload->namespace) ||
	    pod_count_selectors(spec) > pod_count_selectors(member->spec))
		return false;
	VALUE_FOR_EACH(volume, spec, "volumes") {
		g_autofree char *path = volume_host_path(volume);
		if (path && !is_common_path(path) &&
		    container_host_mount(member->spec, member->server, path))
			return true;
	}
	return false;
}

static bool reports_on_claims(const struct manifest_object *workload, const GPtrArray *objects)
{
	return rights_find(objects, workload, "update", "resourceclaims/status") ||
	       rights_find(objects, workload, "patch", "resourceclaims/status");
}

/* Such a controller sets the binding conditions of the driver's devices. */
static bool is_claim_controller_of(const struct manifest_object *workload,
				   const struct member *member, const GPtrArray *objects)
{
	const struct value *spec = workload_pod_spec(workload);
	if (!(member->serves & SERVES_DRA) || !g_str_equal(workload->kind_name, "Deployment") ||
	    !g_str_equal(workload->namespace, member->workload->namespace) ||
	    !reports_on_claims(workload, objects))
		return false;
	g_autofree char *flag_value = g_strconcat("=", member->driver, NULL);
	VALUE_FOR_EACH(container, spec, "containers") {
		g_auto(GStrv) texts = container_texts(container);
		STRV_FOR_EACH(text, texts)
			if (g_str_equal(text, member->driver) || g_str_has_suffix(text, flag_value))
				return true;
	}
	return false;
}

/* Helpers go first, since the driver may call them as it starts. */
static void add_helpers(GPtrArray *group, GPtrArray *strangers, const GPtrArray *objects)
{
	for (guint i = strangers->len; i-- > 0;) {
		bool helps = false;
		ARRAY_FOR_EACH(const struct member, member, group)
			helps |= member->server &&
				 (is_helper_of(strangers->pdata[i], member) ||
				  is_claim_controller_of(strangers->pdata[i], member, objects));
		if (helps)
			g_ptr_array_insert(group, 0,
					   member_new(g_ptr_array_steal_index(strangers, i)));
	}
}

static void add_rights(json_t *pod, const struct member *member, const GPtrArray *objects)
{
	if (text_equal(value_get_text(member->spec, "automountServiceAccountToken"), "false"))
		return;

	json_auto_t *rights = rights_translate(objects, member->workload);
	if (json_array_size(rights) > 0)
		json_object_set(pod, "rights", rights);
	if ((member->serves & SERVES_DRA) || reports_on_claims(member->workload, objects) ||
	    demands_custom_resources(member->workload, objects))
		json_object_set_new(pod, "needsApi", json_true());
}

static bool translate(struct manifest_object *driver, const GPtrArray *group,
		      const GPtrArray *objects, GError **error)
{
	if (!lend_halves(group, error))
		return false;

	const struct member *node = choose(group, SERVES_NODE);
	const struct member *controller = choose(group, SERVES_CONTROLLER);
	const struct member *device = choose(group, SERVES_DRA | SERVES_DEVICE);
	json_auto_t *settings = node || controller ? sidecar_settings_new() : json_object();
	json_auto_t *pods = json_array();
	ARRAY_FOR_EACH(const struct member, member, group) {
		ARRAY_FOR_EACH(const struct value, sidecar,
			       member->serves ? member->sidecars : NULL)
			if (!sidecar_read_settings(sidecar, settings, driver, error))
				return false;
		unsigned int serves = (member == node ? SERVES_NODE : 0) |
				      (member == controller ? SERVES_CONTROLLER : 0) |
				      (member == device ? member->serves : 0);
		if (!serves && (member->serves || member->containers->len == 0)) {
			text_set(&member->workload->skipped,
				 member->server ? "another of the driver's workloads does the same"
						: "berth does the work of its sidecars");
			continue;
		}
		json_t *pod = pod_translate(member, serves, driver, error);
		if (!pod)
			return false;
		add_rights(pod, member, objects);
		json_array_append_new(pods, pod);
		add_part(driver, member->workload);
	}
	if (controller && !node)
		manifest_object_note(driver, controller->workload->source,
				     "the files have no node half of %s, so this host cannot mount "
				     "its volumes",
				     driver->name);
	driver->body = json_pack("{s:O, s:O}", "settings", settings, "pods", pods);
	return true;
}

/* A Plugin of the same name is the user's word, and so wins over the vendor's. */
static void follow_plugin(struct manifest_object *driver, const GPtrArray *objects)
{
	ARRAY_FOR_EACH(struct manifest_object, plugin, objects) {
		if (plugin->kind != KIND_PLUGIN || !g_str_equal(plugin->name, driver->name))
			continue;
		if (json_object_get(plugin->body, "processes")) {
			text_set(&driver->skipped, "a Plugin in these files runs the driver");
			return;
		}
		json_t *settings = json_object_get(driver->body, "settings"), *value;
		const char *key;
		json_object_foreach(json_object_get(plugin->body, "settings"), key, value)
			if (!json_is_null(value) || !json_object_get(settings, key))
				json_object_set(settings, key, value);
		add_part(driver, plugin);
	}
}

static struct manifest_object *make_driver(GPtrArray *group, GPtrArray *strangers,
					   const GPtrArray *objects)
{
	const struct member *first = group->pdata[0];
	if (!first->driver)
		return refuse_workload(
			first->workload,
			error_new(ERROR_INVALID,
				  "berth cannot tell which driver it is part of; give all the "
				  "driver's files at once, with its CSIDriver object"));

	struct manifest_object *driver = driver_new(first->workload, first->driver);
	ARRAY_FOR_EACH(const struct member, member, group)
		if (member->server && !demands_check(member, objects, &driver->demand))
			break;
	add_helpers(group, strangers, objects);
	if (!translate(driver, group, objects, &driver->refusal))
		ARRAY_FOR_EACH(const struct member, member, group)
			add_part(driver, member->workload);
	follow_plugin(driver, objects);
	return driver;
}

/* Takes the first member, and all the others of its driver. */
static GPtrArray *take_group(GPtrArray *members)
{
	GPtrArray *group = g_ptr_array_new_with_free_func((GDestroyNotify)member_free);
	const struct member *first = g_ptr_array_steal_index(members, 0);
	g_ptr_array_add(group, (void *)first);
	for (guint i = 0; first->driver && i < members->len; i++)
		if (text_equal(((struct member *)members->pdata[i])->driver, first->driver))
			g_ptr_array_add(group, g_ptr_array_steal_index(members, i--));
	return group;
}

/* One DaemonSet may hold several drivers. One that berth cannot serve does not hold up the rest. */
static void spare_neighbours(const GPtrArray *drivers)
{
	ARRAY_FOR_EACH(struct manifest_object, driver, drivers)
		ARRAY_FOR_EACH(const struct manifest_object, other, driver->demand ? drivers : NULL)
			if (other->source == driver->source && !other->demand && !other->refusal)
				driver->is_optional = true;
}

/* Why the workload shows that these are a driver's files, though none was found in them. */
static GError *find_missed_driver(struct manifest_object *workload, const GPtrArray *objects)
{
	g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func((GDestroyNotify)member_free);
	members_find(members, workload, objects);
	if (members->len > 0)
		return error_new(ERROR_INVALID, "%s, and the files have no other pod of a driver",
				 workload->skipped);

	bool shares_mounts = false;
	VALUE_FOR_EACH(container, workload_pod_spec(workload), "containers") {
		g_autofree char *address = container_flag(container, "csi-address");
		shares_mounts |= container_shares_mounts(container) || address;
	}
	if (shares_mounts && manifest_objects_have(objects, KIND_CSI_DRIVER))
		return error_new(ERROR_INVALID,
				 "it looks like a driver, but has no standard sidecar by which to "
				 "find its socket; run it with `berth plugin run`");
	return NULL;
}

static void check_strangers(GPtrArray *drivers, const GPtrArray *strangers,
			    const GPtrArray *objects)
{
	if (drivers->len > 0)
		return;
	GError *reason = NULL;
	ARRAY_FOR_EACH(const struct manifest_object, workload, strangers) {
		if (!demands_check_stranger(workload, objects, &reason)) {
			g_ptr_array_add(drivers, refuse_workload(workload, reason));
			return;
		}
	}
	ARRAY_FOR_EACH(struct manifest_object, workload, objects) {
		if (workload_pod_spec(workload) &&
		    (reason = find_missed_driver(workload, objects))) {
			g_ptr_array_add(drivers, refuse_workload(workload, reason));
			return;
		}
	}
}

/* The files of one vendor may repeat a workload. */
static bool is_repeat(const struct manifest_object *workload, const GPtrArray *members,
		      GError **error)
{
	ARRAY_FOR_EACH(const struct member, member, members) {
		const struct manifest_object *first = member->workload;
		if (!g_str_equal(first->name, workload->name) ||
		    !g_str_equal(first->kind_name, workload->kind_name) ||
		    !g_str_equal(first->namespace, workload->namespace))
			continue;
		json_auto_t *a = value_to_json(member->spec);
		json_auto_t *b = value_to_json(workload_pod_spec(workload));
		if (!json_equal(a, b))
			(void)value_error(workload->source, error, "it clashes with %s %s at %s:%u",
					  first->kind_name, first->name, first->source->file,
					  first->source->line);
		return true;
	}
	return false;
}

static bool sort_workloads(const struct manifest *manifest, GPtrArray *members,
			   GPtrArray *strangers, GError **error)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		if (!workload_pod_spec(object))
			continue;
		const char *reason = workload_exclusion(object);
		if (!reason && is_repeat(object, members, error))
			reason = "the files have it twice";
		if (*error)
			return false;
		text_set(&object->skipped,
			 reason ?: "it is no part of a driver, and berth is no scheduler");
		if (reason)
			continue;

		guint before = members->len;
		members_find(members, object, manifest->objects);
		if (members->len == before)
			g_ptr_array_add(strangers, object);
		else if (!manifest_check_namespace(manifest, object, error))
			return false;
		if (members->len > MEMBERS_MAX)
			return value_error(object->source, error,
					   "more than the limit of %d pods of drivers",
					   MEMBERS_MAX);
	}
	return true;
}

void manifest_find_drivers(struct manifest *manifest)
{
	if (manifest->errors->len > 0)
		return;
	g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func((GDestroyNotify)member_free);
	g_autoptr(GPtrArray) strangers = g_ptr_array_new();
	GError *error = NULL;
	if (!sort_workloads(manifest, members, strangers, &error)) {
		g_ptr_array_add(manifest->errors, error);
		return;
	}

	GPtrArray *objects = manifest->objects;
	g_autoptr(GPtrArray) drivers = g_ptr_array_new();
	members_name(members, objects);
	while (members->len > 0) {
		g_autoptr(GPtrArray) group = take_group(members);
		g_ptr_array_add(drivers, make_driver(group, strangers, objects));
	}
	spare_neighbours(drivers);
	check_strangers(drivers, strangers, objects);

	for (guint i = 0; i < objects->len; i++)
		if (((struct manifest_object *)objects->pdata[i])->is_part)
			g_ptr_array_add(manifest->parts, g_ptr_array_steal_index(objects, i--));
	g_ptr_array_extend(objects, drivers, NULL, NULL);
}
