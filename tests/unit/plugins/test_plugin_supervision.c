/* The supervisor's pure parts. The last test drives them through seeded histories. */
#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "plugin/process_spec.h"
#include "supervisor/invocation.h"
#include "supervisor/supervision.h"
#include "support/testing.h"

static const struct process_rules rules = PLUGIN_PROCESS_RULES;

static struct process_spec *spec_from(const char *text)
{
	json_auto_t *json = json_loads(text, 0, NULL);
	struct process_spec *spec = schema_decode(&process_spec_schema, json, NULL);
	assert_non_null(spec);
	return spec;
}

static void invoke(const char *text, char **arguments, char **environment)
{
	g_autoptr(GHashTable) secrets = NULL;
	strmap_set(&secrets, "TOKEN", "hunter2");
	g_autoptr(GHashTable) extras = NULL;
	strmap_set(&extras, "CSI_ENDPOINT", "unix:///r/csi.sock");
	struct launch_env launch_env = {"id1",
					"n $(BERTH_ROOT)",
					"/r",
					"/cdi",
					KUBELET_ROOT,
					"/r/secrets",
					"/r/pid",
					(char *[]){"HOME=/root", "NOTIFY_SOCKET=/run/notify", NULL},
					.extra_env = extras,
					.secret_env = secrets};
	struct process_spec *spec = spec_from(text);
	struct invocation invocation = invocation_to_run(spec, &launch_env);
	*arguments = g_strjoinv("|", invocation.arguments);
	*environment = g_strjoinv("|", invocation.environment);
	invocation_clear(&invocation);
	schema_free(&process_spec_schema, spec);
}

static void variables_expand_once_and_secrets_never(void **state)
{
	g_autofree char *arguments = NULL, *environment = NULL;
	invoke("{\"command\": [\"d\", \"-e=$(CSI_ENDPOINT)\", \"$(NODE_NAME)\", \"$$(NODE_NAME)\","
	       " \"$(TOKEN)\", \"$(date) $$ $(\", \"$(DATA)\", \"\"],"
	       " \"env\": {\"DATA\": \"$(BERTH_ROOT)/data\"}}",
	       &arguments, &environment);
	assert_string_equal(arguments, "d|-e=unix:///r/csi.sock|n $(BERTH_ROOT)|$(NODE_NAME)|"
				       "$(TOKEN)|$(date) $$ $(|/r/data|");
	assert_contains(environment, "TOKEN=hunter2");
	assert_contains(environment, "CSI_ENDPOINT=unix:///r/csi.sock");
	assert_contains(environment, "HOME=/root");
	assert_null(strstr(environment, "NOTIFY_SOCKET"));
}

static void the_engine_gets_secrets_by_name_and_the_command_after_the_image(void **state)
{
	g_autofree char *arguments = NULL, *environment = NULL;
	invoke("{\"image\": \"driver:1\", \"command\": [\"--rm\"], \"env\": {\"HOME\": \"/in\"}}",
	       &arguments, &environment);
	assert_true(g_str_has_suffix(arguments, "|--env=TOKEN|driver:1|--rm"));
	assert_null(strstr(arguments, "hunter2"));
	assert_string_equal(environment, "HOME=/root|TOKEN=hunter2");
}

