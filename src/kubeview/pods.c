/* Each workload of this host is a Pod with one container, which is how podInfoOnMount names it. */
#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "kubeview/kind.h"
#include "supervisor/pod/variables.h"

static const char **keys(sources_t sources)
{
	return workloads_keys(sources->workloads);
}

static void subscribe(sources_t sources, broadcast_fn *fn, void *data, GPtrArray *subscriptions)
{
	g_ptr_array_add(subscriptions, workloads_subscribe(sources->workloads, fn, data));
}

static json_t *volume_of(sources_t sources, const struct mount_intent *intent)
{
	const struct inline_volume *given = intent->inline_volume;
	if (!given)
		return json_pack("{s:s,s:{s:s,s:b}}", "name", intent->name, "persistentVolumeClaim",
				 "claimName", intent->name, "readOnly", intent->read_only);

	const char *slash = given->secret ? strchr(given->secret, '/') : NULL;
	return json_pack("{s:s,s:{s:s,s:b,s:s*,s:o,s:o*}}", "name", intent->inline_name, "csi",
			 "driver", view_driver_name(sources, given->plugin), "readOnly",
			 intent->read_only, "fsType", given->fs_type, "volumeAttributes",
			 json_from_strmap(given->attributes), "nodePublishSecretRef",
			 given->secret
				 ? json_pack("{s:s}", "name", slash ? slash + 1 : given->secret)
				 : NULL);
}

static void render(sources_t sources, const char *key, json_t *objects)
{
	const struct workload_record *record = workloads_get(sources->workloads, key);
	if (!record)
		return;

	json_t *volumes = json_array(), *mounts = json_array();
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes) {
		json_array_append_new(volumes, volume_of(sources, intent));
		if (intent->mount_path)
			json_array_append_new(mounts, json_pack("{s:s,s:s}", "name",
								intent->inline_name ?: intent->name,
								"mountPath", intent->mount_path));
	}
	static const char *const phases[] = {
		[WORKLOAD_PENDING] = "Pending",
		[WORKLOAD_READY] = "Running",
		[WORKLOAD_RELEASING] = "Succeeded",
	};
	json_array_append_new(
		objects, json_pack("{s:o,s:{s:s,s:s,s:s,s:[{s:s,s:o}],s:o},s:{s:s}}", "metadata",
				   view_metadata(record->namespace, record->name, record->uid,
						 record->created_ms),
				   "spec", "nodeName", sources->context->node, "serviceAccountName",
				   "default", "restartPolicy", "Never", "containers", "name",
				   "workload", "volumeMounts", mounts, "volumes", volumes, "status",
				   "phase", phases[workloads_state(sources->workloads, key)]));
}

/* A driver learns its own pod's UID from a variable, and may name that as an owner. */
static bool is_of_a_driver(const char *uid)
{
	return g_str_has_suffix(uid, POD_UID_SUFFIX);
}

const struct view_kind pod_view = {
	{"Pod", "v1", "pods", .namespaced = true, .verbs = OBJECT_REPLACE, .short_name = "po",
	 .fields = (const char *const[]){"spec.nodeName", "spec.serviceAccountName", "status.phase",
					 NULL}},
	.keys = keys,
	.subscribe = subscribe,
	.may_omit = is_of_a_driver,
	.render = render,
};
