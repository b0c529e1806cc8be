#include "view/report.h"

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/expansion.h"
#include "catalog/schedule.h"
#include "catalog/snapshot.h"
#include "engine/shares.h"
#include "mount/watch/usage.h"
#include "view/node.h"
#include "view/view.h"

const char *const volume_health_names[] = {"ok",      "idle",        "unknown", "full", "abnormal",
					   "stalled", "unreachable", "failed",  NULL};

struct reporter {
	struct report_sources sources;
	const struct catalog *catalog;
	GHashTable *stalls;     /* from a volume's key to a description */
	GHashTable *snapshots;  /* from a volume's UID to its newest */
	GHashTable *lost_nodes; /* a set */
	GPtrArray *texts;       /* that reports borrow */
};

static int64_t snapshot_instant_ms(const struct snapshot *snapshot)
{
	return snapshot ? snapshot->taken_ms ?: snapshot->created_ms : 0;
}

static void note_snapshot(const char *key, const void *record, void *newest)
{
	const struct snapshot *snapshot = record;
	const char *uid = snapshot->source.uid;
	if (uid && snapshot->state == SNAPSHOT_READY && !snapshot->spec.holder &&
	    snapshot_instant_ms(snapshot) > snapshot_instant_ms(g_hash_table_lookup(newest, uid)))
		g_hash_table_insert(newest, (char *)uid, (void *)snapshot);
}

static void note_stall(const struct work_report *report, void *stalls)
{
	if (!report->stalled ||
	    !(g_str_equal(report->kind, "mount") || g_str_equal(report->kind, "volume")))
		return;
	g_autofree char *step = work_report_describe(report);
	g_hash_table_insert(stalls, (char *)report->object,
			    g_strconcat("waiting for ", step ?: "its turn", NULL));
}

struct reporter *reporter_new(const struct report_sources *sources)
{
	struct reporter *reporter = g_new(struct reporter, 1);
	*reporter = (struct reporter){
		*sources,
		sources->volumes->catalog,
		.stalls = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
		.snapshots = g_hash_table_new(g_str_hash, g_str_equal),
		.lost_nodes = view_lost_nodes(sources->volumes->catalog),
		.texts = g_ptr_array_new_with_free_func(g_free),
	};
	workboard_report(reporter->catalog->context->board, note_stall, reporter->stalls);
	table_each(reporter->catalog->snapshots, note_snapshot, reporter->snapshots);
	return reporter;
}

void reporter_free(struct reporter *reporter)
{
	g_ptr_array_unref(reporter->texts);
	g_hash_table_unref(reporter->lost_nodes);
	g_hash_table_unref(reporter->snapshots);
	g_hash_table_unref(reporter->stalls);
	g_free(reporter);
}

static const char *keep_text(struct reporter *reporter, char *text)
{
	g_ptr_array_add(reporter->texts, text);
	return text;
}

static struct space find_space(const struct reporter *reporter, const struct volume *volume,
			       const struct measurement *measured, bool grows)
{
	const struct last_use *last = volume->last_use;
	bool is_of_this_use = measured && measured->stats.bytes.total > 0;
	struct space_facts facts = {0};
	if (is_of_this_use)
		facts = (struct space_facts){measured->wall_ms, measured->stats.bytes,
					     measured->stats.inodes, measured->own_filesystem};
	else if (last)
		facts = (struct space_facts){
			last->measured_ms,
			{last->total_bytes, last->used_bytes, last->available_bytes},
			{last->total_inodes, last->used_inodes, last->available_inodes},
			last->own_filesystem};
	facts.built_in =
		facts.measured_ms && registry_has_driver(reporter->sources.volumes->registry,
							 volume->spec.plugin, LOCAL_PLUGIN_NAME);
	struct space space = space_of(volume, &facts);
	space.is_current = is_of_this_use && !measured->error;
	/* What was full at its last use still is, unless somebody has had it since, others share
	 * its room, or it is to grow. One that is kept from a move has often been left for being
	 * full. */
	space.is_outdated =
		!is_of_this_use && (schema_list_length(volume->claims) > 0 ||
				    space.scope != SPACE_OF_VOLUME || grows || volume->replaced);
	return space;
}

static const char *find_lost_node(struct reporter *reporter, const struct volume *volume)
{
	const char *lost = volume->host && g_hash_table_contains(reporter->lost_nodes, volume->host)
				   ? volume->host
				   : NULL;
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		if (g_hash_table_contains(reporter->lost_nodes, claim->node))
			lost = claim->node;
	return lost ? keep_text(reporter, g_strdup_printf("node %s has it, and is lost", lost))
		    : NULL;
}

/* The record tells of the stalls of other nodes. */
static const char *find_stall(const struct reporter *reporter, const char *key,
			      const struct volume *volume)
{
	const char *stall = g_hash_table_lookup(reporter->stalls, key);
	if (stall)
		return stall;
	ARRAY_FOR_EACH(const struct attachment, attachment, volume->attachments)
		if (attachment->last_failure.failures >= FAILURES_PERSISTENT)
			return attachment->last_failure.error;
	return volume->state != VOLUME_READY && volume->last_failure.failures >= FAILURES_PERSISTENT
		       ? volume->last_failure.error
		       : NULL;
}

