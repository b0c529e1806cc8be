/* Nodes, CSINodes and CSIDrivers.
 *
 * A Node is what its host has found out (struct node_facts) under what the user and drivers have
 * said. This host's facts are looked up each time. In a cluster each host also stores its own, for
 * the controllers on the others. A host that is lost keeps its Node, since some drivers take the
 * end of a Node for the end of its disks. For the same reason a Node's UID follows from its name
 * alone: what it owns would be deleted if that changed. */
#include <string.h>
#include <sys/utsname.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/node_description.h"
#include "cluster/nodes.h"
#include "csi/types.h"
#include "kubeview/kind.h"
#include "os/address.h"
#include "os/clock.h"
#include "os/file.h"

#define WRITE_TIMEOUT_MS 30000
#define MAX_UUID_BYTES 128

struct facts_publisher {
	sources_t sources;
	struct workqueue *queue;
	GPtrArray *subscriptions;
};

static const struct csi_info *node_half_of(sources_t sources, const char *plugin)
{
	const struct plugin_record *record = registry_record(sources->registry, plugin);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL) {
		const struct csi_info *info =
			registry_csi_info(sources->registry, plugin, instance);
		if (instance->type == PLUGIN_CSI_NODE && info && info->name)
			return info;
	}
	return NULL;
}

/* As Go spells it. */
static char *find_architecture(void)
{
	struct utsname names;
	uname(&names);
	return g_strdup(g_str_equal(names.machine, "x86_64")    ? "amd64"
			: g_str_equal(names.machine, "aarch64") ? "arm64"
								: names.machine);
}

/* Those of this host's facts that make labels. */
static struct node_facts *find_label_facts(sources_t sources)
{
	struct node_facts *facts = g_new(struct node_facts, 1);
	*facts = (struct node_facts){.architecture = find_architecture()};
	g_autofree const char **plugins = registry_names(sources->registry);
	STRV_FOR_EACH(plugin, plugins) {
		const struct csi_info *info = node_half_of(sources, plugin);
		if (info)
			schema_list_add(&facts->drivers,
					schema_copy(&node_driver_schema,
						    &(struct node_driver){info->name, info->node_id,
									  info->max_volumes,
									  info->topology}));
	}
	return facts;
}

static struct node_facts *find_facts(sources_t sources, const char *node)
{
	if (!g_str_equal(node, sources->context->node))
		return schema_copy(&node_facts_schema,
				   &node_description_of(sources->catalog, node)->facts);

	struct node_facts *facts = find_label_facts(sources);
	char *system_uuid = file_read("/sys/class/dmi/id/product_uuid", MAX_UUID_BYTES, NULL, NULL);
	facts->system_uuid = system_uuid ? g_strstrip(system_uuid) : NULL;
	facts->address = host_address();
	return facts;
}

static json_t *node_labels(const char *node, const struct node_facts *facts,
			   const struct node_description *description)
{
	json_t *labels = json_pack("{s:s,s:s,s:s*}", HOSTNAME_LABEL, node, "kubernetes.io/os",
				   "linux", "kubernetes.io/arch", facts->architecture);
	ARRAY_FOR_EACH(const struct node_driver, driver, facts->drivers)
		json_object_update_new(labels, json_from_strmap(driver->topology));
	json_object_update_new(labels, json_from_strmap(description->labels));
	return labels;
}

static json_t *node_metadata(const char *node, const struct node_facts *facts,
			     const struct node_description *description)
{
	json_t *labels = node_labels(node, facts, description);
	json_auto_t *node_ids = json_object();
	ARRAY_FOR_EACH(const struct node_driver, driver, facts->drivers)
		json_object_set_new(node_ids, driver->name, json_string(driver->node_id ?: ""));

	g_autofree char *ids_text = json_print(node_ids);
	json_t *annotations = json_pack("{s:s}", "csi.volume.kubernetes.io/nodeid", ids_text);
	json_object_update_new(annotations, json_from_strmap(description->annotations));
	json_t *metadata = view_metadata(NULL, node, NULL, 0);
	json_object_update_new(metadata, json_pack("{s:o,s:o,s:o*}", "labels", labels,
						   "annotations", annotations, "finalizers",
						   description->finalizers
							   ? json_from_strv(description->finalizers)
							   : NULL));
	return metadata;
}

