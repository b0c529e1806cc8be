/* A volume is due once one of the schedule's times has passed since its last attempt began. So any
 * number of missed times make one run, and a clock that is set back repeats none. An attempt that
 * lies more than an interval in the future was made under a wrong clock, and is not waited for. */
#include "schedule/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/labels.h"
#include "base/name.h"
#include "base/text.h"

#define HOUR_MS (3600 * INT64_C(1000))
#define DAY_MS (24 * HOUR_MS)
/* By which the clocks of two hosts may differ. */
#define SKEW_MS 60000

/* Since midnight, or -1. */
static int64_t parse_time_of_day(const char *text)
{
	if (!g_regex_match_simple("^([01]?[0-9]|2[0-3]):[0-5][0-9]\\z", text, G_REGEX_RAW, 0))
		return -1;
	return (strtol(text, NULL, 10) * 60 + strtol(strchr(text, ':') + 1, NULL, 10)) * 60000;
}

/* GLib would also take the path of any file. */
static GTimeZone *find_zone(const char *name)
{
	if (!name)
		return g_time_zone_new_utc();
	return *name != '/' && *name != ':' && !strchr(name, '.') ? g_time_zone_new_identifier(name)
								  : NULL;
}

static bool check_times(const struct schedule_spec *spec, GError **error)
{
	if (spec->every_ms < SCHEDULE_LEAST_EVERY_MS || spec->every_ms > SCHEDULE_MOST_EVERY_MS ||
	    spec->every_ms % 1000 != 0)
		return error_set(error, ERROR_INVALID,
				 "every: give whole seconds, from 1s to 366d");
	if (spec->at && parse_time_of_day(spec->at) < 0)
		return error_set(error, ERROR_INVALID,
				 "at: \"%s\" is not a time of day; try \"03:00\"", spec->at);
	if (spec->at && DAY_MS % spec->every_ms != 0 && spec->every_ms % DAY_MS != 0)
		return error_set(error, ERROR_INVALID,
				 "at: the interval must be whole days or divide a day, or the time "
				 "would drift");
	if (spec->time_zone && !spec->at)
		return error_set(error, ERROR_INVALID,
				 "timeZone: it only has a meaning for a time of day");
	g_autoptr(GTimeZone) zone = find_zone(spec->time_zone);
	return zone ||
	       error_set(
		       error, ERROR_INVALID,
		       "timeZone: this host knows no zone \"%s\"; try \"Europe/Berlin\" or \"UTC\"",
		       spec->time_zone);
}

static bool check_volumes(struct schedule_spec *spec, GError **error)
{
	size_t count = strv_length(spec->volumes);
	if (count == 0 && !spec->selector)
		return error_set(error, ERROR_INVALID, "a schedule needs volumes, or a selector");
	if (count > SCHEDULE_MAX_NAMED_VOLUMES)
		return error_set(
			error, ERROR_TOO_LARGE,
			"a schedule names at most %d volumes; label them, and give a selector",
			SCHEDULE_MAX_NAMED_VOLUMES);
	strv_sort(spec->volumes);
	for (size_t i = 0; i < count; i++) {
		if (!name_check("volume", spec->volumes[i], error))
			return false;
		if (i > 0 && g_str_equal(spec->volumes[i - 1], spec->volumes[i]))
			return error_set(error, ERROR_INVALID, "volume %s is named twice",
					 spec->volumes[i]);
	}
	g_autoptr(LabelSelector) selector =
		spec->selector ? label_selector_parse(spec->selector, error) : NULL;
	return selector || !spec->selector;
}

bool schedule_spec_check(struct schedule_spec *spec, const char *namespace, GError **error)
{
	if (!check_volumes(spec, error) || !check_times(spec, error))
		return false;
	if (spec->keep < 1 || spec->keep > SCHEDULE_MAX_KEEP)
		return error_set(error, ERROR_INVALID, "keep: give a number from 1 to %d",
				 SCHEDULE_MAX_KEEP);
	/* An empty one is most likely a variable that was not set. */
	if ((spec->before && !*spec->before) || (spec->after && !*spec->after))
		return error_set(error, ERROR_INVALID, "a command cannot be empty");
	if (MAX(strlen(spec->before ?: ""), strlen(spec->after ?: "")) > SCHEDULE_MAX_COMMAND_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "a command has at most %d bytes; put it in a script",
				 SCHEDULE_MAX_COMMAND_BYTES);
	g_autofree char *secret = g_steal_pointer(&spec->restic);
	return !secret || (spec->restic = name_qualify("secret", secret, namespace, error));
}

