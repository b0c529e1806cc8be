/* The routes of schedules, and of the restic repository that a secret names. */
#include "api/route.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "schedule/repository.h"
#include "schedule/request.h"
#include "view/schedule.h"

#define SCHEDULES "/v1/namespaces/{namespace}/schedules"
#define RESTIC "/v1/namespaces/{namespace}/secrets/{name}/restic"

static const char **keys(const struct api_call *call, const char *prefix)
{
	return table_keys(call->sources->catalog->schedules, prefix);
}

static bool find(const struct api_call *call, GError **error)
{
	return schedule_find(call->sources->catalog, call->key, error);
}

static struct operation *check_query(const struct api_call *call, GError **error)
{
	api_read_flag(call->request, "commands", &(bool){false}, error);
	return NULL;
}

static json_t *view(const struct api_call *call, const char *key)
{
	enum schedule_detail detail = call->name ? SCHEDULE_WITH_VOLUMES : SCHEDULE_BRIEF;
	if (text_equal(http_query(call->request, "commands"), "true"))
		detail = SCHEDULE_WITH_COMMANDS;
	return view_schedule(call->sources->scheduler, key, detail);
}

static bool put_schedule(const struct api_call *call, GError **error)
{
	bool dry_run = false, replace = false;
	if (!api_read_flag(call->request, "dryRun", &dry_run, error) ||
	    !api_read_flag(call->request, "replace", &replace, error))
		return false;
	struct schedule_spec *spec = api_read_body(call->request, &schedule_spec_schema, error);
	bool is_valid = spec && schedule_spec_check(spec, call->namespace, error);
	if (is_valid && !dry_run)
		api_await(call,
			  schedule_put(call->sources->scheduler, call->namespace, call->name, spec,
				       replace, call->deadline_ms),
			  api_render_object);
	else if (is_valid && schedule_check_put(call->sources->catalog, call->namespace, call->name,
						spec, replace, error))
		api_reply(call, json_object());
	schema_free(&schedule_spec_schema, spec);
	return !*error;
}

static bool run_schedule(const struct api_call *call, GError **error)
{
	return api_await(
		call, schedule_request_run(call->sources->scheduler, call->key, call->deadline_ms),
		api_render_object);
}

static struct operation *remove_schedule(const struct api_call *call, GError **error)
{
	return schedule_delete(call->sources->scheduler, call->key, call->deadline_ms);
}

static const struct api_route routes[] = {
	{"PUT", SCHEDULES "/{name}" API_WAITS "&dryRun&replace", put_schedule, API_READS_CATALOG},
	{"POST", SCHEDULES "/{name}/run?timeout", run_schedule, API_READS_CATALOG},
	{NULL},
};

const struct api_kind api_schedule_kind = {
	.noun = "schedule",
	.collection = SCHEDULES,
	.flags = API_READS_CATALOG | API_PUBLISHABLE,
	.keys = keys,
	.find = find,
	.view = view,
	.before_read = check_query,
	.read_query = "?commands",
	.remove = remove_schedule,
	.routes = routes,
};

static json_t *render_detail(const struct api_call *call, const struct operation_result *result,
			     GError **error)
{
	return json_incref((json_t *)result->detail);
}

static json_t *render_backups(const struct api_call *call, const struct operation_result *result,
			      GError **error)
{
	return view_backups(result->detail);
}

static bool init_repository(const struct api_call *call, GError **error)
{
	return api_await(
		call,
		repository_request_init(call->sources->scheduler, call->key, call->deadline_ms),
		render_detail);
}

static bool list_backups(const struct api_call *call, GError **error)
{
	return api_await(
		call,
		repository_request_list(call->sources->scheduler, call->key, call->deadline_ms),
		render_backups);
}

struct restore {
	char *backup;
	char *workload;
};

#define SCHEMA_TYPE struct restore
static const struct schema restore_schema = SCHEMA({
	FIELD_STRING("backup", backup, .required = true),
	FIELD_STRING("workload", workload, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool restore_backup(const struct api_call *call, GError **error)
{
	struct restore *restore = api_read_body(call->request, &restore_schema, error);
	g_autofree char *key =
		restore ? name_qualify("workload", restore->workload, call->namespace, error)
			: NULL;
	struct operation *operation =
		key ? repository_request_restore(call->sources->scheduler, call->key,
						 restore->backup, key, call->deadline_ms)
		    : NULL;
	schema_free(&restore_schema, restore);
	return api_await(call, operation, NULL);
}

static bool get_restore(const struct api_call *call, GError **error)
{
	g_autofree char *key = name_qualify("workload", http_query(call->request, "workload") ?: "",
					    call->namespace, error);
	if (!key)
		return false;
	const struct helper *helper = g_hash_table_lookup(call->sources->scheduler->restores, key);
	if (!helper)
		return error_set(error, ERROR_NOT_FOUND,
				 "nothing is being restored for workload %s", key);
	return api_reply(call, json_pack("{s:o,s:o*}", "waitingFor",
					 json_text(helper->waiting_for ?: "restic"), "progress",
					 view_transfer(helper)));
}

const struct api_route api_restic_routes[] = {
	{"POST", RESTIC "/init?timeout", init_repository, API_READS_CATALOG},
	{"GET", RESTIC "/backups?timeout", list_backups, API_READS_CATALOG},
	{"POST", RESTIC "/restore?timeout", restore_backup, API_READS_CATALOG},
	{"GET", RESTIC "/restore?workload", get_restore},
	{NULL},
};
