/* The operation behind `berth release`. */
#include "workload/state.h"

#include "base/error.h"
#include "base/text.h"
#include "workload/holder/holder.h"

struct release {
	struct workloads *workloads;
	struct operation *operation;
	char *key;
	bool force;
	bool wait;
	release_check_fn *check;
	void *check_data;
	int64_t checked_since_us;
	char *uid; /* once the release has begun */
	struct subscription *skips;
};

static void release_free(void *data)
{
	struct release *release = data;
	subscription_free(release->skips);
	g_free(release->uid);
	g_free(release->key);
	g_free(release);
}

static void on_skipped(const char *uid, const void *call, void *data)
{
	const struct release *release = data;
	if (call && g_str_equal(uid, release->uid))
		strv_append(&operation_result(release->operation)->skipped, call);
}

static char *hint_at_volume(const struct catalog *catalog, const char *key)
{
	const struct volume *volume = catalog_volume(catalog, key);
	if (!volume)
		return NULL;

	g_autofree char *holders = volume_describe_claims(volume);
	return g_strdup_printf(
		"%s is a volume, and release takes a workload's name; it is used by %s",
		volume->name, *holders ? holders : "no workload");
}

/* Its namespace has the volumes bound, so no release could take them from it. */
static bool check_run_has_ended(struct workload *workload, GError **error)
{
	const struct workload_record *record = workload_record(workload);
	holder_catch_up(workload);
	if (record->holder.type != HOLDER_RUN || workload->holder == HOLDER_ENDED ||
	    record->releasing)
		return true;

	g_autofree char *processes = namespaces_describe_processes(workload->workloads->namespaces,
								   record->holder.namespace);
	if (!processes && workload->holder == HOLDER_UNKNOWN)
		return true;
	return error_set(
		error, ERROR_BUSY,
		"workload %s is a `berth run` whose processes are alive: %s. It is released "
		"when they have ended",
		record->name, processes ?: "none can be listed, but its namespace exists");
}

static bool begin(struct release *release, struct workload *workload, GError **error)
{
	if (!check_run_has_ended(workload, error))
		return false;
	if (release->check &&
	    !release->check(release->key, &release->checked_since_us, release->check_data, error))
		return operation_wait(release->operation, "a look at its containers");

	release->uid = g_strdup(workload->uid);
	if (release->force)
		release->skips =
			mounter_subscribe(release->workloads->mounter, on_skipped, release);
	operation_result(release->operation)->changed = true;
	g_clear_error(&workload->refusal);
	const char *who =
		events_who_removes(release->workloads->context->events, "workload", release->key);
	g_autofree char *why = g_strconcat("that was asked for", who ? " by " : NULL, who, NULL);
	workload_begin_release(workload, why, release->force);
	return true;
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct release *release = data;
	struct workload *workload = workload_find(release->workloads, release->key);
	if (!release->uid && !workload) {
		operation_result(operation)->hint =
			hint_at_volume(release->workloads->catalog, release->key);
		return true;
	}
	if (!release->uid && !begin(release, workload, error))
		return false;
	if (!workload || !g_str_equal(workload->uid, release->uid) ||
	    (!release->wait && workload_is_saved(workload)))
		return true;

	if (workload->refusal && !workload_is_saved(workload))
		return error_set(error, ERROR_FAILED, "%s; the release goes on when that is fixed",
				 workload->refusal->message);

	g_autofree char *step = workloads_describe(release->workloads, release->key);
	return operation_wait(operation, "%s; the release goes on in the background",
			      step ?: "its turn");
}

struct operation *workload_release(struct workloads *workloads,
				   const struct release_request *request)
{
	static const struct operation_type type = {
		.advance = advance, .free = release_free, .needs_no_catalog = true};
	struct release *release = g_new(struct release, 1);
	*release = (struct release){workloads,          NULL,          g_strdup(request->key),
				    request->force,     request->wait, request->check,
				    request->check_data};
	release->operation = catalog_operation(workloads->catalog, "workload", request->key,
					       request->deadline_ms, &type, release);
	return release->operation;
}
