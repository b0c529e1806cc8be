#include "workload/state.h"

#include "base/each.h"
#include "base/strmap.h"
#include "workload/admission.h"
#include "workload/admission_plan.h"
#include "workload/adopt.h"
#include "workload/holder/holder.h"
#include "workload/holder/mount_holder.h"
#include "workload/setup/guards.h"
#include "workload/setup/setup_process.h"
#include "workload/setup/volume_setup.h"

const char *const workload_state_names[] = {"pending", "ready", "releasing", NULL};

static const struct table_spec workloads_spec = {"workloads", &workload_record_schema,
						 .version = 1};

struct workload *workload_find(const struct workloads *workloads, const char *key)
{
	return g_hash_table_lookup(workloads->by_key, key);
}

const struct workload_record *workload_record(const struct workload *workload)
{
	return workload->draft ?: table_get(workload->workloads->table, workload->key);
}

struct workload_record *workload_edit(struct workload *workload)
{
	if (!workload->draft)
		workload->draft = schema_copy(&workload_record_schema, workload_record(workload));
	workload->edits++;
	workqueue_add(workload->workloads->queue, workload->key);
	return workload->draft;
}

bool workload_is_saved(const struct workload *workload)
{
	return workload->saved_edits == workload->edits;
}

struct mount_user workload_user(const struct workload_record *record)
{
	return (struct mount_user){record->uid, record->namespace, record->name};
}

void workload_notify(struct workloads *workloads, const char *key)
{
	operations_notify(workloads->context, "workload", key);
	if (workloads->closing)
		operations_notify(workloads->context, SHUTDOWN_KIND, "");
	broadcast_send(workloads->subscribers, key, NULL);
}

struct workload *workload_add(struct workloads *workloads, const char *key,
			      struct workload_record *draft)
{
	struct workload *workload = g_new(struct workload, 1);
	*workload =
		(struct workload){workloads, g_strdup(key), .draft = draft, .edits = draft != NULL};
	workload->exposed = draft ? EXPOSED_NOT : EXPOSED_PERHAPS;
	workload->uid = g_strdup(workload_record(workload)->uid);
	g_hash_table_insert(workloads->by_key, workload->key, workload);
	g_hash_table_insert(workloads->by_uid, workload->uid, workload);
	/* If this fails, the runner tries again and shows why. */
	holder_watch(workload, NULL);
	workqueue_add(workloads->queue, key);
	return workload;
}

static void workload_free(void *data)
{
	struct workload *workload = data;
	fd_watch_free(workload->holder_exit);
	timer_free(workload->ttl);
	schema_free(&workload_record_schema, workload->draft);
	g_clear_error(&workload->refusal);
	g_clear_error(&workload->volume_setup_refusal);
	g_strfreev(workload->unrecorded);
	g_free(workload->uid);
	g_free(workload->key);
	g_free(workload);
}

bool workload_predates_fencing(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	return schema_list_length(record->volumes) > 0 && workload_record_is_resolved(record) &&
	       admission_is_void(record->fence_count,
				 cluster_fence_count(workload->workloads->catalog->cluster));
}

void workload_remove(struct workload *workload)
{
	struct workloads *workloads = workload->workloads;
	events_note(workloads->context->events, "workload", workload->key, "released",
		    "released because %s", workload_record(workload)->releasing);
	holder_unwatch(workload);
	if (g_ptr_array_remove_fast(workloads->fenced, workload))
		workqueue_wake(workloads->queue, TOPIC_FENCED);
	g_hash_table_remove(workloads->by_uid, workload->uid);
	g_hash_table_remove(workloads->by_key, workload->key);
}

void workload_begin_release(struct workload *workload, const char *why, bool force)
{
	if (!workload_record(workload)->releasing)
		workload_edit(workload)->releasing = g_strdup(why);
	if (force && !workload_record(workload)->forced)
		workload_edit(workload)->forced = true;
	if (workload_record(workload)->returns)
		workload_edit(workload)->returns = false;
	workload->ready = workload->dormant = false;
	volume_setup_interrupt(workload);
}

