#include "cluster/nodes.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "cluster/private.h"

const char **cluster_node_names(const struct cluster *cluster)
{
	const char *lone[] = {cluster->context->node, NULL};
	return cluster_is_shared(cluster) ? table_keys(cluster->nodes, NULL)
					  : g_memdup2(lone, sizeof(lone));
}

void cluster_subscribe_nodes(struct cluster *cluster, broadcast_fn *fn, void *data,
			     GPtrArray *subscriptions)
{
	if (!cluster_is_shared(cluster))
		return;
	g_ptr_array_add(subscriptions, table_subscribe(cluster->nodes, fn, data));
	g_ptr_array_add(subscriptions, table_subscribe(cluster->sessions, fn, data));
}

static void *error_no_node(GError **error, const char *node)
{
	return error_set(error, ERROR_NOT_FOUND, "there is no node %s", node);
}

bool cluster_node_status(const struct cluster *cluster, const char *node,
			 struct node_status *status, GError **error)
{
	*status = (struct node_status){node, NODE_UP, .connected = true,
				       .reads_format = STORE_FORMAT};
	if (!cluster_is_shared(cluster))
		return g_str_equal(node, cluster->context->node) || error_no_node(error, node);

	const struct node_record *record = table_get(cluster->nodes, node);
	const struct session *session = table_get(cluster->sessions, node);
	if (!record)
		return error_no_node(error, node);

	status->state = node_state_of(record, session);
	status->connected = session;
	status->reads_format = MAX(record->reads_format, 1);
	status->fence_reason = record->fence_reason;
	g_autofree const char **plugins = table_keys(cluster->leaders, NULL);
	STRV_FOR_EACH(plugin, plugins) {
		if (text_equal(cluster_leader(cluster, plugin), node))
			strv_append(&status->leads, plugin);
	}
	return true;
}

static const struct node_record *node_to_change(const struct cluster *cluster, const char *node,
						GError **error)
{
	if (!cluster_is_shared(cluster) && !g_str_equal(node, cluster->context->node))
		return error_no_node(error, node);
	if (!cluster_is_shared(cluster))
		return error_set(
			error, ERROR_UNSUPPORTED,
			"node %s is a lone host; only the nodes of a cluster (berthd --etcd) "
			"can be fenced or removed",
			node);
	if (!tables_are_current(cluster->options.catalog, error))
		return NULL;
	return table_get(cluster->nodes, node) ?: error_no_node(error, node);
}

bool cluster_fence(struct cluster *cluster, const char *node, const char *reason, struct txn *txn,
		   GError **error)
{
	const struct node_record *record = node_to_change(cluster, node, error);
	if (!record)
		return false;

	struct node_record fenced = node_on_fencing(record, reason);
	txn_update(txn, cluster->nodes, node, &fenced);
	return true;
}

bool cluster_unfence(struct cluster *cluster, const char *node, struct txn *txn, GError **error)
{
	const struct node_record *record = node_to_change(cluster, node, error);
	if (!record)
		return false;

	struct node_record unfenced = node_on_unfencing(record);
	txn_update(txn, cluster->nodes, node, &unfenced);
	return true;
}

bool cluster_remove(struct cluster *cluster, const char *node, struct txn *txn, GError **error)
{
	if (!node_to_change(cluster, node, error))
		return false;
	if (table_get(cluster->sessions, node))
		return error_set(error, ERROR_CONFLICT,
				 "node %s is still connected; stop its daemon first", node);

	/* Without a session it can take no claim, so what the caller has checked stays true. */
	txn_guard(txn, cluster->sessions, node);
	txn_update(txn, cluster->nodes, node, NULL);
	g_autofree char *prefix = g_strconcat(node, "/", NULL);
	g_autofree const char **keys = table_keys(cluster->acknowledgements, prefix);
	for (size_t i = 0; keys[i] && i < STORE_MAX_OPERATIONS - 1; i++)
		txn_delete(txn, cluster->acknowledgements, keys[i]);
	return true;
}
