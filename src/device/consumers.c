/* A consumer is one workload, as far as devices go. Its first pass serves the queue and, if that
 * grants it its devices, stores them. It then waits for its resource claims, and writes its alias.
 * device/private.h tells the whole story.
 *
 * A consumer is freed only by its own pass, which does not run while a step is in flight, so the
 * steps' callbacks can carry the pointer. */
#include "device/consumers.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "device/allocate/binding.h"
#include "device/drivers/device_plugin.h"
#include "device/resource_claims.h"
#include "device/specs.h"
#include "device/view.h"
#include "os/clock.h"

/* After this many failed bindings in a row a waiting user is told no, and each further one is
 * given back only after a pause. */
#define BINDING_ATTEMPTS 3
#define BINDING_PAUSE_MS 30000

struct consumers {
	const struct device_manager *manager;
	GHashTable *by_uid;
	bool loaded;
	struct workqueue *work;
	struct subscription *subscription;
	struct broadcast *progress;
	char *obstacle; /* these two are lent out by device_manager_progress */
	char *call;
};

struct consumer {
	const struct device_manager *manager;
	struct device_request request;
	struct consumer_state state; /* see refresh */
	struct ticket *ticket;
	guint questions_asked; /* of those in the ticket's answer */
	GPtrArray *held;       /* the keys of the resource claims that are reserved for it */
	GError *alias_refusal;
	guint binding_failures;
	GError *binding_refusal;
	int64_t rebind_due_ms;
	bool was_notable;  /* see announce */
	struct work *work; /* while a step is in flight */
};

static void look_again(void *data)
{
	const struct consumer *consumer = data;
	workqueue_add(consumer->manager->consumers->work, consumer->request.uid);
}

static void wake_resource_claims(const struct consumer *consumer)
{
	ARRAY_FOR_EACH(char, key, consumer->held)
		resource_claims_wake(consumer->manager->resource_claims, key);
}

static struct consumer *find(const struct consumers *consumers, const char *uid)
{
	return g_hash_table_lookup(consumers->by_uid, uid);
}

static struct consumer *find_or_add(struct consumers *consumers, const char *uid,
				    const char *namespace, const char *name)
{
	struct consumer *consumer = find(consumers, uid);
	if (consumer)
		return consumer;

	const struct device_manager *manager = consumers->manager;
	consumer = g_new(struct consumer, 1);
	*consumer = (struct consumer){
		.manager = manager,
		.request = {g_strdup(uid), g_strdup(namespace), g_strdup(name)},
		.ticket = ticket_new(manager->queue, &consumer->request, look_again, consumer),
		.held = g_ptr_array_new_with_free_func(g_free),
	};
	g_hash_table_insert(consumers->by_uid, consumer->request.uid, consumer);
	return consumer;
}

static void consumer_free(void *data)
{
	struct consumer *consumer = data;
	struct device_request *request = &consumer->request;
	ticket_free(consumer->ticket);
	g_ptr_array_unref(consumer->held);
	g_clear_error(&consumer->alias_refusal);
	g_clear_error(&consumer->binding_refusal);
	g_clear_pointer(&request->refs, g_ptr_array_unref);
	schema_clear(&device_wants_schema, &request->wants);
	strmap_free(request->preferred);
	g_free(request->uid);
	g_free(request->namespace);
	g_free(request->name);
	g_free(request->signature);
	g_free(consumer);
}

static const struct question *next_question(const struct consumer *consumer)
{
	return array_item_or_null(ticket_answer(consumer->ticket)->questions,
				  consumer->questions_asked);
}

static const struct resource_claim *failed_claim(const struct consumer *consumer)
{
	ARRAY_FOR_EACH(char, key, consumer->held) {
		const struct resource_claim *claim =
			table_get(consumer->manager->resource_claim_table, key);
		if (binding_state(claim, clock_wall_ms()) == BINDING_FAILED)
			return claim;
	}
	return NULL;
}

/* Brings the parts of its state that follow from other things up to date. */
static const struct consumer_state *refresh(struct consumer *consumer)
{
	struct consumer_state *state = &consumer->state;
	state->resource_claims_held = consumer->held->len;
	state->granted = ticket_answer(consumer->ticket)->grants;
	state->should_ask = next_question(consumer);
	state->binding_failed = failed_claim(consumer);
	state->resource_claims_ready = true;
	ARRAY_FOR_EACH(char, key, consumer->held)
		state->resource_claims_ready &= resource_claim_is_ready(
			resource_claims_state(consumer->manager->resource_claims, key));
	return state;
}

