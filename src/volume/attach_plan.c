/* The rules for attaching and detaching, and for reaping the claims that nodes have let go.
 *
 *	(none) ----> attaching ----> attached ----> detaching ----> (none)
 *
 * An attach that nobody wants any more goes straight to detaching. A node that no longer trusts its
 * attachment puts it back to attaching, and so does the leader if an owed detach fails while the
 * same node wants the volume again.
 */
#include "volume/plan.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/claim_plan.h"

static void become_attached(struct attachment *attachment, GHashTable *publish_context)
{
	attachment->state = ATTACHMENT_ATTACHED;
	attachment->publish_context = strmap_copy(publish_context);
	schema_clear(&leader_term_schema, &attachment->leader_term);
	schema_clear(&last_failure_schema, &attachment->last_failure);
}

/* A detach that a forced release left behind must not keep the volume from the same node. Only an
 * answer shows that no detach is still on its way. */
static bool may_keep_attachment(const struct volume *volume, const struct attachment *attachment,
				const struct call_report *report)
{
	const struct claim *taken = volume_claim_on(volume, attachment->node, CLAIM_TAKEN);
	return attachment->state == ATTACHMENT_DETACHING && report->outcome == CSI_OUTCOME_FINAL &&
	       taken && text_equal(taken->csi_node_id, attachment->csi_node_id) &&
	       volume_owes_detach(volume, attachment->node) &&
	       !volume_unsettled_call(volume, attachment->node, ATTACHMENT_DETACHING,
				      &attachment->leader_term);
}

static bool note_report(struct volume *volume, const struct call_report *report,
			const struct leader_term *leader)
{
	struct attachment *attachment = volume_attachment(volume, report->node);
	if (!attachment || attachment->leader_term.term != leader->term)
		return false;

	/* The outcome of an attach counts even if no further attach is due. */
	enum csi_method method = CSI_CONTROLLER_PUBLISH_VOLUME;
	bool expected = attachment->state == ATTACHMENT_ATTACHING ||
			volume_plan_call(volume, attachment, &method);
	if (!expected || method != report->method)
		return false;

	/* CSI forbids repeating such a call, and a driver that cannot detach has nothing to undo.
	 */
	bool no_detach =
		method == CSI_CONTROLLER_UNPUBLISH_VOLUME && report->code == RPC_UNIMPLEMENTED;
	if (report->error && !no_detach) {
		if (!may_keep_attachment(volume, attachment, report))
			return last_failure_note(&attachment->last_failure, report);
		attachment_renew(attachment);
		return true;
	}
	if (method == CSI_CONTROLLER_PUBLISH_VOLUME)
		become_attached(attachment, report->reply.publish_context);
	else
		volume_drop_attachment(volume, report->node, leader);
	return true;
}

static void add_if_past(GPtrArray *terms, struct leader_term *leader_term,
			const struct leader_term *leader)
{
	if (leader && leader_term->leader && leader_term->term != leader->term)
		g_ptr_array_add(terms, leader_term);
}

GPtrArray *volume_past_terms(const struct volume *volume, const struct leader_term *leader)
{
	GPtrArray *terms = g_ptr_array_new();
	ARRAY_FOR_EACH(struct unsettled_call, unsettled_call, volume->unsettled_calls)
		add_if_past(terms, &unsettled_call->leader_term, leader);
	ARRAY_FOR_EACH(struct attachment, attachment, volume->attachments)
		add_if_past(terms, &attachment->leader_term, leader);
	return terms;
}

static bool term_has_ended(const struct leader_term *leader_term, const struct volume_view *view)
{
	ARRAY_FOR_EACH(struct leader_term, ended, view->ended_terms)
		if (ended->term == leader_term->term)
			return true;
	return !leader_term->leader;
}

static bool drop_old_unsettled_calls(struct volume *volume, const struct volume_view *view)
{
	bool changed = false;
	for (guint i = schema_list_length(volume->unsettled_calls); i-- > 0;) {
		struct unsettled_call *unsettled_call = volume->unsettled_calls->pdata[i];
		if (term_has_ended(&unsettled_call->leader_term, view)) {
			schema_list_remove(&unsettled_call_schema, volume->unsettled_calls,
					   unsettled_call);
			changed = true;
		}
	}
	return changed;
}

