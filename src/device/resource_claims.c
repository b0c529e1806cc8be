/* An allocated resource claim is prepared when the first of its workloads is confirmed. For each of
 * its drivers in turn, the driver is called, the CDI names in its answer are resolved, and the
 * answer is stored. When the last workload has let go, each driver unprepares and the allocation is
 * removed.
 *
 * A call that fails is made again. Names that resolve to nothing have the driver unprepare and
 * prepare once more. A forced release waits only briefly for a driver, and then leaves a debt. */
#include "device/resource_claims.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "device/allocate/binding.h"
#include "device/consumers.h"
#include "device/debts.h"
#include "device/drivers/dra.h"
#include "device/drivers/streams.h"
#include "device/inventory/validate.h"
#include "device/specs.h"
#include "device/view.h"
#include "os/clock.h"

/* How long a release by force waits for a driver. */
#define FORCED_CALL_TIMEOUT_MS 3000

#define FORCE_HINT "if the driver is gone for good, `berth release --force` passes it over"

struct resource_claims {
	const struct device_manager *manager;
	GHashTable *live; /* struct live_resource_claim, by key: those with an allocation */
	struct workqueue *work;
	GPtrArray *subscriptions;
};

struct live_resource_claim {
	struct resource_claim_state state;
	struct preparation *answers; /* for each part: heard, and not yet recorded */
	struct driver_call *call;    /* a prepare or unprepare in flight, or NULL */
	GError *refusal;
};

/* One step, while it is in flight. */
struct attempt {
	struct driver_call call; /* first, so that the one converts to the other */
	const struct device_manager *manager;
	struct work *work;
	struct resource_claim_step step;
	struct resource_claim *claim; /* a copy, from when the step began */
};

/*
 * Following the table
 */

static void live_resource_claim_free(void *data)
{
	struct live_resource_claim *live = data;
	for (size_t part = 0; part < live->state.part_count; part++)
		schema_clear(&preparation_schema, &live->answers[part]);
	g_clear_error(&live->refusal);
	g_free(live->answers);
	g_free(live->state.parts);
	g_free(live);
}

static struct live_resource_claim *live_resource_claim_new(const struct device_manager *manager,
							   const struct allocation *allocation,
							   bool restored)
{
	struct live_resource_claim *live = g_new0(struct live_resource_claim, 1);
	live->state.part_count = schema_list_length(allocation->preparations);
	live->state.parts = g_new0(struct resource_claim_part, live->state.part_count);
	live->answers = g_new0(struct preparation, live->state.part_count);
	ARRAY_FOR_EACH_AT(struct preparation, stored, stored_index,
			  restored ? allocation->preparations : NULL)
		live->state.parts[stored_index] = resource_claim_part_restore(
			g_str_equal(stored->boot_id, manager->boot_id), stored->prepared);
	return live;
}

static void note_devices(const struct device_manager *manager, const char *key, const char *reason,
			 const struct allocation *allocation)
{
	g_autoptr(GString) names = g_string_new(NULL);
	ARRAY_FOR_EACH(struct allocated_device, result, allocation->results)
		g_string_append_printf(names, " %s/%s/%s", result->driver, result->pool,
				       result->device);
	events_note(manager->context->events, "resource-claim", key, reason, "%s%s", reason,
		    names->str);
}

static void on_change(const char *key, const void *detail, void *data)
{
	struct resource_claims *runner = data;
	const struct device_manager *manager = runner->manager;
	const struct table_change *change = detail;
	const struct allocation *before = resource_claim_allocation(change->before);
	const struct allocation *after = resource_claim_allocation(change->after);
	inventory_take(manager->inventory, after);
	inventory_give_back(manager->inventory, before);
	if (after && !before) {
		g_hash_table_insert(runner->live, g_strdup(key),
				    live_resource_claim_new(manager, after, false));
		note_devices(manager, key, "allocated", after);
	} else if (before && !after) {
		g_hash_table_remove(runner->live, key);
		note_devices(manager, key, "deallocated", before);
	}
	if (before || (after && after->binding))
		workqueue_add(runner->work, key);
}

static bool restore(struct resource_claims *runner, GError **error)
{
	const struct device_manager *manager = runner->manager;
	g_autoptr(GHashTable) owners = NULL;
	g_autoptr(GHashTable) sole_owners = NULL;
	g_autofree const char **keys = table_keys(manager->resource_claim_table, NULL);
	STRV_FOR_EACH(key, keys) {
		const struct resource_claim *claim = table_get(manager->resource_claim_table, key);
		if (!resource_claim_check_stored(key, claim, &owners, &sole_owners, error))
			return false;
		if (!claim->allocation)
			continue;
		inventory_take(manager->inventory, claim->allocation);
		g_hash_table_insert(runner->live, g_strdup(key),
				    live_resource_claim_new(manager, claim->allocation, true));
		workqueue_add(runner->work, key);
	}
	return true;
}

