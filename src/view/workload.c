#include "view/workload.h"

#include "base/each.h"
#include "base/json.h"
#include "base/units.h"
#include "view/view.h"

static json_t *holder_json(const struct holder *holder, char *const *containers)
{
	json_t *json = json_pack("{s:s}", "type", holder_type_names[holder->type]);
	g_autofree char *ttl = duration_format(holder->ttl_ms);
	if (holder->process.pid)
		json_object_set_new(json, "pid", json_integer(holder->process.pid));
	if (holder->ttl_ms)
		json_object_set_new(json, "ttl", json_string(ttl));
	if (containers)
		json_object_set_new(json, "containers", json_from_strv(containers));
	return json;
}

static json_t *volume_json(struct workloads *workloads, struct mounter *mounter,
			   const struct workload_record *record, const struct mount_intent *intent)
{
	struct mount_status status = mounter_status(mounter, record->uid, intent->name);
	g_autofree char *path = workloads_path(workloads, record, intent);
	return json_pack(
		"{s:s,s:s*,s:o,s:s,s:b,s:b,s:s*,s:b,s:s*,s:b,s:s*}", "name",
		intent->inline_name ?: intent->name, "volume",
		intent->inline_name ? intent->name : NULL, "path", json_text(path ?: ""), "state",
		mount_state_names[record->releasing ? MOUNT_RELEASING : status.state], "readOnly",
		intent->read_only, "block", intent->block, "mountPath", intent->mount_path,
		"healthy", !status.unhealthy_reason, "ailment", status.unhealthy_reason,
		"reconstructed", status.reconstructed, "fsGroup", intent->mount_group);
}

json_t *view_workload(struct workloads *workloads, struct mounter *mounter,
		      struct device_manager *devices, const char *key, char *const *containers)
{
	const struct workload_record *record = workloads_get(workloads, key);
	enum workload_state state = workloads_state(workloads, key);
	g_autofree char *waiting_for =
		state == WORKLOAD_READY ? NULL : workloads_describe(workloads, key);
	json_t *volumes = json_array();
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes)
		json_array_append_new(volumes, volume_json(workloads, mounter, record, intent));

	json_t *json = json_pack("{s:s,s:s,s:s,s:s,s:o,s:o,s:o*,s:o}", "name", record->name,
				 "namespace", record->namespace, "uid", record->uid, "state",
				 workload_state_names[state], "holder",
				 holder_json(&record->holder, containers), "createdAt",
				 view_time(record->created_ms), "waitingFor",
				 json_text(waiting_for), "volumes", volumes);
	if (record->known_as)
		json_object_set_new(json_object_get(json, "holder"), "knownAs",
				    json_text(record->known_as));
	device_manager_describe(devices, record->uid, json);
	return json;
}
