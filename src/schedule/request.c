#include "schedule/request.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "os/clock.h"
#include "schedule/host_files.h"
#include "schedule/restic.h"
#include "schedule/survey.h"

struct request {
	struct scheduler *scheduler;
	char *key;
	struct schedule *wanted; /* for a put */
	bool replace;

	char *uid;       /* of the schedule that is deleted or run */
	int64_t number;  /* of this request for a run, once it is stored */
	int64_t busy_ms; /* when a volume was last seen running */
	GError *failure; /* the run's outcome, while the request is being closed */
	bool answered;
};

static void request_free(void *data)
{
	struct request *request = data;
	schedule_free(request->wanted);
	g_clear_error(&request->failure);
	g_free(request->uid);
	g_free(request->key);
	g_free(request);
}

static struct operation *start(struct request request, const struct operation_type *type,
			       int64_t deadline_ms)
{
	return catalog_operation(request.scheduler->catalog, "schedule", request.key, deadline_ms,
				 type, g_memdup2(&request, sizeof(request)));
}

static bool write_record(struct operation *operation, const struct request *request,
			 const struct schedule *schedule)
{
	struct catalog *catalog = request->scheduler->catalog;
	struct txn *txn = txn_new(catalog->tables);
	txn_update(txn, catalog->schedules, request->key, schedule);
	if (request->wanted && schedule && schedule->spec.restic)
		secret_hold(catalog, schedule->spec.restic, txn);
	return operation_commit(operation, txn);
}

const struct schedule *schedule_find(const struct catalog *catalog, const char *key, GError **error)
{
	return table_get(catalog->schedules, key)
		       ?: error_set(error, ERROR_NOT_FOUND, "there is no schedule %s", key);
}

bool schedule_check_put(const struct catalog *catalog, const char *namespace, const char *name,
			const struct schedule_spec *spec, bool replace, GError **error)
{
	g_autofree char *key = name_join(namespace, name);
	const struct schedule *stored = table_get(catalog->schedules, key);
	if (stored && schema_equal(&schedule_spec_schema, &stored->spec, spec))
		return true;
	if (stored && !replace)
		return error_set(
			error, ERROR_CONFLICT,
			"schedule %s already exists, with other settings; --replace changes them",
			name);
	if (!stored && table_size(catalog->schedules) >= SCHEDULES_MAX)
		return error_set(error, ERROR_TOO_LARGE,
				 "there are %d schedules, which is the limit; one can have any "
				 "number of volumes",
				 SCHEDULES_MAX);
	STRV_FOR_EACH(volume, spec->volumes)
		if (!schedule_find_volume(catalog, namespace, volume, error))
			return false;
	return !spec->restic || restic_environment(catalog, spec->restic, error);
}

static bool advance_put(struct operation *operation, void *data, GError **error)
{
	const struct request *request = data;
	const struct catalog *catalog = request->scheduler->catalog;
	const struct schedule *wanted = request->wanted;
	const struct schedule *stored = table_get(catalog->schedules, request->key);
	if (stored && schema_equal(&schedule_spec_schema, &stored->spec, &wanted->spec))
		return host_allow_commands(catalog, stored, error);
	if (!schedule_check_put(catalog, wanted->namespace, wanted->name, &wanted->spec,
				request->replace, error))
		return false;

	/* It keeps its UID, and with that its copies. */
	struct schedule schedule = stored ? *stored : *wanted;
	schedule.spec = wanted->spec;
	return write_record(operation, request, &schedule);
}

struct operation *schedule_put(struct scheduler *scheduler, const char *namespace, const char *name,
			       const struct schedule_spec *spec, bool replace, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance_put, .free = request_free};
	g_autofree char *uid = g_uuid_string_random();
	struct schedule wanted = {(char *)namespace, (char *)name, uid, clock_wall_ms(), *spec};
	return start((struct request){scheduler, name_join(namespace, name),
				      schema_copy(&schedule_schema, &wanted), replace},
		     &type, deadline_ms);
}

static bool advance_delete(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct schedule *schedule = schedule_find(request->scheduler->catalog, request->key,
							request->uid ? NULL : error);
	if (!schedule || (request->uid && !g_str_equal(request->uid, schedule->uid)))
		return request->uid;
	text_set(&request->uid, schedule->uid);
	return write_record(operation, request, NULL);
}

