#include "catalog/claim_plan.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/expansion.h"

bool claim_is_owed_detach(const struct claim *claim)
{
	return text_is_empty(claim->uid);
}

bool volume_owes_detach(const struct volume *volume, const char *node)
{
	ARRAY_FOR_EACH(struct claim, claim, volume ? volume->claims : NULL)
		if (claim_is_owed_detach(claim) && g_str_equal(claim->node, node))
			return true;
	return false;
}

static bool claim_excludes(enum csi_access_mode mode, const struct claim *held, const char *node,
			   bool read_only)
{
	if (claim_is_owed_detach(held) && g_str_equal(held->node, node))
		return false;

	switch (mode) {
	case CSI_ACCESS_MULTI_NODE_READER_ONLY:
	case CSI_ACCESS_MULTI_NODE_MULTI_WRITER:
		return false;
	case CSI_ACCESS_MULTI_NODE_SINGLE_WRITER:
		return !held->read_only && !read_only;
	case CSI_ACCESS_SINGLE_NODE_MULTI_WRITER:
		return !g_str_equal(held->node, node);
	default:
		return true;
	}
}

static bool has_room(const struct volume *volume, const char *node, bool read_only)
{
	ARRAY_FOR_EACH(struct claim, held, volume->claims)
		if (claim_excludes(volume->spec.access_mode, held, node, read_only))
			return false;
	return true;
}

bool volume_is_overcommitted(const struct volume *volume)
{
	/* In every mode, if any two claims clash then one clashes with the first writer or, if
	 * there is none, with the first claim. */
	const struct claim *first = NULL;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state <= CLAIM_UNPUBLISHING &&
		    (!first || (first->read_only && !claim->read_only)))
			first = claim;
	ARRAY_FOR_EACH(struct claim, claim, first ? volume->claims : NULL)
		if (claim != first && claim->state <= CLAIM_UNPUBLISHING &&
		    claim_excludes(volume->spec.access_mode, first, claim->node, claim->read_only))
			return true;
	return false;
}

bool volume_admits(const struct volume *volume, const char *node, bool read_only, GError **error)
{
	const char *name = volume->name;
	if (volume->state == VOLUME_CREATING || volume->state == VOLUME_VALIDATING)
		return error_set(error, ERROR_BUSY, "volume %s, which is not ready yet", name);
	if (volume->state == VOLUME_DELETING)
		return error_set(error, ERROR_CONFLICT, "volume %s is being deleted", name);
	if (volume->state == VOLUME_FAILED)
		return error_set(error, ERROR_CONFLICT, "volume %s was refused by its plugin: %s",
				 name, volume->last_failure.error);
	if (volume->host && !g_str_equal(volume->host, node))
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is local to node %s, and this is node %s", name,
				 volume->host, node);
	if (!read_only && volume_spec_is_read_only(&volume->spec))
		return error_set(
			error, ERROR_CONFLICT,
			"volume %s is %s and admits no writer; ask for it read-only (:ro)", name,
			volume->spec.read_only ? "read-only"
					       : csi_access_mode_names[volume->spec.access_mode]);
	if (schema_list_length(volume->claims) >= VOLUME_MAX_CLAIMS)
		return error_set(error, ERROR_TOO_LARGE,
				 "volume %s has reached the limit of %d claims", name,
				 VOLUME_MAX_CLAIMS);
	if (expansion_has_volume(volume))
		return error_set(error, ERROR_BUSY, "volume %s, which is being expanded offline",
				 name);
	if (volume->reserved_by && !read_only)
		return error_set(error, ERROR_BUSY,
				 "volume %s, which %s on node %s is copying or replacing", name,
				 volume->reserved_by->workload, volume->reserved_by->node);
	if (has_room(volume, node, read_only))
		return true;

	g_autofree char *holders = volume_describe_claims(volume);
	return error_set(error, ERROR_BUSY, "volume %s, which is in use by %s", name, holders);
}

