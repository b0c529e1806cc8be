/* When schedules run, what they keep, and what they let restic be told. */
#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "libexec/backup/retention.h"
#include "libexec/backup/tags.h"
#include "schedule/plan.h"
#include "schedule/restic.h"
#include "support/testing.h"

#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
/* Central Europe, spelled out so that no zone files are needed. */
#define ZONE_RULE "CET-1CEST,J87/2,J304/3"

static int64_t at(const char *text)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
	return g_date_time_to_unix(time) * 1000;
}

static struct schedule daily(const char *time)
{
	return (struct schedule){
		.created_ms = at("2027-01-10T12:00:00Z"),
		.spec = {.every_ms = DAY_MS, .at = (char *)time, .time_zone = ZONE_RULE}};
}

static void test_time_of_day_comes_once_a_day_when_the_clocks_change(void **state)
{
	struct schedule schedule = daily("02:30");
	int64_t time_ms = schedule_next_ms(&schedule, schedule.created_ms);
	assert_int_equal(time_ms, at("2027-01-11T02:30:00+01:00"));
	for (int day = 0; day < 365; day++) {
		int64_t next_ms = schedule_next_ms(&schedule, time_ms);
		assert_in_range(next_ms - time_ms, 23 * HOUR_MS, 25 * HOUR_MS);
		assert_int_equal(schedule_next_ms(&schedule, next_ms - 1), next_ms);
		time_ms = next_ms;
	}
	assert_int_equal(time_ms, at("2028-01-11T02:30:00+01:00"));
	assert_int_equal(schedule_next_ms(&schedule, at("2027-07-01T00:00:00Z")),
			 at("2027-07-01T02:30:00+02:00"));

	schedule.spec.every_ms = 7 * DAY_MS;
	assert_int_equal(schedule_next_ms(&schedule, at("2027-01-12T00:00:00Z")),
			 at("2027-01-18T02:30:00+01:00"));
	schedule.spec.every_ms = 15 * MINUTE_MS;
	for (time_ms = at("2027-10-30T22:00:00Z"); time_ms < at("2027-10-31T04:00:00Z");
	     time_ms += 15 * MINUTE_MS)
		assert_int_equal(schedule_next_ms(&schedule, time_ms), time_ms + 15 * MINUTE_MS);
}

static enum due due_at(const struct schedule *schedule, struct schedule_state state, int64_t now_ms)
{
	int64_t next_ms;
	return scheduled_due(schedule, &(struct scheduled){&(struct volume){0}, &state, "n1"},
			     now_ms, &next_ms);
}

static void test_downtime_and_wrong_clocks_cost_one_run(void **state)
{
	struct schedule schedule = daily("03:00");
	struct schedule_state ran = {.started_ms = at("2027-01-11T03:00:01+01:00")};
	assert_int_equal(due_at(&schedule, ran, ran.started_ms + 23 * HOUR_MS), DUE_NO);
	assert_int_equal(due_at(&schedule, ran, ran.started_ms - HOUR_MS), DUE_NO);

	int64_t back_ms = ran.started_ms + 30 * DAY_MS + 5 * HOUR_MS;
	assert_int_equal(due_at(&schedule, ran, back_ms), DUE_TIME);
	ran.started_ms = back_ms;
	assert_int_equal(due_at(&schedule, ran, back_ms + HOUR_MS), DUE_NO);
	assert_int_equal(due_at(&schedule, ran, back_ms + 19 * HOUR_MS), DUE_TIME);

	/* The clock was years ahead, or is now back in 1970. */
	assert_int_equal(due_at(&schedule, ran, back_ms - 900 * DAY_MS), DUE_TIME);
	assert_int_equal(due_at(&schedule, ran, 1000), DUE_TIME);
	ran.started_ms = 1000;
	assert_int_equal(due_at(&schedule, ran, 2000), DUE_NO);
}

static void test_failures_are_retried_less_and_less_often(void **state)
{
	struct schedule schedule = daily("03:00");
	int64_t ended_ms = at("2027-01-11T03:05:00+01:00");
	struct schedule_state failed = {
		.started_ms = ended_ms, .ended_ms = ended_ms, .error = "no"};
	static const int64_t minutes[] = {1, 2, 4, 8, 16, 32, 60, 60};
	for (size_t i = 0; i < G_N_ELEMENTS(minutes); i++) {
		failed.failures++;
		assert_int_equal(due_at(&schedule, failed, ended_ms + minutes[i] * MINUTE_MS - 1),
				 DUE_NO);
		assert_int_equal(due_at(&schedule, failed, ended_ms + minutes[i] * MINUTE_MS),
				 DUE_RETRY);
	}
	assert_int_equal(due_at(&schedule, failed, ended_ms - HOUR_MS), DUE_RETRY);
}

static void test_retry_takes_the_whole_group_and_nothing_else(void **state)
{
	struct schedule schedule = daily("03:00");
	int64_t now_ms = at("2027-01-11T04:00:00+01:00");
	struct schedule_state good = {.run = "r", .started_ms = now_ms - 30 * MINUTE_MS},
			      bad = good;
	bad.error = "no";
	struct volume here = {.spec.plugin = "local", .host = "n1"}, other = {.spec.plugin = "nas"};
	const struct scheduled volumes[] = {{&here, &good, "n1", .groups = true},
					    {&other, &good, "n1", .groups = true},
					    {&here, &bad, "n1", .groups = true},
					    {&other, &bad, "n2"}};
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct scheduled));
	g_array_append_vals(all, volumes, G_N_ELEMENTS(volumes));

	for (int separately = 0; separately < 2; separately++) {
		schedule.spec.separately = separately;
		struct run_plan plan = schedule_plan_run(&schedule, all, "n1", now_ms, false);
		assert_string_equal(plan.run, "r");
		assert_int_equal(plan.volumes->len, separately ? 1 : 2);
		ARRAY_FOR_EACH(struct scheduled, one, plan.volumes)
			assert_ptr_equal(one->volume, &here);
		g_ptr_array_unref(plan.volumes);
	}
}