static void a_spec_that_cannot_work_is_refused_with_the_cause(void **state)
{
	const char *const cases[][2] = {
		{"{}", "a command or an image"},
		{"{\"command\": [\"bin/d\"]}", "absolute path"},
		{"{\"image\": \"--privileged\"}", "not the name of an image"},
		{"{\"image\": \"i\", \"env\": {\"A=B\": \"c\"}}", "name of a variable"},
		{"{\"image\": \"i\", \"envSecrets\": [\"a/../b\"]}", "secret name"},
		{"{\"image\": \"i\", \"mounts\": [{\"source\": \"/a:b\", \"target\": \"/c\"}]}",
		 "colon"},
		{"{\"command\": [\"d\"], \"mounts\": [{\"source\": \"/a\", \"target\": \"/c\"}]}",
		 "only an image"},
		{"{\"image\": \"i\", \"fileSecrets\": [{\"secret\": \"a/s\"}, {\"secret\": "
		 "\"b/s\"}]}",
		 "two secrets"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		g_autoptr(GPtrArray) specs = g_ptr_array_new();
		g_ptr_array_add(specs, spec_from(cases[i][0]));
		assert_false(plugin_specs_prepare(specs, &error));
		assert_error(error, ERROR_INVALID, cases[i][1]);
		schema_free(&process_spec_schema, specs->pdata[0]);
	}
}

static void the_default_role_is_stored_in_one_spelling(void **state)
{
	struct process_spec *spec = spec_from("{\"type\": \"csi\", \"image\": \"i\"}");
	assert_true(plugin_specs_prepare(&(GPtrArray){(void *[]){spec}, 1}, NULL));
	json_auto_t *stored = schema_encode(&process_spec_schema, spec);
	assert_null(json_object_get(stored, "type"));
	schema_free(&process_spec_schema, spec);
}

static int64_t crash(struct process_facts *facts, bool came_up, int64_t ran_ms)
{
	supervision_note_start(facts, 1);
	supervision_note_view(facts, &(struct process_view){.healthy = came_up});
	supervision_note_exit(facts, &(struct process_spec){0}, 1 + ran_ms);
	return MAX(facts->restart_ms - 1 - ran_ms, 0);
}

static void restarts_back_off_until_a_run_lasts(void **state)
{
	struct process_facts facts = {0};
	assert_int_equal(crash(&facts, false, 5), 100);
	assert_int_equal(crash(&facts, false, 5), 200);
	for (int i = 0; i < 100; i++)
		crash(&facts, false, 5);
	assert_int_equal(crash(&facts, false, STABLE_RUN_MS), LONGEST_FAILED_RESTART_MS);
	assert_int_equal(crash(&facts, true, 5), LONGEST_RESTART_MS);
	assert_int_equal(crash(&facts, true, STABLE_RUN_MS), 0);
	assert_int_equal(crash(&facts, false, 5), 100);
}

static void an_optional_container_that_keeps_ending_pauses_long_and_holds_up_no_trial(void **state)
{
	struct process_record record = {"a", STAGE_TRIAL};
	record.spec = (struct process_spec){.role = ROLE_CONTAINER,
					    .pod = &(struct pod_spec){0},
					    .container = &(struct container_spec){0}};
	struct process_facts facts = {0};
	for (int i = 0; i < 100; i++) {
		supervision_note_start(&facts, 1);
		supervision_note_view(&facts, &(struct process_view){.healthy = true});
		supervision_note_exit(&facts, &record.spec, 1000);
	}
	struct process_view view = {&record, .now_ms = 1000};
	assert_int_equal(supervision_next(&facts, &view).step, SUPERVISE_PROMOTE);
	record.stage = STAGE_ACTIVE;
	assert_int_equal(supervision_next(&facts, &view).until_ms,
			 1000 + LONGEST_OPTIONAL_RESTART_MS);
}

static void a_stop_waits_for_calls_then_for_the_exit_but_not_for_ever(void **state)
{
	struct process_record record = {"a", STAGE_RETIRED};
	struct process_facts facts = {PROCESS_RUNNING};
	struct process_view view = {&record, .leaving = true, .has_calls = true,
				    .drain_limit_ms = 500, .now_ms = 1000};
	supervision_note_view(&facts, &view);
	assert_int_equal(supervision_next(&facts, &view).step, SUPERVISE_AWAIT_DRAIN);
	view.now_ms += 500;
	assert_int_equal(supervision_next(&facts, &view).step, SUPERVISE_TERMINATE);
	facts.terminated_ms = view.now_ms;
	assert_int_equal(supervision_next(&facts, &view).step, SUPERVISE_AWAIT_EXIT);
	view.now_ms = supervision_next(&facts, &view).until_ms;
	assert_int_equal(supervision_next(&facts, &view).step, SUPERVISE_KILL);
}

#define MAX_PROCESSES 64

/* A process's ID is its index here. A command of "bad" dies at once, and one of "mute" hangs. */
struct world {
	GRand *random;
	bool stops_first;
	struct deployment deployment;
	struct process_facts facts[MAX_PROCESSES];
	bool running[MAX_PROCESSES];
	bool registered[MAX_PROCESSES];
	int count;
	int64_t now_ms;
};

static int index_of(const struct process_record *record)
{
	return (int)g_ascii_strtoll(record->id, NULL, 10);
}

static bool is(const struct process_record *record, const char *command)
{
	return g_str_has_prefix(record->spec.command[0], command);
}

static struct process_view view_of(const struct world *world, const struct process_record *record)
{
	int i = index_of(record);
	struct process_view view = {record,
				    deployment_is_leaving(&world->deployment, &rules, record),
				    .needs_registering = true,
				    .registered = world->registered[i],
				    .healthy = world->registered[i] && world->running[i],
				    .now_ms = world->now_ms};
	ARRAY_FOR_EACH(const struct process_record, other, world->deployment.processes) {
		view.preceded |=
			deployment_must_follow(&world->deployment, &rules, record, other) &&
			world->facts[index_of(other)].state != PROCESS_ABSENT;
		view.partner_lags |=
			process_records_are_partners(record, other) &&
			!(world->registered[index_of(other)] && world->running[index_of(other)]);
	}
	return view;
}

static void step(struct world *world, const struct process_record *record)
{
	int i = index_of(record);
	struct process_facts *facts = &world->facts[i];
	if (world->running[i] && facts->state == PROCESS_RUNNING &&
	    (is(record, "bad") || facts->terminated_ms)) {
		world->running[i] = false;
		supervision_note_exit(facts, &record->spec, world->now_ms);
	}
	struct process_view view = view_of(world, record);
	supervision_note_view(facts, &view);
	enum supervision_step next = supervision_next(facts, &view).step;
	if (next == SUPERVISE_START) {
		assert_false(world->running[i]);
		world->running[i] = true;
	}
	if (next == SUPERVISE_START || (next == SUPERVISE_ADOPT && world->running[i]))
		supervision_note_start(facts, world->now_ms);
	else if (next == SUPERVISE_ADOPT)
		facts->state = PROCESS_ABSENT;
	else if (next == SUPERVISE_PROBE)
		facts->examined = is(record, "good");
	else if (next == SUPERVISE_REGISTER || next == SUPERVISE_DEREGISTER)
		world->registered[i] = next == SUPERVISE_REGISTER;
	else if (next == SUPERVISE_TERMINATE)
		facts->terminated_ms = world->now_ms;
	else if (next == SUPERVISE_CLEAN)
		facts->has_leftovers = false;
	else if (next == SUPERVISE_PROMOTE)
		deployment_promote(&world->deployment, record->id);
	else if (next == SUPERVISE_ABANDON)
		deployment_abandon(&world->deployment, record->id);
	else if (next == SUPERVISE_DROP)
		deployment_drop(&world->deployment, record->id);
}

/* One process for both halves, or one for each. */
static void declare(struct world *world, const char *command)
{
	bool split = g_rand_boolean(world->random);
	struct process_record records[2] = {0};
	g_autoptr(GPtrArray) candidates = g_ptr_array_new();
	for (int i = 0; i <= split; i++) {
		records[i].id = g_strdup_printf("%d", world->count++);
		records[i].spec.role =
			split ? g_strdup(plugin_role_names[PLUGIN_ROLE_CSI_CONTROLLER + i]) : NULL;
		records[i].spec.update = world->stops_first ? UPDATE_STOP_FIRST : UPDATE_ROLLING;
		records[i].spec.start_timeout_ms = 20000;
		strv_append(&records[i].spec.command, command);
		g_ptr_array_add(candidates, &records[i]);
	}
	deployment_apply(&world->deployment, &rules, candidates, true);
	schema_clear(&process_record_schema, &records[0]);
	schema_clear(&process_record_schema, &records[1]);
}

static unsigned int types_served(const struct world *world)
{
	unsigned int served = 0, running = 0;
	ARRAY_FOR_EACH(const struct process_record, record, world->deployment.processes) {
		unsigned int types = plugin_spec_types(&record->spec);
		if (world->running[index_of(record)]) {
			assert_false(world->stops_first && (running & types));
			running |= types;
		}
		served |= view_of(world, record).healthy ? types : 0;
	}
	return served;
}

static void run_for(struct world *world, int steps, bool must_serve)
{
	for (; steps > 0; steps--) {
		const GPtrArray *records = world->deployment.processes;
		world->now_ms += 100;
		step(world, records->pdata[g_rand_int_range(world->random, 0, (int)records->len)]);
		if (types_served(world) != PLUGIN_CSI_TYPES)
			assert_false(must_serve);
	}
}

static void live_through(guint32 seed)
{
	static const char *const commands[] = {"good1", "good2", "good3", "bad", "mute"};
	struct world world = {g_rand_new_with_seed(seed), seed % 2, .now_ms = 1};
	declare(&world, "good1");
	run_for(&world, 100, false);
	for (int round = 0; round < 8; round++) {
		if (g_rand_int_range(world.random, 0, 4) == 0)
			memset(world.facts, 0, sizeof(world.facts)); /* The daemon restarts. */
		else
			declare(&world, commands[g_rand_int_range(world.random, 0, 5)]);
		run_for(&world, g_rand_int_range(world.random, 0, 40), !world.stops_first);
	}
	run_for(&world, 500, !world.stops_first);
	assert_int_equal(types_served(&world), PLUGIN_CSI_TYPES);

	declare(&world, "good4");
	run_for(&world, 200, !world.stops_first);
	assert_int_equal(types_served(&world), PLUGIN_CSI_TYPES);
	unsigned int running = 0;
	for (int i = 0; i < world.count; i++)
		running += world.running[i];
	assert_int_equal(running, world.deployment.processes->len);
	ARRAY_FOR_EACH(const struct process_record, record, world.deployment.processes)
		assert_true(record->stage == STAGE_ACTIVE && is(record, "good4"));
	schema_clear(&deployment_schema, &world.deployment);
	g_rand_free(world.random);
}

static void rolling_never_leaves_a_gap_and_stop_first_never_runs_two(void **state)
{
	for (guint32 seed = 0; seed < 300; seed++)
		live_through(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(variables_expand_once_and_secrets_never),
		cmocka_unit_test(the_engine_gets_secrets_by_name_and_the_command_after_the_image),
		cmocka_unit_test(a_spec_that_cannot_work_is_refused_with_the_cause),
		cmocka_unit_test(the_default_role_is_stored_in_one_spelling),
		cmocka_unit_test(restarts_back_off_until_a_run_lasts),
		cmocka_unit_test(
			an_optional_container_that_keeps_ending_pauses_long_and_holds_up_no_trial),
		cmocka_unit_test(a_stop_waits_for_calls_then_for_the_exit_but_not_for_ever),
		cmocka_unit_test(rolling_never_leaves_a_gap_and_stop_first_never_runs_two),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
