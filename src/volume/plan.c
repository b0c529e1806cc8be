#include "volume/plan.h"

#include <string.h>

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
			return !volume_unsettled_call(volume, attachment->node,
						      ATTACHMENT_ATTACHING,
						      &attachment->leader_term);
		/* An adopted volume is mounted before its attach is confirmed, so without a claim
		 * that is taken the node may be tearing it down. */
		return attachment->state == ATTACHMENT_ATTACHING &&
		       volume_claim_on(volume, attachment->node, CLAIM_TAKEN);
	}
	if (volume_is_unwanted(volume)) {
		/* If the reply to CreateVolume was lost, only asking again reveals the handle. */
		*method = volume->handle ? CSI_DELETE_VOLUME : CSI_CREATE_VOLUME;
		return true;
	}
	*method = volume->state == VOLUME_VALIDATING ? CSI_VALIDATE_VOLUME_CAPABILITIES
						     : CSI_CREATE_VOLUME;
	return volume->state == VOLUME_VALIDATING ||
	       (volume->state == VOLUME_CREATING && !volume->handle);
}

bool last_failure_note(struct last_failure *last_failure, const struct call_report *report)
{
	if (text_equal(last_failure->error, report->error) &&
	    last_failure->refused == report->refused &&
	    last_failure->failures == FAILURES_PERSISTENT)
		return false;

	text_set(&last_failure->error, report->error);
	last_failure->refused = report->refused;
	last_failure->failures = MIN(last_failure->failures + 1, FAILURES_PERSISTENT);
	return true;
}

/* A long copy outlasts its call's deadline, and the driver then says ABORTED until it is done. A
 * source that is too busy to copy is likely to stay so. */
enum copy_outlook copy_outlook_of(const struct last_failure *last_failure)
{
	const char *text = last_failure->error;
	if (!text)
		return COPY_AT_WORK;
	if (strstr(text, ": FAILED_PRECONDITION") && last_failure->failures >= FAILURES_PERSISTENT)
		return COPY_HOPELESS;
	return strstr(text, ": DEADLINE_EXCEEDED") || strstr(text, ": ABORTED") ? COPY_AT_WORK
										: COPY_FAILING;
}

bool is_about_credentials(enum rpc_code code)
{
	return code == RPC_UNAUTHENTICATED || code == RPC_PERMISSION_DENIED;
}

bool proves_absence(const struct call_report *report, enum trace trace)
{
	if (trace == TRACE_NONE)
		return report->refused;
	/* A request that is bad in itself was bad before. Any other refusal says nothing about what
	 * an earlier call did: with good credentials, say, or under the name that is now taken. */
	return report->outcome == CSI_OUTCOME_FINAL &&
	       (report->code == RPC_INVALID_ARGUMENT || report->code == RPC_OUT_OF_RANGE);
}

bool leader_term_take(struct leader_term *leader_term, const struct leader_term *leader)
{
	if (leader_term->term == leader->term)
		return false;

	bool uncertain = leader_term->uncertain || leader_term->term != 0;
	schema_assign(&leader_term_schema, leader_term, leader);
	leader_term->uncertain = uncertain;
	return true;
}

static enum trace trace_of(const struct csi_result *result)
{
	if (result->outcome == CSI_OUTCOME_NOT_SENT)
		return TRACE_NONE;
	/* To CreateVolume this means that there is no room, not that the plugin is overloaded. */
	if (result->method == CSI_CREATE_VOLUME && result->code == RPC_RESOURCE_EXHAUSTED)
		return TRACE_NONE;
	if (result->outcome != CSI_OUTCOME_FINAL)
		return TRACE_UNCERTAIN;
	/* Any other answer, such as PERMISSION_DENIED for one file, may come halfway through. */
	if (result->method == CSI_DELETE_VOLUME)
		return result->code == RPC_FAILED_PRECONDITION ||
				       result->code == RPC_UNIMPLEMENTED ||
				       result->code == RPC_UNAUTHENTICATED
			       ? TRACE_NONE
			       : TRACE_FAILED;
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