/*
 * Steps
 */

static struct live_resource_claim *live_of(const struct attempt *attempt)
{
	return g_hash_table_lookup(attempt->manager->resource_claims->live,
				   work_key(attempt->work));
}

static struct preparation *stored_part(const struct attempt *attempt)
{
	return attempt->claim->allocation->preparations->pdata[attempt->step.part];
}

static void perform(const struct device_manager *manager, struct work *work,
		    struct resource_claim_step step);

/* An answer is resolved and stored straight after the call, with no pass in between; a workload
 * that has left meanwhile is noticed afterwards. Each is still a step, with its own back-off. */
static void finish(struct attempt *attempt, enum step_outcome outcome, const GError *error)
{
	struct live_resource_claim *live = live_of(attempt);
	work_end(attempt->work, error);
	if (live) {
		resource_claim_step_ended(&live->state, attempt->step, outcome);
		struct resource_claim_step next = resource_claim_next_step(&live->state);
		if (outcome == STEP_DONE && (next.kind == RESOURCE_CLAIM_STEP_VERIFY ||
					     next.kind == RESOURCE_CLAIM_STEP_RECORD))
			perform(attempt->manager, attempt->work, next);
	}
	schema_clear(&preparation_schema, &attempt->call.answer);
	resource_claim_free(attempt->claim);
	g_free(attempt);
}

static void refuse(struct attempt *attempt, const char *what, const GError *error)
{
	struct live_resource_claim *live = live_of(attempt);
	g_clear_error(&live->refusal);
	live->refusal = error_new(ERROR_REFUSED, "plugin %s %s claim %s: %s", attempt->call.driver,
				  what, work_key(attempt->work), error->message);
}

static void on_debt_stored(enum txn_outcome outcome, const GError *error, void *data)
{
	struct attempt *attempt = data;
	bool stored = outcome == TXN_COMMITTED;
	if (stored)
		events_warn(attempt->manager->context->events, "resource-claim",
			    work_key(attempt->work), "forced",
			    "released by force; plugin %s may still have it prepared, and will be "
			    "asked again",
			    attempt->call.driver);
	/* Without the debt, the allocation is all that says what the driver has. */
	attempt->step.forced = false;
	finish(attempt, stored ? STEP_DONE : STEP_FAILED, error);
}

static void pass_over(struct attempt *attempt)
{
	debts_add(attempt->manager->debts, attempt->claim, attempt->call.driver, on_debt_stored,
		  attempt);
}

static void on_called(struct driver_call *call, enum step_outcome outcome, const GError *error)
{
	struct attempt *attempt = (struct attempt *)call;
	struct live_resource_claim *live = live_of(attempt);
	live->call = NULL;
	if (attempt->step.kind == RESOURCE_CLAIM_STEP_PREPARE && !error)
		schema_assign(&preparation_schema, &live->answers[attempt->step.part],
			      &call->answer);
	else if (attempt->step.kind == RESOURCE_CLAIM_STEP_PREPARE &&
		 error_is(error, ERROR_REFUSED))
		refuse(attempt, "refused", error);
	else if (attempt->step.forced && error && !driver_is_device_plugin(call->driver))
		return pass_over(attempt);
	finish(attempt, outcome, error);
}

static void call_driver(struct attempt *attempt)
{
	const struct device_manager *manager = attempt->manager;
	/* It has not been prepared since that debt, whose own runner makes the call. */
	if (attempt->step.kind == RESOURCE_CLAIM_STEP_UNPREPARE &&
	    debts_has(manager->debts, attempt->claim, attempt->call.driver))
		return finish(attempt, STEP_DONE, NULL);

	struct live_resource_claim *live = live_of(attempt);
	struct driver_call *call = live->call = &attempt->call;
	call->registry = manager->registry;
	call->specs = manager->specs;
	call->claim = attempt->claim;
	call->timeout_ms = registry_settings(manager->registry, call->driver)->call_timeout_ms;
	if (attempt->step.forced)
		call->timeout_ms = MIN(call->timeout_ms, FORCED_CALL_TIMEOUT_MS);
	call->pre_start = driver_streams_options(manager->driver_streams, call->driver).pre_start;
	call->done = on_called;

	bool prepares = attempt->step.kind == RESOURCE_CLAIM_STEP_PREPARE;
	if (!driver_is_device_plugin(call->driver)) {
		(prepares ? dra_prepare : dra_unprepare)(call);
		return;
	}
	/* PreStartContainer may reset a device, so one that is in use keeps the answer that it got.
	 */
	if (live->state.parts[attempt->step.part].in_use)
		schema_assign(&preparation_schema, &call->answer, stored_part(attempt));
	(prepares ? device_plugin_prepare : device_plugin_unprepare)(call);
}

