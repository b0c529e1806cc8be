/* What the driver says about itself. */
#include "drivers/local/service/service.h"

static const void *get_plugin_info(const struct service_context *context, const void *request,
				   GError **error)
{
	Csi__PluginInfo *reply = REPLY_PART(context, plugin_info);
	reply->name = LOCAL_PLUGIN_NAME;
	reply->vendor_version = BERTH_VERSION;
	return reply;
}

static const void *probe(const struct service_context *context, const void *request, GError **error)
{
	Csi__ProbeResponse *reply = REPLY_PART(context, probe_response);
	reply->ready = REPLY_PART(context, bool_value);
	reply->ready->value = true;
	return reply;
}

/* `types` ends with 0. */
static Csi__Capabilities *list_capabilities(const struct service_context *context, const int *types)
{
	Csi__Capabilities *reply = REPLY_PART(context, capabilities);
	while (types[reply->n_capabilities])
		reply->n_capabilities++;
	reply->capabilities = wire_list(context->wire, reply->n_capabilities);
	for (size_t i = 0; i < reply->n_capabilities; i++) {
		reply->capabilities[i] = REPLY_PART(context, capability);
		reply->capabilities[i]->service = REPLY_PART(context, capability_type);
		reply->capabilities[i]->service->type = types[i];
	}
	return reply;
}

static const void *get_plugin_capabilities(const struct service_context *context,
					   const void *request, GError **error)
{
	static const int types[] = {CSI_EXPANSION_ONLINE, CSI_PLUGIN_CONTROLLER_SERVICE,
				    CSI_PLUGIN_ACCESSIBILITY_CONSTRAINTS,
				    CSI_PLUGIN_GROUP_CONTROLLER_SERVICE, 0};
	Csi__Capabilities *reply = list_capabilities(context, types);
	/* The first is no service, and has a field of its own. */
	reply->capabilities[0]->expansion = g_steal_pointer(&reply->capabilities[0]->service);
	return reply;
}

static const void *get_controller_capabilities(const struct service_context *context,
					       const void *request, GError **error)
{
	static const int types[] = {CSI_CONTROLLER_CAN_CREATE_DELETE,
				    CSI_CONTROLLER_CAN_LIST_VOLUMES,
				    CSI_CONTROLLER_CAN_GET_CAPACITY,
				    CSI_CONTROLLER_CAN_SNAPSHOT,
				    CSI_CONTROLLER_CAN_LIST_SNAPSHOTS,
				    CSI_CONTROLLER_CAN_CLONE,
				    CSI_CONTROLLER_CAN_EXPAND,
				    CSI_CONTROLLER_CAN_REPORT_CONDITION,
				    CSI_CONTROLLER_CAN_GET_VOLUME,
				    CSI_CONTROLLER_CAN_SINGLE_NODE_MULTI_WRITER,
				    0};
	return list_capabilities(context, types);
}

static const void *get_group_capabilities(const struct service_context *context,
					  const void *request, GError **error)
{
	static const int types[] = {CSI_GROUP_CAN_SNAPSHOT, 0};
	return list_capabilities(context, types);
}

static const void *get_node_capabilities(const struct service_context *context, const void *request,
					 GError **error)
{
	static const int types[] = {CSI_NODE_CAN_STAGE,
				    CSI_NODE_CAN_GET_STATS,
				    CSI_NODE_CAN_EXPAND,
				    CSI_NODE_CAN_REPORT_CONDITION,
				    CSI_NODE_CAN_SINGLE_NODE_MULTI_WRITER,
				    0};
	return list_capabilities(context, types);
}

static const void *get_node_info(const struct service_context *context, const void *request,
				 GError **error)
{
	Csi__NodeInfo *reply = REPLY_PART(context, node_info);
	reply->node_id = wire_text(context->wire, context->node);
	reply->accessible_topology = service_topology(context);
	return reply;
}

const struct service_method identity_methods[] = {
	{CSI_GET_PLUGIN_INFO, &csi__empty__descriptor, get_plugin_info},
	{CSI_GET_PLUGIN_CAPABILITIES, &csi__empty__descriptor, get_plugin_capabilities},
	{CSI_PROBE, &csi__empty__descriptor, probe},
	{CSI_CONTROLLER_GET_CAPABILITIES, &csi__empty__descriptor, get_controller_capabilities},
	{CSI_GROUP_GET_CAPABILITIES, &csi__empty__descriptor, get_group_capabilities},
	{CSI_NODE_GET_CAPABILITIES, &csi__empty__descriptor, get_node_capabilities},
	{CSI_NODE_GET_INFO, &csi__empty__descriptor, get_node_info},
	{0},
};
