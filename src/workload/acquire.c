/* The operation behind `berth acquire` and `berth run`. */
#include "workload/state.h"

#include "base/each.h"
#include "base/name.h"
#include "os/clock.h"
#include "workload/admission.h"
#include "workload/holder/holder.h"

struct acquire {
	struct workloads *workloads;
	char *key;
	bool wait;
	struct workload_record *asked;
	char *uid;    /* of the workload that it has made or joined */
	bool counted; /* among that workload's acquirers */
};

static struct workload *own_workload(const struct acquire *acquire)
{
	return acquire->uid ? g_hash_table_lookup(acquire->workloads->by_uid, acquire->uid) : NULL;
}

static void leave(struct acquire *acquire)
{
	struct workload *workload = own_workload(acquire);
	if (workload && acquire->counted)
		workload->acquirers--;
	acquire->counted = false;
}

static void acquire_free(void *data)
{
	struct acquire *acquire = data;
	leave(acquire);
	schema_free(&workload_record_schema, acquire->asked);
	g_free(acquire->uid);
	g_free(acquire->key);
	g_free(acquire);
}

/* Fails for what no waiting would mend, before anything is stored. */
static bool check_possible(const struct acquire *acquire, GError **error)
{
	struct workloads *workloads = acquire->workloads;
	const struct workload_record *asked = acquire->asked;
	if (g_hash_table_contains(workloads->by_uid, asked->uid))
		return error_set(error, ERROR_CONFLICT,
				 "the workload that had the UID %s is still being released",
				 asked->uid);
	if (!device_wants_are_empty(&asked->devices) &&
	    !device_manager_check(workloads->devices, asked->namespace, &asked->devices, error))
		return false;

	g_autofree char *topic = NULL;
	g_autoptr(GError) obstacle = NULL;
	if (!catalog_is_current(workloads->catalog, NULL) ||
	    admission_check_claims(workloads->admission, asked, &topic, &obstacle) ||
	    admission_can_wait(obstacle))
		return true;
	g_propagate_error(error, g_steal_pointer(&obstacle));
	return false;
}

static bool join(struct operation *operation, struct acquire *acquire, GError **error)
{
	if (acquire->workloads->closing)
		return error_set(error, ERROR_CONFLICT,
				 "the host is shutting down; if it is not, restart berthd");

	struct workload *workload = workload_find(acquire->workloads, acquire->key);
	if (workload) {
		if (!holder_catch_up(workload))
			return operation_wait(operation, "a look at the mount table");
		if (workload->holder == HOLDER_ENDED || workload_record(workload)->releasing)
			return operation_wait(operation,
					      "the release of the workload that has this name");
		if (!workload_record_matches(workload_record(workload), acquire->asked, error))
			return false;
	} else {
		if (!check_possible(acquire, error))
			return false;
		workload = workload_add(acquire->workloads, acquire->key,
					g_steal_pointer(&acquire->asked));
		workload->provisional = true;
		operation_result(operation)->changed = true;
	}
	acquire->uid = g_strdup(workload->uid);
	acquire->counted = true;
	workload->acquirers++;
	/* Asking shows that the holder lives, even if a plugin then keeps it from succeeding. */
	holder_renew(workload);
	return true;
}

static bool check_refusals(const struct workload *workload, GError **error)
{
	struct workloads *workloads = workload->workloads;
	const GError *refusal =
		workload->refusal ?: workload->volume_setup_refusal
			?: device_manager_progress(workloads->devices, workload->uid).refusal;
	if (refusal) {
		g_propagate_error(error, g_error_copy(refusal));
		return false;
	}
	if (!mounter_summarise(workloads->mounter, workload->uid).any_refused)
		return true;
	ARRAY_FOR_EACH(struct mount_intent, intent, workload_record(workload)->volumes) {
		struct mount_status status =
			mounter_status(workloads->mounter, workload->uid, intent->name);
		if (status.refusal && status.state != MOUNT_MOUNTED)
			return error_set(error, ERROR_REFUSED, "volume %s, plugin %s: %s",
					 intent->name, intent->plugin, status.refusal);
	}
	return true;
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct acquire *acquire = data;
	if (!acquire->uid && !join(operation, acquire, error))
		return false;

	struct workload *workload = own_workload(acquire);
	const char *released = workload ? workload_record(workload)->releasing : "it is gone";
	if (released)
		return error_set(error, ERROR_CONFLICT,
				 "workload %s was released before it was ready: %s", acquire->key,
				 released);
	if (acquire->wait ? workload->ready : workload_is_saved(workload)) {
		workload->provisional = false;
		holder_renew(workload);
		return true;
	}
	if (!check_refusals(workload, error))
		return false;

	g_autofree char *step = workloads_describe(acquire->workloads, acquire->key);
	return operation_wait(operation, "%s", step ?: "its turn");
}

static bool give_back(struct operation *operation, void *data)
{
	struct acquire *acquire = data;
	leave(acquire);
	struct workload *workload = own_workload(acquire);
	if (!workload || !workload->provisional || workload->acquirers > 0)
		return true;

	workload_begin_release(workload, "the acquire failed or was given up", false);
	return false;
}

struct operation *workload_acquire(struct workloads *workloads,
				   const struct acquire_request *request, GError **error)
{
	static const struct operation_type type = {advance, give_back, acquire_free,
						   .needs_no_catalog = true};
	g_autofree char *uid = request->uid ? g_strdup(request->uid) : g_uuid_string_random();
	g_autofree char *known_as = holder_known_as(request->name, request->spec, request->peer);
	struct workload_record asked = {
		.namespace = (char *)request->namespace,
		.name = (char *)request->name,
		.uid = uid,
		.created_ms = clock_wall_ms(),
		.volumes = request->spec->volumes,
		.devices = request->spec->devices,
		.known_as = known_as,
	};
	struct acquire *acquire = g_new(struct acquire, 1);
	*acquire = (struct acquire){workloads, name_join(request->namespace, request->name),
				    request->wait, schema_copy(&workload_record_schema, &asked)};
	ARRAY_FOR_EACH(struct mount_intent, intent, acquire->asked->volumes)
		mount_intent_name_inline(intent, workloads->catalog->context->node, request->name);
	if (!holder_identify(workloads, &request->spec->holder, request->peer,
			     &acquire->asked->holder, error)) {
		acquire_free(acquire);
		return NULL;
	}
	return catalog_operation(workloads->catalog, "workload", acquire->key, request->deadline_ms,
				 &type, acquire);
}
