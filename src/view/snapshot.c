#include "view/snapshot.h"

#include "base/json.h"
#include "view/view.h"
#include "volume/snapshot/request.h"
#include "volume/snapshot/snapshotter.h"

json_t *view_snapshot(const struct volume_service *service, const char *key)
{
	const struct snapshot *snapshot = snapshot_find(service->catalog, key, NULL);
	g_autofree char *waiting_for = snapshotter_describe(service->snapshotter, key);
	json_t *json =
		json_pack("{s:s,s:s,s:s,s:s,s:s,s:s,s:I,s:s,s:b,s:s*}", "name", snapshot->name,
			  "namespace", snapshot->namespace, "uid", snapshot->uid, "volume",
			  snapshot->spec.volume, "plugin", snapshot->source.spec.plugin, "handle",
			  snapshot->handle ?: "", "sizeBytes", (json_int_t)snapshot->size_bytes,
			  "state", snapshot_state_names[snapshot->state], "ready",
			  snapshot->state == SNAPSHOT_READY, "host", snapshot->source.host);
	json_object_update_new(
		json,
		json_pack("{s:s*,s:o,s:s*,s:s,s:o,s:o*,s:s*,s:o*}", "class", snapshot->spec.class,
			  "parameters", json_from_strmap(snapshot->spec.parameters), "secret",
			  snapshot->secret, "deletionPolicy",
			  reclaim_policy_names[snapshot->retain ? RECLAIM_RETAIN : RECLAIM_DELETE],
			  "createdAt", view_time(snapshot->created_ms), "takenAt",
			  snapshot->taken_ms ? view_time(snapshot->taken_ms) : NULL, "lastError",
			  snapshot->last_failure.error, "waitingFor", json_text(waiting_for)));
	json_object_update_new(json, json_pack("{s:s*,s:s*}", "schedule",
					       snapshot->mark ? snapshot->mark->schedule : NULL,
					       "group", snapshot->group));
	if (snapshot->spec.holder)
		json_object_set_new(json, "holder",
				    schema_encode(&holder_ref_schema, snapshot->spec.holder));
	return json;
}
