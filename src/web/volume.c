/* The page of one volume. */
#include "web/data.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/snapshot.h"
#include "view/view.h"
#include "web/problems.h"
#include "web/rows.h"

static json_t *claim_rows(const struct reporter *reporter, const struct volume *volume)
{
	json_t *rows = json_array();
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims) {
		g_auto(GStrv) holders = reporter_claim_holders(reporter, volume, claim);
		const char *state = claim_is_owed_detach(claim)   ? "detach owed"
				    : claim->state == CLAIM_TAKEN ? "taken"
								  : "being released";
		json_array_append_new(
			rows, json_pack("{s:s,s:o,s:s,s:b,s:s}", "workload", claim->workload,
					"holders", json_from_strv(holders), "node", claim->node,
					"readOnly", claim->read_only, "state", state));
	}
	return rows;
}

static int newest_first(const void *a, const void *b)
{
	const struct snapshot *first = *(void *const *)a, *second = *(void *const *)b;
	return (first->created_ms < second->created_ms) - (first->created_ms > second->created_ms);
}

/* Also adds them to the `objects` whose events are the volume's history. */
static json_t *snapshot_rows(const struct catalog *catalog, const struct volume *volume,
			     GHashTable *objects)
{
	g_autofree char *prefix = g_strconcat(volume->namespace, "/", NULL);
	g_autofree const char **keys = table_keys(catalog->snapshots, prefix);
	g_autoptr(GPtrArray) snapshots = g_ptr_array_new();
	STRV_FOR_EACH(key, keys) {
		const struct snapshot *snapshot = table_get(catalog->snapshots, key);
		if (text_equal(snapshot->source.uid, volume->uid) && !snapshot->spec.holder) {
			g_ptr_array_add(snapshots, (void *)snapshot);
			g_hash_table_add(objects, g_strconcat("snapshot ", key, NULL));
		}
	}
	g_ptr_array_sort(snapshots, newest_first);

	json_t *rows = json_array();
	ARRAY_FOR_EACH(const struct snapshot, snapshot, snapshots)
		json_array_append_new(
			rows, json_pack("{s:s,s:s,s:I,s:o}", "name", snapshot->name, "state",
					snapshot_state_names[snapshot->state], "sizeBytes",
					(json_int_t)snapshot->size_bytes, "takenAt",
					view_time(snapshot->taken_ms ?: snapshot->created_ms)));
	return rows;
}

json_t *page_volume(const struct page_sources *sources, const char *key)
{
	const struct catalog *catalog = sources->reports.volumes->catalog;
	const struct volume *volume = catalog_volume(catalog, key);
	json_t *data = rows_heading(sources);
	g_autoptr(GHashTable) objects =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_hash_table_add(objects, g_strconcat("volume ", key, NULL));
	g_autoptr(Problems) problems = problems_new(sources);
	if (volume) {
		g_autoptr(Reporter) reporter = reporter_new(&sources->reports);
		struct volume_report report = reporter_read(reporter, key, NULL);
		problems_add_volume(problems, key, &report);
		json_t *row = rows_volume(reporter, &report);
		json_object_update_new(
			row,
			json_pack("{s:o,s:s,s:b,s:s*,s:o,s:o}", "createdAt",
				  view_time(volume->created_ms), "accessMode",
				  csi_access_mode_names[volume->spec.access_mode], "registered",
				  volume->registered, "host", volume->host, "claims",
				  rows_section(claim_rows(reporter, volume), NULL, PAGE_MAX_ROWS),
				  "snapshots",
				  rows_section(snapshot_rows(catalog, volume, objects), NULL,
					       PAGE_MAX_ROWS)));
		json_object_set_new(data, "volume", row);
	}
	json_object_set_new(data, "attention", problems_json(problems));
	json_object_set_new(data, "events",
			    rows_section(rows_events(sources, objects), NULL, PAGE_MAX_ROWS));
	return data;
}
