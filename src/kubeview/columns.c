/* What `kubectl get` prints of berth's records. */
#include "kubeview/kind.h"

#define AGE                                                                                        \
	{                                                                                          \
		"Age", ".metadata.creationTimestamp", "date"                                       \
	}

struct column {
	const char *name;
	const char *path;
	const char *type; /* or NULL, for text */
};

static const struct {
	const char *plural;
	struct column columns[7]; /* the last is left empty */
} tables[] = {
	{"persistentvolumeclaims",
	 {{"Status", ".status.phase"},
	  {"Volume", ".spec.volumeName"},
	  {"Capacity", ".status.capacity.storage"},
	  {"Access Mode", ".spec.accessModes[0]"},
	  {"StorageClass", ".spec.storageClassName"},
	  AGE}},
	{"persistentvolumes",
	 {{"Capacity", ".spec.capacity.storage"},
	  {"Reclaim Policy", ".spec.persistentVolumeReclaimPolicy"},
	  {"Claim Namespace", ".spec.claimRef.namespace"},
	  {"Claim", ".spec.claimRef.name"},
	  {"Driver", ".spec.csi.driver"},
	  AGE}},
	{"volumeattachments",
	 {{"Attacher", ".spec.attacher"},
	  {"PV", ".spec.source.persistentVolumeName"},
	  {"Node", ".spec.nodeName"},
	  {"Attached", ".status.attached", "boolean"}}},
	{"volumesnapshots",
	 {{"Ready", ".status.readyToUse", "boolean"},
	  {"Source", ".spec.source.persistentVolumeClaimName"},
	  {"Size", ".status.restoreSize"},
	  AGE}},
	{"storageclasses",
	 {{"Provisioner", ".provisioner"},
	  {"Reclaim Policy", ".reclaimPolicy"},
	  {"Expansion", ".allowVolumeExpansion", "boolean"}}},
	{"pods", {{"Status", ".status.phase"}, {"Node", ".spec.nodeName"}, AGE}},
	{"nodes",
	 {{"Ready", ".status.conditions[0].status"},
	  {"Address", ".status.addresses[0].address"},
	  {"Provider ID", ".spec.providerID"}}},
};

json_t *view_columns(const char *plural)
{
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		if (!g_str_equal(tables[i].plural, plural))
			continue;
		json_t *columns = json_array();
		for (const struct column *column = tables[i].columns; column->name; column++)
			json_array_append_new(columns,
					      json_pack("{s:s,s:s,s:s}", "name", column->name,
							"jsonPath", column->path, "type",
							column->type ?: "string"));
		return columns;
	}
	return NULL;
}