/* Before its next pass, or a younger workload could be served first. */
static void keep_place(struct consumer *consumer)
{
	if (consumer_next_step(refresh(consumer)) == CONSUMER_STEP_QUEUE)
		ticket_enter(consumer->ticket);
}

/*
 * Progress
 */

/* Keeps the first obstacle and the first call. A step of berth's own that goes well is neither. */
static void note_report(struct consumers *consumers, const struct work_report *report)
{
	if (report->waiting_for || report->last_error)
		consumers->obstacle = consumers->obstacle ?: work_report_describe(report);
	else if (report->step && report->plugin)
		consumers->call = consumers->call ?: work_report_describe(report);
}

static struct device_progress progress_of(struct consumer *consumer)
{
	struct consumers *consumers = consumer->manager->consumers;
	const struct resource_claims *runner = consumer->manager->resource_claims;
	const struct queue_answer *answer = ticket_answer(consumer->ticket);
	struct device_progress progress = {.phase = consumer_phase(refresh(consumer))};
	g_clear_pointer(&consumers->obstacle, g_free);
	g_clear_pointer(&consumers->call, g_free);
	if (progress.phase == DEVICES_GONE || progress.phase == DEVICES_READY)
		return progress;

	struct work_report report;
	consumers->obstacle = g_strdup(answer->waiting_for);
	if (workqueue_report(consumers->work, consumer->request.uid, &report))
		note_report(consumers, &report);
	progress.refusal = answer->refusal ?: consumer->alias_refusal ?: consumer->binding_refusal;
	ARRAY_FOR_EACH(char, key, consumer->held) {
		if (resource_claims_report(runner, key, &report))
			note_report(consumers, &report);
		progress.refusal = progress.refusal ?: resource_claims_refusal(runner, key);
	}
	if (consumer->state.leaving)
		progress.refusal = NULL;
	progress.waiting_for = consumers->obstacle ?: "its devices";
	progress.call = consumers->obstacle ? NULL : consumers->call;
	return progress;
}

/* While an acquire goes well, its workload has nothing to do until the devices are ready; unless it
 * is still to be admitted, which waits for the allocation. */
static void announce(struct consumer *consumer)
{
	struct consumers *consumers = consumer->manager->consumers;
	struct device_progress progress = progress_of(consumer);
	bool acquiring = progress.phase == DEVICES_WAITING || progress.phase == DEVICES_ALLOCATED;
	bool notable = !acquiring || consumers->obstacle || progress.refusal;
	bool admits = progress.phase == DEVICES_ALLOCATED && !consumer->state.confirmed;
	const struct device_news news = {.only_call =
						 !notable && !consumer->was_notable && !admits};
	consumer->was_notable = notable;
	broadcast_send(consumers->progress, consumer->request.uid, &news);
}

struct device_progress device_manager_progress(struct device_manager *manager, const char *uid)
{
	struct consumer *consumer = find(manager->consumers, uid);
	return consumer ? progress_of(consumer) : (struct device_progress){.phase = DEVICES_GONE};
}

struct subscription *device_manager_subscribe(struct device_manager *manager, broadcast_fn *fn,
					      void *data)
{
	return broadcast_subscribe(manager->consumers->progress, fn, data);
}

/*
 * Steps
 */

static bool begin(struct consumer *consumer, struct work *work, const char *step,
		  const char *plugin)
{
	if (!work_begin(work, &(struct work_step){.name = step, .plugin = plugin}))
		return false;
	consumer->work = work;
	return true;
}

static void note_outcome(struct consumer *consumer, enum consumer_step step,
			 enum step_outcome outcome)
{
	consumer_step_ended(&consumer->state, step, outcome);
	if (ticket_answer(consumer->ticket)->grants && !consumer->state.granted) {
		ticket_return_grants(consumer->ticket);
		consumer->questions_asked = 0;
		keep_place(consumer);
	}
}

static void end(struct consumer *consumer, enum consumer_step step, enum step_outcome outcome,
		const GError *error)
{
	note_outcome(consumer, step, outcome);
	work_end(g_steal_pointer(&consumer->work), error);
}

