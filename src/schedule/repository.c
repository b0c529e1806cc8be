#include "schedule/repository.h"

#include <string.h>

#include "base/error.h"
#include "base/name.h"
#include "schedule/restic.h"

#define KIND "repository"
#define ID_LENGTH 64

struct request {
	struct scheduler *scheduler;
	enum task task;
	char *secret_key;
	char *id;
	char *workload_key;
	struct helper *helper;
};

static void request_free(void *data)
{
	struct request *request = data;
	if (request->helper)
		request->scheduler->repository_requests--;
	if (request->helper && request->workload_key)
		g_hash_table_remove(request->scheduler->restores, request->workload_key);
	helper_free(request->helper);
	g_free(request->workload_key);
	g_free(request->id);
	g_free(request->secret_key);
	g_free(request);
}

static void on_changed(void *data)
{
	const struct request *request = data;
	operations_notify(request->scheduler->catalog->context, KIND, request->secret_key);
}

/* Only a volume that is being filled, so that a restore never lands on anyone's data. */
static char *find_target(const struct request *request, bool *block, GError **error)
{
	const struct scheduler *scheduler = request->scheduler;
	const struct workloads *workloads = scheduler->service.workloads;
	const struct workload_record *record = workloads_get(workloads, request->workload_key);
	guint count = record ? schema_list_length(record->volumes) : 0;
	const struct mount_intent *intent = count ? record->volumes->pdata[count - 1] : NULL;
	g_autofree char *key = intent ? name_join(record->namespace, intent->name) : NULL;
	const struct volume *volume = key ? catalog_volume(scheduler->catalog, key) : NULL;
	if (strlen(request->id) != ID_LENGTH ||
	    strspn(request->id, "0123456789abcdef") != ID_LENGTH)
		return error_set(error, ERROR_INVALID, "backup: give all %d digits of its ID",
				 ID_LENGTH);
	if (!volume || !volume->filling ||
	    workloads_state(workloads, request->workload_key) != WORKLOAD_READY)
		return error_set(error, ERROR_CONFLICT, "workload %s is not filling a volume",
				 request->workload_key);
	if (g_hash_table_contains(scheduler->restores, request->workload_key))
		return error_set(error, ERROR_BUSY, "a backup is being restored into volume %s",
				 volume->name);
	*block = intent->block;
	return workloads_path(workloads, record, intent);
}

static bool begin(struct request *request, GError **error)
{
	struct scheduler *scheduler = request->scheduler;
	struct order order = {request->task, .backup.id = request->id,
			      .may_init = request->task == TASK_INIT};
	order.environment = restic_environment(scheduler->catalog, request->secret_key, error);
	if (!order.environment)
		return false;
	if (scheduler->repository_requests == REPOSITORY_MAX_REQUESTS)
		return error_set(error, ERROR_UNAVAILABLE,
				 "%d requests are using restic, which is the limit",
				 REPOSITORY_MAX_REQUESTS);
	g_autofree char *path = order.path =
		request->workload_key ? find_target(request, &order.block, error) : NULL;
	if (request->workload_key && !path)
		return false;

	scheduler->repository_requests++;
	request->helper = helper_start(scheduler->helpers, on_changed, request);
	if (request->workload_key)
		g_hash_table_insert(scheduler->restores, request->workload_key, request->helper);
	helper_order(request->helper, order);
	return true;
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	if (!request->helper && !begin(request, error))
		return false;
	if (!request->helper->ended)
		return operation_wait(operation, "restic");
	if (request->helper->error)
		return error_set(error, ERROR_FAILED, "%s", request->helper->error->message);
	operation_result(operation)->detail = request->helper->result;
	return true;
}

static struct operation *start(struct request request, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = request_free};
	return catalog_operation(request.scheduler->catalog, KIND, request.secret_key, deadline_ms,
				 &type, g_memdup2(&request, sizeof(request)));
}

struct operation *repository_request_init(struct scheduler *scheduler, const char *secret_key,
					  int64_t deadline_ms)
{
	return start((struct request){scheduler, TASK_INIT, g_strdup(secret_key)}, deadline_ms);
}

struct operation *repository_request_list(struct scheduler *scheduler, const char *secret_key,
					  int64_t deadline_ms)
{
	return start((struct request){scheduler, TASK_LIST, g_strdup(secret_key)}, deadline_ms);
}

struct operation *repository_request_restore(struct scheduler *scheduler, const char *secret_key,
					     const char *id, const char *workload_key,
					     int64_t deadline_ms)
{
	return start((struct request){scheduler, TASK_RESTORE, g_strdup(secret_key), g_strdup(id),
				      g_strdup(workload_key)},
		     deadline_ms);
}