/* Takes over a step that another term began, whose call may still land. */
static bool inherit(struct volume *volume, struct attachment *attachment,
		    const struct volume_view *view)
{
	if (attachment->leader_term.term != view->leader->term &&
	    !term_has_ended(&attachment->leader_term, view)) {
		struct unsettled_call unsettled_call = {attachment->node, attachment->state,
							attachment->leader_term};
		schema_list_add(&volume->unsettled_calls,
				schema_copy(&unsettled_call_schema, &unsettled_call));
		unsettled_call.step = ATTACHMENT_ATTACHING;
		if (attachment->abandoned)
			schema_list_add(&volume->unsettled_calls,
					schema_copy(&unsettled_call_schema, &unsettled_call));
	}
	return leader_term_take(&attachment->leader_term, view->leader);
}

/* An attach that nobody wants any more is turned round without waiting for it to succeed. */
static bool abandon_attach(struct volume *volume, struct attachment *attachment,
			   const struct volume_memory *memory, const struct leader_term *leader)
{
	if (volume_claim_on(volume, attachment->node, CLAIM_UNPUBLISHING) ||
	    volume_unsettled_call(volume, attachment->node, ATTACHMENT_ATTACHING, leader))
		return false;

	if (attachment->leader_term.uncertain ||
	    strv_contains(memory->maybe_attached, attachment->node)) {
		attachment->state = ATTACHMENT_DETACHING;
		attachment->abandoned = true;
		schema_clear(&last_failure_schema, &attachment->last_failure);
	} else {
		volume_drop_attachment(volume, attachment->node, leader);
	}
	return true;
}

static bool lead_node(struct volume *volume, const char *node, const struct volume_memory *memory,
		      const struct volume_view *view)
{
	struct attachment *attachment = volume_attachment(volume, node);
	if (!attachment || attachment->state == ATTACHMENT_ATTACHED)
		return false;

	bool changed = inherit(volume, attachment, view);
	if (view->controller_ready && !view->controller_attaches) {
		if (attachment->state == ATTACHMENT_DETACHING) {
			volume_drop_attachment(volume, node, view->leader);
		} else {
			become_attached(attachment, NULL);
			attachment->implicit = true;
		}
		return true;
	}
	return (attachment->state == ATTACHMENT_ATTACHING &&
		abandon_attach(volume, attachment, memory, view->leader)) ||
	       changed;
}

/* Fencing is the operator's word that the node no longer writes, so its claims skip its side. */
static bool reap_fenced(struct volume *volume, const char *node, const struct volume_view *view)
{
	if (!strv_contains(view->fenced_nodes, node) ||
	    !volume_claim_on(volume, node, CLAIM_UNPUBLISHING))
		return false;

	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		if (claim->state <= CLAIM_UNPUBLISHING && g_str_equal(claim->node, node))
			volume_edit_claim(volume, claim)->state = CLAIM_NODE_DETACHED;
	return true;
}

static char **claiming_nodes(const struct volume *volume, enum volume_claim_state up_to)
{
	char **nodes = NULL;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state <= up_to && !strv_contains(nodes, claim->node))
			strv_append(&nodes, claim->node);
	return nodes;
}

char **volume_holding_nodes(const struct volume *volume)
{
	return claiming_nodes(volume, CLAIM_UNPUBLISHING);
}

bool attach_plan_write(struct volume *volume, const struct volume_memory *memory,
		       const struct volume_view *view)
{
	bool changed = false;
	if (view->leader) {
		if (memory->report && memory->report->node)
			changed |= note_report(volume, memory->report, view->leader);
		changed |= drop_old_unsettled_calls(volume, view);
	}

	g_auto(GStrv) nodes = claiming_nodes(volume, CLAIM_ANY_STATE);
	STRV_FOR_EACH(node, nodes) {
		/* Any node may do this much: a plugin without a controller has no leader. */
		changed |= reap_fenced(volume, node, view);
		changed |= volume_settle_node(volume, node, view->leader);
		if (view->leader && lead_node(volume, node, memory, view)) {
			volume_settle_node(volume, node, view->leader);
			changed = true;
		}
	}
	return changed;
}
