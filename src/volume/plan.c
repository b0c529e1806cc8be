#include "volume/plan.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"

enum volume_write volume_plan_write(struct volume *volume, const struct volume_memory *memory,
				    const struct volume_view *view)
{
	enum volume_write write =
		view->leader ? provision_plan_write(volume, memory, view) : VOLUME_WRITE_NOTHING;
	if (write != VOLUME_WRITE_REMOVE && view->leader && change_plan_write(volume, memory, view))
		write = VOLUME_WRITE_UPDATE;
	if (write != VOLUME_WRITE_REMOVE && attach_plan_write(volume, memory, view))
		return VOLUME_WRITE_UPDATE;
	return write;
}

bool volume_plan_call(const struct volume *volume, const struct attachment *attachment,
		      enum csi_method *method)
{
	if (attachment) {
		*method = attachment->state == ATTACHMENT_ATTACHING
				  ? CSI_CONTROLLER_PUBLISH_VOLUME
				  : CSI_CONTROLLER_UNPUBLISH_VOLUME;
		if (attachment->state == ATTACHMENT_DETACHING)
			return !volume_doubt(volume, attachment->node, ATTACHMENT_ATTACHING,
					     &attachment->custody);
		/* An adopted volume is mounted before its attach is confirmed, so without a claim
		 * that is taken the node may be tearing it down. */
		return attachment->state == ATTACHMENT_ATTACHING &&
		       volume_claim_on(volume, attachment->node, CLAIM_TAKEN);
	}
	switch (volume->state) {
	case VOLUME_CREATING:
		*method = CSI_CREATE_VOLUME;
		return true;
	case VOLUME_VALIDATING:
		*method = CSI_VALIDATE_VOLUME_CAPABILITIES;
		return true;
	case VOLUME_DELETING:
		/* If the reply to CreateVolume was lost, only asking again reveals the handle. */
		*method = volume->handle ? CSI_DELETE_VOLUME : CSI_CREATE_VOLUME;
		return true;
	default:
		return false;
	}
}

bool trouble_note(struct trouble *trouble, const struct call_report *report)
{
	if (text_equal(trouble->error, report->error) && trouble->refused == report->refused &&
	    trouble->failures == TROUBLE_PERSISTENT)
		return false;

	text_set(&trouble->error, report->error);
	trouble->refused = report->refused;
	trouble->failures = MIN(trouble->failures + 1, TROUBLE_PERSISTENT);
	return true;
}

bool proves_absence(const struct call_report *report, enum trace trace)
{
	if (!report->refused)
		return false;
	/* The name is unique, so what has it is ours if any call of ours can have made it. */
	if (report->code == RPC_ALREADY_EXISTS)
		return trace == TRACE_NONE;
	if (trace != TRACE_UNCERTAIN)
		return true;
	/* A request that is bad in itself was bad before. But bad credentials say nothing about
	 * what an earlier call did with good ones. */
	return report->outcome == CSI_OUTCOME_FINAL && report->code != RPC_UNAUTHENTICATED &&
	       report->code != RPC_PERMISSION_DENIED;
}

bool custody_take(struct custody *custody, const struct custody *leader)
{
	if (custody->term == leader->term)
		return false;

	bool uncertain = custody->uncertain || custody->term != 0;
	schema_assign(&custody_schema, custody, leader);
	custody->uncertain = uncertain;
	return true;
}

static enum trace trace_of(const struct csi_result *result)
{
	if (result->outcome == CSI_OUTCOME_NOT_SENT)
		return TRACE_NONE;
	/* To CreateVolume this means that there is no room, not that the plugin is overloaded. */
	if (result->method == CSI_CREATE_VOLUME && result->code == RPC_RESOURCE_EXHAUSTED)
		return TRACE_FAILED;
	if (result->outcome != CSI_OUTCOME_FINAL)
		return TRACE_UNCERTAIN;
	/* An inverse would only get the same answer, for ever, and the claim would stick. */
	if (rpc_code_is_refusal(result->code) || result->code == RPC_NOT_FOUND ||
	    result->code == RPC_FAILED_PRECONDITION)
		return TRACE_NONE;
	return TRACE_FAILED;
}

struct call_report *call_report_new(const struct csi_result *result, const char *node)
{
	struct call_report *report = g_new(struct call_report, 1);
	*report = (struct call_report){
		.method = result->method,
		.node = g_strdup(node),
		.code = result->code,
		.outcome = result->outcome,
		.error = result->error ? g_strdup(result->error->message) : NULL,
		.refused = error_is(result->error, ERROR_REFUSED),
	};
	schema_assign(&csi_reply_schema, &report->reply, &result->reply);
	return report;
}

void call_report_free(struct call_report *report)
{
	if (!report)
		return;

	schema_clear(&csi_reply_schema, &report->reply);
	g_free(report->node);
	g_free(report->error);
	g_free(report);
}

void volume_memory_note_call(struct volume_memory *memory, const char *node,
			     const struct csi_result *result)
{
	enum trace trace = trace_of(result);
	if (result->method == CSI_CREATE_VOLUME)
		memory->creation = MAX(memory->creation, trace);
	if (result->method == CSI_DELETE_VOLUME)
		memory->deletion = MAX(memory->deletion, trace);
	if (result->method == CSI_CONTROLLER_PUBLISH_VOLUME && trace != TRACE_NONE &&
	    !strv_contains(memory->maybe_attached, node))
		strv_append(&memory->maybe_attached, node);

	call_report_free(memory->report);
	memory->report = call_report_new(result, node);
}

void volume_memory_trim(struct volume_memory *memory, const struct volume *volume)
{
	const struct call_report *report = memory->report;
	if (!volume || volume->handle || volume->state != VOLUME_DELETING)
		memory->failed_searches = 0;
	else if (report && report->outcome != CSI_OUTCOME_NOT_SENT)
		memory->failed_searches++;

	g_clear_pointer(&memory->report, call_report_free);
	g_clear_pointer(&memory->asked_parameters, strmap_free);
	if (!volume || volume->handle || volume->absent)
		memory->creation = TRACE_NONE;
	if (!volume || volume->state != VOLUME_DELETING)
		memory->deletion = TRACE_NONE;

	g_auto(GStrv) nodes = g_steal_pointer(&memory->maybe_attached);
	STRV_FOR_EACH(node, nodes) {
		const struct attachment *attachment = volume_attachment(volume, node);
		if (attachment && attachment->state == ATTACHMENT_ATTACHING)
			strv_append(&memory->maybe_attached, node);
	}
}

bool volume_memory_is_empty(const struct volume_memory *memory)
{
	return memory->creation == TRACE_NONE && memory->deletion == TRACE_NONE &&
	       !memory->maybe_attached && !memory->report;
}

void volume_memory_clear(struct volume_memory *memory)
{
	volume_memory_trim(memory, NULL);
}
