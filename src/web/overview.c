/* The first page. Every volume is judged, searched and sorted here, and only one page of them
 * becomes JSON, so a large catalog costs the browser nothing. */
#include "web/data.h"

#include "base/each.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "web/problems.h"
#include "web/rows.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The sort is stable, and starts from the order of the names. */
static int compare_reports(const void *a, const void *b, void *sort)
{
	const struct volume_report *first = a, *second = b;
	if (text_equal(sort, "name"))
		return 0;
	if (text_equal(sort, "full"))
		return COMPARE(space_percent(&second->space), space_percent(&first->space));
	if (text_equal(sort, "size"))
		return COMPARE(second->volume->capacity_bytes, first->volume->capacity_bytes);
	if (text_equal(sort, "copy"))
		return COMPARE(first->last_copy_ms, second->last_copy_ms);
	if (volume_health_is_bad(first->health) || volume_health_is_bad(second->health))
		return COMPARE(second->health, first->health);
	return COMPARE(first->health == VOLUME_HEALTH_IDLE, second->health == VOLUME_HEALTH_IDLE);
}

static bool is_found(const struct reporter *reporter, const char *key,
		     const struct volume_report *report, char *const *words)
{
	if (strv_length(words) == 0)
		return true;

	const struct volume *volume = report->volume;
	g_autoptr(GString) text = g_string_new(key);
	/* The words that the page shows for it. */
	g_string_append_printf(text, " %s %s %s %s%s%s%s%s", volume->spec.plugin,
			       volume->spec.class ?: "", volume_health_names[report->health],
			       volume_state_name(volume),
			       schema_list_length(volume->claims) ? " in use" : "",
			       volume->spec.protected ? " protected" : "",
			       volume->holder && !volume->filling ? " temporary" : "",
			       volume->replaced ? " replaced" : "");
	g_autofree const char **labels = strmap_keys(volume->spec.labels);
	STRV_FOR_EACH(label, labels)
		g_string_append_printf(text, " %s=%s", label,
				       strmap_get(volume->spec.labels, label));
	g_auto(GStrv) holders = reporter_holders(reporter, volume);
	STRV_FOR_EACH(holder, holders)
		g_string_append_printf(text, " %s", holder);
	return rows_text_has(text->str, words);
}

/* The worst first, since only so many are listed. */
static void add_problems(struct problems *problems, GArray *troubled)
{
	g_array_sort_with_data(troubled, compare_reports, NULL);
	for (guint i = 0; i < troubled->len; i++) {
		const struct volume_report *report =
			&g_array_index(troubled, struct volume_report, i);
		g_autofree char *key = name_join(report->volume->namespace, report->volume->name);
		problems_add_volume(problems, key, report);
	}
}

static json_t *volumes_section(const struct page_sources *sources, const struct page_query *query,
			       char *const *words, struct problems *problems)
{
	g_autoptr(Reporter) reporter = reporter_new(&sources->reports);
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct volume_report));
	g_autofree const char **keys = table_keys(sources->reports.volumes->catalog->volumes, "");
	g_autoptr(GArray) troubled = g_array_new(false, false, sizeof(struct volume_report));
	int total = 0, in_use = 0, copied = 0, elsewhere = 0;
	STRV_FOR_EACH(key, keys) {
		struct volume_report report = reporter_read(reporter, key, NULL);
		total++;
		in_use += schema_list_length(report.volume->claims) > 0;
		copied += report.last_copy_ms != 0;
		elsewhere += report.health == VOLUME_HEALTH_UNKNOWN;
		if (problems_concern(&report))
			g_array_append_val(troubled, report);
		if (is_found(reporter, key, &report, words))
			g_array_append_val(found, report);
	}
	add_problems(problems, troubled);
	g_array_sort_with_data(found, compare_reports, (void *)query->sort);

	guint pages = MAX(1, (found->len + PAGE_VOLUMES - 1) / PAGE_VOLUMES);
	guint page = MIN(query->page, pages);
	json_t *rows = json_array();
	for (guint i = (page - 1) * PAGE_VOLUMES; i < MIN(page * PAGE_VOLUMES, found->len); i++)
		json_array_append_new(
			rows,
			rows_volume(reporter, &g_array_index(found, struct volume_report, i)));
	return json_pack("{s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:o}", "total", total, "elsewhere",
			 elsewhere, "matched", (int)found->len, "inUse", in_use, "copied", copied,
			 "page", (int)page, "pages", (int)pages, "rows", rows);
}

json_t *page_overview(const struct page_sources *sources, const struct page_query *query)
{
	g_auto(GStrv) words = rows_words(query->search);
	g_autoptr(Problems) problems = problems_new(sources);
	json_t *nodes = rows_nodes(sources), *plugins = rows_plugins(sources);
	json_t *devices = rows_devices(sources);
	problems_add_host(problems, nodes, plugins);
	json_t *volumes = volumes_section(sources, query, words, problems);
	problems_add_rest(problems, devices);

	json_t *data = rows_heading(sources);
	json_object_update_new(
		data, json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "attention",
				problems_json(problems), "volumes", volumes, "schedules",
				rows_section(rows_schedules(sources), words, PAGE_MAX_ROWS),
				"plugins", rows_section(plugins, words, PAGE_MAX_ROWS), "devices",
				rows_section(devices, words, PAGE_MAX_ROWS), "nodes",
				rows_section(nodes, words, PAGE_MAX_ROWS), "events",
				rows_section(rows_events(sources, NULL), words, PAGE_EVENTS)));
	return data;
}
