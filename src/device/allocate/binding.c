#include "device/allocate/binding.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"

#define MESSAGE_MAX_BYTES 200

void binding_begin(struct allocation *allocation, int64_t now_ms)
{
	ARRAY_FOR_EACH(struct allocated_device, result, allocation->results)
		if (result->binding_conditions && !allocation->binding)
			allocation->binding =
				g_memdup2(&(struct binding){now_ms}, sizeof(struct binding));
}

/* A report that names no share is for all shares of the device. */
static bool is_about(const json_t *report, const struct allocated_device *result)
{
	const char *share_id = json_get_string(report, "shareID");
	return text_equal(json_get_string(report, "device"), result->device) &&
	       text_equal(json_get_string(report, "pool"), result->pool) &&
	       text_equal(json_get_string(report, "driver"), result->driver) &&
	       (text_is_empty(share_id) || text_equal(share_id, result->share_id));
}

/* The condition of that type, if it is reported as true; or NULL. */
static const json_t *find_true(const struct resource_claim *claim,
			       const struct allocated_device *result, const char *type)
{
	size_t i, j;
	json_t *report, *condition;
	json_array_foreach(claim->device_status, i, report) {
		if (!is_about(report, result))
			continue;
		json_array_foreach(json_object_get(report, "conditions"), j, condition)
			if (text_equal(json_get_string(condition, "type"), type) &&
			    text_equal(json_get_string(condition, "status"), "True"))
				return condition;
	}
	return NULL;
}

static char *name_condition(const struct allocated_device *result, const char *type)
{
	g_autofree char *shown = text_shorten(type, MESSAGE_MAX_BYTES);
	return g_strdup_printf("condition %s of device %s/%s/%s", shown, result->driver,
			       result->pool, result->device);
}

static char *first_unmet(const struct resource_claim *claim)
{
	ARRAY_FOR_EACH(struct allocated_device, result, claim->allocation->results)
		STRV_FOR_EACH(type, result->binding_conditions)
			if (!find_true(claim, result, type))
				return name_condition(result, type);
	return NULL;
}

static char *first_failure(const struct resource_claim *claim)
{
	ARRAY_FOR_EACH(struct allocated_device, result, claim->allocation->results) {
		STRV_FOR_EACH(type, result->binding_failure_conditions) {
			const json_t *condition = find_true(claim, result, type);
			if (!condition)
				continue;
			g_autofree char *name = name_condition(result, type);
			g_autofree char *message = text_shorten(
				json_get_string(condition, "message") ?: "", MESSAGE_MAX_BYTES);
			return g_strdup_printf("its driver set the failure %s%s%s", name,
					       *message ? ": " : "", message);
		}
	}
	return NULL;
}

void binding_note_status(struct resource_claim *claim)
{
	struct binding *binding = claim->allocation ? claim->allocation->binding : NULL;
	if (!binding || binding->done || binding->failure)
		return;
	g_autofree char *unmet = first_unmet(claim);
	binding->failure = first_failure(claim);
	binding->done = !binding->failure && !unmet;
}

int64_t binding_time_left_ms(const struct resource_claim *claim, int64_t now_ms)
{
	return claim->allocation->binding->began_ms + BINDING_TIMEOUT_MS - now_ms;
}

enum binding_state binding_state(const struct resource_claim *claim, int64_t now_ms)
{
	const struct allocation *allocation = resource_claim_allocation(claim);
	if (!allocation || !allocation->binding || allocation->binding->done)
		return BINDING_DONE;
	bool failed = allocation->binding->failure || binding_time_left_ms(claim, now_ms) <= 0;
	return failed ? BINDING_FAILED : BINDING_PENDING;
}

char *binding_describe(const struct resource_claim *claim, int64_t now_ms)
{
	if (claim->allocation->binding->failure)
		return g_strdup(claim->allocation->binding->failure);
	g_autofree char *unmet = first_unmet(claim);
	if (binding_state(claim, now_ms) == BINDING_PENDING)
		return g_strdup_printf("the binding %s", unmet ?: "conditions");
	return g_strdup_printf("the binding %s did not come true in %d minutes",
			       unmet ?: "conditions", BINDING_TIMEOUT_MS / 60000);
}
