/* The rules for making, confirming and deleting a volume.
 *
 *	creating ----> ready ----> deleting ----> (gone)
 *	validating --'   ^------------'  if the plugin turns the first call down unread
 *	either, if refused: failed ----> deleting
 *
 * What CreateVolume gives is checked before it is ready. A volume that is too small stays
 * `creating`, with its handle, while the controller grows it. One that cannot be grown, or was not
 * filled from its source, fails.
 *
 * A failed volume keeps its reason until the user's command or the next one clears the record
 * away. Meanwhile its disk is deleted, as for `deleting`. If there is no handle, but some call may
 * have made a disk, CreateVolume is repeated to learn it, for as long as that takes. */
#include "volume/plan.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "plugin/types.h"

static void become_ready(struct volume *volume, const struct volume_view *view)
{
	volume->state = VOLUME_READY;
	g_clear_pointer(&volume->csi_name, g_free);
	volume->needs_no_attach = view->controller_ready && !view->controller_attaches;
	schema_clear(&leader_term_schema, &volume->leader_term);
	schema_clear(&last_failure_schema, &volume->last_failure);
}

static void fail(struct volume *volume, const char *error)
{
	volume->state = VOLUME_FAILED;
	text_set(&volume->last_failure.error, error);
	volume->last_failure.refused = true;
}

static void fail_as_too_small(struct volume *volume, const char *why_not_grown)
{
	g_autofree char *given = size_format(volume->capacity_bytes);
	g_autofree char *asked = size_format(volume->spec.size_bytes);
	g_autofree char *text = g_strdup_printf(
		"it made a volume of %s where %s was asked for, and that could not be grown: %s",
		given, asked, why_not_grown ?: "the plugin's controller does not expand volumes");
	fail(volume, text);
}

static enum trace creation_trace(const struct volume *volume, const struct volume_memory *memory)
{
	return volume->leader_term.uncertain ? TRACE_UNCERTAIN : memory->creation;
}

static void take_description(struct volume *volume, const struct csi_volume *made,
			     const struct volume_view *view)
{
	volume->handle = g_strdup(made->id);
	volume->capacity_bytes = made->capacity_bytes ?: volume->spec.size_bytes;
	volume->context = strmap_copy(made->context);
	ARRAY_FOR_EACH(GHashTable, segments, made->topology)
		schema_list_add(&volume->topology, strmap_copy(segments));
	g_clear_pointer(&volume->creator_topology, strmap_free);
	/* Until it has been ready, a deletion that is turned down must not make it so. */
	volume->leader_term.uncertain = true;
	if (volume->state != VOLUME_FAILED)
		schema_clear(&last_failure_schema, &volume->last_failure);

	if (view->own_segment && !view->host_local &&
	    !csi_topology_is_confined(volume->topology, view->own_segment)) {
		g_clear_pointer(&volume->host, g_free);
		volume->made_remotely = csi_topology_excludes(volume->topology, view->own_segment);
	}
}

static void check_made(struct volume *volume, const struct csi_volume *made,
		       const struct volume_view *view)
{
	const struct volume_spec *spec = &volume->spec;
	if (volume->source_handle && !text_equal(made->source_id, volume->source_handle)) {
		g_autofree char *text = g_strdup_printf(
			"it does not confirm that it filled the volume from %s %s, so the volume "
			"may be empty",
			spec->from_snapshot ? "snapshot" : "volume",
			spec->from_snapshot ?: spec->from_volume);
		fail(volume, text);
	} else if (volume->capacity_bytes >= spec->size_bytes) {
		become_ready(volume, view);
	} else if (view->mixed_releases) {
		fail_as_too_small(volume, "the cluster still has a host of an earlier release");
	} else {
		volume->expansion.size_bytes = spec->size_bytes;
		volume->expansion.controller_due = true;
	}
}

/* change_plan.c has had its turn with a volume that was made too small. */
static void end_growing(struct volume *volume, const struct volume_view *view)
{
	if (volume->capacity_bytes >= volume->spec.size_bytes)
		become_ready(volume, view);
	else
		fail_as_too_small(volume, volume->expansion.last_failure.error);
}

/* The last failure of a failed volume is why it failed, and stays. */
static bool note_last_failure(struct volume *volume, const struct call_report *report)
{
	return volume->state != VOLUME_FAILED && last_failure_note(&volume->last_failure, report);
}

