/* A snapshot stands for the moment at which it was asked for. So it is kept only if the command
 * that asked sees it cut: `requester` names that command's node until then, and only that node
 * clears it. If the command ends first, by a timeout, a hang-up or the end of its daemon, the node
 * fails the snapshot. One that was cut in time may take as long as it likes to become usable.
 *
 * Whatever the backend has of a failed snapshot is deleted. Without a handle that takes a search.
 * ListSnapshots cuts nothing, but it shows neither names nor a call that is still at work. So it
 * serves to prove that there is nothing, once the driver has answered. Otherwise CreateSnapshot is
 * repeated, and what it reveals is deleted at once. */
#include "volume/snapshot/plan.h"

#include "base/each.h"
#include "base/text.h"

bool snapshot_is_unsettled(const struct snapshot *snapshot)
{
	return !snapshot->group &&
	       (snapshot->state == SNAPSHOT_CREATING || snapshot_is_unwanted(snapshot));
}

bool snapshot_plan_call(const struct snapshot *snapshot, const struct snapshot_memory *memory,
			bool can_list, enum csi_method *method)
{
	/* One that is cut but not ready is asked for again, since a listing would hide an error in
	 * its processing. */
	*method = CSI_CREATE_SNAPSHOT;
	if (!snapshot_is_unwanted(snapshot))
		return snapshot->state == SNAPSHOT_CREATING &&
		       !(snapshot->handle && snapshot->requester);

	if (snapshot->handle)
		*method = CSI_DELETE_SNAPSHOT;
	else if (can_list && memory->calls_ended && !memory->listed)
		*method = CSI_LIST_SNAPSHOTS;
	return true;
}

void snapshot_memory_note_call(struct snapshot_memory *memory, const struct snapshot *snapshot,
			       const struct csi_result *result)
{
	call_report_free(memory->report);
	memory->report = call_report_new(result, NULL);
	if (result->method == CSI_LIST_SNAPSHOTS)
		memory->listed = true;
	if (result->method != CSI_CREATE_SNAPSHOT || result->outcome == CSI_OUTCOME_NOT_SENT)
		return;

	/* A driver that was still at work on an earlier call would have said ABORTED. */
	bool is_verdict =
		result->outcome == CSI_OUTCOME_FINAL && !is_about_credentials(result->code);
	memory->listed = false;
	if (result->code == RPC_DEADLINE_EXCEEDED || result->code == RPC_CANCELLED)
		memory->calls_ended = false;
	else if (is_verdict || !snapshot->leader_term.uncertain)
		memory->calls_ended = true;
}

static void fail(struct snapshot *snapshot, const char *error)
{
	snapshot->state = SNAPSHOT_FAILED;
	text_set(&snapshot->last_failure.error, error);
	g_clear_pointer(&snapshot->requester, g_free);
}

void snapshot_abandon(struct snapshot *snapshot)
{
	const char *last = snapshot->last_failure.error;
	g_autofree char *text = g_strdup_printf("its command ended before it was cut%s%s",
						last ? "; the last error was " : "", last ?: "");
	fail(snapshot, text);
}

/* To CreateSnapshot, RESOURCE_EXHAUSTED means that there is no room. */
static bool is_rejection(const struct call_report *report)
{
	return report->refused || report->code == RPC_RESOURCE_EXHAUSTED;
}

static bool may_have_cut(const struct call_report *report)
{
	return report->outcome != CSI_OUTCOME_NOT_SENT && !is_rejection(report) &&
	       report->code != RPC_NOT_FOUND && report->code != RPC_FAILED_PRECONDITION;
}

/* The last failure of a failed snapshot is why it failed, and stays. */
static void note_last_failure(struct snapshot *snapshot, const struct call_report *report)
{
	if (snapshot->state != SNAPSHOT_FAILED)
		last_failure_note(&snapshot->last_failure, report);
}

static void note_members(struct snapshot *group, const GPtrArray *cuts, bool ready)
{
	ARRAY_FOR_EACH(struct group_member, member, group->members) {
		g_clear_pointer(&member->handle, g_free);
		ARRAY_FOR_EACH(const struct csi_snapshot, cut, cuts) {
			if (text_equal(cut->source_volume_id, member->volume_handle)) {
				text_set(&member->handle, cut->id);
				member->size_bytes = cut->size_bytes;
			}
		}
		/* Some drivers list the members only once they are usable. */
		if (!member->handle && group->state == SNAPSHOT_CREATING && ready)
			fail(group, "the plugin has left a volume out of the group");
	}
}