/* The last of origin + n * step that is not after `time`. */
static int64_t round_down(int64_t time_ms, int64_t origin_ms, int64_t step_ms)
{
	return time_ms - (((time_ms - origin_ms) % step_ms) + step_ms) % step_ms;
}

static int64_t to_local(GTimeZone *zone, int64_t wall_ms)
{
	int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, wall_ms / 1000);
	return wall_ms + g_time_zone_get_offset(zone, interval) * INT64_C(1000);
}

/* A time that the clocks skip is the moment at which they do. One that comes twice is the first. */
static int64_t from_local(GTimeZone *zone, int64_t local_ms)
{
	gint64 seconds = local_ms / 1000;
	int interval = g_time_zone_adjust_time(zone, G_TIME_TYPE_DAYLIGHT, &seconds);
	return (seconds - g_time_zone_get_offset(zone, interval)) * 1000;
}

int64_t schedule_next_ms(const struct schedule *schedule, int64_t after_ms)
{
	const struct schedule_spec *spec = &schedule->spec;
	int64_t every_ms = spec->every_ms;
	if (!spec->at)
		return round_down(after_ms, schedule->created_ms, every_ms) + every_ms;

	/* A host that lacks the zone still makes a copy in every interval. */
	g_autoptr(GTimeZone) zone = find_zone(spec->time_zone) ?: g_time_zone_new_utc();
	int64_t created_ms = to_local(zone, schedule->created_ms);
	int64_t first_ms = round_down(created_ms, parse_time_of_day(spec->at), DAY_MS) + DAY_MS;
	/* Short intervals go on through the hour that comes twice. */
	if (every_ms <= HOUR_MS)
		return round_down(after_ms, first_ms - (created_ms - schedule->created_ms),
				  every_ms) +
		       every_ms;

	int64_t local_ms = round_down(to_local(zone, after_ms), first_ms, every_ms);
	while (from_local(zone, local_ms) <= after_ms)
		local_ms += every_ms;
	return from_local(zone, local_ms);
}

static int64_t last_start_ms(const struct schedule *schedule, const struct scheduled *one)
{
	return one->state ? one->state->started_ms
			  : MAX(schedule->created_ms, one->volume->created_ms);
}

static int64_t retry_ms(const struct schedule *schedule, const struct schedule_state *state,
			int64_t now_ms)
{
	if (!state || !state->error)
		return INT64_MAX;
	int64_t delay_ms = (int64_t)RUN_FIRST_RETRY_MS << CLAMP(state->failures - 1, 0, 20);
	delay_ms = MIN(delay_ms, MIN(RUN_LONGEST_RETRY_MS, schedule->spec.every_ms));
	return state->ended_ms > now_ms + SKEW_MS ? now_ms : state->ended_ms + delay_ms;
}

enum due scheduled_due(const struct schedule *schedule, const struct scheduled *one, int64_t now_ms,
		       int64_t *next_ms)
{
	const struct schedule_state *state = one->state;
	int64_t last_ms = last_start_ms(schedule, one);
	int64_t time_ms = last_ms > now_ms + MAX(schedule->spec.every_ms, SKEW_MS)
				  ? now_ms
				  : schedule_next_ms(schedule, last_ms);
	*next_ms = MIN(time_ms, retry_ms(schedule, state, now_ms));
	if (one->running)
		return DUE_NO;
	if (time_ms <= now_ms)
		return DUE_TIME;
	/* The second is an attempt whose node has gone. */
	if (*next_ms <= now_ms || (state && state->running))
		return DUE_RETRY;
	bool asked = schedule->requests > schedule->requests_ended &&
		     (!state || state->request < schedule->requests);
	return asked ? DUE_REQUEST : DUE_NO;
}