static void question_ended(struct consumer *consumer)
{
	consumer->questions_asked++;
	consumer->request.has_asked = true;
	bool advised = !next_question(consumer) && consumer->request.preferred;
	end(consumer, CONSUMER_STEP_ASK, advised ? STEP_DONE : STEP_FAILED, NULL);
}

static void on_advice(const struct rpc_result *result, void *data)
{
	struct consumer *consumer = data;
	const char *driver = next_question(consumer)->driver;
	if (result->reply)
		device_plugin_read_preference(result->reply, driver, &consumer->request.preferred);
	else
		events_warn(consumer->manager->context->events, "plugin", driver, "no-preference",
			    "GetPreferredAllocation failed with %s, so berth chose the devices",
			    rpc_code_name(result->code));
	question_ended(consumer);
}

static void ask(struct consumer *consumer, struct work *work)
{
	const struct question *question = next_question(consumer);
	if (!begin(consumer, work, "GetPreferredAllocation", question->driver))
		return;
	struct rpc_channel *channel = registry_channel(consumer->manager->registry, PLUGIN_DEVICE,
						       question->driver, NULL);
	if (channel)
		device_plugin_ask(channel, question, on_advice, consumer);
	else
		question_ended(consumer);
}

static void on_stored(enum txn_outcome outcome, const GError *error, void *consumer)
{
	if (outcome == TXN_CONFLICT)
		end(consumer, CONSUMER_STEP_STORE, STEP_NOT_SENT, NULL);
	else
		end(consumer, CONSUMER_STEP_STORE, error ? STEP_FAILED : STEP_DONE, error);
}

static void store(struct consumer *consumer, struct work *work)
{
	const struct device_manager *manager = consumer->manager;
	const GPtrArray *grants = ticket_answer(consumer->ticket)->grants;
	if (!begin(consumer, work, "storing the allocation", NULL))
		return;
	ARRAY_FOR_EACH(const struct grant, grant, grants)
		if (table_revision(manager->resource_claim_table, grant->ref->key) !=
		    grant->revision)
			return on_stored(TXN_CONFLICT, NULL, consumer);

	struct txn *txn = txn_new(manager->tables);
	ARRAY_FOR_EACH(const struct grant, grant, grants)
		collection_update(manager->collections[KIND_RESOURCE_CLAIM], txn, grant->ref->key,
				  grant->claim);
	txn_commit(txn, on_stored, consumer);
}

static struct own_spec *alias_of(const struct consumer *consumer)
{
	const struct device_request *request = &consumer->request;
	return specs_alias(consumer->manager->specs, request->namespace, request->name,
			   request->uid);
}

static void on_alias_written(const GError *error, void *data)
{
	struct consumer *consumer = data;
	g_clear_error(&consumer->alias_refusal);
	if (error && (error_is(error, ERROR_NOT_FOUND) || error_is(error, ERROR_INVALID)))
		consumer->alias_refusal = error_new(ERROR_REFUSED, "%s", error->message);
	end(consumer, CONSUMER_STEP_WRITE_ALIAS, error ? STEP_FAILED : STEP_DONE, error);
}

static void write_alias(struct consumer *consumer, struct work *work)
{
	if (!begin(consumer, work, "writing the CDI alias", NULL))
		return;
	g_auto(GStrv) names = device_request_cdi_names(consumer->manager, &consumer->request);
	consumer_step_began(&consumer->state, CONSUMER_STEP_WRITE_ALIAS);
	specs_write_alias(consumer->manager->specs, alias_of(consumer), names, on_alias_written,
			  consumer);
}

static void on_alias_removed(const GError *error, void *data)
{
	struct consumer *consumer = data;
	end(consumer, CONSUMER_STEP_REMOVE_ALIAS, error ? STEP_FAILED : STEP_DONE, error);
	if (consumer_has_let_go(&consumer->state))
		wake_resource_claims(consumer);
}

