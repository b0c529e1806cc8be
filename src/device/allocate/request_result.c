#include "device/allocate/choice.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "device/inventory/capacity.h"

static const struct choice *choice_of(const struct need *need)
{
	return (const struct choice *)need->chosen;
}

static char **strings_of(const struct device *device, const char *key)
{
	const json_t *array = json_object_get(device->json, key);
	char **strings = NULL;
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_is_string(json_array_get(array, i)))
			strv_append(&strings, json_string_value(json_array_get(array, i)));
	return strings;
}

static void add_result(struct allocation *allocation, const struct choice *choice,
		       const struct device *device)
{
	const struct allocated_device whole = {choice->name,
					       device->pool->driver,
					       device->pool->name,
					       (char *)device->name,
					       choice->alternative->tolerations,
					       choice->option.admin};
	struct allocated_device *result = schema_copy(&allocated_device_schema, &whole);
	if (device->candidate.shareable) {
		result->share_id = g_uuid_string_random();
		result->consumed =
			capacities_describe(g_hash_table_lookup(choice->option.shares, device));
	}
	result->binding_conditions = strings_of(device, "bindingConditions");
	result->binding_failure_conditions = strings_of(device, "bindingFailureConditions");
	schema_list_add(&allocation->results, result);
}

static void add_preparation(struct allocation *allocation, const char *driver, const char *boot_id)
{
	ARRAY_FOR_EACH(struct preparation, preparation, allocation->preparations)
		if (g_str_equal(preparation->driver, driver))
			return;
	const struct preparation intent = {.driver = (char *)driver, .boot_id = (char *)boot_id};
	schema_list_add(&allocation->preparations, schema_copy(&preparation_schema, &intent));
}

/* One that concerns every request names none, as drivers expect; one that concerns none is left
 * out. */
static void add_config(struct allocation *allocation, const struct requested_resource_claim *claim,
		       const struct device_config *config, const char *source, char **requests)
{
	guint concerned = 0;
	ARRAY_FOR_EACH(struct need, need, claim->needs)
		concerned += requests_cover(requests, choice_of(need)->name);
	const struct device_config copy = {
		(char *)source, concerned == claim->needs->len ? NULL : requests, config->opaque};
	if (concerned > 0)
		schema_list_add(&allocation->config, schema_copy(&device_config_schema, &copy));
}

/* Once for each class, for all the requests that use it. */
static void add_class_configs(struct allocation *allocation,
			      const struct requested_resource_claim *claim)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	ARRAY_FOR_EACH(struct need, need, claim->needs) {
		const struct device_class *class = choice_of(need)->meaning.class;
		if (!class || !g_hash_table_add(seen, (void *)class))
			continue;
		g_auto(GStrv) requests = NULL;
		ARRAY_FOR_EACH(struct need, other, claim->needs)
			if (choice_of(other)->meaning.class == class)
				strv_append(&requests, choice_of(other)->name);
		ARRAY_FOR_EACH(struct device_config, config, class->spec.config)
			add_config(allocation, claim, config, "FromClass", requests);
	}
}

struct allocation *request_set_allocation(const struct request_set *request_set, guint index,
					  const char *boot_id)
{
	const struct requested_resource_claim *claim = request_set->claims->pdata[index];
	struct allocation *allocation = g_new0(struct allocation, 1);
	ARRAY_FOR_EACH(struct need, need, claim->needs) {
		const struct choice *choice = choice_of(need);
		strmap_set(&allocation->classes, choice->name, choice->alternative->class);
		ARRAY_FOR_EACH(struct device, device, need->devices) {
			add_result(allocation, choice, device);
			add_preparation(allocation, device->pool->driver, boot_id);
		}
	}
	add_class_configs(allocation, claim);
	ARRAY_FOR_EACH(struct device_config, config, claim->spec->devices.config)
		add_config(allocation, claim, config, "FromClaim", config->requests);
	return allocation;
}
