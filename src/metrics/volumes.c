#include "metrics/volumes.h"

#include "base/each.h"
#include "metrics/exposition.h"
#include "mount/watch/usage.h"

/* In place of a figure that is not known. */
#define NONE (-1)

enum figure {
	CAPACITY,
	PENDING_SIZE,
	BYTES_TOTAL,
	BYTES_USED,
	BYTES_AVAILABLE,
	PERCENT_USED,
	INODES_TOTAL,
	INODES_USED,
	LAST_KNOWN_USED,
	LAST_USED,
	LAST_COPY,
	ABNORMAL,
	INFO,
	HOLDER,
	FIGURE_COUNT,
};

static const char *const figures[][2] = {
	[CAPACITY] = {"berth_volume_capacity_bytes", "The size that a volume was given."},
	[PENDING_SIZE] = {"berth_volume_pending_size_bytes",
			  "The size that an unfinished expansion is to give it."},
	[BYTES_TOTAL] = {"berth_volume_size_bytes", "The size of a volume that is mounted here."},
	[BYTES_USED] = {"berth_volume_used_bytes", "How much of it is used."},
	[BYTES_AVAILABLE] = {"berth_volume_available_bytes", "How much of it is available."},
	[PERCENT_USED] = {"berth_volume_used_percent", "How full it is, as df counts."},
	[INODES_TOTAL] = {"berth_volume_inodes", "How many inodes it has."},
	[INODES_USED] = {"berth_volume_used_inodes", "How many of them are used."},
	[LAST_KNOWN_USED] = {"berth_volume_last_known_used_bytes",
			     "What a volume held when it was last measured, if it cannot be now."},
	[LAST_USED] = {"berth_volume_last_used_timestamp_seconds",
		       "When a volume that nobody has was last released."},
	[LAST_COPY] = {"berth_volume_last_copy_timestamp_seconds",
		       "The instant that its newest snapshot or backup shows."},
	[ABNORMAL] =
		{"berth_volume_abnormal",
		 "1 if it is unreachable, stalled or failed, or its plugin calls it abnormal."},
	[INFO] = {"berth_volume_info",
		  "Its plugin, class and health, and what its figures are of."},
	[HOLDER] = {"berth_volume_holder", "Who has it, as people know them."},
};

/* All the samples of a metric must be together, so each is gathered in a section of its own. */
static void add(GString **sections, enum figure figure, const char *labels, int64_t value)
{
	if (value != NONE)
		exposition_sample(sections[figure], figures[figure][0], labels, value);
}

static void add_figures(GString **sections, const char *labels, const struct volume_report *report,
			const struct measurement *measured)
{
	const struct volume *volume = report->volume;
	const struct space *space = &report->space;
	add(sections, CAPACITY, labels, volume->capacity_bytes ?: NONE);
	add(sections, PENDING_SIZE, labels, report->pending_bytes ?: NONE);
	add(sections, LAST_COPY, labels, report->last_copy_ms / 1000 ?: NONE);
	if (measured && !measured->error)
		add(sections, BYTES_TOTAL, labels, measured->stats.bytes.total ?: NONE);
	if (measured && !measured->error && measured->stats.inodes.total > 0) {
		add(sections, INODES_TOTAL, labels, measured->stats.inodes.total);
		add(sections, INODES_USED, labels, measured->stats.inodes.used);
	}
	if (space->measured_ms && space->is_current) {
		add(sections, BYTES_USED, labels, space->used_bytes);
		add(sections, BYTES_AVAILABLE, labels, space->available_bytes);
		add(sections, PERCENT_USED, labels, space->used_percent);
	} else if (space->measured_ms) {
		add(sections, LAST_KNOWN_USED, labels, space->used_bytes);
	}
	if (volume->last_use && schema_list_length(volume->claims) == 0)
		add(sections, LAST_USED, labels, volume->last_use->ended_ms / 1000);
	if (report->health != VOLUME_HEALTH_IDLE && report->health != VOLUME_HEALTH_UNKNOWN)
		add(sections, ABNORMAL, labels, report->health >= VOLUME_HEALTH_ABNORMAL);
}

static void add_names(GString **sections, const struct reporter *reporter,
		      const struct volume_report *report)
{
	const struct volume *volume = report->volume;
	g_autofree char *info = exposition_labels(
		"namespace", volume->namespace, "volume", volume->name, "plugin",
		volume->spec.plugin, "class", volume->spec.class ?: "", "health",
		volume_health_names[report->health], "scope",
		report->space.measured_ms ? space_scope_names[report->space.scope] : "", NULL);
	add(sections, INFO, info, 1);

	g_auto(GStrv) holders = reporter_holders(reporter, volume);
	for (size_t i = 0; holders && holders[i] && i < METRICS_MAX_HOLDERS; i++) {
		size_t first = 0;
		while (!g_str_equal(holders[first], holders[i]))
			first++;
		g_autofree char *labels =
			exposition_labels("namespace", volume->namespace, "volume", volume->name,
					  "holder", holders[i], NULL);
		add(sections, HOLDER, labels, first == i ? 1 : NONE);
	}
}

void volume_metrics_print(const struct report_sources *sources, GString *page)
{
	GString *sections[FIGURE_COUNT];
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
		sections[figure] = g_string_new(NULL);

	g_autoptr(Reporter) reporter = reporter_new(sources);
	g_autofree const char **keys = table_keys(sources->volumes->catalog->volumes, "");
	STRV_FOR_EACH(key, keys) {
		struct volume_report report = reporter_read(reporter, key, NULL);
		const struct volume *volume = report.volume;
		/* Each temporary volume has a new name, which would be new series. */
		if (volume->holder)
			continue;
		g_autofree char *labels = exposition_labels("namespace", volume->namespace,
							    "volume", volume->name, NULL);
		add_figures(sections, labels, &report, usage_of(sources->mounter, volume));
		add_names(sections, reporter, &report);
	}

	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		exposition_heading(page, figures[figure][0], "gauge", figures[figure][1]);
		g_string_append(page, sections[figure]->str);
		g_string_free(sections[figure], true);
	}
}
