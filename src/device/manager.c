/* Makes and ends the parts that device/private.h describes. */
#include "device/private.h"

#include "device/allocate/taint_rules.h"
#include "device/consumers.h"
#include "device/debts.h"
#include "device/drivers/dra.h"
#include "device/drivers/kubelet_socket.h"
#include "device/drivers/streams.h"
#include "device/resource_claims.h"
#include "device/specs.h"
#include "os/process.h"

static void note_health(const char *driver, const void *detail, void *events)
{
	const struct health_change *change = detail;
	if (!change)
		return;
	g_autofree char *device = g_strconcat(driver, "/", change->device, NULL);
	if (change->unhealthy)
		events_warn(events, "device", device, "unhealthy", "%s",
			    change->message ?: "its driver reports it as unhealthy");
	else
		events_note(events, "device", device, "recovered",
			    "its driver no longer reports it as unhealthy");
}

static bool open_parts(struct device_manager *manager, struct objects *objects, GError **error)
{
	struct daemon_context *context = manager->context;
	struct collection **collections = manager->collections;
	if (!(manager->boot_id = boot_id_read(error)))
		return false;
	for (int kind = 0; kind < DEVICE_KINDS; kind++)
		if (!(collections[kind] = objects_add(objects, &device_kinds[kind], error)))
			return false;
	manager->resource_claim_table = collection_table(collections[KIND_RESOURCE_CLAIM]);

	if (!(manager->resource_claims = resource_claims_new(manager, error)) ||
	    !(manager->debts = debts_new(manager, error)) ||
	    !(manager->kubelet_socket = kubelet_socket_new(context, manager->registry, error)))
		return false;
	manager->taint_rules = taint_rules_new(manager);
	manager->queue = device_queue_new(manager);
	manager->consumers = consumers_new(manager);
	manager->driver_streams = driver_streams_new(
		context, manager->registry, collections[KIND_RESOURCE_SLICE], manager->inventory);
	manager->health_subscription =
		inventory_subscribe(manager->inventory, note_health, context->events);
	return true;
}

struct device_manager *device_manager_new(struct daemon_context *context, struct tables *tables,
					  struct objects *objects, struct registry *registry,
					  const char *cdi_dir, GError **error)
{
	struct device_manager *manager = g_new(struct device_manager, 1);
	*manager = (struct device_manager){
		.context = context,
		.tables = tables,
		.registry = registry,
		.inventory = inventory_new(context->node),
		.specs = specs_new(context->loop, cdi_dir, context->root),
	};
	if (open_parts(manager, objects, error))
		return manager;
	device_manager_free(manager);
	return NULL;
}

void device_manager_add_handlers(struct discovery *discovery)
{
	discovery_add_handler(discovery, &dra_registration_handler);
	discovery_add_handler(discovery, &device_plugin_registration_handler);
}

void device_manager_stop(struct device_manager *manager)
{
	resource_claims_stop(manager->resource_claims);
	consumers_stop(manager->consumers);
	device_queue_stop(manager->queue);
	debts_stop(manager->debts);
	g_clear_pointer(&manager->kubelet_socket, kubelet_socket_free);
	driver_streams_stop(manager->driver_streams);
}

void device_manager_free(struct device_manager *manager)
{
	if (!manager)
		return;
	subscription_free(manager->health_subscription);
	kubelet_socket_free(manager->kubelet_socket);
	driver_streams_free(manager->driver_streams);
	taint_rules_free(manager->taint_rules);
	debts_free(manager->debts);
	consumers_free(manager->consumers);
	device_queue_free(manager->queue);
	resource_claims_free(manager->resource_claims);
	specs_free(manager->specs);
	inventory_free(manager->inventory);
	g_free(manager->boot_id);
	g_free(manager);
}

bool device_manager_check(struct device_manager *manager, const char *namespace,
			  const struct device_wants *wants, GError **error)
{
	return wants_check(wants, error) &&
	       device_queue_check(manager->queue, namespace, wants, error);
}

void device_manager_set_node_labels(struct device_manager *manager, json_t *labels)
{
	inventory_set_node_labels(manager->inventory, labels);
}

struct collection *device_manager_collection(struct device_manager *manager, enum device_kind kind)
{
	return manager->collections[kind];
}