static struct attachment *add_attachment(struct volume *volume, const struct claim *claim)
{
	struct attachment *attachment = g_new0(struct attachment, 1);
	attachment->node = g_strdup(claim->node);
	attachment->csi_node_id = g_strdup(claim->csi_node_id);
	schema_list_add(&volume->attachments, attachment);
	return attachment;
}

static void begin_step(struct attachment *attachment, enum attachment_state step,
		       const struct leader_term *leader)
{
	attachment->state = step;
	schema_assign(&leader_term_schema, &attachment->leader_term, leader);
	schema_clear(&last_failure_schema, &attachment->last_failure);
}

static bool free_claims(struct volume *volume, const char *node, enum volume_claim_state from)
{
	bool freed = false;
	for (guint i = schema_list_length(volume->claims); i-- > 0;) {
		struct claim *claim = volume->claims->pdata[i];
		if (claim->state >= from && g_str_equal(claim->node, node)) {
			schema_list_remove(&claim_schema, volume->claims, claim);
			freed = true;
		}
	}
	return freed;
}

static bool settle_detached(struct volume *volume, const char *node,
			    const struct leader_term *leader)
{
	bool changed = free_claims(volume, node, CLAIM_NODE_DETACHED);
	const struct claim *taken = volume_claim_on(volume, node, CLAIM_TAKEN);
	if (!taken || !leader || volume_unsettled_call(volume, node, ATTACHMENT_DETACHING, leader))
		return changed;

	begin_step(add_attachment(volume, taken), ATTACHMENT_ATTACHING, leader);
	return true;
}

bool volume_settle_node(struct volume *volume, const char *node, const struct leader_term *leader)
{
	struct attachment *attachment = volume_attachment(volume, node);
	if (!attachment)
		return settle_detached(volume, node, leader);
	if (attachment->state == ATTACHMENT_DETACHING)
		return false;
	/* Another claim on the node takes the attachment over, so the finished need no detach. */
	if (volume_claim_on(volume, node, CLAIM_UNPUBLISHING))
		return free_claims(volume, node, CLAIM_NODE_DETACHED);

	if (attachment->implicit) {
		volume_drop_attachment(volume, node, leader);
		return true;
	}
	/* While it is attaching a call may be in flight, and only the volume watcher knows. */
	if (!leader || attachment->state == ATTACHMENT_ATTACHING ||
	    volume_unsettled_call(volume, node, ATTACHMENT_ATTACHING, leader))
		return false;
	begin_step(attachment, ATTACHMENT_DETACHING, leader);
	return true;
}

static void assume_attached(struct volume *volume, const struct claim *claim, bool needs_attach)
{
	struct attachment *attachment = add_attachment(volume, claim);
	attachment->state = ATTACHMENT_ATTACHED;
	attachment->implicit = !needs_attach;
}

void attachment_renew(struct attachment *attachment)
{
	attachment->state = ATTACHMENT_ATTACHING;
	attachment->implicit = attachment->abandoned = false;
	attachment->leader_term.uncertain = true;
	g_clear_pointer(&attachment->publish_context, strmap_free);
	schema_clear(&last_failure_schema, &attachment->last_failure);
}

void volume_reattach(struct volume *volume, const char *node)
{
	attachment_renew(volume_attachment(volume, node));
}

void volume_change_node_id(struct volume *volume, const char *node, const char *csi_node_id)
{
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (g_str_equal(claim->node, node))
			text_set(&volume_edit_claim(volume, claim)->csi_node_id, csi_node_id);

	struct attachment *attachment = volume_attachment(volume, node);
	if (!attachment || attachment->state == ATTACHMENT_DETACHING ||
	    text_equal(attachment->csi_node_id, csi_node_id))
		return;
	if (attachment->implicit) {
		text_set(&attachment->csi_node_id, csi_node_id);
		return;
	}
	attachment->abandoned = attachment->state == ATTACHMENT_ATTACHING;
	attachment->state = ATTACHMENT_DETACHING;
	schema_clear(&last_failure_schema, &attachment->last_failure);
}

