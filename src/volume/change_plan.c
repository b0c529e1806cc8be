/* The leader's rules for expanding and modifying a volume. The node's half of an expansion is in
 * mount/expansion_plan.c. */
#include "volume/plan.h"

#include "base/strmap.h"
#include "base/text.h"
#include "catalog/expansion.h"

static void refuse_expansion(struct expansion *expansion, const char *why)
{
	expansion->controller_due = false;
	text_set(&expansion->last_failure.error, why);
	expansion->last_failure.refused = true;
}

/* Some drivers ask for the node's part only in the reply that grew the volume. So if an earlier
 * reply may have been lost, the nodes make their call whatever this one says. Beside a host of
 * 0.1.0 the record cannot tell. */
static bool may_have_lost_reply(const struct expansion *expansion, const struct volume_view *view)
{
	return expansion->leader_term.uncertain || view->mixed_releases;
}

static bool note_expand(struct volume *volume, const struct volume_memory *memory,
			const struct volume_view *view)
{
	const struct call_report *report = memory->report;
	struct expansion *expansion = &volume->expansion;
	/* The user may have asked for another size while the call was in flight. */
	bool current = expansion->controller_due && expansion->size_bytes == memory->asked_bytes;
	if (report->error && current && report->refused)
		refuse_expansion(expansion, report->error);
	if (report->error) {
		bool raises_doubt = !report->refused && !may_have_lost_reply(expansion, view);
		expansion->leader_term.uncertain |= raises_doubt;
		return (current &&
			(report->refused || last_failure_note(&expansion->last_failure, report))) ||
		       raises_doubt;
	}

	int64_t capacity_bytes = report->reply.capacity_bytes ?: memory->asked_bytes;
	if (capacity_bytes <= volume->capacity_bytes && !current)
		return false;
	volume->capacity_bytes = MAX(volume->capacity_bytes, capacity_bytes);
	if (report->reply.node_expansion_required || may_have_lost_reply(expansion, view))
		expansion_hand_to_nodes(volume, volume->capacity_bytes);
	schema_clear(&leader_term_schema, &expansion->leader_term);
	if (current && capacity_bytes < memory->asked_bytes)
		refuse_expansion(expansion, "ControllerExpandVolume succeeded, but with less than "
					    "the size that was asked for");
	else if (current)
		expansion->controller_due = false;
	if (current && !expansion->last_failure.refused)
		schema_clear(&last_failure_schema, &expansion->last_failure);
	return true;
}

/* Takes in what only the leader knows: what its controller can do. */
static bool route_expansion(struct volume *volume, const struct volume_view *view)
{
	const struct csi_info *controller = view->controller;
	struct expansion *expansion = &volume->expansion;
	if (!expansion->controller_due || !controller)
		return false;

	if (csi_controller_can(controller, CSI_CONTROLLER_CAN_EXPAND)) {
		bool was_offline = expansion->offline;
		expansion->offline = controller->expansion == CSI_EXPANSION_OFFLINE;
		bool taken = !view->mixed_releases &&
			     leader_term_take(&expansion->leader_term, view->leader);
		return taken || expansion->offline != was_offline;
	}
	expansion->controller_due = false;
	if (controller->expansion == CSI_EXPANSION_UNKNOWN)
		refuse_expansion(expansion, "the plugin cannot expand volumes");
	else
		expansion_hand_to_nodes(volume, expansion->size_bytes);
	return true;
}

static bool note_modify(struct volume *volume, const struct volume_memory *memory)
{
	const struct call_report *report = memory->report;
	struct modification *modification = &volume->modification;
	if (!modification->parameters)
		return false;

	bool current = strmap_equal(modification->parameters, memory->asked_parameters);
	if (current && (!report->error || report->refused))
		g_clear_pointer(&modification->parameters, strmap_free);
	if (report->error)
		return current &&
		       (last_failure_note(&modification->last_failure, report) || report->refused);

	strmap_set_all(&volume->spec.mutable_parameters, memory->asked_parameters);
	schema_clear(&last_failure_schema, &modification->last_failure);
	return true;
}

bool change_plan_write(struct volume *volume, const struct volume_memory *memory,
		       const struct volume_view *view)
{
	const struct call_report *report = memory->report;
	bool changed = false;
	if (report && report->method == CSI_CONTROLLER_EXPAND_VOLUME)
		changed = note_expand(volume, memory, view);
	if (report && report->method == CSI_CONTROLLER_MODIFY_VOLUME)
		changed = note_modify(volume, memory);
	return route_expansion(volume, view) || changed;
}

bool change_plan_call(const struct volume *volume, enum csi_method method)
{
	/* A volume that was made too small is grown before it is ready. */
	if (volume->state != VOLUME_READY && volume->state != VOLUME_CREATING)
		return false;
	if (method == CSI_CONTROLLER_MODIFY_VOLUME)
		return volume->modification.parameters;
	return volume->expansion.controller_due &&
	       (!volume->expansion.offline || expansion_has_volume(volume));
}
