/* Devices and a workload's share of them, as the API shows them. */
#include "device/view.h"
#include "device/inventory/taint.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cdi/name.h"
#include "device/consumers.h"
#include "device/inventory/capacity.h"
#include "device/inventory/inventory.h"
#include "device/resource_claims.h"
#include "device/specs.h"
#include "os/clock.h"

static bool serves(const struct prepared_device *device, const char *request)
{
	if (!request || strv_length(device->requests) == 0)
		return true;
	STRV_FOR_EACH(served, device->requests)
		if (requests_cover((char *[]){(char *)request, NULL}, served))
			return true;
	return false;
}

static void add_once(char ***names, char *const *more)
{
	STRV_FOR_EACH(name, more)
		if (!strv_contains(*names, name))
			strv_append(names, name);
}

void preparation_add_names(const struct preparation *preparation, const char *request,
			   char ***names)
{
	ARRAY_FOR_EACH(struct prepared_device, device, preparation->devices)
		if (serves(device, request))
			add_once(names, device->cdi_names);
}

/* One workload, as it is being described. */
struct subject {
	const struct device_manager *manager;
	const struct device_request *request;
};

/* The resource claim of a reference, if it is reserved for the workload. */
static const struct resource_claim *held_resource_claim(const struct subject *subject,
							const struct resource_claim_ref *ref)
{
	const struct resource_claim *claim =
		table_get(subject->manager->resource_claim_table, ref->key);
	return resource_claim_reservation(claim, subject->request->uid) ? claim : NULL;
}

/* The drivers' answers for a reference that hold in this boot. Free only the array. */
static GPtrArray *answers_for(const struct subject *subject, const struct resource_claim_ref *ref)
{
	GPtrArray *answers = g_ptr_array_new();
	const struct allocation *allocation =
		resource_claim_allocation(held_resource_claim(subject, ref));
	const struct resource_claims *runner = subject->manager->resource_claims;
	ARRAY_FOR_EACH_AT(struct preparation, answer, answer_index,
			  allocation ? allocation->preparations : NULL)
		if (resource_claims_state(runner, ref->key)->parts[answer_index].in_use)
			g_ptr_array_add(answers, answer);
	return answers;
}

char **device_request_cdi_names(const struct device_manager *manager,
				const struct device_request *request)
{
	const struct subject *subject = &(struct subject){manager, request};
	char **names = NULL;
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, subject->request->refs) {
		g_autoptr(GPtrArray) answers = answers_for(subject, ref);
		ARRAY_FOR_EACH(struct preparation, answer, answers)
			preparation_add_names(answer, NULL, &names);
	}
	return names;
}

/* Adds the names to the annotation that passes them to a runtime which has no field for them. */
static void annotate(GHashTable **annotations, const char *driver, const char *resource_claim_uid,
		     char **names)
{
	g_autofree char *key = cdi_annotation_key(driver, resource_claim_uid, NULL)
				       ?: cdi_annotation_key("berth", resource_claim_uid, NULL);
	if (!key || !names)
		return;
	g_auto(GStrv) all = g_strsplit(strmap_get(*annotations, key) ?: "", ",", 0);
	add_once(&all, names);
	g_autofree char *value = g_strjoinv(",", all);
	strmap_set(annotations, key, value);
}

struct share {
	char **names;
	GHashTable *annotations;
};

static void share_add(struct share *share, const struct subject *subject,
		      const struct resource_claim_ref *ref, const char *request)
{
	g_autoptr(GPtrArray) answers = ref ? answers_for(subject, ref) : NULL;
	ARRAY_FOR_EACH(struct preparation, answer, answers) {
		g_auto(GStrv) names = NULL;
		preparation_add_names(answer, request, &names);
		add_once(&share->names, names);
		annotate(&share->annotations, answer->driver,
			 held_resource_claim(subject, ref)->meta.uid, names);
		ARRAY_FOR_EACH(struct prepared_device, device, answer->devices)
			if (serves(device, request))
				strmap_set_all(&share->annotations, device->annotations);
	}
}