/* Notes a failed binding, and says whether it is time to give the claims back. */
static bool may_rebind(struct consumer *consumer, struct work *work)
{
	const struct resource_claim *claim = failed_claim(consumer);
	g_autofree char *reason = claim ? binding_describe(claim, clock_wall_ms()) : NULL;
	int64_t now_ms = clock_now_ms();
	if (claim && consumer->rebind_due_ms == 0) {
		g_autofree char *key = name_join(claim->meta.namespace, claim->meta.name);
		events_warn(consumer->manager->context->events, "resource-claim", key,
			    "binding-failed", "%s", reason);
		bool hopeless = ++consumer->binding_failures >= BINDING_ATTEMPTS;
		consumer->rebind_due_ms = now_ms + (hopeless ? BINDING_PAUSE_MS : 0);
		if (hopeless)
			consumer->binding_refusal =
				error_new(ERROR_REFUSED, "claim %s was allocated %u times, and %s",
					  key, consumer->binding_failures, reason);
	}
	if (claim && now_ms < consumer->rebind_due_ms) {
		g_autofree char *text = g_strconcat("another try, since ", reason, NULL);
		work_wait(work, &(struct work_wait){text});
		work_wake_after(work, consumer->rebind_due_ms - now_ms);
		return false;
	}
	return claim;
}

static void take_step(struct consumer *consumer, struct work *work, enum consumer_step step)
{
	const struct queue_answer *answer = ticket_answer(consumer->ticket);
	switch (step) {
	case CONSUMER_STEP_NONE:
		return;
	case CONSUMER_STEP_QUEUE:
		if (answer->absent_driver)
			work_wait(work,
				  &(struct work_wait){answer->waiting_for, answer->absent_driver});
		return;
	case CONSUMER_STEP_ASK:
		return ask(consumer, work);
	case CONSUMER_STEP_STORE:
		return store(consumer, work);
	case CONSUMER_STEP_WRITE_ALIAS:
		return write_alias(consumer, work);
	case CONSUMER_STEP_REMOVE_ALIAS:
		if (begin(consumer, work, "removing the CDI alias", NULL))
			specs_remove(consumer->manager->specs, alias_of(consumer), on_alias_removed,
				     consumer);
		return;
	case CONSUMER_STEP_FINISH_LEAVING:
		consumer->request.has_asked = false;
		g_clear_pointer(&consumer->request.preferred, strmap_free);
		g_clear_error(&consumer->alias_refusal);
		g_clear_error(&consumer->binding_refusal);
		consumer->rebind_due_ms = 0;
		break;
	case CONSUMER_STEP_REBIND:
		if (!may_rebind(consumer, work))
			return;
		break;
	case CONSUMER_STEP_START_OVER:
	case CONSUMER_STEP_RETURN_GRANT:
		break;
	}
	/* What is left is done in memory, at once. */
	note_outcome(consumer, step, STEP_DONE);
	look_again(consumer);
	wake_resource_claims(consumer);
}

static void run(struct work *work, void *data)
{
	struct consumers *consumers = data;
	struct consumer *consumer = find(consumers, work_key(work));
	if (!consumer)
		return;
	g_autofree char *label = name_join(consumer->request.namespace, consumer->request.name);
	work_set_label(work, label);

	if (consumer_next_step(refresh(consumer)) == CONSUMER_STEP_QUEUE) {
		ticket_enter(consumer->ticket);
		device_queue_serve(consumers->manager->queue);
	} else {
		ticket_leave(consumer->ticket);
	}

	enum consumer_step step = consumer_next_step(refresh(consumer));
	if (step == CONSUMER_STEP_FINISH_LEAVING && !consumer->state.wanted) {
		g_hash_table_remove(consumers->by_uid, work_key(work));
		broadcast_send(consumers->progress, work_key(work), &(struct device_news){0});
		return;
	}
	take_step(consumer, work, step);
	announce(consumer);
}

/*
 * What workloads want
 */

void device_manager_want(struct device_manager *manager, const struct device_consumer *given)
{
	struct consumer *consumer =
		find_or_add(manager->consumers, given->uid, given->namespace, given->name);
	struct device_request *request = &consumer->request;
	if (consumer->state.wanted)
		return;
	if (!request->refs) {
		json_auto_t *wants = json_pack("[so]", given->namespace,
					       schema_encode(&device_wants_schema, given->wants));
		request->signature = json_print(wants);
		request->created_ms = given->created_ms;
		schema_assign(&device_wants_schema, &request->wants, given->wants);
		request->refs = resource_claim_refs_new(given->namespace, given->name, given->uid,
							given->wants);
		ARRAY_FOR_EACH(struct resource_claim_ref, ref, request->refs)
			consumer->state.resource_claims_needed += !ref->repeats;
	}
	consumer_note_wanted(&consumer->state);
	keep_place(consumer);
	look_again(consumer);
}

