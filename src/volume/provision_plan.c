/* The rules for making, confirming and deleting a volume.
 *
 *	creating ----> ready ----> deleting ----> (gone)
 *	validating --'   ^------------'  if the plugin refuses at once
 *	either, if refused: failed ----> deleting
 */
#include "volume/plan.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"

/* A call that failed for certain may have left a volume, which only a repeat can reveal. But some
 * drivers fail like that on every bad request, and such a volume must not stay for ever. */
#define MAX_SEARCHES 6

static void become_ready(struct volume *volume, const struct volume_view *view)
{
	volume->state = VOLUME_READY;
	volume->needs_no_attach = view->controller_ready && !view->controller_attaches;
	schema_clear(&custody_schema, &volume->custody);
	schema_clear(&trouble_schema, &volume->trouble);
}

static void fail(struct volume *volume, const char *error)
{
	volume->state = VOLUME_FAILED;
	text_set(&volume->trouble.error, error);
	volume->trouble.refused = true;
}

static enum trace creation_trace(const struct volume *volume, const struct volume_memory *memory)
{
	return volume->custody.uncertain ? TRACE_UNCERTAIN : memory->creation;
}

static void take_description(struct volume *volume, const struct csi_volume *made)
{
	volume->handle = g_strdup(made->id);
	volume->capacity_bytes = made->capacity_bytes ?: volume->spec.size_bytes;
	volume->context = strmap_copy(made->context);
	ARRAY_FOR_EACH(GHashTable, segments, made->topology)
		schema_list_add(&volume->topology, strmap_copy(segments));
	g_clear_pointer(&volume->creator_topology, strmap_free);
	schema_clear(&trouble_schema, &volume->trouble);
}

char **provision_shortfalls(const struct volume *volume, const struct csi_volume *made)
{
	const struct volume_spec *spec = &volume->spec;
	char **shortfalls = NULL;
	if (volume->source_handle && !text_equal(made->source_id, volume->source_handle)) {
		g_autofree char *text = g_strdup_printf("the plugin does not confirm that it was "
							"filled from %s %s; check its contents",
							spec->from_snapshot ? "snapshot" : "volume",
							spec->from_snapshot ?: spec->from_volume);
		strv_append(&shortfalls, text);
	}
	if (made->capacity_bytes != 0 && made->capacity_bytes < spec->size_bytes) {
		g_autofree char *given = size_format(made->capacity_bytes);
		g_autofree char *asked = size_format(spec->size_bytes);
		g_autofree char *text = g_strdup_printf(
			"the plugin gave it %s, and %s was asked for", given, asked);
		strv_append(&shortfalls, text);
	}
	return shortfalls;
}

static bool was_never_made(const struct volume *volume, const struct volume_memory *memory)
{
	const struct call_report *report = memory->report;
	enum trace trace = creation_trace(volume, memory);
	if (report->refused)
		return proves_absence(report, trace);
	return volume->state == VOLUME_DELETING && trace != TRACE_UNCERTAIN &&
	       report->outcome != CSI_OUTCOME_NOT_SENT &&
	       memory->failed_searches + 1 >= MAX_SEARCHES;
}

static bool note_create(struct volume *volume, const struct volume_memory *memory,
			const struct volume_view *view)
{
	const struct call_report *report = memory->report;
	bool creating = volume->state == VOLUME_CREATING;
	if (volume->handle || !(creating || volume->state == VOLUME_DELETING))
		return false;

	if (!report->error && !view->handle_taken) {
		take_description(volume, &report->reply.volume);
		if (creating)
			become_ready(volume, view);
		return true;
	}
	/* What has another volume's handle is that volume, and not ours to delete. */
	volume->absent = !report->error || was_never_made(volume, memory);
	if (creating && (report->refused || !report->error)) {
		/* The memory does not outlive the term, and a failed volume may. */
		volume->custody.uncertain = true;
		fail(volume, report->error ?: "the plugin answered with another volume's handle");
		return true;
	}
	return volume->absent || trouble_note(&volume->trouble, report);
}

static bool note_validate(struct volume *volume, const struct call_report *report,
			  const struct volume_view *view)
{
	if (volume->state != VOLUME_VALIDATING)
		return false;

	if (!report->error || report->code == RPC_UNIMPLEMENTED)
		become_ready(volume, view);
	else if (report->refused || report->code == RPC_NOT_FOUND)
		fail(volume, report->error);
	else
		return trouble_note(&volume->trouble, report);
	return true;
}

static enum volume_write note_delete(struct volume *volume, const struct volume_memory *memory)
{
	const struct call_report *report = memory->report;
	if (volume->state != VOLUME_DELETING)
		return VOLUME_WRITE_NOTHING;
	/* CSI asks for OK here, but real drivers say NOT_FOUND to a repeat. */
	if (!report->error || report->code == RPC_NOT_FOUND)
		return VOLUME_WRITE_REMOVE;

	bool changed = trouble_note(&volume->trouble, report);
	/* It may be used again only if no earlier call can have destroyed it, or yet will. */
	if (report->refused && memory->deletion == TRACE_NONE && !volume->custody.uncertain) {
		volume->state = VOLUME_READY;
		schema_clear(&custody_schema, &volume->custody);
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

	if (volume->state == VOLUME_CREATING || volume->state == VOLUME_DELETING)
		changed |= custody_take(&volume->custody, view->leader);
	if (!volume->handle && volume->state == VOLUME_DELETING &&
	    (volume->absent || creation_trace(volume, memory) == TRACE_NONE))
		return VOLUME_WRITE_REMOVE;
	return changed ? VOLUME_WRITE_UPDATE : VOLUME_WRITE_NOTHING;
}