/* Clears the share. */
static void share_move_to(struct share *share, json_t *object)
{
	json_object_set_new(object, "cdiDevices", json_from_strv(share->names));
	json_object_set_new(object, "annotations", json_from_strmap(share->annotations));
	g_strfreev(share->names);
	strmap_free(share->annotations);
}

static json_t *describe_container(const struct subject *subject,
				  const struct pod_container *container)
{
	struct share share = {0};
	ARRAY_FOR_EACH(struct container_resource_claim, use, container->claims)
		share_add(&share, subject,
			  resource_claim_refs_find(subject->request->refs, use->name),
			  use->request);
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, subject->request->refs) {
		if (text_equal(ref->container, container->name))
			share_add(&share, subject, ref, NULL);
		ARRAY_FOR_EACH(struct loan, loan, ref->loans)
			if (g_str_equal(loan->container, container->name))
				share_add(&share, subject, ref, loan->request);
	}
	json_t *json = json_pack("{ss}", "name", container->name);
	share_move_to(&share, json);
	return json;
}

static json_t *describe_result(const struct allocation *allocation,
			       const struct allocated_device *result)
{
	return json_pack("{ssss*ssssssso*ss*so*}", "request", result->request, "class",
			 strmap_get(allocation->classes, result->request), "driver", result->driver,
			 "pool", result->pool, "name", result->device, "adminAccess",
			 result->admin_access ? json_true() : NULL, "shareID", result->share_id,
			 "consumedCapacity",
			 result->consumed ? json_from_strmap(result->consumed) : NULL);
}

static json_t *describe_resource_claim(const struct resource_claim *claim)
{
	json_t *devices = json_array();
	ARRAY_FOR_EACH(struct allocated_device, result, claim->allocation->results)
		json_array_append_new(devices, describe_result(claim->allocation, result));
	return json_pack("{ssssso}", "name", claim->meta.name, "uid", claim->meta.uid, "devices",
			 devices);
}

static void describe_alias(const struct subject *subject, json_t *workload)
{
	struct own_spec *alias = specs_alias(subject->manager->specs, subject->request->namespace,
					     subject->request->name, subject->request->uid);
	g_autofree char *name = own_spec_name(alias);
	json_object_set_new(workload, "cdiAlias", json_text(name));
	json_object_set_new(workload, "cdiAliasFile", json_text(alias->path));
	own_spec_free(alias);
}

void device_manager_describe(struct device_manager *manager, const char *uid, json_t *workload)
{
	const struct subject *subject =
		&(struct subject){manager, consumers_request(manager->consumers, uid)};
	json_object_set_new(workload, "cdiDevices", json_array());
	if (!subject->request || !subject->request->refs)
		return;

	struct share share = {0};
	json_t *claims = json_array();
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, subject->request->refs) {
		const struct resource_claim *claim = held_resource_claim(subject, ref);
		if (claim && !ref->repeats)
			json_array_append_new(claims, describe_resource_claim(claim));
		share_add(&share, subject, ref, NULL);
	}
	share_move_to(&share, workload);
	json_object_set_new(workload, "resourceClaims", claims);
	if (subject->request->refs->len > 0)
		describe_alias(subject, workload);
	if (!subject->request->wants.pod)
		return;

	json_t *containers = json_array();
	ARRAY_FOR_EACH(struct pod_container, container, subject->request->wants.pod->containers)
		json_array_append_new(containers, describe_container(subject, container));
	json_object_set_new(workload, "containers", containers);
}

/*
 * The inventory
 */

struct listing {
	json_t *entries;
	const char *node;
};

static char *entry_key(const char *driver, const char *pool, const char *name)
{
	return g_strjoin(" ", driver, pool, name, NULL);
}

/* Finds or adds a device in an object of entries. */
static json_t *entry_for(json_t *entries, const char *driver, const char *pool, const char *name)
{
	g_autofree char *key = entry_key(driver, pool, name);
	if (!json_object_get(entries, key))
		json_object_set_new(entries, key,
				    json_pack("{sssssssss[]s[]}", "driver", driver, "pool", pool,
					      "name", name, "health", "unknown", "allocatedTo",
					      "workloads"));
	return json_object_get(entries, key);
}

