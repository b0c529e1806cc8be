#include "daemon/daemon.h"

#include "volume/ephemeral.h"
#include "volume/service.h"
#include "volume/temporary/holders.h"
#include "workload/eviction.h"
#include "workload/workloads.h"

static bool workload_exists(const char *key, void *workloads)
{
	return workloads_get(workloads, key);
}

static const char *workload_uid(const char *key, void *workloads)
{
	const struct workload_record *record = workloads_get(workloads, key);
	return record ? record->uid : NULL;
}

bool daemon_start_workloads(struct daemon *daemon, GError **error)
{
	struct workloads_setup setup = {
		daemon->node_state, daemon->catalog,
		daemon->registry,   daemon->mounter,
		daemon->devices,    .store_is_witnessed = daemon->store_is_witnessed};
	daemon->workloads = workloads_new(&setup, error);
	if (!daemon->workloads)
		return false;
	daemon_own(daemon, daemon->workloads, workloads_stop, workloads_free);
	struct evictions *evictions = evictions_new(daemon->workloads);
	daemon_own(daemon, evictions, evictions_stop, evictions_free);

	struct ephemeral_volumes *ephemeral =
		ephemeral_volumes_new(daemon->catalog, workload_exists, daemon->workloads);
	daemon_own(daemon, ephemeral, ephemeral_volumes_stop, ephemeral_volumes_free);
	daemon_own(daemon,
		   workloads_subscribe(daemon->workloads, ephemeral_volumes_on_workload, ephemeral),
		   NULL, subscription_free);

	struct holders *holders = holders_new(daemon->catalog, workload_uid, daemon->workloads);
	daemon->service->holders = holders;
	daemon_own(daemon, holders, holders_stop, holders_free);
	daemon_own(daemon, workloads_subscribe(daemon->workloads, holders_on_workload, holders),
		   NULL, subscription_free);
	return true;
}