static void on_verified(const GError *error, void *data)
{
	struct attempt *attempt = data;
	struct live_resource_claim *live = live_of(attempt);
	if (!error)
		g_clear_error(&live->refusal);
	else if (error_is(error, ERROR_REFUSED) ||
		 resource_claim_part_is_beyond_repair(&live->state.parts[attempt->step.part]))
		refuse(attempt, "left no usable devices for", error);
	finish(attempt, error ? STEP_FAILED : STEP_DONE, error);
}

/* Besides adminAccess, Intel's plugins have a resource that gives every GPU, for looking at them.
 */
static bool is_for_monitoring(const struct resource_claim *claim, const char *driver)
{
	ARRAY_FOR_EACH(struct allocated_device, result, claim->allocation->results)
		if (result->admin_access && g_str_equal(result->driver, driver))
			return true;
	return g_str_has_suffix(driver, "monitoring");
}

/* What other drivers have given to claims that are still wanted. */
static GPtrArray *list_rivals(const struct attempt *attempt)
{
	const struct device_manager *manager = attempt->manager;
	GPtrArray *rivals = rivals_new();
	GHashTableIter iter;
	void *key, *value;
	g_hash_table_iter_init(&iter, manager->resource_claims->live);
	while (g_hash_table_iter_next(&iter, &key, &value)) {
		const struct live_resource_claim *live = value;
		const struct resource_claim *claim = table_get(manager->resource_claim_table, key);
		if (live->state.counts.leaving == schema_list_length(claim->reservations))
			continue;
		ARRAY_FOR_EACH_AT(struct preparation, stored, part,
				  claim->allocation->preparations) {
			if (g_str_equal(stored->driver, attempt->call.driver) ||
			    is_for_monitoring(claim, stored->driver))
				continue;
			char **names = NULL;
			bool in_use = live->state.parts[part].in_use;
			if (in_use || live->state.parts[part].fact >= PART_ANSWERED)
				preparation_add_names(in_use ? stored : &live->answers[part], NULL,
						      &names);
			rivals_add(rivals, stored->driver, key, names);
		}
	}
	return rivals;
}

static void verify(struct attempt *attempt)
{
	const struct live_resource_claim *live = live_of(attempt);
	g_auto(GStrv) names = NULL;
	preparation_add_names(&live->answers[attempt->step.part], NULL, &names);
	bool may_overlap = live->state.parts[attempt->step.part].in_use ||
			   is_for_monitoring(attempt->claim, attempt->call.driver);
	specs_verify(attempt->manager->specs, names, may_overlap ? NULL : list_rivals(attempt),
		     on_verified, attempt);
}

static void on_committed(enum txn_outcome outcome, const GError *error, void *data)
{
	finish(data, outcome == TXN_COMMITTED ? STEP_DONE : STEP_FAILED,
	       outcome == TXN_CONFLICT ? NULL : error);
}

/* Stores the attempt's copy of the claim, as it has been changed. */
static void commit(struct attempt *attempt)
{
	const struct device_manager *manager = attempt->manager;
	const char *key = work_key(attempt->work);
	const struct resource_claim *claim = attempt->claim;
	if (schema_equal(&resource_claim_schema, claim,
			 table_get(manager->resource_claim_table, key))) {
		finish(attempt, STEP_DONE, NULL);
		return;
	}
	struct txn *txn = txn_new(manager->tables);
	collection_update(manager->collections[KIND_RESOURCE_CLAIM], txn, key,
			  claim->generated && !claim->allocation ? NULL : claim);
	txn_commit(txn, on_committed, attempt);
}

static void record(struct attempt *attempt)
{
	struct preparation *stored = stored_part(attempt);
	const struct preparation answered = {
		.driver = (char *)attempt->call.driver,
		.boot_id = attempt->manager->boot_id,
		.prepared = true,
		.devices = live_of(attempt)->answers[attempt->step.part].devices,
	};
	attempt->claim->allocation->preparations->pdata[attempt->step.part] =
		schema_copy(&preparation_schema, &answered);
	attempt->call.driver = NULL;
	schema_free(&preparation_schema, stored);
	commit(attempt);
}

