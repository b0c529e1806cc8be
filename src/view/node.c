#include "view/node.h"

#include "base/each.h"
#include "base/json.h"
#include "catalog/node_description.h"
#include "cluster/nodes.h"
#include "volume/nodes.h"

static json_t *node_json(const struct catalog *catalog, const char *node, GHashTable *by_node,
			 GError **error)
{
	struct node_status status;
	if (!cluster_node_status(catalog->cluster, node, &status, error))
		return NULL;

	g_auto(GStrv) leads = status.leads;
	struct node_holdings holdings = node_holdings_of(by_node, node);
	g_autofree char *waiting_for =
		status.state == NODE_FENCED ? node_describe_blocker(catalog, node, holdings) : NULL;
	const struct node_description *described = node_description_of(catalog, node);
	return json_pack("{s:s, s:i, s:s, s:b, s:i, s:o, s:s*, s:o*, s:o*, s:s*, s:o*}", "name",
			 node, "readsFormat", (int)status.reads_format, "state",
			 node_state_names[status.state], "connected", status.connected, "claims",
			 holdings.claims, "leads", json_from_strv(leads), "fenceReason",
			 status.fence_reason, "waitingFor", json_text(waiting_for), "labels",
			 described->labels ? json_from_strmap(described->labels) : NULL,
			 "providerID", described->provider_id, "addresses",
			 described->addresses ? json_from_strv(described->addresses) : NULL);
}

json_t *view_node(const struct catalog *catalog, const char *node, GError **error)
{
	g_autoptr(GHashTable) by_node = node_holdings_count(catalog);
	return node_json(catalog, node, by_node, error);
}

json_t *view_nodes(const struct catalog *catalog)
{
	g_autoptr(GHashTable) by_node = node_holdings_count(catalog);
	g_autofree const char **nodes = cluster_node_names(catalog->cluster);
	json_t *json = json_array();
	STRV_FOR_EACH(node, nodes)
		json_array_append_new(json, node_json(catalog, node, by_node, NULL));
	return json;
}

GHashTable *view_lost_nodes(const struct catalog *catalog)
{
	GHashTable *lost = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree const char **names = cluster_node_names(catalog->cluster);
	STRV_FOR_EACH(name, names) {
		struct node_status status = {0};
		if (cluster_node_status(catalog->cluster, name, &status, NULL) &&
		    !status.connected && !g_str_equal(name, catalog->context->node))
			g_hash_table_add(lost, (char *)name);
		g_strfreev(status.leads);
	}
	return lost;
}