struct operation *schedule_delete(struct scheduler *scheduler, const char *key, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance_delete, .free = request_free};
	return start((struct request){scheduler, g_strdup(key)}, &type, deadline_ms);
}

/*
 * Asking for a run
 */

static GError *describe_failure(const struct scheduled *one, guint count)
{
	g_autofree char *more =
		count > 1 ? g_strdup_printf(" (and %u more)", count - 1) : g_strdup("");
	g_autofree char *wait = scheduled_describe_wait(one);
	if (!one->node)
		return error_new(ERROR_FAILED, "volume %s%s needs %s", one->volume->name, more,
				 wait);
	return error_new(ERROR_FAILED, "volume %s%s: %s%s%s", one->volume->name, more,
			 one->state->error, one->state->output ? ": " : "",
			 one->state->output ?: "");
}

/* A volume that it still waits for, or else NULL, with the outcome in the request. */
static const struct scheduled *find_awaited(struct request *request,
					    const struct schedule_survey *survey)
{
	const struct scheduled *awaited = NULL, *failed = NULL;
	guint count = 0;
	for (guint i = 0; i < survey->volumes->len; i++) {
		const struct scheduled *one = &g_array_index(survey->volumes, struct scheduled, i);
		bool answered = one->state && one->state->request >= request->number;
		if (one->running)
			request->busy_ms = clock_now_ms();
		if (!answered && one->node && (!awaited || one->running))
			awaited = one;
		if (answered ? one->state->error != NULL : !one->node) {
			failed = failed ?: one;
			count++;
		}
	}
	if (!awaited && failed)
		request->failure = describe_failure(failed, count);
	else if (!awaited && survey->lack)
		request->failure = error_new(ERROR_CONFLICT, "%s", survey->lack);
	request->answered = !awaited;
	return awaited;
}

/* True if there is nothing to write. A later request is left open. */
static bool close_request(struct operation *operation, void *data)
{
	const struct request *request = data;
	const struct schedule *stored =
		table_get(request->scheduler->catalog->schedules, request->key);
	if (!stored || !text_equal(stored->uid, request->uid) ||
	    stored->requests != request->number || stored->requests_ended == stored->requests)
		return true;
	struct schedule schedule = *stored;
	schedule.requests_ended = schedule.requests;
	return write_record(operation, request, &schedule);
}

static bool advance_run(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct scheduler *scheduler = request->scheduler;
	const struct schedule *stored =
		schedule_find(scheduler->catalog, request->key, request->uid ? NULL : error);
	if (request->uid && (!stored || !g_str_equal(stored->uid, request->uid)))
		return error_set(error, ERROR_CONFLICT, "schedule %s was deleted meanwhile",
				 request->key);
	if (!stored)
		return false;

	/* Whoever has stored this number did so after we were asked, so it serves us too. */
	if (!request->uid) {
		request->uid = g_strdup(stored->uid);
		request->number = stored->requests + 1;
		request->busy_ms = clock_now_ms();
	}
	g_auto(schedule_survey_t) survey;
	schedule_survey_take(scheduler->service.volumes, stored, &survey);
	const struct scheduled *awaited = request->answered || stored->requests < request->number
						  ? NULL
						  : find_awaited(request, &survey);
	if (request->answered && request->failure)
		return error_set(error, request->failure->code, "%s", request->failure->message);
	if (request->answered)
		return close_request(operation, request);

	/* Another who waited may have closed it. */
	if (!awaited || stored->requests_ended == stored->requests) {
		struct schedule schedule = *stored;
		request->number = ++schedule.requests;
		return write_record(operation, request, &schedule);
	}
	const struct run *run = scheduler_run(scheduler, request->key);
	g_autofree char *wait = run ? run_describe(run) : scheduled_describe_wait(awaited);
	if (scheduler->runs == SCHEDULER_MAX_RUNS)
		request->busy_ms = clock_now_ms();
	if (clock_now_ms() - request->busy_ms > REQUEST_PATIENCE_MS)
		return error_set(error, ERROR_TIMEOUT, "volume %s has waited too long for %s",
				 awaited->volume->name, wait);
	return operation_wait(operation, "%s", wait);
}

struct operation *schedule_request_run(struct scheduler *scheduler, const char *key,
				       int64_t deadline_ms)
{
	static const struct operation_type type = {advance_run, close_request, request_free};
	return start((struct request){scheduler, g_strdup(key)}, &type, deadline_ms);
}
