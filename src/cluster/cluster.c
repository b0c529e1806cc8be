#include "cluster/cluster.h"

struct cluster {
	struct host *host;
	struct broadcast *broadcast;
	int64_t own_term;
};

struct cluster *cluster_new_lone(struct host *host)
{
	struct cluster *cluster = g_new0(struct cluster, 1);
	cluster->host = host;
	cluster->broadcast = broadcast_new();
	cluster->own_term = (int64_t)g_random_int_range(1, 1 << 21) << 32 | g_random_int();
	return cluster;
}

void cluster_stop(struct cluster *cluster)
{
}

void cluster_free(struct cluster *cluster)
{
	if (cluster)
		broadcast_free(cluster->broadcast);
	g_free(cluster);
}

bool cluster_is_shared(const struct cluster *cluster)
{
	return false;
}

struct subscription *cluster_subscribe(struct cluster *cluster, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(cluster->broadcast, fn, data);
}

bool cluster_is_member(const struct cluster *cluster, GError **error)
{
	return true;
}

void cluster_guard_member(struct cluster *cluster, struct txn *txn)
{
}

int64_t cluster_fence_count(const struct cluster *cluster)
{
	return 0;
}

bool cluster_node_is_fenced(const struct cluster *cluster, const char *node)
{
	return false;
}

void cluster_guard_fenced(struct cluster *cluster, const char *node, struct txn *txn)
{
}

void cluster_offer(struct cluster *cluster, const char *plugin, bool able)
{
}

int64_t cluster_term(const struct cluster *cluster, const char *plugin)
{
	return cluster->own_term;
}

int64_t cluster_own_term(const struct cluster *cluster)
{
	return cluster->own_term;
}

const char *cluster_leader(const struct cluster *cluster, const char *plugin)
{
	return cluster->host->node;
}

void cluster_guard_leader(struct cluster *cluster, const char *plugin, struct txn *txn)
{
}

void cluster_call_began(struct cluster *cluster, const char *plugin)
{
}

void cluster_call_ended(struct cluster *cluster, const char *plugin, bool answered)
{
}

bool cluster_term_is_over(const struct cluster *cluster, const char *plugin, const char *node,
			  int64_t term, int64_t call_timeout_ms, int64_t *wait_ms)
{
	return true;
}
