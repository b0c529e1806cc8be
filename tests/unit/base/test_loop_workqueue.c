#include "support/run.h"

#include "loop/workqueue.h"
#include "os/log.h"

/* A runner that does what the test has set, and notes what happened. */
struct bench {
	struct loop *loop;
	struct workboard *board;
	struct workqueue *queue;
	const struct work_step *step;
	const struct work_wait *wait;
	GString *runs; /* the keys, in order */
	struct work *in_flight;
	unsigned int held_back;
	unsigned int places; /* that many keys need not wait */
};

static const struct work_step stage = {.name = "Stage", .plugin = "nfs", .hint = "look"};

static void run(struct work *work, void *data)
{
	struct bench *bench = data;
	g_string_append(bench->runs, work_key(work));
	if (bench->places > 0)
		bench->places--;
	else if (bench->wait)
		work_wait(work, bench->wait);
	else if (bench->step && work_begin(work, bench->step))
		bench->in_flight = work;
	else if (bench->step)
		bench->held_back++;
}

static int set_up(void **state)
{
	struct bench *bench = *state = g_new0(struct bench, 1);
	bench->loop = loop_new();
	bench->board = workboard_new(bench->loop);
	bench->queue = workqueue_new(bench->board, "volume", run, bench);
	bench->runs = g_string_new(NULL);
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;
	if (bench->in_flight)
		work_end(bench->in_flight, NULL);
	workqueue_free(bench->queue);
	workboard_free(bench->board);
	loop_free(bench->loop);
	g_string_free(bench->runs, true);
	g_free(bench);
	return 0;
}

static void expect_runs(struct bench *bench, const char *keys)
{
	run_briefly(bench->loop);
	assert_string_equal(bench->runs->str, keys);
	g_string_truncate(bench->runs, 0);
}

static void add_each(struct bench *bench, const char *keys)
{
	for (const char *key = keys; *key; key++)
		workqueue_add(bench->queue, (char[]){*key, '\0'});
}

/* Fails the step of "a" that many times, skipping the pauses between. */
static struct work_report fail_steps(struct bench *bench, unsigned int count)
{
	g_autoptr(GError) error = error_new(ERROR_FAILED, "no route");
	for (unsigned int i = 0; i < count; i++) {
		workqueue_retry(bench->queue, "a");
		run_until(bench->loop, bench->in_flight);
		work_end(g_steal_pointer(&bench->in_flight), error);
	}
	struct work_report report;
	assert_true(workqueue_report(bench->queue, "a", &report));
	return report;
}

static void keys_run_later_in_order_and_once_however_often_added(void **state)
{
	struct bench *bench = *state;
	add_each(bench, "bacab");
	assert_int_equal(bench->runs->len, 0);
	expect_runs(bench, "bac");
	assert_int_equal(workqueue_length(bench->queue), 0);
}

static void a_key_does_not_run_while_its_step_is_in_flight_but_others_do(void **state)
{
	struct bench *bench = *state;
	bench->step = &stage;
	add_each(bench, "a");
	expect_runs(bench, "a");

	bench->step = NULL;
	add_each(bench, "ab");
	workqueue_retry(bench->queue, "a");
	workqueue_drop(bench->queue, "a");
	expect_runs(bench, "b");
	work_end(g_steal_pointer(&bench->in_flight), NULL);
	expect_runs(bench, "a");
}

static void the_pause_doubles_up_to_the_steps_limit(void **state)
{
	struct bench *bench = *state;
	bench->step = &(struct work_step){.name = "Stage", .longest_retry_ms = 1000};
	const int64_t pauses_ms[] = {100, 200, 400, 800, 1000, 1000};
	for (size_t i = 0; i < G_N_ELEMENTS(pauses_ms); i++) {
		int64_t before_ms = clock_now_ms();
		struct work_report report = fail_steps(bench, 1);
		assert_int_equal(report.failures, i + 1);
		assert_in_range(report.next_retry_ms - pauses_ms[i], before_ms, clock_now_ms());
	}
	assert_true(fail_steps(bench, 100).next_retry_ms <= clock_now_ms() + 1000);
}

static void a_failed_step_is_tried_again_by_itself_when_due(void **state)
{
	struct bench *bench = *state;
	bench->step = &stage;
	int64_t due_ms = fail_steps(bench, 1).next_retry_ms;
	run_until(bench->loop, bench->in_flight);
	assert_true(clock_now_ms() >= due_ms);

	work_end(g_steal_pointer(&bench->in_flight), NULL);
	assert_int_equal(fail_steps(bench, 1).failures, 1);
}

static void back_off_holds_only_the_step_that_failed(void **state)
{
	struct bench *bench = *state;
	bench->step = &stage;
	fail_steps(bench, 10);
	run_until(bench->loop, bench->held_back == 1);
	add_each(bench, "a");
	run_until(bench->loop, bench->held_back == 2);

	bench->step = &(struct work_step){.name = "Stage", .subject = "another target"};
	add_each(bench, "a");
	run_briefly(bench->loop);
	assert_non_null(bench->in_flight);
	bench->step = &stage;
	work_end(g_steal_pointer(&bench->in_flight), NULL);
	run_until(bench->loop, bench->held_back == 3);
}