static enum volume_health judge(struct reporter *reporter, const char *key,
				const struct csi_condition *condition, struct volume_report *report)
{
	const struct volume *volume = report->volume;
	if (volume->state == VOLUME_FAILED) {
		report->why = volume->last_failure.error ?: "its plugin refused it";
		return VOLUME_HEALTH_FAILED;
	}
	if ((report->why = usage_unhealthy_reason(reporter->sources.mounter, volume)
				   ?: find_lost_node(reporter, volume)))
		return VOLUME_HEALTH_UNREACHABLE;
	if ((report->why = find_stall(reporter, key, volume)))
		return VOLUME_HEALTH_STALLED;
	if (condition && condition->abnormal) {
		report->why = condition->message ?: "its driver does not say why";
		return VOLUME_HEALTH_ABNORMAL;
	}
	if (space_is_over(&report->space, SPACE_FULL_PERCENT)) {
		report->why = keep_text(reporter, space_describe(&report->space));
		return VOLUME_HEALTH_FULL;
	}
	if (volume_claim_on(volume, reporter->catalog->context->node, CLAIM_ANY_STATE))
		return VOLUME_HEALTH_OK;
	return schema_list_length(volume->claims) ? VOLUME_HEALTH_UNKNOWN : VOLUME_HEALTH_IDLE;
}

struct volume_report reporter_read(struct reporter *reporter, const char *key,
				   const struct csi_condition *condition)
{
	const struct volume *volume = catalog_volume(reporter->catalog, key);
	const struct measurement *measured = usage_of(reporter->sources.mounter, volume);
	const struct expansion *expansion = &volume->expansion;
	bool grows =
		expansion->controller_due || expansion->node_due || expansion_awaited_node(volume);
	int64_t snapshot_ms =
		snapshot_instant_ms(g_hash_table_lookup(reporter->snapshots, volume->uid));
	int64_t scheduled_ms = schedule_last_copy_ms(reporter->catalog, volume);
	struct volume_report report = {
		volume,
		.space = find_space(reporter, volume, measured, grows),
		.measure_error = measured ? measured->error : NULL,
		.pending_bytes = grows ? expansion->size_bytes : 0,
		.last_copy_ms = MAX(snapshot_ms, scheduled_ms),
	};
	/* Of two opinions, the worse counts. */
	if (measured && !(condition && condition->abnormal))
		condition = &measured->stats.condition;
	report.health = judge(reporter, key, condition, &report);
	return report;
}

static void add_holders(const struct reporter *reporter, const struct volume *volume,
			const struct claim *claim, GPtrArray *names)
{
	bool is_here = g_str_equal(claim->node, reporter->catalog->context->node);
	g_autofree char *key = name_join(volume->namespace, claim->workload);
	g_auto(GStrv) containers =
		is_here ? shares_containers(reporter->sources.shares, key) : NULL;
	STRV_FOR_EACH(container, containers)
		g_ptr_array_add(names, g_strconcat("container ", container, NULL));
	if (strv_length(containers) > 0)
		return;

	const struct workload_record *workload =
		is_here ? workloads_get(reporter->sources.workloads, key) : NULL;
	const char *name = claim->holder ?: workload ? workload->known_as : NULL;
	g_ptr_array_add(names, g_strconcat(name ?: claim->workload, is_here ? NULL : " on ",
					   claim->node, NULL));
}

char **reporter_holders(const struct reporter *reporter, const struct volume *volume)
{
	if (schema_list_length(volume->claims) == 0)
		return NULL;

	GPtrArray *names = g_ptr_array_new();
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		if (!claim_is_owed_detach(claim))
			add_holders(reporter, volume, claim, names);
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(names, false);
}

char **reporter_claim_holders(const struct reporter *reporter, const struct volume *volume,
			      const struct claim *claim)
{
	GPtrArray *names = g_ptr_array_new();
	add_holders(reporter, volume, claim, names);
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(names, false);
}

static json_t *space_json(const struct space *space)
{
	if (!space->measured_ms)
		return NULL;
	return json_pack("{s:s,s:I,s:I,s:I,s:i,s:o*,s:o,s:b,s:b}", "scope",
			 space_scope_names[space->scope], "totalBytes",
			 (json_int_t)space->total_bytes, "usedBytes", (json_int_t)space->used_bytes,
			 "availableBytes", (json_int_t)space->available_bytes, "usedPercent",
			 space->used_percent, "inodesPercent",
			 space->inodes_percent < 0 ? NULL : json_integer(space->inodes_percent),
			 "measuredAt", view_time(space->measured_ms), "current", space->is_current,
			 "outdated", space->is_outdated);
}

void view_add_report(json_t *json, const struct reporter *reporter,
		     const struct volume_report *report)
{
	const struct last_use *last = report->volume->last_use;
	g_auto(GStrv) holders = reporter_holders(reporter, report->volume);
	json_t *last_use = last ? json_pack("{s:o,s:o*}", "endedAt", view_time(last->ended_ms),
					    "holder", json_text(last->holder))
				: NULL;
	json_object_update_new(
		json,
		json_pack("{s:{s:s,s:o*},s:o*,s:o,s:o*,s:o*}", "health", "state",
			  volume_health_names[report->health], "message", json_text(report->why),
			  "space", space_json(&report->space), "usedBy", json_from_strv(holders),
			  "lastUse", last_use, "lastCopyAt",
			  report->last_copy_ms ? view_time(report->last_copy_ms) : NULL));
}