static void render_node(sources_t sources, const char *node, json_t *objects)
{
	struct node_status status;
	if (!cluster_node_status(sources->catalog->cluster, node, &status, NULL))
		return;
	g_strfreev(status.leads);

	const struct node_description *description = node_description_of(sources->catalog, node);
	struct node_facts *facts = find_facts(sources, node);
	json_t *addresses = json_array();
	char *found[] = {facts->address, NULL};
	STRV_FOR_EACH(address, description->addresses ?: found)
		json_array_append_new(addresses, json_pack("{s:s,s:s}", "type", "InternalIP",
							   "address", address));
	json_array_append_new(addresses,
			      json_pack("{s:s,s:s}", "type", "Hostname", "address", node));

	const char *ready = status.state == NODE_FENCED ? "False"
			    : status.connected          ? "True"
							: "Unknown";
	json_array_append_new(
		objects,
		json_pack("{s:o,s:{s:s*},s:{s:o,s:[{s:s,s:s}],s:{s:s,s:s*,s:s*}}}", "metadata",
			  node_metadata(node, facts, description), "spec", "providerID",
			  description->provider_id, "status", "addresses", addresses, "conditions",
			  "type", "Ready", "status", ready, "nodeInfo", "operatingSystem", "linux",
			  "architecture", facts->architecture, "systemUUID", facts->system_uuid));
	schema_free(&node_facts_schema, facts);
}

static void render_csi_node(sources_t sources, const char *node, json_t *objects)
{
	g_autofree const char **nodes = cluster_node_names(sources->catalog->cluster);
	if (!g_strv_contains(nodes, node))
		return;

	struct node_facts *facts = find_facts(sources, node);
	json_t *drivers = json_array();
	ARRAY_FOR_EACH(const struct node_driver, driver, facts->drivers) {
		g_autofree const char **keys = strmap_keys(driver->topology);
		json_array_append_new(drivers,
				      json_pack("{s:s,s:s,s:o,s:o*}", "name", driver->name,
						"nodeID", driver->node_id ?: "", "topologyKeys",
						json_from_strv((char **)keys), "allocatable",
						driver->max_volumes
							? json_pack("{s:I}", "count",
								    (json_int_t)driver->max_volumes)
							: NULL));
	}
	json_array_append_new(objects, json_pack("{s:o,s:{s:o}}", "metadata",
						 view_metadata(NULL, node, NULL, 0), "spec",
						 "drivers", drivers));
	schema_free(&node_facts_schema, facts);
}

/* A driver may look for its CSIDriver before it listens, when it has only its settings. */
static void render_csi_driver(sources_t sources, const char *plugin, json_t *objects)
{
	const struct registry *registry = sources->registry;
	if (!registry_knows(registry, plugin, NULL) || strchr(plugin, '/') ||
	    registry_has(registry, PLUGIN_DRA, plugin) || registry_serves_as(registry, plugin))
		return;

	static const char *const members[] = {"attachRequired",       "podInfoOnMount",
					      "requiresRepublish",    "fsGroupPolicy",
					      "volumeLifecycleModes", NULL};
	json_auto_t *settings =
		schema_encode(&plugin_settings_schema, registry_settings(registry, plugin));
	json_t *spec = json_object();
	STRV_FOR_EACH(member, members)
		json_object_set(spec, member, json_object_get(settings, member));
	json_array_append_new(
		objects, json_pack("{s:o,s:o}", "metadata",
				   view_metadata(NULL, view_driver_name(sources, plugin), NULL, 0),
				   "spec", spec));
}

static const char **node_names(sources_t sources)
{
	return cluster_node_names(sources->catalog->cluster);
}

static const char **plugin_names(sources_t sources)
{
	return registry_names(sources->registry);
}

static void subscribe_to_plugins(sources_t sources, broadcast_fn *fn, void *data,
				 GPtrArray *subscriptions)
{
	g_ptr_array_add(subscriptions, registry_subscribe_instances(sources->registry, fn, data));
	g_ptr_array_add(subscriptions,
			registry_subscribe(sources->registry, PLUGIN_CSI_NODE, fn, data));
}

static void subscribe_to_nodes(sources_t sources, broadcast_fn *fn, void *data,
			       GPtrArray *subscriptions)
{
	subscribe_to_plugins(sources, fn, data, subscriptions);
	g_ptr_array_add(subscriptions,
			table_subscribe(sources->catalog->node_descriptions, fn, data));
	cluster_subscribe_nodes(sources->catalog->cluster, fn, data, subscriptions);
}

/* The merge patch from one map to another. What was found out is thus not stored as if said. */
static json_t *difference(const struct object_update *update, const char *member)
{
	json_t *old = json_object_get(json_object_get(update->old, "metadata"), member);
	json_t *new = json_object_get(json_object_get(update->object, "metadata"), member);
	json_t *patch = json_object(), *value;
	const char *key;
	json_object_foreach(old, key, value)
		if (!json_object_get(new, key))
			json_object_set_new(patch, key, json_null());
	json_object_foreach(new, key, value)
		if (!json_equal(value, json_object_get(old, key)))
			json_object_set(patch, key, value);
	return patch;
}

