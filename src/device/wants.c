#include "device/wants.h"

#include "base/text.h"

#define SCHEMA_TYPE struct class_want
const struct schema class_want_schema = SCHEMA({
	FIELD_STRING("class", class, .required = true),
	FIELD_INT("count", count),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_resource_claim
static const struct schema pod_resource_claim_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("resourceClaimName", resource_claim_name),
	FIELD_STRING("resourceClaimTemplateName", template_name),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct container_resource_claim
static const struct schema container_resource_claim_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("request", request),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod_container
static const struct schema pod_container_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_LIST("claims", claims, &container_resource_claim_schema),
	FIELD_BOOL("init", ends_first, .since = 2),
	FIELD_LIST("devices", devices, &class_want_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pod
const struct schema pod_schema = SCHEMA({
	FIELD_LIST("resourceClaims", claims, &pod_resource_claim_schema),
	FIELD_LIST("containers", containers, &pod_container_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct device_wants
const struct schema device_wants_schema = SCHEMA({
	FIELD_LIST("devices", devices, &class_want_schema),
	FIELD_STRV("resourceClaims", resource_claims),
	FIELD_POINTER("pod", pod, &pod_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

bool device_wants_are_empty(const struct device_wants *wants)
{
	return schema_list_length(wants->devices) == 0 &&
	       strv_length(wants->resource_claims) == 0 && !wants->pod;
}
