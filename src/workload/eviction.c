/* The command of a `berth run` gets SIGTERM, and its end releases the workload as always. Any other
 * workload is released. One that has volumes is only reported: a driver can make such a rule, and
 * a release would unmount a database or delete an ephemeral volume. */
#include "workload/eviction.h"

#include "base/each.h"
#include "os/clock.h"
#include "workload/state.h"

/* Every key that waits is looked at again when a rule changes. */
#define RULES_TOPIC "device taint rules"

struct evictions {
	struct workloads *workloads;
	struct workqueue *queue; /* by UID */
	GHashTable *begun;       /* the set of those whose eviction has been acted on */
	GPtrArray *subscriptions;
};

static void begin(struct workload *workload, const char *cause)
{
	struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	if (schema_list_length(record->volumes) > 0) {
		events_warn(workloads->context->events, "workload", workload->key, "not-evicted",
			    "%s, but it has volumes; stop and release it yourself", cause);
		return;
	}
	events_warn(workloads->context->events, "workload", workload->key, "evicted", "%s", cause);
	if (record->holder.type == HOLDER_RUN)
		namespaces_terminate(workloads->namespaces, record->holder.namespace,
				     (pid_t)record->holder.process.pid);
	else
		workload_begin_release(workload, cause, false);
}

static void run(struct work *work, void *data)
{
	struct evictions *evictions = data;
	struct workloads *workloads = evictions->workloads;
	const char *uid = work_key(work);
	struct workload *workload = g_hash_table_lookup(workloads->by_uid, uid);
	struct device_eviction eviction = device_manager_eviction(workloads->devices, uid);
	if (!workload || workload_record(workload)->releasing || !eviction.rule) {
		g_hash_table_remove(evictions->begun, uid);
		return;
	}

	work_set_label(work, workload->key);
	g_autofree char *cause = g_strdup_printf("DeviceTaintRule %s bars it from device %s",
						 eviction.rule, eviction.device);
	int64_t left_ms = eviction.due_ms - clock_wall_ms();
	if (left_ms <= 0 && g_hash_table_add(evictions->begun, g_strdup(uid)))
		begin(workload, cause);

	g_autofree char *reason = g_strconcat(
		left_ms > 0 ? "its toleration to run out, after which " : "it to end, since ",
		cause, NULL);
	work_wait(work, &(struct work_wait){reason, .topic = RULES_TOPIC, .routine = left_ms > 0,
					    .hint = "stop and release it, or delete the rule"});
	if (left_ms > 0)
		work_wake_after(work, left_ms);
}

static void on_rule(const char *name, const void *detail, void *data)
{
	const struct evictions *evictions = data;
	workqueue_wake(evictions->queue, RULES_TOPIC);
	HASH_FOR_EACH(struct workload, workload, evictions->workloads->by_uid)
		if (!device_wants_are_empty(&workload_record(workload)->devices))
			workqueue_add(evictions->queue, workload->uid);
}

static void on_devices(const char *uid, const void *detail, void *data)
{
	const struct evictions *evictions = data;
	if (device_manager_may_evict(evictions->workloads->devices))
		workqueue_add(evictions->queue, uid);
}

struct evictions *evictions_new(struct workloads *workloads)
{
	struct table *rules = collection_table(
		device_manager_collection(workloads->devices, KIND_DEVICE_TAINT_RULE));
	struct evictions *evictions = g_new(struct evictions, 1);
	*evictions = (struct evictions){
		.workloads = workloads,
		.queue = workqueue_new(workloads->context->board, "eviction", run, evictions),
		.begun = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.subscriptions = subscriptions_new(),
	};
	g_ptr_array_add(evictions->subscriptions, table_subscribe(rules, on_rule, evictions));
	g_ptr_array_add(evictions->subscriptions,
			device_manager_subscribe(workloads->devices, on_devices, evictions));
	if (device_manager_may_evict(workloads->devices))
		on_rule(NULL, NULL, evictions);
	return evictions;
}

void evictions_stop(struct evictions *evictions)
{
	workqueue_stop(evictions->queue);
}

void evictions_free(struct evictions *evictions)
{
	g_ptr_array_unref(evictions->subscriptions);
	workqueue_free(evictions->queue);
	g_hash_table_unref(evictions->begun);
	g_free(evictions);
}
