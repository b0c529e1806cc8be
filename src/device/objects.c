#include "device/objects.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"

static const char *const operator_names[] = {"Equal", "Exists", NULL};
static const char *const mode_names[] = {"ExactCount", "All", NULL};

#define SCHEMA_TYPE struct selector_cel
static const struct schema selector_cel_schema = SCHEMA({
	FIELD_STRING("expression", expression, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct selector
static const struct schema selector_schema = SCHEMA({
	FIELD_STRUCT("cel", cel, &selector_cel_schema, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct toleration
const struct schema toleration_schema = SCHEMA({
	FIELD_STRING("key", key),
	FIELD_ENUM("operator", comparison, operator_names),
	FIELD_STRING("value", value),
	FIELD_STRING("effect", effect),
	FIELD_JSON("tolerationSeconds", seconds),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct alternative
static const struct schema alternative_schema = SCHEMA({
	FIELD_STRING("name", name),
	FIELD_STRING("deviceClassName", class, .required = true),
	FIELD_LIST("selectors", selectors, &selector_schema),
	FIELD_ENUM("allocationMode", mode, mode_names),
	FIELD_INT("count", count),
	FIELD_LIST("tolerations", tolerations, &toleration_schema),
	FIELD_BOOL("adminAccess", admin_access, .since = 2),
	FIELD_JSON("capacity", capacity, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim_request
static const struct schema resource_claim_request_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_POINTER("exactly", exactly, &alternative_schema),
	FIELD_LIST("firstAvailable", first_available, &alternative_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim_constraint
static const struct schema resource_claim_constraint_schema = SCHEMA({
	FIELD_STRV("requests", requests),
	FIELD_STRING("matchAttribute", match_attribute),
	FIELD_STRING("distinctAttribute", distinct_attribute),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct opaque_config
static const struct schema opaque_config_schema = SCHEMA({
	FIELD_STRING("driver", driver, .required = true),
	FIELD_JSON("parameters", parameters, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct device_config
const struct schema device_config_schema = SCHEMA({
	FIELD_STRING("source", source),
	FIELD_STRV("requests", requests),
	FIELD_STRUCT("opaque", opaque, &opaque_config_schema, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim_devices
static const struct schema resource_claim_devices_schema = SCHEMA({
	FIELD_LIST("requests", requests, &resource_claim_request_schema),
	FIELD_LIST("constraints", constraints, &resource_claim_constraint_schema),
	FIELD_LIST("config", config, &device_config_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim_spec
const struct schema resource_claim_spec_schema = SCHEMA({
	FIELD_STRUCT("devices", devices, &resource_claim_devices_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct class_spec
const struct schema class_spec_schema = SCHEMA({
	FIELD_LIST("selectors", selectors, &selector_schema),
	FIELD_LIST("config", config, &device_config_schema),
	FIELD_STRING("extendedResourceName", extended_resource),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct template_meta
static const struct schema template_meta_schema = SCHEMA({
	FIELD_MAP("labels", labels),
	FIELD_MAP("annotations", annotations),
	FIELD_JSON("creationTimestamp", created),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct template_spec
const struct schema template_spec_schema = SCHEMA({
	FIELD_STRUCT("metadata", meta, &template_meta_schema),
	FIELD_STRUCT("spec", spec, &resource_claim_spec_schema, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct allocated_device
const struct schema allocated_device_schema = SCHEMA({
	FIELD_STRING("request", request, .required = true),
	FIELD_STRING("driver", driver, .required = true),
	FIELD_STRING("pool", pool, .required = true),
	FIELD_STRING("device", device, .required = true),
	FIELD_LIST("tolerations", tolerations, &toleration_schema),
	FIELD_BOOL("adminAccess", admin_access, .since = 2),
	FIELD_STRING("shareID", share_id, .since = 2),
	FIELD_MAP("consumedCapacity", consumed, .since = 2),
	FIELD_STRV("bindingConditions", binding_conditions, .since = 2),
	FIELD_STRV("bindingFailureConditions", binding_failure_conditions, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct prepared_device
const struct schema prepared_device_schema = SCHEMA({
	FIELD_STRV("requests", requests),
	FIELD_STRV("cdiDevices", cdi_names),
	FIELD_MAP("annotations", annotations),
	FIELD_JSON("containerEdits", edits),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct preparation
const struct schema preparation_schema = SCHEMA({
	FIELD_STRING("driver", driver, .required = true),
	FIELD_STRING("bootId", boot_id, .required = true),
	FIELD_BOOL("prepared", prepared),
	FIELD_LIST("devices", devices, &prepared_device_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct binding
static const struct schema binding_schema = SCHEMA({
	FIELD_INT("beganMs", began_ms, .required = true),
	FIELD_BOOL("done", done),
	FIELD_STRING("failure", failure),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct allocation
const struct schema allocation_schema = SCHEMA({
	FIELD_STRING("node", node),
	FIELD_LIST("results", results, &allocated_device_schema),
	FIELD_LIST("config", config, &device_config_schema),
	FIELD_MAP("classes", classes),
	FIELD_LIST("preparations", preparations, &preparation_schema),
	FIELD_POINTER("binding", binding, &binding_schema, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct reservation
const struct schema reservation_schema = SCHEMA({
	FIELD_STRING("uid", uid, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct device_class
const struct schema device_class_schema = SCHEMA({
	FIELD_STRUCT("metadata", meta, &object_meta_schema, .required = true),
	FIELD_STRUCT("spec", spec, &class_spec_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim_template
const struct schema resource_claim_template_schema = SCHEMA({
	FIELD_STRUCT("metadata", meta, &object_meta_schema, .required = true),
	FIELD_STRUCT("spec", spec, &template_spec_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct resource_claim
const struct schema resource_claim_schema = SCHEMA({
	FIELD_STRUCT("metadata", meta, &object_meta_schema, .required = true),
	FIELD_STRUCT("spec", spec, &resource_claim_spec_schema),
	FIELD_BOOL("generated", generated),
	FIELD_POINTER("allocation", allocation, &allocation_schema),
	FIELD_LIST("reservedFor", reservations, &reservation_schema),
	FIELD_JSON("deviceStatus", device_status),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct taint_selector
static const struct schema taint_selector_schema = SCHEMA({
	FIELD_STRING("driver", driver),
	FIELD_STRING("pool", pool),
	FIELD_STRING("device", device),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct taint
const struct schema taint_schema = SCHEMA({
	FIELD_STRING("key", key, .required = true),
	FIELD_STRING("value", value),
	FIELD_STRING("effect", effect, .required = true),
	FIELD_STRING("timeAdded", time_added),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct taint_rule_spec
static const struct schema taint_rule_spec_schema = SCHEMA({
	FIELD_POINTER("deviceSelector", selector, &taint_selector_schema),
	FIELD_STRUCT("taint", taint, &taint_schema, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct taint_rule
const struct schema taint_rule_schema = SCHEMA({
	FIELD_STRUCT("metadata", meta, &object_meta_schema, .required = true),
	FIELD_STRUCT("spec", spec, &taint_rule_spec_schema, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

void allocation_free(struct allocation *allocation)
{
	schema_free(&allocation_schema, allocation);
}

void resource_claim_free(struct resource_claim *claim)
{
	schema_free(&resource_claim_schema, claim);
}

const struct allocation *resource_claim_allocation(const struct resource_claim *claim)
{
	return claim ? claim->allocation : NULL;
}

struct reservation *resource_claim_reservation(const struct resource_claim *claim, const char *uid)
{
	ARRAY_FOR_EACH(struct reservation, reservation, claim ? claim->reservations : NULL)
		if (g_str_equal(reservation->uid, uid))
			return reservation;
	return NULL;
}

bool allocation_has_driver(const struct allocation *allocation, const char *driver)
{
	ARRAY_FOR_EACH(struct preparation, preparation, allocation->preparations)
		if (g_str_equal(preparation->driver, driver))
			return true;
	return false;
}

const char *allocation_renamed_pool(const struct allocation *allocation,
				    const struct allocated_device *result, const char *node)
{
	bool renamed =
		text_equal(result->pool, allocation->node) && !g_str_equal(result->pool, node);
	return renamed ? node : NULL;
}

bool requests_cover(char *const *requests, const char *name)
{
	g_autofree char *request = g_strndup(name, strcspn(name, "/"));
	return strv_length(requests) == 0 || strv_contains(requests, name) ||
	       strv_contains(requests, request);
}

char *name_with_domain(const char *driver, const char *name)
{
	return strchr(name, '/') ? g_strdup(name) : g_strconcat(driver, "/", name, NULL);
}

const char *implicit_class_of(const char *resource)
{
	static const char prefix[] = "deviceclass.resource.kubernetes.io/";
	return g_str_has_prefix(resource, prefix) ? resource + strlen(prefix) : NULL;
}

bool driver_is_device_plugin(const char *driver)
{
	return strchr(driver, '/');
}
