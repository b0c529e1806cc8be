/* Telling what a workload serves.
 *
 * The sidecars tell a CSI driver. A registrar makes the pod a node half, and the others make it a
 * controller, whatever the workload's kind. Their --csi-address leads through their mounts to the
 * socket. The driver's own flags differ from vendor to vendor, so they are read only for a driver
 * that has no sidecars because it registers itself.
 *
 * Device drivers have no sidecars. They are DaemonSets, and show by the directory of kubelet's in
 * which they register. */
#include "manifest/driver/member.h"

#include <string.h>

#include "base/text.h"
#include "manifest/driver/rights.h"
#include "manifest/driver/sidecar.h"
#include "manifest/driver/workload.h"

struct member *member_new(struct manifest_object *workload)
{
	struct member *member = g_new0(struct member, 1);
	member->workload = workload;
	member->spec = workload_pod_spec(workload);
	member->containers = g_ptr_array_new();
	member->sidecars = g_ptr_array_new();
	g_autoptr(GPtrArray) all = pod_containers(member->spec);
	ARRAY_FOR_EACH(struct value, container, all)
		g_ptr_array_add(sidecar_role(container) ? member->sidecars : member->containers,
				container);
	return member;
}

void member_free(struct member *member)
{
	if (!member)
		return;
	g_ptr_array_unref(member->containers);
	g_ptr_array_unref(member->sidecars);
	g_free(member->socket_path);
	g_free(member->socket_host_path);
	g_free(member->driver);
	g_clear_error(&member->defect);
	g_free(member);
}

const char *serves_name(unsigned int serves)
{
	switch (serves) {
	case SERVES_CSI:
		return "csi";
	case SERVES_NODE:
		return "csi-node";
	case SERVES_CONTROLLER:
		return "csi-controller";
	case SERVES_DRA:
		return "dra";
	case SERVES_DEVICE:
		return "device";
	default:
		return NULL;
	}
}

/* Follows a path in a container through the deepest mount that holds it. */
static bool locate_socket(struct member *member, const struct value *container, const char *path)
{
	const struct value *holder = NULL;
	const char *rest = NULL;
	VALUE_FOR_EACH(mount, container, "volumeMounts") {
		g_autofree char *target =
			g_canonicalize_filename(value_get_text(mount, "mountPath") ?: "", "/");
		const char *below = path_below(path, target);
		if (below && (!rest || below > rest)) {
			holder = mount;
			rest = below;
		}
	}
	member->socket_volume = pod_volume(member->spec, value_get_text(holder, "name"));
	if (!member->socket_volume || strstr(path, "$("))
		return false;

	member->socket_path = g_build_filename(value_get_text(holder, "subPath") ?: "", rest, NULL);
	g_autofree char *directory = volume_host_path(member->socket_volume);
	if (directory)
		member->socket_host_path = g_build_filename(directory, member->socket_path, NULL);
	return true;
}

/* The volume through which the container reaches the socket: the sidecars' own, or else another
 * hostPath that holds the same place. */
static const struct value *volume_to_socket(const struct member *member,
					    const struct value *container)
{
	const struct value *other = NULL;
	VALUE_FOR_EACH(mount, container, "volumeMounts") {
		const struct value *volume =
			pod_volume(member->spec, value_get_text(mount, "name"));
		if (volume == member->socket_volume)
			return volume;
		g_autofree char *directory = volume_host_path(volume);
		if (directory && member->socket_host_path && !g_str_equal(directory, "/") &&
		    path_below(member->socket_host_path, directory))
			other = volume;
	}
	return other;
}

/* Proxies and exporters of metrics reach the socket too. The driver is the container that mounts
 * for the host, or else has the most privileges, or else is told the most. */
