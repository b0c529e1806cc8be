#include "catalog/volume.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/secrets/mount_option.h"
#include "base/strmap.h"

#define DESCRIBED_CLAIMS 3

const char *const volume_state_names[] = {"ready",  "creating", "validating",
					  "failed", "deleting", NULL};
const char *const claim_state_names[] = {"taken", "unpublishing", "node-detached",
					 "controller-detached", NULL};
const char *const attachment_state_names[] = {"attaching", "attached", "detaching", NULL};

#define SCHEMA_TYPE struct leader_term
const struct schema leader_term_schema = SCHEMA({
	FIELD_STRING("leader", leader),
	FIELD_INT("term", term),
	FIELD_BOOL("uncertain", uncertain),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct last_failure
const struct schema last_failure_schema = SCHEMA({
	FIELD_STRING("error", error),
	FIELD_INT("failures", failures),
	FIELD_BOOL("refused", refused),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct claim
const struct schema claim_schema = SHARED_SCHEMA({
	FIELD_STRING("workload", workload, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_STRING("node", node, .required = true),
	FIELD_STRING("csiNodeId", csi_node_id),
	FIELD_BOOL("readOnly", read_only),
	FIELD_ENUM("state", state, claim_state_names, .required = true),
	FIELD_STRING("holder", holder, .since = 2, .advisory = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct last_use
static const struct schema last_use_schema = SCHEMA({
	FIELD_INT("endedMs", ended_ms),
	FIELD_STRING("holder", holder),
	FIELD_INT("measuredMs", measured_ms),
	FIELD_INT("totalBytes", total_bytes),
	FIELD_INT("usedBytes", used_bytes),
	FIELD_INT("availableBytes", available_bytes),
	FIELD_INT("totalInodes", total_inodes),
	FIELD_INT("usedInodes", used_inodes),
	FIELD_INT("availableInodes", available_inodes),
	FIELD_BOOL("ownFilesystem", own_filesystem),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct attachment
const struct schema attachment_schema = SCHEMA({
	FIELD_STRING("node", node, .required = true),
	FIELD_STRING("csiNodeId", csi_node_id),
	FIELD_ENUM("state", state, attachment_state_names, .required = true),
	FIELD_BOOL("implicit", implicit),
	FIELD_BOOL("abandoned", abandoned),
	FIELD_MAP("publishContext", publish_context),
	FIELD_BOOL("expansionDue", expansion_due),
	FIELD_STRUCT("custody", leader_term, &leader_term_schema),
	FIELD_STRUCT("trouble", last_failure, &last_failure_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct unsettled_call
const struct schema unsettled_call_schema = SCHEMA({
	FIELD_STRING("node", node, .required = true),
	FIELD_ENUM("step", step, attachment_state_names, .required = true),
	FIELD_STRUCT("custody", leader_term, &leader_term_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct expansion
static const struct schema expansion_schema = SCHEMA({
	FIELD_INT("sizeBytes", size_bytes),
	FIELD_BOOL("controllerDue", controller_due),
	FIELD_BOOL("offline", offline),
	FIELD_BOOL("nodeDue", node_due),
	FIELD_INT("nodeBytes", node_bytes),
	FIELD_INT("round", round),
	FIELD_STRUCT("custody", leader_term, &leader_term_schema, .since = 2, .advisory = true),
	FIELD_STRUCT("trouble", last_failure, &last_failure_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct modification
const struct schema modification_schema = SCHEMA({
	FIELD_MAP("parameters", parameters),
	FIELD_STRUCT("trouble", last_failure, &last_failure_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct creator
const struct schema creator_schema = SCHEMA({
	FIELD_STRING("engine", engine, .required = true),
	FIELD_STRING("node", node, .required = true),
	FIELD_INT("user", user, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct holder_ref
const struct schema holder_ref_schema = SCHEMA({
	FIELD_STRING("workload", workload, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_STRING("node", node, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct filling
const struct schema filling_schema = SCHEMA({
	FIELD_STRING("replaces", replaces),
	FIELD_ENUM("accessMode", access_mode, csi_access_mode_names, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct volume
const struct schema volume_schema = SCHEMA({
	FIELD_STRING("namespace", namespace, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_INT("createdMs", created_ms),
	FIELD_STRUCT("spec", spec, &volume_spec_schema, .required = true),
	FIELD_STRING("sourceHandle", source_handle),
	FIELD_BOOL("registered", registered),
	FIELD_BOOL("adopted", adopted),
	FIELD_BOOL("ephemeral", ephemeral),
	FIELD_STRING("host", host),
	FIELD_POINTER("createdBy", created_by, &creator_schema),
	FIELD_MAP("creatorTopology", creator_topology),
	FIELD_ENUM("state", state, volume_state_names, .required = true),
	FIELD_STRUCT("custody", leader_term, &leader_term_schema),
	FIELD_STRUCT("trouble", last_failure, &last_failure_schema),
	FIELD_BOOL("absent", absent),
	FIELD_STRING("handle", handle),
	FIELD_INT("capacityBytes", capacity_bytes),
	FIELD_MAP("context", context),
	FIELD_MAPS("topology", topology),
	FIELD_BOOL("needsNoAttach", needs_no_attach),
	FIELD_STRUCT("expansion", expansion, &expansion_schema),
	FIELD_STRUCT("modification", modification, &modification_schema),
	FIELD_LIST("claims", claims, &claim_schema),
	FIELD_LIST("attachments", attachments, &attachment_schema),
	FIELD_LIST("doubts", unsettled_calls, &unsettled_call_schema),
	FIELD_STRING("sourceUid", source_uid, .since = 2, .advisory = true),
	FIELD_STRING("driver", driver, .since = 2, .advisory = true),
	FIELD_STRV("given", given, .since = 2, .advisory = true),
	FIELD_BOOL("madeRemotely", made_remotely, .since = 2, .advisory = true),
	FIELD_STRING("workloadNode", workload_node, .since = 2),
	FIELD_STRING("csiName", csi_name, .since = 2),
	FIELD_POINTER("holder", holder, &holder_ref_schema, .since = 2),
	FIELD_POINTER("filling", filling, &filling_schema, .since = 2),
	FIELD_POINTER("reservedBy", reserved_by, &holder_ref_schema, .since = 2),
	FIELD_BOOL("replaced", replaced, .since = 2),
	FIELD_POINTER("firstSpec", first_spec, &volume_spec_schema, .since = 2),
	FIELD_POINTER("lastUse", last_use, &last_use_schema, .since = 2, .advisory = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct volume *volume_new(const char *namespace, const char *name, const char *uid,
			  const struct volume_spec *spec)
{
	struct volume *volume = g_new0(struct volume, 1);
	volume->namespace = g_strdup(namespace);
	volume->name = g_strdup(name);
	volume->uid = g_strdup(uid);
	schema_assign(&volume_spec_schema, &volume->spec, spec);
	volume->spec.access_mode = spec->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER;
	volume->state = spec->handle ? VOLUME_VALIDATING : VOLUME_CREATING;
	if (!spec->handle)
		return volume;

	/* The user says here what a plugin would have said. */
	volume->registered = true;
	volume->handle = g_steal_pointer(&volume->spec.handle);
	volume->context = g_steal_pointer(&volume->spec.context);
	volume->capacity_bytes = spec->size_bytes;
	ARRAY_FOR_EACH(GHashTable, segments, spec->requisite_topology)
		schema_list_add(&volume->topology, strmap_copy(segments));
	return volume;
}

struct volume *volume_copy(const struct volume *volume)
{
	return schema_copy(&volume_schema, volume);
}

void volume_free(struct volume *volume)
{
	schema_free(&volume_schema, volume);
}

bool volume_holds_secret(const void *record)
{
	const struct volume *volume = record;
	return mount_options_have_credential(volume->spec.mount_options) ||
	       (volume->first_spec &&
		mount_options_have_credential(volume->first_spec->mount_options));
}

const char *volume_state_name(const struct volume *volume)
{
	return volume->filling && volume->state == VOLUME_READY ? "filling"
								: volume_state_names[volume->state];
}

bool holder_ref_equal(const struct holder_ref *a, const struct holder_ref *b)
{
	return a && b ? g_str_equal(a->uid, b->uid) : a == b;
}

bool volume_is_unwanted(const struct volume *volume)
{
	return volume->state == VOLUME_DELETING ||
	       (volume->state == VOLUME_FAILED && !volume->registered && !volume->absent);
}

bool volume_check_driver(const struct volume *volume, const struct csi_info *info, GError **error)
{
	if (!volume->driver || !info->name || g_str_equal(volume->driver, info->name))
		return true;
	return error_set(error, ERROR_CONFLICT,
			 "volume %s belongs to the driver %s, and plugin %s is now the driver %s; "
			 "give that name back to %s",
			 volume->name, volume->driver, volume->spec.plugin, info->name,
			 volume->driver);
}

bool volume_check_unprotected(const struct volume *volume, GError **error)
{
	return !volume->spec.protected ||
	       error_set(error, ERROR_CONFLICT,
			 "volume %s is protected against deletion; to lift that, run `berth volume "
			 "modify %s -n %s --unprotect`",
			 volume->name, volume->name, volume->namespace);
}

struct claim *volume_edit_claim(struct volume *volume, const struct claim *claim)
{
	return schema_list_edit(&claim_schema, volume->claims, claim);
}

bool volume_differs_only_in_use(const struct volume *a, const struct volume *b)
{
	struct volume unused[] = {*a, *b};
	for (struct volume *each = unused; each < unused + G_N_ELEMENTS(unused); each++) {
		each->claims = each->attachments = each->unsettled_calls = NULL;
		each->last_use = NULL;
	}
	return schema_equal(&volume_schema, &unused[0], &unused[1]);
}

const struct claim *volume_claim(const struct volume *volume, const char *uid)
{
	ARRAY_FOR_EACH(struct claim, claim, volume ? volume->claims : NULL)
		if (g_str_equal(claim->uid, uid))
			return claim;
	return NULL;
}

struct attachment *volume_attachment(const struct volume *volume, const char *node)
{
	ARRAY_FOR_EACH(struct attachment, attachment, volume ? volume->attachments : NULL)
		if (g_str_equal(attachment->node, node))
			return attachment;
	return NULL;
}

struct unsettled_call *volume_unsettled_call(const struct volume *volume, const char *node,
					     enum attachment_state step,
					     const struct leader_term *leader)
{
	ARRAY_FOR_EACH(struct unsettled_call, unsettled_call,
		       volume ? volume->unsettled_calls : NULL)
		if (unsettled_call->step == step && g_str_equal(unsettled_call->node, node) &&
		    g_strcmp0(unsettled_call->leader_term.leader, leader->leader) != 0)
			return unsettled_call;
	return NULL;
}

const struct claim *volume_claim_on(const struct volume *volume, const char *node,
				    enum volume_claim_state state)
{
	ARRAY_FOR_EACH(struct claim, claim, volume ? volume->claims : NULL)
		if (claim->state <= state && g_str_equal(claim->node, node))
			return claim;
	return NULL;
}

char *volume_describe_claims(const struct volume *volume)
{
	GString *text = g_string_new(NULL);
	ARRAY_FOR_EACH_AT(struct claim, claim, claim_index, volume->claims) {
		if (claim_index == DESCRIBED_CLAIMS) {
			g_string_append_printf(text, " and %u more",
					       volume->claims->len - claim_index);
			break;
		}
		g_string_append_printf(text, "%sworkload %s on node %s", claim_index ? ", " : "",
				       claim->workload, claim->node);
		if (claim->holder)
			g_string_append_printf(text, " (%s)", claim->holder);
		if (!*claim->uid)
			g_string_append(text, " (its forced release still owes a detach)");
		else if (claim->state != CLAIM_TAKEN)
			g_string_append_printf(text, " (being released: %s)",
					       claim_state_names[claim->state]);
	}
	return g_string_free(text, false);
}

char *csi_name_for(const char *stored, const char *uid)
{
	return stored ? g_strdup(stored) : g_strconcat("berth-", uid, NULL);
}

char *volume_csi_name(const struct volume *volume)
{
	return csi_name_for(volume->csi_name, volume->uid);
}

char *describe_leftover(const char *kind, const char *stored_name, const char *uid)
{
	g_autofree char *name = csi_name_for(stored_name, uid);
	return g_strdup_printf("an earlier call may have made it as %s, so berth keeps trying to "
			       "delete it; if you see to that yourself, `berth %s deregister` "
			       "forgets it",
			       name, kind);
}

char *leftover_name(const char *name, const char *uid)
{
	g_autofree char *suffix = g_strdup_printf("-leftover-%.8s", uid);
	return g_strdup_printf("%.*s%s", (int)(NAME_MAX_BYTES - strlen(suffix)), name, suffix);
}

struct csi_request volume_request(const struct volume *volume, enum csi_method method)
{
	const struct volume_spec *spec = &volume->spec;
	return (struct csi_request){
		.method = method,
		.volume_id = volume->handle,
		.access = {spec->access_mode, spec->block, spec->fs_type, spec->mount_options},
		.read_only = volume_spec_is_read_only(spec),
		.ephemeral = volume->ephemeral,
		.parameters = spec->parameters,
		.mutable_parameters = spec->mutable_parameters,
		.volume_context = volume->context,
		.required_bytes = spec->size_bytes,
		.limit_bytes = spec->max_size_bytes,
		.source_snapshot_id = spec->from_snapshot ? volume->source_handle : NULL,
		.source_volume_id = spec->from_volume ? volume->source_handle : NULL,
		.requisite_topology = spec->requisite_topology,
		.preferred_topology = spec->preferred_topology,
	};
}
