#include "web/rows.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "os/clock.h"
#include "view/event.h"
#include "view/node.h"
#include "view/schedule.h"
#include "view/view.h"

#define ROW_MAX_HOLDERS 5

json_t *rows_heading(const struct page_sources *sources)
{
	const struct catalog *catalog = sources->reports.volumes->catalog;
	return json_pack("{s:o,s:s,s:o,s:b,s:b}", "node", json_text(catalog->context->node),
			 "version", BERTH_VERSION, "time", view_time(clock_wall_ms()), "clustered",
			 cluster_is_shared(catalog->cluster), "catalogKnown",
			 catalog_can_be_read(catalog, NULL));
}

json_t *rows_pick(const json_t *from, const char *const *members)
{
	json_t *row = json_object();
	STRV_FOR_EACH(member, members)
		if (json_object_get(from, member))
			json_object_set(row, member, json_object_get(from, member));
	return row;
}

char **rows_words(const char *search)
{
	g_autofree char *folded = g_utf8_casefold(search, -1);
	return g_strsplit(g_strstrip(folded), " ", 0);
}

bool rows_text_has(const char *text, char *const *words)
{
	g_autofree char *folded = g_utf8_casefold(text, -1);
	STRV_FOR_EACH(word, words)
		if (!strstr(folded, word))
			return false;
	return true;
}

static void append_strings(GString *text, const json_t *json)
{
	size_t index;
	const char *key;
	json_t *item;
	if (json_is_string(json))
		g_string_append_printf(text, "%s ", json_string_value(json));
	json_array_foreach(json, index, item)
		append_strings(text, item);
	json_object_foreach((json_t *)json, key, item)
		if (!g_str_equal(key, "time") && !g_str_has_suffix(key, "At"))
			append_strings(text, item);
}

json_t *rows_section(json_t *rows, char *const *words, size_t most)
{
	json_auto_t *all = rows;
	json_t *shown = json_array(), *row;
	size_t index, matched = 0;
	json_array_foreach(all, index, row) {
		g_autoptr(GString) text = g_string_new(NULL);
		if (strv_length(words) > 0)
			append_strings(text, row);
		if (rows_text_has(text->str, words) && matched++ < most)
			json_array_append(shown, row);
	}
	return json_pack("{s:I,s:I,s:o}", "total", (json_int_t)index, "matched",
			 (json_int_t)matched, "rows", shown);
}

json_t *rows_volume(const struct reporter *reporter, const struct volume_report *report)
{
	const struct volume *volume = report->volume;
	json_t *row =
		json_pack("{s:s,s:s,s:s,s:s*,s:s,s:I,s:I,s:o,s:b,s:b,s:b,s:b}", "namespace",
			  volume->namespace, "name", volume->name, "plugin", volume->spec.plugin,
			  "class", volume->spec.class, "state", volume_state_name(volume),
			  "capacityBytes", (json_int_t)volume->capacity_bytes, "pendingBytes",
			  (json_int_t)report->pending_bytes, "labels",
			  json_from_strmap(volume->spec.labels), "protected",
			  volume->spec.protected, "temporary", volume->holder && !volume->filling,
			  "replaced", volume->replaced, "block", volume->spec.block);
	view_add_report(row, reporter, report);
	if (report->measure_error)
		json_object_set_new(row, "measureError", json_text(report->measure_error));

	json_t *holders = json_object_get(row, "usedBy");
	json_object_set_new(row, "holderCount", json_integer((json_int_t)json_array_size(holders)));
	while (json_array_size(holders) > ROW_MAX_HOLDERS)
		json_array_remove(holders, json_array_size(holders) - 1);
	return row;
}

json_t *rows_events(const struct page_sources *sources, GHashTable *objects)
{
	json_t *rows = json_array();
	const GQueue *history = events_history(sources->reports.volumes->catalog->context->events);
	for (const GList *link = history->tail; link; link = link->prev) {
		const struct event_entry *event = link->data;
		g_autofree char *object = g_strjoin(" ", event->kind, event->object, NULL);
		if (!objects || g_hash_table_contains(objects, object))
			json_array_append_new(rows, view_event(event));
	}
	return rows;
}

json_t *rows_plugins(const struct page_sources *sources)
{
	json_t *rows = json_array();
	g_autofree const char **names = registry_names(sources->registry);
	STRV_FOR_EACH(name, names) {
		g_auto(GStrv) types = NULL;
		g_autoptr(GError) absence = NULL;
		for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++) {
			if (!registry_has(sources->registry, type, name))
				continue;
			strv_append(&types, plugin_type_names[type]);
			registry_serving(sources->registry, type, name, absence ? NULL : &absence);
		}
		/* Settings alone, for a plugin that has yet to come. */
		if (!types)
			continue;
		g_autofree char *why = absence ? view_without_log(absence->message) : NULL;
		json_array_append_new(rows, json_pack("{s:s,s:o,s:b,s:o*}", "name", name, "types",
						      json_from_strv(types), "healthy", !absence,
						      "message", json_text(why)));
	}
	return rows;
}

json_t *rows_devices(const struct page_sources *sources)
{
	json_auto_t *devices = device_manager_list_devices(sources->devices);
	json_t *rows = json_array(), *device;
	size_t index;
	json_array_foreach(devices, index, device)
		json_array_append_new(rows, ROWS_PICK(device, "name", "driver", "pool", "health",
						      "message", "workloads"));
	return rows;
}

json_t *rows_nodes(const struct page_sources *sources)
{
	json_auto_t *nodes = view_nodes(sources->reports.volumes->catalog);
	json_t *rows = json_array(), *node;
	size_t index;
	json_array_foreach(nodes, index, node)
		json_array_append_new(rows, ROWS_PICK(node, "name", "state", "claims", "leads"));
	return rows;
}

json_t *rows_schedules(const struct page_sources *sources)
{
	json_t *rows = json_array();
	g_autofree const char **keys = table_keys(sources->reports.volumes->catalog->schedules, "");
	STRV_FOR_EACH(key, keys) {
		json_auto_t *schedule = view_schedule(sources->scheduler, key, SCHEDULE_BRIEF);
		json_t *row = ROWS_PICK(schedule, "namespace", "name", "selector", "every", "at",
					"keep", "state", "nextRunAt", "lastCopyAt", "volumeCount");
		json_object_set_new(row, "offHost",
				    json_boolean(json_object_get(schedule, "restic")));
		json_array_append_new(rows, row);
	}
	return rows;
}
