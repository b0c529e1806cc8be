#include "alerts/watch.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/clock.h"
#include "request/measure.h"
#include "view/view.h"

struct watch {
	struct report_sources sources;
	struct daemon_context *context;
	struct timer *round;
	int64_t next_measuring_ms;
	struct operation *measuring; /* or NULL */
	GHashTable *stalls;          /* a set of "kind object": those that have been told */
	GHashTable *volumes;         /* from a key to the reason of its last warning */
	unsigned int news;           /* in this round */
};

static void note_stall(const struct work_report *report, void *data)
{
	if (!report->stalled || clock_now_ms() - report->since_ms < WORK_STALL_MS)
		return;

	g_autofree char *step = work_report_describe(report);
	g_autofree char *shown = view_without_log(step ?: "its turn");
	/* People know a mount as its volume, and find the event in that one's history. */
	const char *kind = g_str_equal(report->kind, "mount") ? "volume" : report->kind;
	g_autofree char *id = g_strjoin(" ", kind, report->object, NULL);
	strmap_set(data, id, shown);
}

static void tell_of_stall(struct watch *watch, const char *id, const char *step)
{
	g_auto(GStrv) words = g_strsplit(id, " ", 2);
	const char *kind = g_intern_string(words[0]);
	watch->news++;
	if (step) {
		events_warn(watch->context->events, kind, words[1], "stalled", "waiting for %s",
			    step);
		g_hash_table_add(watch->stalls, g_strdup(id));
	} else {
		events_note(watch->context->events, kind, words[1], "settled",
			    "it is no longer stalled");
		g_hash_table_remove(watch->stalls, id);
	}
}

static void check_stalls(struct watch *watch)
{
	g_autoptr(GHashTable) now = NULL;
	workboard_report(watch->context->board, note_stall, &now);
	g_autofree const char **ids = strmap_keys(now), **told = strmap_keys(watch->stalls);
	STRV_FOR_EACH(id, ids)
		if (watch->news < WATCH_MAX_NEWS_PER_ROUND &&
		    !g_hash_table_contains(watch->stalls, id))
			tell_of_stall(watch, id, strmap_get(now, id));
	STRV_FOR_EACH(id, told)
		if (watch->news < WATCH_MAX_NEWS_PER_ROUND && !strmap_get(now, id))
			tell_of_stall(watch, id, NULL);
}

/* The reason of the warning that a volume deserves, or NULL. `last` is the one that it has had. */
static const char *reason_for(const struct volume_report *report, const char *last)
{
	int percent = space_percent(&report->space);
	if (report->health == VOLUME_HEALTH_ABNORMAL)
		return "abnormal";
	/* No news, or news that is told as a stall. A volume that nobody has does count, since a
	 * program that runs out of room often ends before the next measurement. */
	if (report->health > VOLUME_HEALTH_ABNORMAL || percent < 0 || report->space.is_outdated)
		return report->health == VOLUME_HEALTH_OK && text_equal(last, "abnormal") ? NULL
											  : last;
	if (percent >= SPACE_FULL_PERCENT - (text_equal(last, "full") ? WATCH_RELIEF_PERCENT : 0))
		return "full";
	return percent >= SPACE_NEARLY_FULL_PERCENT - (last ? WATCH_RELIEF_PERCENT : 0)
		       ? "nearly-full"
		       : NULL;
}

static gboolean is_gone(void *key, void *reason, void *catalog)
{
	return !catalog_volume(catalog, key);
}

static void check_volumes(const struct operation_result *result, const GError *error, void *data)
{
	struct watch *watch = data;
	struct catalog *catalog = watch->sources.volumes->catalog;
	watch->measuring = NULL;
	g_hash_table_foreach_remove(watch->volumes, is_gone, catalog);

	g_autoptr(Reporter) reporter = reporter_new(&watch->sources);
	g_autofree const char **keys = table_keys(catalog->volumes, "");
	unsigned int news = 0;
	STRV_FOR_EACH(key, keys) {
		struct volume_report report = reporter_read(reporter, key, NULL);
		const char *last = g_hash_table_lookup(watch->volumes, key);
		const char *reason = reason_for(&report, last);
		if (text_equal(reason, last) || news++ >= WATCH_MAX_NEWS_PER_ROUND)
			continue;

		g_autofree char *space = space_describe(&report.space);
		if (reason)
			events_warn(watch->context->events, "volume", key, reason, "%s",
				    report.why ?: space);
		else
			events_note(watch->context->events, "volume", key, "recovered",
				    "it is no longer %s", last);
		g_hash_table_insert(watch->volumes, g_strdup(key), (char *)reason);
	}
}

static void run_round(void *data)
{
	struct watch *watch = data;
	timer_start(watch->round, WATCH_STALLS_EVERY_MS);
	watch->news = 0;
	check_stalls(watch);
	if (watch->measuring || clock_now_ms() < watch->next_measuring_ms)
		return;

	watch->next_measuring_ms = clock_now_ms() + WATCH_VOLUMES_EVERY_MS;
	watch->measuring =
		request_measure(watch->sources.volumes, watch->sources.mounter, "", false);
	operation_on_done(watch->measuring, check_volumes, watch);
}

struct watch *watch_new(const struct report_sources *sources)
{
	struct daemon_context *context = sources->volumes->catalog->context;
	struct watch *watch = g_new(struct watch, 1);
	*watch = (struct watch){
		*sources,
		context,
		timer_new(context->loop, run_round, watch),
		.stalls = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.volumes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	timer_start(watch->round, WATCH_STALLS_EVERY_MS);
	return watch;
}

void watch_stop(struct watch *watch)
{
	timer_stop(watch->round);
	if (watch->measuring)
		operation_cancel(g_steal_pointer(&watch->measuring));
}

void watch_free(struct watch *watch)
{
	g_hash_table_unref(watch->volumes);
	g_hash_table_unref(watch->stalls);
	timer_free(watch->round);
	g_free(watch);
}
