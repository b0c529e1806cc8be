/* A volume is a PersistentVolumeClaim and, once it has a handle, a PersistentVolume and its
 * VolumeAttachments. A snapshot is a VolumeSnapshot and its content. A PersistentVolume's name is
 * the one that its driver would now be given, so it changes with the plugin's settings. Its UID
 * must not, or what it owns would be deleted. */
#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/snapshot.h"
#include "kubeview/kind.h"
#include "view/persistent_volume.h"

#define SNAPSHOTS "snapshot.storage.k8s.io/v1"

static struct table *volumes(sources_t sources)
{
	return sources->catalog->volumes;
}

static struct table *snapshots(sources_t sources)
{
	return sources->catalog->snapshots;
}

static const char *driver_of(sources_t sources, const struct volume *volume)
{
	return volume->driver ?: view_driver_name(sources, volume->spec.plugin);
}

static char *persistent_volume_name(sources_t sources, const struct volume *volume)
{
	const struct persistent_volume *given = volume->spec.persistent_volume;
	if (given && given->name)
		return g_strdup(given->name);
	return plugin_settings_volume_name(
		registry_settings(sources->registry, volume->spec.plugin), volume->uid);
}

static json_t *access_modes(const struct volume *volume)
{
	enum csi_access_mode mode = volume->spec.access_mode;
	if (mode == CSI_ACCESS_MULTI_NODE_READER_ONLY)
		return json_pack("[s]", "ReadOnlyMany");
	if (mode == CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER)
		return json_pack("[s]", "ReadWriteOncePod");
	return json_pack("[s]",
			 csi_access_mode_is_multi_node(mode) ? "ReadWriteMany" : "ReadWriteOnce");
}

static json_t *storage(int64_t size_bytes)
{
	return json_pack("{s:o}", "storage", view_quantity(size_bytes));
}

static json_t *data_source(const struct volume_spec *spec)
{
	if (spec->from_snapshot)
		return json_pack("{s:s,s:s,s:s}", "apiGroup", "snapshot.storage.k8s.io", "kind",
				 "VolumeSnapshot", "name", spec->from_snapshot);
	return spec->from_volume ? json_pack("{s:s,s:s}", "kind", "PersistentVolumeClaim", "name",
					     spec->from_volume)
				 : NULL;
}

/* Kubernetes has put these on a claim before its driver hears of it, and some drivers crash on a
 * claim that has none. */
static json_t *claim_annotations(sources_t sources, const struct volume *volume)
{
	const char *provisioner = volume->registered ? NULL : driver_of(sources, volume);
	return json_pack("{s:s*,s:s*,s:s*}", "volume.kubernetes.io/storage-provisioner",
			 provisioner, "volume.beta.kubernetes.io/storage-provisioner", provisioner,
			 "pv.kubernetes.io/bind-completed", volume->handle ? "yes" : NULL);
}

static void render_claim(sources_t sources, const char *key, json_t *objects)
{
	const struct volume *volume = catalog_volume(sources->catalog, key);
	if (!volume || volume->ephemeral)
		return;

	json_t *metadata =
		view_metadata(volume->namespace, volume->name, volume->uid, volume->created_ms);
	if (strmap_size(volume->spec.labels) > 0)
		json_object_set_new(metadata, "labels", json_from_strmap(volume->spec.labels));
	json_object_set_new(metadata, "annotations", claim_annotations(sources, volume));
	g_autofree char *bound_to = volume->handle ? persistent_volume_name(sources, volume) : NULL;
	int64_t wanted_bytes = MAX(volume->expansion.size_bytes, volume->spec.size_bytes);
	json_t *spec = json_pack(
		"{s:o,s:{s:o},s:s,s:s,s:s*,s:o*}", "accessModes", access_modes(volume), "resources",
		"requests", storage(wanted_bytes ?: volume->capacity_bytes), "storageClassName",
		volume->spec.class ?: "", "volumeMode", volume->spec.block ? "Block" : "Filesystem",
		"volumeName", bound_to, "dataSource", data_source(&volume->spec));
	json_t *status = bound_to ? json_pack("{s:s,s:o,s:o}", "phase", "Bound", "accessModes",
					      access_modes(volume), "capacity",
					      storage(volume->capacity_bytes ?: wanted_bytes))
				  : json_pack("{s:s}", "phase", "Pending");
	json_array_append_new(objects, json_pack("{s:o,s:o,s:o}", "metadata", metadata, "spec",
						 spec, "status", status));
}

static void render_persistent_volume(sources_t sources, const char *key, json_t *objects)
{
	const struct volume *volume = catalog_volume(sources->catalog, key);
	if (!volume || volume->ephemeral || !volume->handle)
		return;

	g_autofree char *name = persistent_volume_name(sources, volume);
	g_autofree char *uid = view_uid(volume->uid);
	json_t *metadata = view_metadata(NULL, name, uid, volume->created_ms);
	if (!volume->registered)
		json_object_set_new(metadata, "annotations",
				    json_pack("{s:s}", "pv.kubernetes.io/provisioned-by",
					      driver_of(sources, volume)));

	json_auto_t *exported = view_persistent_volume_manifest(volume);
	json_t *spec = json_object_get(exported, "spec");
	bool retains = volume->spec.reclaim_policy == RECLAIM_RETAIN;
	json_auto_t *differences = json_pack(
		"{s:o,s:o,s:s,s:s*,s:{s:s,s:s,s:s},s:{s:s}}", "accessModes", access_modes(volume),
		"capacity", storage(volume->capacity_bytes ?: volume->spec.size_bytes),
		"persistentVolumeReclaimPolicy", retains ? "Retain" : "Delete", "storageClassName",
		volume->spec.class, "claimRef", "apiVersion", "v1", "kind", "PersistentVolumeClaim",
		"uid", volume->uid, "csi", "driver", driver_of(sources, volume));
	json_object_update_recursive(spec, differences);
	json_array_append_new(objects, json_pack("{s:o,s:O,s:{s:s}}", "metadata", metadata, "spec",
						 spec, "status", "phase", "Bound"));
}

