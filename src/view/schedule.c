#include "view/schedule.h"

#include "base/json.h"
#include "base/units.h"
#include "os/clock.h"
#include "schedule/restic.h"
#include "schedule/survey.h"
#include "view/view.h"

json_t *view_transfer(const struct helper *helper)
{
	if (!helper || helper->total_bytes == 0)
		return NULL;
	return json_pack("{s:I,s:I}", "doneBytes", (json_int_t)helper->done_bytes, "totalBytes",
			 (json_int_t)helper->total_bytes);
}

json_t *view_backups(const json_t *backups)
{
	json_t *list = json_array();
	size_t index;
	json_t *backup;
	json_array_foreach(backups, index, backup) {
		json_t *view = json_copy(backup);
		json_object_set_new(view, "settings",
				    restic_settings_filter(json_object_get(backup, "settings")));
		json_array_append_new(list, view);
	}
	return list;
}

static json_t *view_copy(const struct scheduled *one, int64_t copy_ms, enum schedule_detail detail)
{
	const struct schedule_state *state = one->state ?: &(struct schedule_state){0};
	const char *kind = state->copy_is_backup ? "backup" : "snapshot";
	return json_pack("{s:s,s:s*,s:b,s:o*,s:s*,s:s*,s:s*,s:s*}", "volume", one->volume->name,
			 "node", one->running ? state->node : one->node, "running", one->running,
			 "lastCopyAt", copy_ms ? view_time(copy_ms) : NULL, kind,
			 copy_ms ? state->copy : NULL, "cut", copy_ms ? state->cut : NULL,
			 "lastError", state->error, "output",
			 detail == SCHEDULE_WITH_COMMANDS ? state->output : NULL);
}

static void add_volumes(json_t *json, const struct scheduler *scheduler,
			const struct schedule *schedule, enum schedule_detail detail)
{
	g_auto(schedule_survey_t) survey;
	schedule_survey_take(scheduler->service.volumes, schedule, &survey);
	json_auto_t *copies = json_array();
	const struct scheduled *running = NULL;
	int64_t oldest_ms = survey.volumes->len > 0 ? INT64_MAX : 0;
	for (guint i = 0; i < survey.volumes->len; i++) {
		const struct scheduled *one = &g_array_index(survey.volumes, struct scheduled, i);
		int64_t copy_ms =
			schedule_state_copy_ms(scheduler->catalog, schedule->namespace, one->state);
		oldest_ms = MIN(oldest_ms, copy_ms);
		running = one->running ? one : running;
		if (detail != SCHEDULE_BRIEF)
			json_array_append_new(copies, view_copy(one, copy_ms, detail));
	}

	const char *state = running ? "running" : oldest_ms ? "ok" : "new";
	if (survey.health != SCHEDULE_OK)
		state = survey.health == SCHEDULE_FAILED ? "failed" : "overdue";
	g_autofree char *waiting_for = running ? scheduled_describe_wait(running) : NULL;
	json_object_update_new(
		json, json_pack("{s:s,s:I,s:o*,s:o*,s:o*,s:O*}", "state", state, "volumeCount",
				(json_int_t)survey.volumes->len, "lastCopyAt",
				oldest_ms ? view_time(oldest_ms) : NULL, "lastError",
				json_text(survey.problem), "waitingFor", json_text(waiting_for),
				"copies", detail != SCHEDULE_BRIEF ? copies : NULL));
}

json_t *view_schedule(const struct scheduler *scheduler, const char *key,
		      enum schedule_detail detail)
{
	const struct schedule *schedule = table_get(scheduler->catalog->schedules, key);
	const struct schedule_spec *spec = &schedule->spec;
	g_autofree char *every = duration_format(spec->every_ms);
	json_t *json = json_pack(
		"{s:s,s:s,s:s,s:o,s:o,s:s*,s:s,s:s*,s:s*,s:I,s:s*,s:b,s:b,s:o}", "name",
		schedule->name, "namespace", schedule->namespace, "uid", schedule->uid, "createdAt",
		view_time(schedule->created_ms), "volumes", json_from_strv(spec->volumes),
		"selector", spec->selector, "every", every, "at", spec->at, "timeZone",
		spec->time_zone, "keep", (json_int_t)spec->keep, "restic", spec->restic,
		"separately", spec->separately, "hasCommands", spec->before || spec->after,
		"nextRunAt", view_time(schedule_next_ms(schedule, clock_wall_ms())));
	if (detail == SCHEDULE_WITH_COMMANDS)
		json_object_update_new(json, json_pack("{s:s*,s:s*}", "before", spec->before,
						       "after", spec->after));
	add_volumes(json, scheduler, schedule, detail);

	const struct run *run = scheduler_run(scheduler, key);
	g_autofree char *step = run ? run_describe(run) : NULL;
	if (run)
		json_object_update_new(json,
				       json_pack("{s:o,s:o*}", "waitingFor", json_text(step),
						 "progress", view_transfer(run_transfer(run))));
	return json;
}