static void on_progress(const char *uid, const void *detail, void *data)
{
	struct workloads *workloads = data;
	const struct workload *workload = g_hash_table_lookup(workloads->by_uid, uid);
	if (workload)
		workqueue_add(workloads->queue, workload->key);
}

static void on_devices(const char *uid, const void *detail, void *data)
{
	struct workloads *workloads = data;
	const struct device_news *news = detail;
	const struct workload *workload = g_hash_table_lookup(workloads->by_uid, uid);
	if (workload && news->only_call)
		workload_notify(workloads, workload->key);
	else if (workload)
		workqueue_add(workloads->queue, workload->key);
}

/* The catalog has come or gone, or the node has been fenced or let back in. */
static void on_cluster(const char *plugin, const void *detail, void *data)
{
	struct workloads *workloads = data;
	if (*plugin)
		return;

	g_ptr_array_set_size(workloads->fenced, 0);
	HASH_FOR_EACH(struct workload, workload, workloads->by_key) {
		if (workload_predates_fencing(workload))
			g_ptr_array_add(workloads->fenced, workload);
		workqueue_retry(workloads->queue, workload->key);
	}
}

/* A write of unknown outcome has landed after its workload was given back. */
static void on_record(const char *key, const void *detail, void *data)
{
	const struct table_change *change = detail;
	if (change->after && !workload_find(data, key))
		workload_begin_release(workload_add(data, key, NULL), "it had been given back",
				       false);
}

static bool is_held(const char *uid, void *data)
{
	const struct workloads *workloads = data;
	const struct workload *workload = g_hash_table_lookup(workloads->by_uid, uid);
	return workload && workload->demand != DEMAND_RELEASE;
}

static void load(const char *key, const void *record, void *workloads)
{
	workload_add(workloads, key, NULL);
}

/* Nothing may be torn down before every workload has said what is its own. */
static bool announce_all(struct workloads *workloads, GError **error)
{
	HASH_FOR_EACH(struct workload, workload, workloads->by_key) {
		const struct workload_record *record = workload_record(workload);
		struct mount_user user = workload_user(record);
		ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes)
			if (intent->plugin)
				mounter_restore(workloads->mounter, &user, intent);
		if (!record->releasing)
			workload_pass_on(workload, DEMAND_ALLOCATION);
	}
	device_manager_all_wants_loaded(workloads->devices);
	return mounter_start(workloads->mounter, is_held, workloads, error);
}

static void subscribe(struct workloads *workloads)
{
	GPtrArray *held = workloads->subscriptions;
	g_ptr_array_add(held, table_subscribe(workloads->table, on_record, workloads));
	g_ptr_array_add(held, mounter_subscribe(workloads->mounter, on_progress, workloads));
	g_ptr_array_add(held, device_manager_subscribe(workloads->devices, on_devices, workloads));
	g_ptr_array_add(held, tables_subscribe(workloads->catalog->tables, on_cluster, workloads));
	g_ptr_array_add(held,
			cluster_subscribe(workloads->catalog->cluster, on_cluster, workloads));
}

static bool start(struct workloads *workloads, const struct workloads_setup *setup, GError **error)
{
	workloads->table = table_new(setup->node_state, &workloads_spec, error);
	if (!workloads->table)
		return false;
	workloads->namespaces =
		namespaces_new(workloads->context, holder_on_namespace_ended, workloads, error);
	if (!workloads->namespaces)
		return false;

	subscribe(workloads);
	table_each(workloads->table, load, workloads);
	return adopt_unknown(workloads, setup->store_is_witnessed, error) &&
	       volume_setup_find_unrecorded(workloads, error) && announce_all(workloads, error);
}