void volume_admit_found(struct volume *volume, const struct claim *claim, bool needs_attach)
{
	if (!volume_claim(volume, claim->uid))
		schema_list_add(&volume->claims, schema_copy(&claim_schema, claim));
	if (!volume_attachment(volume, claim->node))
		assume_attached(volume, claim, needs_attach);

	/* The publish context is lost or out of date. But an attach with settings that are only
	 * guessed could only be refused. */
	struct attachment *attachment = volume_attachment(volume, claim->node);
	if (!attachment->implicit &&
	    (!volume->adopted || attachment->state != ATTACHMENT_ATTACHED)) {
		text_set(&attachment->csi_node_id, claim->csi_node_id);
		attachment_renew(attachment);
	}
	volume_settle_node(volume, claim->node, NULL);
}

void volume_admit(struct volume *volume, const struct claim *claim, bool needs_attach,
		  const struct leader_term *leader)
{
	schema_list_add(&volume->claims, schema_copy(&claim_schema, claim));

	struct attachment *attachment = volume_attachment(volume, claim->node);
	if (attachment) {
		/* What was refused to an earlier claim is asked again for this one. */
		attachment->last_failure.refused = false;
	} else if (!needs_attach) {
		assume_attached(volume, claim, false);
	}
	volume_settle_node(volume, claim->node, leader);
}

void volume_retire_claim(struct volume *volume, const char *uid)
{
	struct claim *claim = volume_edit_claim(volume, volume_claim(volume, uid));
	claim->state = MAX(claim->state, CLAIM_UNPUBLISHING);
}

void volume_detach_claim(struct volume *volume, const char *uid, const struct leader_term *leader)
{
	struct claim *claim = volume_edit_claim(volume, volume_claim(volume, uid));
	g_autofree char *node = g_strdup(claim->node);
	claim->state = MAX(claim->state, CLAIM_NODE_DETACHED);
	volume_settle_node(volume, node, leader);
}

void volume_drop_attachment(struct volume *volume, const char *node,
			    const struct leader_term *leader)
{
	g_autofree char *own_node = g_strdup(node);
	schema_list_remove(&attachment_schema, volume->attachments,
			   volume_attachment(volume, node));
	settle_detached(volume, own_node, leader);
}

void volume_postpone_detach(struct volume *volume, const char *node)
{
	struct claim owed = {
		.uid = "", .node = (char *)node, .read_only = true, .state = CLAIM_NODE_DETACHED};
	ARRAY_FOR_EACH(struct claim, claim, volume->claims) {
		if (claim->state >= CLAIM_NODE_DETACHED && g_str_equal(claim->node, node)) {
			owed.workload = claim->workload;
			owed.read_only &= claim->read_only;
		}
	}
	bool is_due = owed.workload && volume_attachment(volume, node);
	struct claim *copy = is_due ? schema_copy(&claim_schema, &owed) : NULL;
	free_claims(volume, node, CLAIM_NODE_DETACHED);
	schema_list_add(&volume->claims, copy);
}

void volume_owe_detach(struct volume *volume, const char *node, const char *csi_node_id)
{
	struct claim owed = {"unknown", "", (char *)node, (char *)csi_node_id,
			     .state = CLAIM_NODE_DETACHED};
	schema_list_add(&volume->claims, schema_copy(&claim_schema, &owed));
	assume_attached(volume, &owed, true);
}

void volume_write_off_detach(struct volume *volume, const char *node)
{
	const struct attachment *attachment = volume_attachment(volume, node);
	/* A claim that has come since keeps an attachment that is not being detached. */
	if (attachment && (attachment->state == ATTACHMENT_DETACHING ||
			   !volume_claim_on(volume, node, CLAIM_UNPUBLISHING)))
		volume_drop_attachment(volume, node, NULL);
	free_claims(volume, node, CLAIM_NODE_DETACHED);
}