static void test_every_volume_of_a_large_schedule_gets_its_turn(void **state)
{
	enum {
		COUNT = 3 * RUN_MAX_VOLUMES + 1
	};
	struct schedule schedule = {.spec.every_ms = 1000};
	struct volume volume = {.spec.plugin = "local"};
	g_autofree struct schedule_state *states = g_new0(struct schedule_state, COUNT);
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct scheduled));
	for (size_t i = 0; i < COUNT; i++)
		g_array_append_vals(all, &(struct scheduled){&volume, &states[i], "n1"}, 1);

	/* Each run takes longer than the interval. */
	for (int64_t now_ms = 5000; now_ms <= 20000; now_ms += 5000) {
		struct run_plan plan = schedule_plan_run(&schedule, all, "n1", now_ms, false);
		assert_in_range(plan.volumes->len, 1, RUN_MAX_VOLUMES);
		ARRAY_FOR_EACH(struct scheduled, one, plan.volumes)
			states[one->state - states].started_ms = now_ms;
		g_ptr_array_unref(plan.volumes);
	}
	for (size_t i = 0; i < COUNT; i++)
		assert_true(states[i].started_ms > 0);
}

static void test_retention_counts_runs_and_spares_an_earlier_volume(void **state)
{
	static const struct kept_copy made[] = {
		{"old-1", "old", "mon", 1}, {"old-2", "old", "tue", 2}, {"a", "new", "wed", 3},
		{"b", "new", "thu", 4},     {"c1", "new", "fri", 5},    {"c3", "new", "fri", 7},
		{"c2", "new", "fri", 6}};
	g_autoptr(GArray) copies = g_array_new(false, false, sizeof(struct kept_copy));
	g_array_append_vals(copies, made, G_N_ELEMENTS(made));
	g_autoptr(GPtrArray) ids = g_ptr_array_new();
	retention_plan(copies, 2, ids);
	g_ptr_array_add(ids, NULL);
	g_autofree char *removed = g_strjoinv(" ", (char **)ids->pdata);
	assert_string_equal(removed, "c2 c1 a old-1");
}

static void test_any_settings_come_back_from_the_tags(void **state)
{
	g_autofree char *id = g_strnfill(64, 'a');
	json_auto_t *settings = json_pack("{s:{s:s},s:I}", "labels", "note", " a,b=%2C \"é\"\n ",
					  "size", (json_int_t)1 << 40);
	struct backup backup = {id,   "2027-01-01T00:00:00Z",
				"n1", "default/db",
				"v",  "default/s",
				"s",  "r",
				"c",  2,
				7,    settings};
	g_auto(GStrv) tags = backup_to_tags(&backup);
	STRV_FOR_EACH(tag, tags)
		assert_null(strpbrk(tag, ", \n"));
	json_auto_t *listing = json_pack(
		"[{s:s,s:s,s:s,s:o},{s:s,s:s,s:[s]}]", "id", id, "time", backup.time, "hostname",
		"n1", "tags", json_from_strv(tags), "id", id, "time", backup.time, "tags", "berth");
	g_autoptr(GPtrArray) backups = backups_read(listing);
	assert_int_equal(backups->len, 1);
	assert_true(schema_equal(&backup_schema, backups->pdata[0], &backup));
}

static void test_secret_cannot_name_a_program(void **state)
{
	static const struct {
		const char *key, *value;
		bool allowed;
	} cases[] = {
		{"AWS_SECRET_ACCESS_KEY", "x", true},
		{"RESTIC_REPOSITORY", "sftp:backup@nas:/srv/restic", true},
		{"RESTIC_REPOSITORY", "rclone:drive:restic", true},
		{"RESTIC_REPOSITORY", "s3:http://127.0.0.1:9000/bucket", true},
		{"RESTIC_REPOSITORY", "backups", false},
		{"RESTIC_REPOSITORY", "\"/srv/restic\"", false},
		{"RESTIC_REPOSITORY", "sftp:-oOption:/x", false},
		{"RESTIC_REPOSITORY", "rclone::sftp,option=x:", false},
		{"RESTIC_REPOSITORY", "rclone:drive,option=x:", false},
		{"RESTIC_PASSWORD", "", false},
		{"RESTIC_PASSWORD", "word\n", false},
		{"RESTIC_PASSWORD_COMMAND", "true", false},
		{"LD_PRELOAD", "x", false},
		{"PATH", "/x", false},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GHashTable) variables = NULL;
		strmap_set(&variables, "RESTIC_REPOSITORY", "/srv/restic");
		strmap_set(&variables, "RESTIC_PASSWORD", "word");
		strmap_set(&variables, cases[i].key, cases[i].value);
		if (restic_check_variables(variables, NULL) != cases[i].allowed)
			fail_msg("%s=%s", cases[i].key, cases[i].value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_time_of_day_comes_once_a_day_when_the_clocks_change),
		cmocka_unit_test(test_downtime_and_wrong_clocks_cost_one_run),
		cmocka_unit_test(test_failures_are_retried_less_and_less_often),
		cmocka_unit_test(test_retry_takes_the_whole_group_and_nothing_else),
		cmocka_unit_test(test_every_volume_of_a_large_schedule_gets_its_turn),
		cmocka_unit_test(test_retention_counts_runs_and_spares_an_earlier_volume),
		cmocka_unit_test(test_any_settings_come_back_from_the_tags),
		cmocka_unit_test(test_secret_cannot_name_a_program),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
