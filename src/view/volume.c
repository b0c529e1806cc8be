#include "view/volume.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/expansion.h"
#include "view/view.h"

static json_t *claims_json(const struct volume *volume)
{
	json_t *claims = json_array();
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (!claim_is_owed_detach(claim))
			json_array_append_new(claims,
					      json_pack("{s:s,s:s,s:s,s:s,s:s}", "workload",
							claim->workload, "uid", claim->uid, "node",
							claim->node, "mode",
							claim->read_only ? "read" : "write",
							"state", claim_state_names[claim->state]));
	return claims;
}

static void add_owed_detaches(json_t *json, const struct volume *volume)
{
	g_auto(GStrv) nodes = NULL;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim_is_owed_detach(claim))
			strv_append(&nodes, claim->node);
	if (nodes)
		json_object_set_new(json, "owedDetaches", json_from_strv(nodes));
}

static json_t *attachments_json(const struct volume *volume)
{
	json_t *attachments = json_array();
	ARRAY_FOR_EACH(struct attachment, attachment, volume->attachments)
		if (!attachment->implicit)
			json_array_append_new(
				attachments,
				json_pack("{s:s,s:s*,s:s,s:s*}", "node", attachment->node,
					  "csiNodeId", attachment->csi_node_id, "state",
					  attachment_state_names[attachment->state], "lastError",
					  attachment->last_failure.error));
	return attachments;
}

static void add_settings(json_t *json, const struct volume *volume)
{
	const struct volume_spec spec = volume_spec_in_force(volume);
	json_object_update_new(json, volume_spec_shown(&spec));
	json_object_update_new(json,
			       json_pack("{s:o,s:i,s:o,s:o,s:o*}", "mountOptions",
					 view_mount_options(spec.mount_options), "mountOptionCount",
					 (int)strv_length(spec.mount_options), "context",
					 json_from_strmap(volume->context), "topology",
					 view_topology(volume->topology), "createdBy",
					 schema_encode(&creator_schema, volume->created_by)));
}

static json_t *expansion_json(const struct volume *volume)
{
	const struct expansion *expansion = &volume->expansion;
	if (!expansion->controller_due && !expansion->node_due && !expansion_awaited_node(volume))
		return NULL;
	return json_pack("{s:I,s:s,s:s*}", "sizeBytes", (json_int_t)expansion->size_bytes, "step",
			 expansion->controller_due ? "controller" : "node", "lastError",
			 expansion->last_failure.error);
}

static void add_changes(json_t *json, const struct volume *volume)
{
	GHashTable *pending = volume->modification.parameters;
	json_object_update_new(json, json_pack("{s:o*,s:o*}", "expansion", expansion_json(volume),
					       "pendingParameters",
					       pending ? json_from_strmap(pending) : NULL));
}

json_t *view_volume(const struct volume_service *service, const char *key)
{
	const struct volume *volume = catalog_volume(service->catalog, key);
	bool unsettled = volume_is_unwanted(volume) ||
			 (volume->state != VOLUME_READY && volume->state != VOLUME_FAILED);
	g_autofree char *waiting_for = unsettled ? volume_watcher_describe(service->watcher, key)
						 : volume_describe_change(service, key);
	json_t *json =
		json_pack("{s:s,s:s,s:s,s:s,s:s,s:I,s:s,s:b,s:s*,s:o,s:o,s:o,s:s*,s:o*}", "name",
			  volume->name, "namespace", volume->namespace, "uid", volume->uid,
			  "plugin", volume->spec.plugin, "handle", volume->handle ?: "",
			  "capacityBytes", (json_int_t)volume->capacity_bytes, "state",
			  volume_state_name(volume), "registered", volume->registered, "host",
			  volume->host, "createdAt", view_time(volume->created_ms), "claims",
			  claims_json(volume), "attachments", attachments_json(volume), "lastError",
			  volume->last_failure.error, "waitingFor", json_text(waiting_for));
	if (volume->driver)
		json_object_set_new(json, "driver", json_text(volume->driver));
	if (volume->holder)
		json_object_set_new(json, "holder",
				    schema_encode(&holder_ref_schema, volume->holder));
	if (volume->reserved_by)
		json_object_set_new(json, "reservedBy",
				    schema_encode(&holder_ref_schema, volume->reserved_by));
	if (volume->replaced)
		json_object_set_new(json, "replaced", json_true());
	add_owed_detaches(json, volume);
	add_settings(json, volume);
	add_changes(json, volume);
	return json;
}
