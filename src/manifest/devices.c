/* DeviceClass, DeviceTaintRule, ResourceClaim and ResourceClaimTemplate. The daemon takes their
 * specs as written and does all the checking, CEL included, so they are put to it in a dry run
 * first. */
#include "manifest/kinds.h"

#define API_VERSIONS "resource.k8s.io/v1 resource.k8s.io/v1beta2 resource.k8s.io/v1beta1"
#define TAINT_RULE_VERSIONS "resource.k8s.io/v1 resource.k8s.io/v1beta2 resource.k8s.io/v1alpha3"

static const struct rule rules[] = {
	{HEADER_KEYS},
	{"spec", "spec", as_is},
	{0},
};

/* Before v1beta2, the fields of `exactly` were the request's own. */
static void lift_request(json_t *request)
{
	if (!json_is_object(request) || json_object_get(request, "firstAvailable") ||
	    json_object_get(request, "exactly"))
		return;

	json_t *exactly = json_copy(request);
	json_object_del(exactly, "name");
	json_auto_t *name = json_incref(json_object_get(request, "name"));
	json_object_clear(request);
	json_object_set(request, "name", name);
	json_object_set_new(request, "exactly", exactly);
}

static void lift_requests(json_t *claim_spec)
{
	json_t *requests = json_object_get(json_object_get(claim_spec, "devices"), "requests");
	for (size_t i = 0; i < json_array_size(requests); i++)
		lift_request(json_array_get(requests, i));
}

static bool finish(struct manifest_object *object, GError **error)
{
	const struct value *labels = value_get(object->source, "metadata.labels");
	json_object_set_new(object->body, "metadata",
			    json_pack("{s:o*, s:o*}", "labels",
				      labels ? as_text_map(labels, NULL, NULL) : NULL,
				      "annotations", kind_annotations(object)));

	json_t *spec = json_object_get(object->body, "spec");
	if (g_str_has_suffix(value_get_text(object->source, "apiVersion"), "/v1beta1"))
		lift_requests(object->kind == KIND_RESOURCE_CLAIM ? spec
								  : json_object_get(spec, "spec"));
	return true;
}

/* clang-format off */
#define DEVICE_KIND(kind_name, versions, path, is_namespaced) { \
	.name = kind_name, .api_versions = versions, .collection = path, \
	.namespaced = is_namespaced, .has_dry_run = true, .sends_spec = true, .rules = rules, \
	.finish = finish}
/* clang-format on */

const struct kind device_class_kind =
	DEVICE_KIND("DeviceClass", API_VERSIONS, "device-classes", false);
const struct kind device_taint_rule_kind =
	DEVICE_KIND("DeviceTaintRule", TAINT_RULE_VERSIONS, "device-taint-rules", false);
const struct kind resource_claim_kind =
	DEVICE_KIND("ResourceClaim", API_VERSIONS, "resource-claims", true);
const struct kind resource_claim_template_kind =
	DEVICE_KIND("ResourceClaimTemplate", API_VERSIONS, "resource-claim-templates", true);