static json_t *describe_consumed(const struct device *device)
{
	g_autoptr(GPtrArray) draws = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH(struct capacity, capacity, device->capacities) {
		const struct draw used = {&capacity->counter, capacity->counter.used};
		g_ptr_array_add(draws, g_memdup2(&used, sizeof(used)));
	}
	g_autoptr(GHashTable) amounts = capacities_describe(draws);
	return json_from_strmap(amounts);
}

static void describe_device(const struct device_manager *manager, const struct device *device,
			    json_t *entry)
{
	static const char *const health_names[] = {"unknown", "healthy", "unhealthy"};
	const char *driver = device->pool->driver;
	struct health_report report = inventory_health(manager->inventory, device, clock_now_ms());
	g_autofree char *obstacle =
		device->obstacle ? g_strconcat("it ", device->obstacle, NULL) : NULL;
	const char *barrier = taints_find_barrier(device->taints, NULL);
	g_autofree char *taint = barrier ? g_strconcat("it has the taint ", barrier, NULL) : NULL;
	const char *message = report.message ?: obstacle ?: taint;
	if (!inventory_driver_is_up(manager->inventory, driver)) {
		message = "its plugin is away";
		if (driver_is_device_plugin(driver))
			report.health = HEALTH_BAD;
	}
	json_object_update_new(entry,
			       json_pack("{ssso*sO*sO*sO*}", "health", health_names[report.health],
					 "message", json_text(message), "attributes",
					 json_object_get(device->json, "attributes"), "capacity",
					 json_object_get(device->json, "capacity"), "taints",
					 device->taints));
	if (device->candidate.shareable)
		json_object_update_new(entry,
				       json_pack("{sbso}", "allowMultipleAllocations", true,
						 "consumedCapacity", describe_consumed(device)));
}

static json_t *held_entry(const struct listing *listing, const struct allocation *allocation,
			  const struct allocated_device *result)
{
	const char *renamed = allocation_renamed_pool(allocation, result, listing->node);
	g_autofree char *key = entry_key(result->driver, renamed ?: result->pool, result->device);
	return json_object_get(listing->entries, key)
		       ?: entry_for(listing->entries, result->driver, result->pool, result->device);
}

static void add_holders(const char *key, const void *record, void *listing)
{
	const struct resource_claim *claim = record;
	ARRAY_FOR_EACH(struct allocated_device, result,
		       claim->allocation ? claim->allocation->results : NULL) {
		json_t *entry = held_entry(listing, claim->allocation, result);
		json_t *claims = json_object_get(entry, "allocatedTo");
		/* One claim may have several shares of a device. */
		if (text_equal(
			    json_string_value(json_array_get(claims, json_array_size(claims) - 1)),
			    key))
			continue;
		json_array_append_new(claims, json_string(key));
		ARRAY_FOR_EACH(struct reservation, reservation, claim->reservations)
			json_array_append_new(
				json_object_get(entry, "workloads"),
				json_sprintf("%s/%s", claim->meta.namespace, reservation->name));
	}
}

static int compare_naturally(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *device_manager_list_devices(struct device_manager *manager)
{
	json_auto_t *entries = json_object();
	g_autoptr(GPtrArray) pools = inventory_pools(manager->inventory, NULL);
	ARRAY_FOR_EACH(struct pool, pool, pools)
		ARRAY_FOR_EACH(struct device, device, pool->devices)
			describe_device(manager, device,
					entry_for(entries, pool->driver, pool->name, device->name));
	/* This also adds those that are allocated and no longer published. */
	table_each(manager->resource_claim_table, add_holders,
		   &(struct listing){entries, manager->context->node});

	g_autoptr(GPtrArray) keys = g_ptr_array_new();
	const char *key;
	json_t *entry;
	json_object_foreach(entries, key, entry)
		g_ptr_array_add(keys, (void *)key);
	g_ptr_array_sort(keys, compare_naturally);
	json_t *list = json_array();
	ARRAY_FOR_EACH(const char, sorted, keys)
		json_array_append(list, json_object_get(entries, sorted));
	return list;
}
