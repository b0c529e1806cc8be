/* v1beta2 has the form of v1. v1beta1 differs in two places: all of a device but its name is under
 * "basic", and what v1 has under a request's "exactly" is in the request itself. */
#include "device/versions.h"

#include "object/json.h"

#define V1BETA1 "resource.k8s.io/v1beta1"
#define V1BETA2 "resource.k8s.io/v1beta2"

/* Moves every member but the name into a new object under `key`. */
static void nest(json_t *object, const char *key)
{
	json_t *inner = json_object();
	JSON_FOR_EACH_MEMBER(name, value, object) {
		if (g_str_equal(name, "name"))
			continue;
		json_object_set(inner, name, value);
		json_object_del(object, name);
	}
	json_object_set_new(object, key, inner);
}

static void unnest(json_t *object, const char *key)
{
	json_auto_t *inner = json_incref(json_object_get(object, key));
	json_object_del(object, key);
	json_object_update_missing(object, inner);
}

static void slice_to_client(json_t *slice)
{
	JSON_FOR_EACH(device, object_field(slice, "spec.devices")) {
		nest(device, "basic");
	}
}

static void slice_from_client(json_t *slice)
{
	JSON_FOR_EACH(device, object_field(slice, "spec.devices")) {
		unnest(device, "basic");
	}
}

/* Of a claim or of a template. */
static json_t *requests_of(const json_t *object)
{
	return object_field(object, "spec.devices.requests")
		       ?: object_field(object, "spec.spec.devices.requests");
}

static void requests_to_client(json_t *object)
{
	JSON_FOR_EACH(request, requests_of(object)) {
		unnest(request, "exactly");
	}
}

static void requests_from_client(json_t *object)
{
	JSON_FOR_EACH(request, requests_of(object)) {
		if (json_array_size(json_object_get(request, "firstAvailable")) == 0) {
			json_object_del(request, "firstAvailable");
			nest(request, "exactly");
		} else if (json_string_length(json_object_get(request, "deviceClassName")) == 0) {
			/* Go writes it even if it is empty. */
			json_object_del(request, "deviceClassName");
		}
	}
}

const struct object_version class_versions[] = {{V1BETA2}, {V1BETA1}, {NULL}};

const struct object_version resource_claim_versions[] = {
	{V1BETA2},
	{V1BETA1, requests_to_client, requests_from_client},
	{NULL},
};

const struct object_version slice_versions[] = {
	{V1BETA2},
	{V1BETA1, slice_to_client, slice_from_client},
	{NULL},
};

const struct object_version taint_rule_versions[] = {
	{V1BETA2},
	{"resource.k8s.io/v1alpha3"},
	{NULL},
};