struct workloads *workloads_new(const struct workloads_setup *setup, GError **error)
{
	struct daemon_context *context = setup->catalog->context;
	struct workloads *workloads = g_new(struct workloads, 1);
	*workloads = (struct workloads){
		.context = context,
		.catalog = setup->catalog,
		.registry = setup->registry,
		.mounter = setup->mounter,
		.devices = setup->devices,
		.queue = workqueue_new(context->board, "workload", workload_run, workloads),
		.subscribers = broadcast_new(),
		.subscriptions = subscriptions_new(),
		.by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, workload_free),
		.fenced = g_ptr_array_new(),
		.by_uid = g_hash_table_new(g_str_hash, g_str_equal),
	};
	workloads->mount_holders = mount_holders_new(workloads);
	workloads->guards = guards_new(workloads);
	workloads->admission = admission_new(workloads);
	if (!start(workloads, setup, error))
		g_clear_pointer(&workloads, workloads_free);
	return workloads;
}

void workloads_stop(struct workloads *workloads)
{
	workloads->stopped = true;
	workqueue_stop(workloads->queue);
	HASH_FOR_EACH(struct workload, workload, workloads->by_key)
		if (workload->setup_process)
			setup_process_abandon(workload->setup_process);
}

void workloads_free(struct workloads *workloads)
{
	if (!workloads)
		return;

	g_ptr_array_unref(workloads->subscriptions);
	g_ptr_array_unref(workloads->fenced);
	g_hash_table_unref(workloads->by_uid);
	g_hash_table_unref(workloads->by_key);
	g_clear_pointer(&workloads->namespaces, namespaces_free);
	guards_free(workloads->guards);
	mount_holders_free(workloads->mount_holders);
	admission_free(workloads->admission);
	broadcast_free(workloads->subscribers);
	workqueue_free(workloads->queue);
	g_free(workloads);
}

const struct workload_record *workloads_get(const struct workloads *workloads, const char *key)
{
	const struct workload *workload = workload_find(workloads, key);
	return workload ? workload_record(workload) : NULL;
}

enum workload_state workloads_state(const struct workloads *workloads, const char *key)
{
	const struct workload *workload = workload_find(workloads, key);
	if (workload_record(workload)->releasing)
		return WORKLOAD_RELEASING;
	return workload->ready ? WORKLOAD_READY : WORKLOAD_PENDING;
}

char *workloads_describe(const struct workloads *workloads, const char *key)
{
	struct work_report report;
	if (workload_find(workloads, key)->dormant)
		return g_strdup("the next start of berthd");
	if (!workqueue_report(workloads->queue, key, &report))
		return NULL;
	if (report.last_error || workload_find(workloads, key)->setup_process)
		return work_report_describe(&report);
	const char *uid = workload_find(workloads, key)->uid;
	return mounter_describe(workloads->mounter, uid)
		       ?: g_strdup(device_manager_progress(workloads->devices, uid).call)
		       ?: work_report_describe(&report);
}

const char **workloads_keys(const struct workloads *workloads)
{
	return strmap_keys(workloads->by_key);
}

unsigned int workloads_count(const struct workloads *workloads)
{
	return g_hash_table_size(workloads->by_key);
}

bool workloads_have_unclaimed_mounts(struct workloads *workloads)
{
	HASH_FOR_EACH(struct workload, workload, workloads->by_key) {
		g_autofree char *topic = NULL;
		if (!workload_predates_fencing(workload) &&
		    admission_check_found(workloads->admission, workload_record(workload), &topic,
					  NULL) != FOUND_NOTHING)
			return true;
	}
	return mounter_is_publishing(workloads->mounter);
}

bool workloads_claim_is_ending(struct workloads *workloads, const struct claim *claim)
{
	if (!g_str_equal(claim->node, workloads->context->node))
		return false;

	struct workload *workload = g_hash_table_lookup(workloads->by_uid, claim->uid);
	/* Until that is known, whoever asks had better wait than be refused. */
	return !workload || !holder_catch_up(workload) || workload->holder == HOLDER_ENDED ||
	       workload_record(workload)->releasing;
}

struct subscription *workloads_subscribe(struct workloads *workloads, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(workloads->subscribers, fn, data);
}