static bool note_create(struct volume *volume, const struct volume_memory *memory,
			const struct volume_view *view)
{
	const struct call_report *report = memory->report;
	bool creating = volume->state == VOLUME_CREATING;
	if (volume->handle || !(creating || volume_is_unwanted(volume)))
		return false;

	if (!report->error && !view->handle_taken) {
		take_description(volume, &report->reply.volume, view);
		if (creating)
			check_made(volume, &report->reply.volume, view);
		return true;
	}
	/* What has another volume's handle is that volume, and not ours to delete. */
	volume->absent = !report->error || proves_absence(report, creation_trace(volume, memory));
	/* The built-in driver looks for the name first. It may never find its source quiet. */
	if (!creating && report->code == RPC_FAILED_PRECONDITION &&
	    text_equal(volume->driver, LOCAL_PLUGIN_NAME))
		volume->absent = true;
	if (creating && (report->refused || !report->error)) {
		/* The memory does not outlive the term, and a failed volume may. */
		volume->leader_term.uncertain = true;
		fail(volume, report->error ?: "the plugin answered with another volume's handle");
		return true;
	}
	return volume->absent || note_last_failure(volume, report);
}

/* Kubernetes never makes this call, and major drivers answer it wrongly for volumes that work. */
static bool is_only_a_warning(const struct volume *volume, const struct call_report *report)
{
	return volume->spec.persistent_volume && report->outcome != CSI_OUTCOME_NOT_SENT &&
	       report->code != RPC_UNAVAILABLE && report->code != RPC_ABORTED &&
	       report->code != RPC_CANCELLED && report->code != RPC_DEADLINE_EXCEEDED;
}

static bool note_validate(struct volume *volume, const struct call_report *report,
			  const struct volume_view *view)
{
	if (volume->state != VOLUME_VALIDATING)
		return false;

	if (!report->error || report->code == RPC_UNIMPLEMENTED) {
		become_ready(volume, view);
	} else if (is_only_a_warning(volume, report)) {
		become_ready(volume, view);
		volume->last_failure.error = g_strdup(report->error);
	} else if (report->refused || report->code == RPC_NOT_FOUND) {
		fail(volume, report->error);
	} else {
		return last_failure_note(&volume->last_failure, report);
	}
	return true;
}

static enum volume_write note_delete(struct volume *volume, const struct volume_memory *memory)
{
	const struct call_report *report = memory->report;
	if (!volume_is_unwanted(volume))
		return VOLUME_WRITE_NOTHING;
	/* CSI asks for OK here, but real drivers say NOT_FOUND to a repeat. */
	bool gone = !report->error || report->code == RPC_NOT_FOUND;
	if (gone && volume->state == VOLUME_DELETING)
		return VOLUME_WRITE_REMOVE;
	if (gone) {
		g_clear_pointer(&volume->handle, g_free);
		volume->absent = true;
		return VOLUME_WRITE_UPDATE;
	}

	bool changed = note_last_failure(volume, report);
	/* It may be used again only if no call can have touched it, or yet will. */
	bool untouched = memory->deletion == TRACE_NONE && !volume->leader_term.uncertain;
	if (volume->state == VOLUME_DELETING && untouched &&
	    (report->refused || report->code == RPC_FAILED_PRECONDITION)) {
		volume->state = VOLUME_READY;
		volume->last_failure.refused = true;
		schema_clear(&leader_term_schema, &volume->leader_term);
		changed = true;
	}
	return changed ? VOLUME_WRITE_UPDATE : VOLUME_WRITE_NOTHING;
}

enum volume_write provision_plan_write(struct volume *volume, const struct volume_memory *memory,
				       const struct volume_view *view)
{
	const struct call_report *report = memory->report;
	if (report && report->method == CSI_DELETE_VOLUME)
		return note_delete(volume, memory);

	bool changed = false;
	if (report && report->method == CSI_CREATE_VOLUME)
		changed = note_create(volume, memory, view);
	if (report && report->method == CSI_VALIDATE_VOLUME_CAPABILITIES)
		changed = note_validate(volume, report, view);
	if (volume->state == VOLUME_CREATING && volume->handle &&
	    !volume->expansion.controller_due) {
		end_growing(volume, view);
		changed = true;
	}

	if (volume->state == VOLUME_CREATING || volume_is_unwanted(volume))
		changed |= leader_term_take(&volume->leader_term, view->leader);
	if (!volume->handle && volume->state == VOLUME_DELETING &&
	    (volume->absent || creation_trace(volume, memory) == TRACE_NONE))
		return VOLUME_WRITE_REMOVE;
	return changed ? VOLUME_WRITE_UPDATE : VOLUME_WRITE_NOTHING;
}