static void note_cut(struct snapshot *snapshot, const struct csi_snapshot *cut)
{
	if (snapshot->state == SNAPSHOT_CREATING && snapshot->handle &&
	    !g_str_equal(snapshot->handle, cut->id))
		fail(snapshot, "the plugin lost it before it was usable, and cut a later one");
	text_set(&snapshot->handle, cut->id);
	snapshot->size_bytes = cut->size_bytes;
	snapshot->taken_ms = snapshot->taken_ms ?: cut->created_wall_ms;
	schema_clear(&leader_term_schema, &snapshot->leader_term);
	if (snapshot->state != SNAPSHOT_FAILED)
		schema_clear(&last_failure_schema, &snapshot->last_failure);
}

static void note_failed_cut(struct snapshot *snapshot, const struct call_report *report)
{
	note_last_failure(snapshot, report);
	if (proves_absence(report, snapshot->leader_term.uncertain ? TRACE_UNCERTAIN : TRACE_NONE))
		snapshot->leader_term.uncertain = false;
	else if (may_have_cut(report))
		snapshot->leader_term.uncertain = true;

	if (snapshot->state == SNAPSHOT_CREATING && is_rejection(report))
		fail(snapshot, report->error);
}

static void note_report(struct snapshot *snapshot, const struct call_report *report,
			const struct snapshot_view *view)
{
	if (report->method == CSI_CREATE_SNAPSHOT && !report->error) {
		note_members(snapshot, report->reply.snapshots, report->reply.snapshot.ready);
		note_cut(snapshot, &report->reply.snapshot);
	} else if (report->method == CSI_CREATE_SNAPSHOT) {
		note_failed_cut(snapshot, report);
	} else if (report->method == CSI_LIST_SNAPSHOTS) {
		if (!report->error && !view->lists_stranger)
			snapshot->leader_term.uncertain = false;
	} else if (!report->error || report->code == RPC_NOT_FOUND) {
		g_clear_pointer(&snapshot->handle, g_free);
		schema_clear(&leader_term_schema, &snapshot->leader_term);
	} else {
		note_last_failure(snapshot, report);
	}
}

/* False if the record is to go. */
static bool make_moves(struct snapshot *snapshot, const struct call_report *report,
		       const struct snapshot_view *view)
{
	if (view->command == COMMAND_ENDED && snapshot->state == SNAPSHOT_CREATING)
		snapshot_abandon(snapshot);
	if (report && view->leader && snapshot_is_unsettled(snapshot))
		note_report(snapshot, report, view);
	if (view->command == COMMAND_WAITING && snapshot->handle)
		g_clear_pointer(&snapshot->requester, g_free);
	if (!view->leader || !snapshot_is_unsettled(snapshot))
		return true;

	if (snapshot->state == SNAPSHOT_CREATING && !snapshot->requester && report &&
	    report->reply.snapshot.ready) {
		snapshot->state = SNAPSHOT_READY;
		g_clear_pointer(&snapshot->csi_name, g_free);
	}
	if (snapshot->handle)
		return true;
	leader_term_take(&snapshot->leader_term, view->leader);
	if (snapshot->state == SNAPSHOT_CREATING || snapshot->leader_term.uncertain)
		return true;
	/* No call follows, so a later leader need not wonder about this term's. */
	schema_clear(&leader_term_schema, &snapshot->leader_term);
	return snapshot->state != SNAPSHOT_DELETING;
}

enum volume_write snapshot_plan_write(struct snapshot *snapshot,
				      const struct snapshot_memory *memory,
				      const struct snapshot_view *view)
{
	g_autoptr(snapshot_record) before = schema_copy(&snapshot_schema, snapshot);
	if (!make_moves(snapshot, memory->report, view))
		return VOLUME_WRITE_REMOVE;
	return schema_equal(&snapshot_schema, before, snapshot) ? VOLUME_WRITE_NOTHING
								: VOLUME_WRITE_UPDATE;
}