static void waking_its_plugin_or_a_retry_cuts_the_back_off_short(void **state)
{
	struct bench *bench = *state;
	bench->step = &stage;
	for (unsigned int round = 1; round <= 2; round++) {
		fail_steps(bench, 10);
		run_until(bench->loop, bench->held_back == round);
		assert_false(workqueue_wake_one(bench->queue, "smb"));
		if (round == 1)
			workqueue_wake(bench->queue, "nfs");
		else
			assert_int_equal(workboard_retry(bench->board), 1);
		run_briefly(bench->loop);
		assert_non_null(bench->in_flight);
	}
}

static void waiting_keys_keep_their_place_in_line(void **state)
{
	struct bench *bench = *state;
	bench->wait = &(struct work_wait){.reason = "a slot", .topic = "slots"};
	add_each(bench, "cab");
	expect_runs(bench, "cab");
	add_each(bench, "c");
	expect_runs(bench, "c");
	expect_runs(bench, "");

	assert_true(workqueue_wake_one(bench->queue, "slots"));
	expect_runs(bench, "c");
	workqueue_drop(bench->queue, "a");
	workqueue_wake(bench->queue, "slots");
	expect_runs(bench, "cb");
}

static void a_line_advances_only_as_far_as_its_keys_get_through(void **state)
{
	struct bench *bench = *state;
	bench->wait = &(struct work_wait){.reason = "x to leave", .topic = "room", .in_line = true};
	add_each(bench, "abcdef");
	expect_runs(bench, "abcdef");
	workqueue_advance_line(bench->queue, "room");
	expect_runs(bench, "a");

	bench->places = 2;
	bench->wait = &(struct work_wait){.reason = "b to leave", .topic = "room", .in_line = true};
	workqueue_advance_line(bench->queue, "room");
	expect_runs(bench, "abc");
	struct work_report last;
	workqueue_report(bench->queue, "f", &last);
	assert_string_equal(last.waiting_for, "b to leave");

	workqueue_advance_line(bench->queue, "room");
	workqueue_drop(bench->queue, "c");
	expect_runs(bench, "d");

	bench->wait = &(struct work_wait){.reason = "another room", .topic = "other"};
	workqueue_advance_line(bench->queue, "room");
	expect_runs(bench, "def");
}

static void describe_into(const struct work_report *report, void *lines)
{
	g_autofree char *line = work_report_describe(report);
	g_string_append_printf(lines, "%s %s: %s%s;", report->kind, report->object, line,
			       report->stalled ? " (stalled)" : "");
}

static void the_board_says_what_each_key_waits_for(void **state)
{
	struct bench *bench = *state;
	g_autoptr(GString) lines = g_string_new(NULL);
	bench->step = &stage;
	assert_string_equal(fail_steps(bench, 10).hint, "look");
	run_until(bench->loop, bench->held_back == 1);
	bench->wait = &(struct work_wait){.reason = "a slot", .routine = true};
	add_each(bench, "b");
	run_briefly(bench->loop);

	workboard_report(bench->board, describe_into, lines);
	assert_contains(lines->str,
			"volume a: Stage of plugin nfs (last error: no route) (stalled);");
	assert_contains(lines->str, "volume b: a slot;");

	add_each(bench, "c");
	workboard_report(bench->board, describe_into, lines);
	assert_contains(lines->str, "volume c: its turn;");
}

static void a_flood_of_keys_is_spread_over_turns(void **state)
{
	struct bench *bench = *state;
	for (int i = 0; i < 1000; i++) {
		g_autofree char *key = g_strdup_printf("%d", i);
		workqueue_add(bench->queue, key);
	}
	loop_turn(bench->loop);
	assert_in_range(workqueue_length(bench->queue), 1, 999);
	run_until(bench->loop, workqueue_length(bench->queue) == 0);
}

static void nothing_runs_once_the_queue_is_stopped(void **state)
{
	struct bench *bench = *state;
	bench->step = &stage;
	add_each(bench, "a");
	expect_runs(bench, "a");
	add_each(bench, "b");
	workqueue_stop(bench->queue);
	work_end(g_steal_pointer(&bench->in_flight), NULL);
	expect_runs(bench, "");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(keys_run_later_in_order_and_once_however_often_added),
		TEST(a_key_does_not_run_while_its_step_is_in_flight_but_others_do),
		TEST(the_pause_doubles_up_to_the_steps_limit),
		TEST(a_failed_step_is_tried_again_by_itself_when_due),
		TEST(back_off_holds_only_the_step_that_failed),
		TEST(waking_its_plugin_or_a_retry_cuts_the_back_off_short),
		TEST(waiting_keys_keep_their_place_in_line),
		TEST(a_line_advances_only_as_far_as_its_keys_get_through),
		TEST(the_board_says_what_each_key_waits_for),
		TEST(a_flood_of_keys_is_spread_over_turns),
		TEST(nothing_runs_once_the_queue_is_stopped),
	};
	log_set_level("error", NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