static void choose_server(struct member *member)
{
	size_t best = 0;
	ARRAY_FOR_EACH(const struct value, container, member->containers) {
		const struct value *volume = volume_to_socket(member, container);
		g_auto(GStrv) texts = container_texts(container);
		size_t rank = 1 + MIN(strv_length(texts), 100) +
			      1000 * (size_t)is_true_at(container, "securityContext.privileged") +
			      2000 * (size_t)container_shares_mounts(container) +
			      4000 * (size_t)(volume == member->socket_volume);
		if (volume && rank > best) {
			best = rank;
			member->server = container;
		}
	}
	const struct value *volume = volume_to_socket(member, member->server);
	g_autofree char *directory = volume_host_path(volume);
	if (directory && volume != member->socket_volume) {
		member->socket_volume = volume;
		text_set(&member->socket_path, path_below(member->socket_host_path, directory));
	}
}

static void read_sidecars(struct member *member)
{
	const struct value *caller = NULL;
	ARRAY_FOR_EACH(const struct value, sidecar, member->sidecars) {
		enum sidecar_role role = sidecar_role(sidecar);
		if (role == SIDECAR_OTHER)
			continue;
		member->serves |= role == SIDECAR_REGISTRAR ? SERVES_NODE : SERVES_CONTROLLER;
		member->provisions |= role == SIDECAR_PROVISIONER;
		caller = caller ?: sidecar;
	}
	if (!caller)
		return;

	g_autofree char *socket = sidecar_socket(caller);
	if (locate_socket(member, caller, socket))
		choose_server(member);
	else
		(void)value_error(caller, &member->defect,
				  "berth cannot find the driver's socket: %s, from this sidecar's "
				  "--csi-address, is in none of its volumes",
				  socket);
}

static bool can_write(const struct member *member, const struct value *container, const char *path)
{
	const struct value *mount = container_host_mount(member->spec, container, path);
	return mount && !is_true_at(mount, "readOnly");
}

/* What a container without sidecars registers as. Agents that only watch kubelet mount its whole
 * directory too, so that alone is no sign. */
static unsigned int registers_as(const struct member *member, const struct value *container,
				 const GPtrArray *objects)
{
	bool has_all = can_write(member, container, KUBELET_DIR);
	bool has_registry = can_write(member, container, KUBELET_DIR "/plugins_registry");
	if ((has_all || has_registry) &&
	    rights_find(objects, member->workload, "create", "resourceslices"))
		return SERVES_DRA;

	g_autofree char *repository = container_repository(container);
	if (can_write(member, container, KUBELET_DIR "/device-plugins") ||
	    (has_all && strstr(repository, "device-plugin")))
		return SERVES_DEVICE;
	if ((has_all || has_registry) && container_shares_mounts(container) &&
	    manifest_objects_have(objects, KIND_CSI_DRIVER))
		return SERVES_NODE;
	return has_registry ? SERVES_DRA : 0;
}

static void find_own_socket(struct member *member)
{
	g_auto(GStrv) texts = container_texts(member->server);
	STRV_FOR_EACH(text, texts) {
		const char *address = strstr(text, "unix:");
		g_autofree char *path = address ? g_build_filename("/", address + 5, NULL) : NULL;
		if (path && locate_socket(member, member->server, path))
			return;
	}
	(void)value_error(member->server, &member->defect,
			  "berth cannot find the driver's socket: the pod has no registrar, and "
			  "this container names no unix: address in one of its volumes");
}

void members_find(GPtrArray *members, struct manifest_object *workload, const GPtrArray *objects)
{
	struct member *whole = member_new(workload);
	read_sidecars(whole);
	if (whole->serves) {
		g_ptr_array_add(members, whole);
		return;
	}

	bool is_daemon_set = g_str_equal(workload->kind_name, "DaemonSet");
	ARRAY_FOR_EACH(struct value, server, is_daemon_set ? whole->containers : NULL) {
		unsigned int serves = registers_as(whole, server, objects);
		if (!serves)
			continue;
		struct member *member = member_new(workload);
		member->serves = serves;
		member->server = server;
		g_ptr_array_add(members, member);
		if (serves == SERVES_NODE) {
			find_own_socket(member);
			break;
		}
		/* Each device driver in a pod is a plugin of its own. */
		ARRAY_FOR_EACH(struct value, other, whole->containers)
			if (other != server && registers_as(whole, other, objects))
				g_ptr_array_remove(member->containers, other);
	}
	member_free(whole);
}
