#include "metrics/schedules.h"

#include "base/each.h"
#include "catalog/schedule.h"
#include "metrics/exposition.h"
#include "os/clock.h"
#include "schedule/survey.h"

#define HEALTHY "berth_schedule_healthy"
#define AGE "berth_volume_last_copy_age_seconds"

void schedule_gauges_print(const struct volume_service *service, GString *page)
{
	const struct catalog *catalog = service->catalog;
	g_autoptr(GHashTable) volumes = g_hash_table_new(NULL, NULL);
	g_autofree const char **keys = table_keys(catalog->schedules, NULL);
	exposition_heading(page, HEALTHY, "gauge", "0 if the schedule has failed or is overdue.");
	STRV_FOR_EACH(key, keys) {
		const struct schedule *schedule = table_get(catalog->schedules, key);
		g_auto(schedule_survey_t) survey;
		schedule_survey_take(service, schedule, &survey);
		for (guint i = 0; i < survey.volumes->len; i++)
			g_hash_table_add(
				volumes,
				(void *)g_array_index(survey.volumes, struct scheduled, i).volume);
		g_autofree char *labels = exposition_labels("namespace", schedule->namespace,
							    "schedule", schedule->name, NULL);
		exposition_sample(page, HEALTHY, labels, survey.health == SCHEDULE_OK);
	}

	int64_t now_ms = clock_wall_ms();
	exposition_heading(page, AGE, "gauge",
			   "The age of the last good copy of a volume that is in a schedule.");
	HASH_FOR_EACH(const struct volume, volume, volumes) {
		int64_t copy_ms = schedule_last_copy_ms(catalog, volume);
		g_autofree char *labels = exposition_labels("namespace", volume->namespace,
							    "volume", volume->name, NULL);
		/* So that an alert on a high age also finds a volume that has no copy. */
		if (copy_ms == 0)
			g_string_append_printf(page, AGE "{%s} +Inf\n", labels);
		else
			exposition_sample(page, AGE, labels, MAX(now_ms - copy_ms, 0) / 1000);
	}
}