struct node_write {
	update_done_fn *done;
	void *data;
};

static void on_written(const struct operation_result *result, const GError *error, void *data)
{
	g_autofree struct node_write *write = data;
	write->done(error, write->data);
}

static void write_node(sources_t sources, const struct object_update *update, update_done_fn *done,
		       void *data)
{
	json_auto_t *patch = json_pack(
		"{s:o,s:o,s:O?,s:O?}", "labels", difference(update, "labels"), "annotations",
		difference(update, "annotations"), "finalizers",
		json_object_get(json_object_get(update->object, "metadata"), "finalizers"),
		"providerID",
		json_object_get(json_object_get(update->object, "spec"), "providerID"));
	operation_on_done(node_describe(sources->catalog, update->name, patch,
					clock_now_ms() + WRITE_TIMEOUT_MS),
			  on_written,
			  g_memdup2(&(struct node_write){done, data}, sizeof(struct node_write)));
}

const struct view_kind node_view = {
	{"Node", "v1", "nodes", .verbs = OBJECT_REPLACE, .short_name = "no"},
	.keys = node_names,
	.subscribe = subscribe_to_nodes,
	.is_few = true,
	.render = render_node,
	.write = write_node,
};

const struct view_kind csi_node_view = {
	{"CSINode", "storage.k8s.io/v1", "csinodes"},
	.keys = node_names,
	.subscribe = subscribe_to_nodes,
	.is_few = true,
	.render = render_csi_node,
};

const struct view_kind csi_driver_view = {
	{"CSIDriver", "storage.k8s.io/v1", "csidrivers"},
	.keys = plugin_names,
	.subscribe = subscribe_to_plugins,
	.is_few = true,
	.render = render_csi_driver,
};

static void publish(struct work *work, void *data)
{
	sources_t sources = data;
	struct catalog *catalog = sources->catalog;
	const char *node = sources->context->node;
	if (!kube_get_identity(sources->kube) || !cluster_is_member(catalog->cluster, NULL) ||
	    !tables_accept_format(catalog->tables, 2))
		return;

	struct node_description wanted = *node_description_of(catalog, node);
	struct node_facts *facts = find_facts(sources, node);
	if (!schema_equal(&node_facts_schema, facts, &wanted.facts) &&
	    work_begin(work, &(struct work_step){"store"})) {
		wanted.facts = *facts;
		struct txn *txn = txn_new(catalog->tables);
		txn_update(txn, catalog->node_descriptions, node, &wanted);
		txn_commit(txn, txn_end_step, work);
	}
	schema_free(&node_facts_schema, facts);
}

static void publish_again(const char *key, const void *detail, void *data)
{
	struct facts_publisher *publisher = data;
	workqueue_add(publisher->queue, publisher->sources->context->node);
}

/* A ResourceSlice may choose its nodes by their labels. */
static void tell_devices(const char *key, const void *detail, void *data)
{
	sources_t sources = data;
	if (!catalog_can_be_read(sources->catalog, NULL))
		return;

	const char *node = sources->context->node;
	struct node_facts *facts = find_label_facts(sources);
	json_auto_t *labels = node_labels(node, facts, node_description_of(sources->catalog, node));
	device_manager_set_node_labels(sources->devices, labels);
	schema_free(&node_facts_schema, facts);
}

struct facts_publisher *facts_publisher_new(sources_t sources)
{
	struct facts_publisher *publisher = g_new(struct facts_publisher, 1);
	*publisher = (struct facts_publisher){
		sources, workqueue_new(sources->context->board, "node", publish, (void *)sources),
		subscriptions_new()};
	subscribe_to_nodes(sources, tell_devices, (void *)sources, publisher->subscriptions);
	g_ptr_array_add(publisher->subscriptions,
			tables_subscribe(sources->catalog->tables, tell_devices, (void *)sources));
	tell_devices(NULL, NULL, (void *)sources);
	if (!cluster_is_shared(sources->catalog->cluster))
		return publisher;

	subscribe_to_nodes(sources, publish_again, publisher, publisher->subscriptions);
	g_ptr_array_add(publisher->subscriptions,
			tables_subscribe(sources->catalog->tables, publish_again, publisher));
	g_ptr_array_add(publisher->subscriptions,
			kube_subscribe(sources->kube, publish_again, publisher));
	return publisher;
}

void facts_publisher_stop(struct facts_publisher *publisher)
{
	workqueue_stop(publisher->queue);
}

void facts_publisher_free(struct facts_publisher *publisher)
{
	g_ptr_array_unref(publisher->subscriptions);
	workqueue_free(publisher->queue);
	g_free(publisher);
}
