#include "volume/nodes.h"

#include "base/each.h"
#include "base/error.h"
#include "catalog/claim_plan.h"
#include "cluster/nodes.h"

static void count_claims(const char *key, const void *record, void *data)
{
	GHashTable *by_node = data;
	const struct volume *volume = record;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims) {
		struct node_holdings *holdings = g_hash_table_lookup(by_node, claim->node);
		if (!holdings)
			g_hash_table_insert(by_node, claim->node,
					    holdings = g_new0(struct node_holdings, 1));
		holdings->claims++;
		if (volume->host)
			holdings->local_key = key;
		else
			holdings->blocker = volume;
	}
}

GHashTable *node_holdings_count(const struct catalog *catalog)
{
	GHashTable *by_node = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	table_each(catalog->volumes, count_claims, by_node);
	return by_node;
}

struct node_holdings node_holdings_of(GHashTable *by_node, const char *node)
{
	const struct node_holdings *holdings = g_hash_table_lookup(by_node, node);
	return holdings ? *holdings : (struct node_holdings){0};
}

char *node_describe_blocker(const struct catalog *catalog, const char *node,
			    struct node_holdings holdings)
{
	const struct volume *volume = holdings.blocker;
	if (!volume)
		return NULL;

	const struct attachment *attachment = volume_attachment(volume, node);
	g_autofree char *leader =
		catalog_describe_leader(catalog, volume_leader_scope(volume),
					attachment ? &attachment->last_failure : NULL);
	return g_strdup_printf("volume %s/%s to be detached from node %s by %s", volume->namespace,
			       volume->name, node, leader);
}

struct node_request {
	struct catalog *catalog;
	char *node;
	bool fenced; /* seen so, even if someone has undone it since */
	GPtrArray *subscriptions;
};

static bool commit_if(bool built, struct operation *operation, struct catalog_change *change)
{
	if (built)
		return catalog_commit(operation, change);
	catalog_change_free(change);
	return false;
}

static void on_volume(const char *key, const void *detail, void *data)
{
	struct node_request *request = data;
	const struct table_change *change = detail;
	if (change && volume_claim_on(change->before, request->node, CLAIM_ANY_STATE))
		operations_notify(request->catalog->context, "node", request->node);
}

static void on_cluster(const char *plugin, const void *node, void *data)
{
	struct node_request *request = data;
	if (!*plugin)
		operations_notify(request->catalog->context, "node", request->node);
}

static void follow_node(struct node_request *request)
{
	struct catalog *catalog = request->catalog;
	if (request->subscriptions->len > 0)
		return;
	g_ptr_array_add(request->subscriptions, catalog_subscribe(catalog, on_volume, request));
	g_ptr_array_add(request->subscriptions,
			cluster_subscribe(catalog->cluster, on_cluster, request));
}

static bool fence(struct operation *operation, void *state, GError **error)
{
	struct node_request *request = state;
	struct catalog *catalog = request->catalog;
	bool is_fenced = cluster_node_is_fenced(catalog->cluster, request->node);
	if (!is_fenced && !request->fenced) {
		g_autofree char *reason =
			g_strdup_printf("an operator said so on node %s", catalog->context->node);
		struct catalog_change *change = catalog_change_new(catalog);
		return commit_if(
			cluster_fence(catalog->cluster, request->node, reason, change->txn, error),
			operation, change);
	}

	request->fenced = true;
	g_autoptr(GHashTable) by_node = node_holdings_count(catalog);
	g_autofree char *blocker = node_describe_blocker(catalog, request->node,
							 node_holdings_of(by_node, request->node));
	if (!blocker || !is_fenced || operation_is_hurried(operation))
		return true;

	follow_node(request);
	return operation_wait(operation, "%s; the node is fenced", blocker);
}

static bool unfence(struct operation *operation, void *state, GError **error)
{
	struct node_request *request = state;
	struct cluster *cluster = request->catalog->cluster;
	if (!cluster_node_is_fenced(cluster, request->node))
		return true;

	struct catalog_change *change = catalog_change_new(request->catalog);
	return commit_if(cluster_unfence(cluster, request->node, change->txn, error), operation,
			 change);
}

/* Only the node itself could detach a volume that is local to it, and it is gone for good. */
static bool forget_local_claims(struct operation *operation, struct node_request *request,
				const char *key)
{
	struct catalog *catalog = request->catalog;
	g_autoptr(volume_record) volume = volume_copy(catalog_volume(catalog, key));
	if (volume_claim_on(volume, request->node, CLAIM_UNPUBLISHING))
		return operation_wait(operation, "the claims on volume %s to be reaped", key);

	volume_write_off_detach(volume, request->node);
	struct catalog_change *change = catalog_change_new(catalog);
	cluster_guard_fenced(catalog->cluster, request->node, change->txn);
	catalog_change_volume(change, key, volume);
	return catalog_commit(operation, change);
}

static bool remove_node(struct operation *operation, void *state, GError **error)
{
	struct node_request *request = state;
	struct catalog *catalog = request->catalog;
	const char *node = request->node;
	struct node_status status;
	bool changed = operation_result(operation)->changed;
	if (!cluster_node_status(catalog->cluster, node, &status, changed ? NULL : error))
		return changed;

	g_strfreev(status.leads);
	g_autoptr(GHashTable) by_node = node_holdings_count(catalog);
	struct node_holdings holdings = node_holdings_of(by_node, node);
	if (status.state == NODE_FENCED) {
		g_autofree char *blocker = node_describe_blocker(catalog, node, holdings);
		follow_node(request);
		if (status.connected)
			return operation_wait(
				operation,
				"the lease of node %s to end; if its daemon is running, stop it",
				node);
		if (blocker)
			return operation_wait(operation, "%s", blocker);
		if (holdings.local_key)
			return forget_local_claims(operation, request, holdings.local_key);
	}
	if (status.state == NODE_LOST && holdings.claims > 0)
		return error_set(error, ERROR_CONFLICT,
				 "node %s still has claims (%u); if it writes no more, "
				 "\"berth node fence %s\" frees them",
				 node, holdings.claims, node);

	struct catalog_change *change = catalog_change_new(catalog);
	/* The next host of this name must not get this one's provider ID, and with it its disks. */
	if (table_get(catalog->node_descriptions, node))
		txn_update(change->txn, catalog->node_descriptions, node, NULL);
	return commit_if(cluster_remove(catalog->cluster, node, change->txn, error), operation,
			 change);
}

static void node_request_free(void *data)
{
	struct node_request *request = data;
	g_ptr_array_unref(request->subscriptions);
	g_free(request->node);
	g_free(request);
}

static struct operation *start(struct catalog *catalog, const char *node, int64_t deadline_ms,
			       const struct operation_type *type)
{
	struct node_request *request = g_new(struct node_request, 1);
	*request = (struct node_request){catalog, g_strdup(node),
					 .subscriptions = subscriptions_new()};
	return catalog_operation(catalog, "node", node, deadline_ms, type, request);
}

struct operation *node_fence(struct catalog *catalog, const char *node, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = fence, .free = node_request_free};
	return start(catalog, node, deadline_ms, &type);
}

struct operation *node_unfence(struct catalog *catalog, const char *node, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = unfence, .free = node_request_free};
	return start(catalog, node, deadline_ms, &type);
}

struct operation *node_remove(struct catalog *catalog, const char *node, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = remove_node,
						   .free = node_request_free};
	return start(catalog, node, deadline_ms, &type);
}