static void drop_reservations(struct attempt *attempt)
{
	struct resource_claim *claim = attempt->claim;
	for (guint i = schema_list_length(claim->reservations); i-- > 0;) {
		struct reservation *reservation = claim->reservations->pdata[i];
		if (consumer_has_let_go(
			    consumers_state(attempt->manager->consumers, reservation->uid)))
			schema_list_remove(&reservation_schema, claim->reservations, reservation);
	}
	if (attempt->step.kind == RESOURCE_CLAIM_STEP_DEALLOCATE) {
		g_clear_pointer(&claim->allocation, allocation_free);
		json_decref(g_steal_pointer(&claim->device_status));
	}
	commit(attempt);
}

static const struct {
	void (*perform)(struct attempt *attempt);
	const char *name;
	const char *device_plugin_name; /* set if the step calls a driver */
	const char *hint;
} steps[] = {
	[RESOURCE_CLAIM_STEP_PREPARE] = {call_driver, "NodePrepareResources", "Allocate", NULL},
	[RESOURCE_CLAIM_STEP_VERIFY] =
		{verify, "resolving the CDI names", NULL,
		 "berthd's --cdi-dir must be where the driver writes its specs; if they "
		 "were deleted, release the workload and acquire it again"},
	[RESOURCE_CLAIM_STEP_RECORD] = {record, "storing the driver's answer", NULL, NULL},
	[RESOURCE_CLAIM_STEP_UNPREPARE] = {call_driver, "NodeUnprepareResources",
					   "removing the CDI spec", FORCE_HINT},
	[RESOURCE_CLAIM_STEP_PASS_OVER] = {pass_over, "passing over the driver", NULL, NULL},
	[RESOURCE_CLAIM_STEP_DROP] = {drop_reservations, "dropping reservations", NULL, NULL},
	[RESOURCE_CLAIM_STEP_DEALLOCATE] = {drop_reservations, "deallocating", NULL, NULL},
};

static const char *driver_of(const struct resource_claim *claim, size_t part)
{
	const struct preparation *stored =
		array_item_or_null(claim->allocation->preparations, (guint)part);
	return stored ? stored->driver : NULL;
}

static void perform(const struct device_manager *manager, struct work *work,
		    struct resource_claim_step step)
{
	const struct resource_claim *claim =
		table_get(manager->resource_claim_table, work_key(work));
	const char *driver = driver_of(claim, step.part);
	bool calls = steps[step.kind].device_plugin_name;
	const struct work_step about = {
		.name = calls && driver_is_device_plugin(driver)
				? steps[step.kind].device_plugin_name
				: steps[step.kind].name,
		.subject = driver,
		.plugin = calls ? driver : NULL,
		.hint = steps[step.kind].hint,
	};
	if (!work_begin(work, &about))
		return;

	struct attempt *attempt = g_new(struct attempt, 1);
	*attempt = (struct attempt){.manager = manager,
				    .work = work,
				    .step = step,
				    .claim = schema_copy(&resource_claim_schema, claim)};
	attempt->call.driver = driver_of(attempt->claim, step.part);
	resource_claim_step_began(&live_of(attempt)->state, step);
	steps[step.kind].perform(attempt);
}

static void observe(const struct device_manager *manager, const struct resource_claim *claim,
		    struct resource_claim_state *state)
{
	state->unbound = binding_state(claim, clock_wall_ms()) != BINDING_DONE;
	state->counts =
		(struct consumer_counts){.loaded = consumers_are_loaded(manager->consumers)};
	ARRAY_FOR_EACH(struct reservation, reservation, claim->reservations)
		consumer_count(consumers_state(manager->consumers, reservation->uid),
			       &state->counts);
	for (size_t index = 0; index < state->part_count; index++) {
		const char *driver = driver_of(claim, index);
		resource_claim_note_driver(state, index, driver_is_device_plugin(driver),
					   inventory_driver_is_up(manager->inventory, driver));
		state->parts[index].held_back = debts_hold_back(manager->debts, claim, driver);
	}
}

/* If it has failed, the claim's workloads give it back. */
static void await_binding(struct work *work, const struct resource_claim *claim)
{
	int64_t now_ms = clock_wall_ms();
	if (binding_state(claim, now_ms) != BINDING_PENDING)
		return;
	g_autofree char *reason = binding_describe(claim, now_ms);
	work_wait(work,
		  &(struct work_wait){
			  reason,
			  .hint = "a controller of the driver sets it; see `berth plugin list`"});
	work_wake_after(work, binding_time_left_ms(claim, now_ms));
}