int64_t scheduled_overdue_ms(const struct schedule *schedule, const struct scheduled *one)
{
	int64_t last_ms = last_start_ms(schedule, one);
	int64_t grace_ms =
		CLAMP(schedule->spec.every_ms / 2, RUN_LEAST_GRACE_MS, RUN_MOST_GRACE_MS);
	if (one->state && one->state->running && !one->running)
		return last_ms + (one->node ? grace_ms : 0);
	return schedule_next_ms(schedule, last_ms) + (one->node ? grace_ms : 0);
}

static bool group_can_hold(const struct volume *a, const struct volume *b)
{
	return g_str_equal(a->spec.plugin, b->spec.plugin) && text_equal(a->host, b->host) &&
	       text_equal(volume_spec_secret(&a->spec, SECRET_PROVISION),
			  volume_spec_secret(&b->spec, SECRET_PROVISION));
}

bool scheduled_together(const struct schedule *schedule, const struct scheduled *a,
			const struct scheduled *b)
{
	return a == b || (!schedule->spec.separately && a->groups && b->groups &&
			  group_can_hold(a->volume, b->volume));
}

/* `batch` has volumes of this node. One that is due takes along those that it is cut with, and
 * waits while another node has any of them. */
static void plan_batch(const struct schedule *schedule, const GPtrArray *batch, int64_t now_ms,
		       bool retry_now, struct run_plan *plan)
{
	ARRAY_FOR_EACH(struct scheduled, one, batch) {
		int64_t next_ms;
		enum due due = scheduled_due(schedule, one, now_ms, &next_ms);
		if (retry_now && !one->running && one->state && one->state->error)
			due = MAX(due, DUE_RETRY);
		if (due == DUE_NO && next_ms > now_ms)
			plan->next_ms = MIN(plan->next_ms, next_ms);
		bool held_up = due == DUE_NO || one->plugin_away;
		for (guint i = 0; !held_up && i < batch->len; i++)
			held_up = ((struct scheduled *)batch->pdata[i])->running &&
				  scheduled_together(schedule, one, batch->pdata[i]);
		if (held_up)
			continue;

		plan->due = MAX(plan->due, due);
		if (due == DUE_RETRY && !plan->run)
			plan->run = one->state->run;
		ARRAY_FOR_EACH(struct scheduled, other, batch)
			if (scheduled_together(schedule, one, other) &&
			    !g_ptr_array_find(plan->volumes, other, NULL))
				g_ptr_array_add(plan->volumes, other);
	}
	if (plan->due != DUE_RETRY)
		plan->run = NULL;
}

struct run_plan schedule_plan_run(const struct schedule *schedule, const GArray *all,
				  const char *node, int64_t now_ms, bool retry_now)
{
	/* The batch that has waited longest goes first, or a short interval would starve the rest.
	 */
	struct run_plan best = {.volumes = g_ptr_array_new(), .next_ms = INT64_MAX};
	int64_t best_since_ms = INT64_MAX, next_ms = INT64_MAX;
	g_autoptr(GPtrArray) batch = g_ptr_array_new();
	for (guint i = 0; i < all->len; i++) {
		struct scheduled *one = &g_array_index(all, struct scheduled, i);
		if (text_equal(one->node, node))
			g_ptr_array_add(batch, one);
		if (batch->len < RUN_MAX_VOLUMES && i + 1 < all->len)
			continue;

		struct run_plan plan = {.volumes = g_ptr_array_new(), .next_ms = next_ms};
		plan_batch(schedule, batch, now_ms, retry_now, &plan);
		g_ptr_array_set_size(batch, 0);
		next_ms = plan.next_ms;
		int64_t since_ms =
			plan.due ? last_start_ms(schedule, plan.volumes->pdata[0]) : INT64_MAX;
		g_ptr_array_unref(since_ms < best_since_ms ? best.volumes : plan.volumes);
		if (since_ms < best_since_ms)
			best = plan;
		best_since_ms = MIN(best_since_ms, since_ms);
	}
	best.next_ms = next_ms;
	return best;
}
