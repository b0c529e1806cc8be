/* The routes of devices, DeviceClasses, DeviceTaintRules, ResourceClaims and
 * ResourceClaimTemplates. ResourceSlices are only in the Kubernetes API. */
#include "api/route.h"
#include "device/manager.h"
#include "object/write.h"

#define DEVICE_CLASS_PATH "/v1/device-classes"
#define TAINT_RULE_PATH "/v1/device-taint-rules"
#define RESOURCE_CLAIM_TEMPLATE_PATH "/v1/namespaces/{namespace}/resource-claim-templates"
#define RESOURCE_CLAIM_PATH "/v1/namespaces/{namespace}/resource-claims"
#define PUT_PATTERN "/{name}" API_WAITS "&dryRun"

static struct collection *collection_of(const struct api_call *call)
{
	return device_manager_collection(call->sources->devices, call->kind->variant);
}

static json_t *list(const struct api_call *call)
{
	return collection_list(collection_of(call), call->namespace);
}

static bool find(const struct api_call *call, GError **error)
{
	return collection_find(collection_of(call), call->namespace, call->name, error);
}

static json_t *view(const struct api_call *call, const char *key)
{
	return collection_get(collection_of(call), call->namespace, call->name, NULL);
}

static json_t *render_stored(const struct api_call *call, const struct operation_result *result,
			     GError **error)
{
	return json_deep_copy(result->detail);
}

static bool put_object(const struct api_call *call, GError **error)
{
	bool dry_run = false;
	json_auto_t *body = api_read_json(call->request, error);
	if (!body || !api_read_flag(call->request, "dryRun", &dry_run, error))
		return false;

	const struct object_write write = {OBJECT_APPLY, call->namespace, call->name, body};
	if (dry_run)
		return collection_check_write(collection_of(call), &write, error) &&
		       api_reply(call, json_object());
	return api_await(call, collection_start_write(collection_of(call), &write), render_stored);
}

static struct operation *remove_object(const struct api_call *call, GError **error)
{
	const struct object_write write = {OBJECT_DELETE, call->namespace, call->name};
	return collection_start_write(collection_of(call), &write);
}

static bool list_devices(const struct api_call *call, GError **error)
{
	return api_reply(call, device_manager_list_devices(call->sources->devices));
}

const struct api_route api_device_routes[] = {
	{"GET", "/v1/devices", list_devices, API_PUBLISHABLE},
	{NULL},
};

static const struct api_route device_class_routes[] = {
	{"PUT", DEVICE_CLASS_PATH PUT_PATTERN, put_object},
	{NULL},
};

const struct api_kind api_device_class_kind = {
	.noun = "device class",
	.collection = DEVICE_CLASS_PATH,
	.variant = KIND_DEVICE_CLASS,
	.list = list,
	.find = find,
	.view = view,
	.remove = remove_object,
	.routes = device_class_routes,
};

static const struct api_route taint_rule_routes[] = {
	{"PUT", TAINT_RULE_PATH PUT_PATTERN, put_object},
	{NULL},
};

const struct api_kind api_device_taint_rule_kind = {
	.noun = "device taint rule",
	.collection = TAINT_RULE_PATH,
	.variant = KIND_DEVICE_TAINT_RULE,
	.list = list,
	.find = find,
	.view = view,
	.remove = remove_object,
	.routes = taint_rule_routes,
};

static const struct api_route claim_template_routes[] = {
	{"PUT", RESOURCE_CLAIM_TEMPLATE_PATH PUT_PATTERN, put_object},
	{NULL},
};

const struct api_kind api_claim_template_kind = {
	.noun = "resource claim template",
	.collection = RESOURCE_CLAIM_TEMPLATE_PATH,
	.variant = KIND_RESOURCE_CLAIM_TEMPLATE,
	.list = list,
	.find = find,
	.view = view,
	.remove = remove_object,
	.routes = claim_template_routes,
};

static const struct api_route resource_claim_routes[] = {
	{"PUT", RESOURCE_CLAIM_PATH PUT_PATTERN, put_object},
	{NULL},
};

const struct api_kind api_resource_claim_kind = {
	.noun = "resource claim",
	.collection = RESOURCE_CLAIM_PATH,
	.variant = KIND_RESOURCE_CLAIM,
	.list = list,
	.find = find,
	.view = view,
	.remove = remove_object,
	.routes = resource_claim_routes,
};
