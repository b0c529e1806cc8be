/* The snapshot planner against a backend that fails in every way, and leaders that come and go. */
#include "support/testing.h"
#include "volume/snapshot_plan.h"

#define SEEDS 1000
#define TROUBLED_STEPS 25
#define CALM_STEPS 12

struct world {
	GRand *random;
	struct snapshot *record; /* NULL once it is gone */
	struct custody leader;
	struct call_report *report;
	bool cut; /* the backend has the snapshot */
};

static bool one_in(struct world *world, int count)
{
	return g_rand_int_range(world->random, 0, count) == 0;
}

static void fail_call(struct world *world, struct csi_result *result, GError **error)
{
	/* An idempotent plugin gives the last only for a snapshot that it does not have. */
	static const enum rpc_code codes[] = {RPC_DEADLINE_EXCEEDED,  RPC_INTERNAL,
					      RPC_UNAUTHENTICATED,    RPC_ALREADY_EXISTS,
					      RPC_RESOURCE_EXHAUSTED, RPC_FAILED_PRECONDITION,
					      RPC_INVALID_ARGUMENT};
	result->code = codes[g_rand_int_range(world->random, 0, G_N_ELEMENTS(codes) - world->cut)];
	result->outcome = csi_code_outcome(result->code);
	result->error = *error =
		error_new(rpc_code_is_refusal(result->code) ? ERROR_REFUSED : ERROR_FAILED, "no");
	if ((result->code == RPC_DEADLINE_EXCEEDED || result->code == RPC_INTERNAL) &&
	    one_in(world, 2))
		world->cut = result->method == CSI_CREATE_SNAPSHOT;
}

static void call(struct world *world, enum csi_method method, bool troubled)
{
	g_autoptr(GError) error = NULL;
	struct csi_result result = {.method = method};
	assert_true(world->record->handle || world->record->custody.term == world->leader.term);
	if (troubled && !one_in(world, 4)) {
		fail_call(world, &result, &error);
	} else {
		world->cut = method == CSI_CREATE_SNAPSHOT;
		result.reply.snapshot = (struct csi_snapshot){"handle", .ready = one_in(world, 2)};
	}
	world->report = call_report_new(&result, NULL);
}

static void step(struct world *world, bool troubled)
{
	enum volume_write write = snapshot_plan_write(world->record, world->report, &world->leader);
	if (write == VOLUME_WRITE_REMOVE)
		g_clear_pointer(&world->record, snapshot_free);
	if (write != VOLUME_WRITE_NOTHING)
		return;

	g_clear_pointer(&world->report, call_report_free);
	enum csi_method method;
	if (snapshot_plan_call(world->record, &method))
		call(world, method, troubled);
}

static void disturb(struct world *world)
{
	if (one_in(world, 6)) {
		world->leader.term++;
		g_clear_pointer(&world->report, call_report_free);
	}
	if (one_in(world, 10))
		world->record->state = SNAPSHOT_DELETING;
}

static void test_deleted_snapshot_always_goes_and_never_leaks(void **state)
{
	unsigned int ready_count = 0;
	for (guint32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct world world = {random, g_new0(struct snapshot, 1), {"n1", 1}};
		for (int i = 0; i < TROUBLED_STEPS && world.record; i++) {
			disturb(&world);
			step(&world, true);
			if (world.record && world.record->state == SNAPSHOT_READY) {
				assert_true(world.cut);
				ready_count++;
			}
		}
		for (int i = 0; i < CALM_STEPS && world.record; i++) {
			world.record->state = SNAPSHOT_DELETING;
			step(&world, false);
		}
		if (world.record || world.cut)
			fail_msg("seed %u leaves the %s", seed,
				 world.record ? "record" : "snapshot");
		call_report_free(world.report);
	}
	assert_true(ready_count > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_deleted_snapshot_always_goes_and_never_leaks),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