static void render_attachments(sources_t sources, const char *key, json_t *objects)
{
	const struct volume *volume = catalog_volume(sources->catalog, key);
	ARRAY_FOR_EACH(const struct attachment, attachment, volume ? volume->attachments : NULL) {
		if (attachment->implicit || !volume->handle)
			continue;
		const char *driver = driver_of(sources, volume);
		/* Drivers work this name out for themselves. */
		g_autofree char *parts =
			g_strconcat(volume->handle, driver, attachment->node, NULL);
		g_autofree char *hash = text_sha256(parts);
		g_autofree char *name = g_strconcat("csi-", hash, NULL);
		g_autofree char *source = persistent_volume_name(sources, volume);
		json_array_append_new(
			objects,
			json_pack("{s:o,s:{s:s,s:s,s:{s:s}},s:{s:b,s:o}}", "metadata",
				  view_metadata(NULL, name, NULL, 0), "spec", "attacher", driver,
				  "nodeName", attachment->node, "source", "persistentVolumeName",
				  source, "status", "attached",
				  attachment->state == ATTACHMENT_ATTACHED, "attachmentMetadata",
				  json_from_strmap(attachment->publish_context)));
	}
}

static char *content_name(const struct snapshot *snapshot)
{
	return g_strconcat("snapcontent-", snapshot->uid, NULL);
}

static void render_snapshot(sources_t sources, const char *key, json_t *objects)
{
	const struct snapshot *snapshot = table_get(snapshots(sources), key);
	if (!snapshot)
		return;

	g_autofree char *content = content_name(snapshot);
	json_t *source =
		snapshot_is_registered(snapshot)
			? json_pack("{s:s}", "volumeSnapshotContentName", content)
			: json_pack("{s:s}", "persistentVolumeClaimName", snapshot->spec.volume);
	json_array_append_new(
		objects,
		json_pack("{s:o,s:{s:o,s:s*},s:{s:s,s:b,s:o*}}", "metadata",
			  view_metadata(snapshot->namespace, snapshot->name, snapshot->uid,
					snapshot->created_ms),
			  "spec", "source", source, "volumeSnapshotClassName", snapshot->spec.class,
			  "status", "boundVolumeSnapshotContentName", content, "readyToUse",
			  snapshot->state == SNAPSHOT_READY, "restoreSize",
			  snapshot->size_bytes ? view_quantity(snapshot->size_bytes) : NULL));
}

static void render_snapshot_content(sources_t sources, const char *key, json_t *objects)
{
	const struct snapshot *snapshot = table_get(snapshots(sources), key);
	if (!snapshot)
		return;

	g_autofree char *name = content_name(snapshot);
	json_t *source = snapshot_is_registered(snapshot)
				 ? json_pack("{s:s*}", "snapshotHandle", snapshot->handle)
				 : json_pack("{s:s*}", "volumeHandle", snapshot->source.handle);
	json_t *spec =
		json_pack("{s:s,s:s,s:o,s:s*,s:{s:s,s:s,s:s,s:s,s:s}}", "driver",
			  driver_of(sources, &snapshot->source), "deletionPolicy",
			  snapshot->retain ? "Retain" : "Delete", "source", source,
			  "volumeSnapshotClassName", snapshot->spec.class, "volumeSnapshotRef",
			  "apiVersion", SNAPSHOTS, "kind", "VolumeSnapshot", "namespace",
			  snapshot->namespace, "name", snapshot->name, "uid", snapshot->uid);
	json_array_append_new(objects,
			      json_pack("{s:o,s:o,s:{s:s*,s:b,s:I}}", "metadata",
					view_metadata(NULL, name, NULL, snapshot->created_ms),
					"spec", spec, "status", "snapshotHandle", snapshot->handle,
					"readyToUse", snapshot->state == SNAPSHOT_READY,
					"restoreSize", (json_int_t)snapshot->size_bytes));
}

const struct view_kind claim_view = {
	{"PersistentVolumeClaim", "v1", "persistentvolumeclaims", .namespaced = true,
	 .verbs = OBJECT_REPLACE, .short_name = "pvc"},
	volumes,
	.follows_settings = true,
	.render = render_claim,
};

const struct view_kind persistent_volume_view = {
	{"PersistentVolume", "v1", "persistentvolumes", .verbs = OBJECT_REPLACE,
	 .short_name = "pv"},
	volumes,
	.follows_settings = true,
	.render = render_persistent_volume,
};

const struct view_kind attachment_view = {
	{"VolumeAttachment", "storage.k8s.io/v1", "volumeattachments"},
	volumes,
	.follows_settings = true,
	.render = render_attachments,
};

const struct view_kind snapshot_view = {
	{"VolumeSnapshot", SNAPSHOTS, "volumesnapshots", .namespaced = true,
	 .verbs = OBJECT_REPLACE, .short_name = "vs"},
	snapshots,
	.render = render_snapshot,
};

const struct view_kind snapshot_content_view = {
	{"VolumeSnapshotContent", SNAPSHOTS, "volumesnapshotcontents", .verbs = OBJECT_REPLACE,
	 .short_name = "vsc"},
	snapshots,
	.render = render_snapshot_content,
};