void device_manager_confirm(struct device_manager *manager, const char *uid)
{
	struct consumer *consumer = find(manager->consumers, uid);
	if (!consumer || !consumer->state.wanted || consumer->state.confirmed)
		return;
	consumer_note_confirmed(&consumer->state);
	wake_resource_claims(consumer);
}

void device_manager_unwant(struct device_manager *manager, const char *uid, bool force)
{
	struct consumer *consumer = find(manager->consumers, uid);
	if (!consumer)
		return;

	struct consumer_state *state = &consumer->state;
	if (force && !state->forced) {
		state->forced = true;
		workqueue_retry(manager->consumers->work, uid);
		ARRAY_FOR_EACH(char, key, consumer->held)
			resource_claims_hurry(manager->resource_claims, key);
	}
	if (state->leaving && !state->wanted)
		return;
	consumer_note_unwanted(state);
	ticket_leave(consumer->ticket);
	look_again(consumer);
	wake_resource_claims(consumer);
}

void device_manager_all_wants_loaded(struct device_manager *manager)
{
	manager->consumers->loaded = true;
	HASH_FOR_EACH(struct consumer, consumer, manager->consumers->by_uid) {
		consumer_note_loaded(&consumer->state);
		look_again(consumer);
		wake_resource_claims(consumer);
	}
}

/*
 * Following resource claims
 */

static void follow_reservations(struct consumers *consumers, const char *key,
				const struct resource_claim *before,
				const struct resource_claim *after, bool restored)
{
	ARRAY_FOR_EACH(struct reservation, gone, before ? before->reservations : NULL) {
		struct consumer *consumer = find(consumers, gone->uid);
		guint at;
		if (consumer && !resource_claim_reservation(after, gone->uid) &&
		    g_ptr_array_find_with_equal_func(consumer->held, key, g_str_equal, &at)) {
			g_ptr_array_remove_index(consumer->held, at);
			workqueue_add(consumers->work, gone->uid);
		}
	}
	ARRAY_FOR_EACH(struct reservation, come, after ? after->reservations : NULL) {
		if (resource_claim_reservation(before, come->uid))
			continue;
		struct consumer *consumer =
			find_or_add(consumers, come->uid, after->meta.namespace, come->name);
		g_ptr_array_add(consumer->held, g_strdup(key));
		consumer_note_reserved(&consumer->state, restored, consumers->loaded);
		workqueue_add(consumers->work, come->uid);
		if (consumer->state.confirmed || consumer->state.leaving)
			resource_claims_wake(consumers->manager->resource_claims, key);
	}
}

static void on_resource_claim(const char *key, const void *detail, void *consumers)
{
	const struct table_change *change = detail;
	follow_reservations(consumers, key, change->before, change->after, false);
}

static void restore(const char *key, const void *record, void *consumers)
{
	follow_reservations(consumers, key, NULL, record, true);
}

void consumers_note_progress(struct consumers *consumers, const char *uid)
{
	struct consumer *consumer = find(consumers, uid);
	if (consumer_next_step(refresh(consumer)) != CONSUMER_STEP_NONE)
		look_again(consumer);
	announce(consumer);
}

bool consumers_are_loaded(const struct consumers *consumers)
{
	return consumers->loaded;
}

const struct device_request *consumers_request(const struct consumers *consumers, const char *uid)
{
	const struct consumer *consumer = find(consumers, uid);
	return consumer ? &consumer->request : NULL;
}

const struct consumer_state *consumers_state(const struct consumers *consumers, const char *uid)
{
	return &find(consumers, uid)->state;
}

struct consumers *consumers_new(const struct device_manager *manager)
{
	struct table *table = manager->resource_claim_table;
	struct consumers *consumers = g_new(struct consumers, 1);
	*consumers = (struct consumers){
		.manager = manager,
		.by_uid = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, consumer_free),
		.work = workqueue_new(manager->context->board, "devices", run, consumers),
		.subscription = table_subscribe(table, on_resource_claim, consumers),
		.progress = broadcast_new(),
	};
	table_each(table, restore, consumers);
	return consumers;
}

void consumers_stop(struct consumers *consumers)
{
	workqueue_stop(consumers->work);
}

void consumers_free(struct consumers *consumers)
{
	if (!consumers)
		return;
	subscription_free(consumers->subscription);
	workqueue_free(consumers->work);
	g_hash_table_unref(consumers->by_uid);
	broadcast_free(consumers->progress);
	g_free(consumers->obstacle);
	g_free(consumers->call);
	g_free(consumers);
}
