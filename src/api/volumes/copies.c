#include "api/volumes/copies.h"

#include "base/each.h"
#include "base/name.h"
#include "copies/acquire.h"
#include "copies/switch.h"
#include "view/volume.h"

struct body {
	char *name;
	bool force;
};

#define SCHEMA_TYPE struct body
static const struct schema revert_schema = SCHEMA({
	FIELD_STRING("snapshot", name, .required = true),
	FIELD_END,
});
static const struct schema rename_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_BOOL("force", force),
	FIELD_END,
});
#undef SCHEMA_TYPE

static struct copies_service service_of(const struct api_call *call)
{
	return (struct copies_service){call->sources->volumes, call->sources->workloads};
}

json_t *api_take_copy_wants(json_t *body)
{
	static const char *const members[] = {"copies", "fill", NULL};
	json_auto_t *wants = json_object();
	STRV_FOR_EACH(member, members) {
		json_t *value = json_object_get(body, member);
		if (value && !json_is_null(value))
			json_object_set(wants, member, value);
		json_object_del(body, member);
	}
	return json_object_size(wants) > 0 ? g_steal_pointer(&wants) : NULL;
}

struct operation *api_acquire_copies(const struct api_call *call,
				     const struct acquire_request *request, const json_t *json,
				     GError **error)
{
	struct copy_wants *wants = schema_decode(&copy_wants_schema, json, error);
	struct operation *operation =
		wants ? copies_acquire(service_of(call), request, wants, error) : NULL;
	schema_free(&copy_wants_schema, wants);
	return operation;
}

static json_t *render_switch(const struct api_call *call, const struct operation_result *result,
			     GError **error)
{
	const struct switch_outcome *outcome = result->detail;
	if (!catalog_volume(call->sources->catalog, outcome->key))
		return json_object();
	json_t *json = view_volume(call->sources->volumes, outcome->key);
	if (outcome->previous)
		json_object_set_new(json, "previous", json_string(outcome->previous));
	return json;
}

bool api_note_empty(const struct api_call *call, GError **error)
{
	return copies_note_empty(service_of(call), call->key, error) &&
	       api_reply(call, json_object());
}

bool api_commit_workload(const struct api_call *call, GError **error)
{
	bool deregister = false;
	return api_read_flag(call->request, "deregister", &deregister, error) &&
	       api_await(call,
			 copies_commit(service_of(call), call->key, deregister, call->deadline_ms,
				       error),
			 render_switch);
}

bool api_revert_volume(const struct api_call *call, GError **error)
{
	struct body *body = api_read_body(call->request, &revert_schema, error);
	struct operation *operation =
		body && name_check("snapshot", body->name, error)
			? copies_revert(service_of(call), call->key, body->name, call->deadline_ms)
			: NULL;
	schema_free(&revert_schema, body);
	return api_await(call, operation, render_switch);
}

bool api_rename_volume(const struct api_call *call, GError **error)
{
	struct body *body = api_read_body(call->request, &rename_schema, error);
	struct operation *operation =
		body && name_check("volume", body->name, error)
			? copies_rename(service_of(call), call->key, body->name, body->force,
					call->deadline_ms)
			: NULL;
	schema_free(&rename_schema, body);
	return api_await(call, operation, render_switch);
}