static void run(struct work *work, void *data)
{
	const struct resource_claims *runner = data;
	const struct device_manager *manager = runner->manager;
	struct live_resource_claim *live = g_hash_table_lookup(runner->live, work_key(work));
	if (!live)
		return;

	const struct resource_claim *claim =
		table_get(manager->resource_claim_table, work_key(work));
	observe(manager, claim, &live->state);
	bool releasing = live->state.counts.confirmed == 0;
	if (releasing)
		g_clear_error(&live->refusal);

	struct resource_claim_step step = resource_claim_next_step(&live->state);
	const char *driver = driver_of(claim, step.part);
	if (step.kind == RESOURCE_CLAIM_STEP_AWAIT_LOAD) {
		work_wait(work,
			  &(struct work_wait){"the stored workloads to be loaded", .topic = ""});
	} else if (step.kind == RESOURCE_CLAIM_STEP_AWAIT_DRIVER) {
		g_autofree char *reason = g_strdup_printf("plugin %s, which is away", driver);
		work_wait(work, &(struct work_wait){reason, driver,
						    .hint = releasing ? FORCE_HINT : NULL});
	} else if (step.kind == RESOURCE_CLAIM_STEP_AWAIT_DEBT) {
		work_wait(work,
			  &(struct work_wait){"its driver to unprepare what a forced release left",
					      driver});
	} else if (step.kind == RESOURCE_CLAIM_STEP_AWAIT_BINDING) {
		await_binding(work, claim);
	} else if (step.kind != RESOURCE_CLAIM_STEP_NONE) {
		perform(manager, work, step);
	}
	ARRAY_FOR_EACH(struct reservation, reservation, claim->reservations)
		consumers_note_progress(manager->consumers, reservation->uid);
}

/*
 * For the other parts
 */

void resource_claims_wake(struct resource_claims *runner, const char *key)
{
	workqueue_add(runner->work, key);
}

void resource_claims_hurry(struct resource_claims *runner, const char *key)
{
	const struct live_resource_claim *live = g_hash_table_lookup(runner->live, key);
	if (live->call)
		rpc_call_cancel(live->call->rpc);
	workqueue_retry(runner->work, key);
}

void resource_claims_wake_driver(struct resource_claims *runner, const char *driver)
{
	workqueue_wake(runner->work, driver);
}

const struct resource_claim_state *resource_claims_state(const struct resource_claims *runner,
							 const char *key)
{
	const struct live_resource_claim *live = g_hash_table_lookup(runner->live, key);
	return &live->state;
}

const GError *resource_claims_refusal(const struct resource_claims *runner, const char *key)
{
	const struct live_resource_claim *live = g_hash_table_lookup(runner->live, key);
	return live->refusal;
}

bool resource_claims_report(const struct resource_claims *runner, const char *key,
			    struct work_report *report)
{
	return workqueue_report(runner->work, key, report);
}

char *device_manager_plugin_use(struct device_manager *manager, const char *plugin)
{
	g_autofree const char **keys = strmap_keys(manager->resource_claims->live);
	STRV_FOR_EACH(key, keys) {
		const struct resource_claim *claim = table_get(manager->resource_claim_table, key);
		const struct reservation *first = claim->reservations->pdata[0];
		if (allocation_has_driver(claim->allocation, plugin))
			return g_strdup_printf("workload %s/%s has one of its devices",
					       claim->meta.namespace, first->name);
	}
	return NULL;
}

static void on_inventory(const char *driver, const void *detail, void *runner)
{
	resource_claims_wake_driver(runner, driver);
}

struct resource_claims *resource_claims_new(const struct device_manager *manager, GError **error)
{
	struct resource_claims *runner = g_new(struct resource_claims, 1);
	*runner = (struct resource_claims){
		.manager = manager,
		.live = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					      live_resource_claim_free),
		.work = workqueue_new(manager->context->board, "resource-claim", run, runner),
		.subscriptions = subscriptions_new(),
	};
	GPtrArray *held = runner->subscriptions;
	g_ptr_array_add(held, table_subscribe(manager->resource_claim_table, on_change, runner));
	g_ptr_array_add(held, inventory_subscribe(manager->inventory, on_inventory, runner));
	if (restore(runner, error))
		return runner;
	resource_claims_free(runner);
	return NULL;
}

void resource_claims_stop(struct resource_claims *runner)
{
	workqueue_stop(runner->work);
}

void resource_claims_free(struct resource_claims *runner)
{
	if (!runner)
		return;
	g_ptr_array_unref(runner->subscriptions);
	workqueue_free(runner->work);
	g_hash_table_unref(runner->live);
	g_free(runner);
}
