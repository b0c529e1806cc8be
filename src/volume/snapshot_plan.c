#include "volume/snapshot_plan.h"

#include "base/text.h"

/* A snapshot that is cut but not ready is asked for again, since a listing would hide an error in
 * its processing. And if the first reply was lost, only asking again reveals what to delete. */
bool snapshot_plan_call(const struct snapshot *snapshot, enum csi_method *method)
{
	bool deleting = snapshot->state == SNAPSHOT_DELETING;
	*method = deleting && snapshot->handle ? CSI_DELETE_SNAPSHOT : CSI_CREATE_SNAPSHOT;
	return deleting || snapshot->state == SNAPSHOT_CREATING;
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

static void note_cut(struct snapshot *snapshot, const struct csi_snapshot *cut)
{
	text_set(&snapshot->handle, cut->id);
	snapshot->size_bytes = cut->size_bytes;
	snapshot->taken_ms = snapshot->taken_ms ?: cut->created_wall_ms;
	if (cut->ready && snapshot->state == SNAPSHOT_CREATING)
		snapshot->state = SNAPSHOT_READY;
	schema_clear(&custody_schema, &snapshot->custody);
	schema_clear(&trouble_schema, &snapshot->trouble);
}

static void note_failed_cut(struct snapshot *snapshot, const struct call_report *report)
{
	trouble_note(&snapshot->trouble, report);
	if (proves_absence(report, snapshot->custody.uncertain ? TRACE_UNCERTAIN : TRACE_NONE))
		snapshot->custody.uncertain = false;
	else if (may_have_cut(report))
		snapshot->custody.uncertain = true;

	if (snapshot->state != SNAPSHOT_CREATING || !is_rejection(report))
		return;
	snapshot->state = SNAPSHOT_FAILED;
	/* No call follows, so a later leader need not wonder about this term's. */
	if (!snapshot->custody.uncertain)
		schema_clear(&custody_schema, &snapshot->custody);
}

/* False if the record is to go. */
static bool make_moves(struct snapshot *snapshot, const struct call_report *report,
		       const struct custody *leader)
{
	enum csi_method due;
	bool current = report && snapshot_plan_call(snapshot, &due) && due == report->method;
	if (current && due == CSI_DELETE_SNAPSHOT) {
		if (!report->error || report->code == RPC_NOT_FOUND)
			return false;
		trouble_note(&snapshot->trouble, report);
	} else if (current && report->error) {
		note_failed_cut(snapshot, report);
	} else if (current) {
		note_cut(snapshot, &report->reply.snapshot);
	}

	if (snapshot->handle || snapshot->state == SNAPSHOT_FAILED)
		return true;
	custody_take(&snapshot->custody, leader);
	return snapshot->state != SNAPSHOT_DELETING || snapshot->custody.uncertain;
}

enum volume_write snapshot_plan_write(struct snapshot *snapshot, const struct call_report *report,
				      const struct custody *leader)
{
	g_autoptr(snapshot_record) before = schema_copy(&snapshot_schema, snapshot);
	if (!make_moves(snapshot, report, leader))
		return VOLUME_WRITE_REMOVE;
	return schema_equal(&snapshot_schema, before, snapshot) ? VOLUME_WRITE_NOTHING
								: VOLUME_WRITE_UPDATE;
}
