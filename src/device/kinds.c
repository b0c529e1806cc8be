#include "device/kinds.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "device/allocate/binding.h"
#include "device/inventory/pool.h"
#include "device/inventory/validate.h"
#include "device/versions.h"
#include "os/clock.h"

#define RESOURCE_API "resource.k8s.io/v1"

static bool check_class(const void *record, GError **error)
{
	return class_spec_check(&((const struct device_class *)record)->spec, error);
}

static bool check_template(const void *record, GError **error)
{
	return template_spec_check(&((const struct resource_claim_template *)record)->spec, error);
}

static bool check_resource_claim(const void *record, GError **error)
{
	return resource_claim_spec_check(&((const struct resource_claim *)record)->spec, error);
}

static bool check_taint_rule(const void *record, GError **error)
{
	return taint_rule_spec_check(&((const struct taint_rule *)record)->spec, error);
}

static bool check_unallocated(const void *record, GError **error)
{
	const struct resource_claim *claim = record;
	if (!claim->allocation)
		return true;
	const struct reservation *first = array_item_or_null(claim->reservations, 0);
	return error_set(error, ERROR_BUSY, "ResourceClaim %s/%s is in use by workload %s",
			 claim->meta.namespace, claim->meta.name, first ? first->name : "?");
}

static json_t *encode_all(const struct schema *schema, const GPtrArray *list)
{
	json_t *array = json_array();
	ARRAY_FOR_EACH(void, item, list)
		json_array_append_new(array, schema_encode(schema, item));
	return array;
}

static json_t *resource_claim_status(const void *record, const char *node)
{
	const struct resource_claim *claim = record;
	const struct allocation *allocation = claim->allocation;
	if (!allocation)
		return json_object();

	json_t *consumers = json_array();
	ARRAY_FOR_EACH(struct reservation, reservation, claim->reservations)
		json_array_append_new(consumers,
				      json_pack("{ssssss}", "resource", "pods", "name",
						reservation->name, "uid", reservation->uid));
	json_t *devices = json_pack(
		"{soso}", "results", encode_all(&allocated_device_schema, allocation->results),
		"config", encode_all(&device_config_schema, allocation->config));
	json_t *here = json_pack("{s[{s[{sssss[s]}]}]}", "nodeSelectorTerms", "matchFields", "key",
				 "metadata.name", "operator", "In", "values", node);
	g_autofree char *time =
		allocation->binding ? clock_format(allocation->binding->began_ms) : NULL;
	return json_pack("{s{sososs*}sosO*}", "allocation", "devices", devices, "nodeSelector",
			 here, "allocationTimestamp", time, "reservedFor", consumers, "devices",
			 claim->device_status);
}

/* `status.devices` is all that a driver may change. */
static bool set_device_status(void *record, const json_t *status, GError **error)
{
	struct resource_claim *claim = record;
	json_t *devices = json_object_get(status, "devices");
	if (json_array_size(devices) > 0 && !claim->allocation)
		return error_set(error, ERROR_INVALID,
				 "status.devices: the claim is not allocated");
	json_decref(claim->device_status);
	claim->device_status = json_array_size(devices) > 0 ? json_incref(devices) : NULL;
	binding_note_status(claim);
	return true;
}

static bool check_slice(const json_t *slice, const json_t *old, GError **error)
{
	if (!slice_check(slice, error))
		return false;
	if (old && (!text_equal(slice_driver(old), slice_driver(slice)) ||
		    !text_equal(slice_pool(old), slice_pool(slice))))
		return error_set(error, ERROR_INVALID,
				 "spec: the driver and the pool's name cannot change");
	return true;
}

static const struct object_type class_type = {&device_class_schema, check_class};
static const struct object_type template_type = {&resource_claim_template_schema, check_template};
static const struct object_type resource_claim_type = {&resource_claim_schema, check_resource_claim,
						       check_unallocated, resource_claim_status,
						       set_device_status};
static const struct object_type taint_rule_type = {&taint_rule_schema, check_taint_rule};
static const char *const slice_fields[] = {"spec.driver", "spec.nodeName", "spec.pool.name", NULL};

/* clang-format off */
const struct object_kind device_kinds[DEVICE_KINDS] = {
	[KIND_DEVICE_CLASS] = {
		"DeviceClass", RESOURCE_API, "deviceclasses",
		.table = "device-classes", .since = 1, .type = &class_type,
		.versions = class_versions,
	},
	[KIND_RESOURCE_CLAIM_TEMPLATE] = {
		"ResourceClaimTemplate", RESOURCE_API, "resourceclaimtemplates", .namespaced = true,
		.table = "resource-claim-templates", .since = 1, .type = &template_type,
		.versions = resource_claim_versions,
	},
	/* daemon/local_store.c names this table too. */
	[KIND_RESOURCE_CLAIM] = {
		"ResourceClaim", RESOURCE_API, "resourceclaims", .namespaced = true,
		.table = "resource-claims", .since = 1, .type = &resource_claim_type,
		.verbs = OBJECT_REPLACE | OBJECT_SET_STATUS, .versions = resource_claim_versions,
	},
	[KIND_RESOURCE_SLICE] = {
		"ResourceSlice", RESOURCE_API, "resourceslices",
		.table = "resource-slices", .since = 1, .max_objects = SLICES_MAX,
		.verbs = OBJECT_CREATE | OBJECT_REPLACE | OBJECT_DELETE,
		.fields = slice_fields, .check = check_slice, .versions = slice_versions,
	},
	[KIND_DEVICE_TAINT_RULE] = {
		"DeviceTaintRule", RESOURCE_API, "devicetaintrules",
		.table = "device-taint-rules", .since = 2, .max_objects = TAINT_RULES_MAX,
		.verbs = OBJECT_CREATE | OBJECT_REPLACE | OBJECT_DELETE,
		.type = &taint_rule_type, .versions = taint_rule_versions,
	},
};
/* clang-format on */
