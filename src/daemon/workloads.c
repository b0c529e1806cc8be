#include "daemon/daemon.h"

#include "api/workloads.h"
#include "store/sqlite.h"
#include "workload/adopt.h"

bool daemon_check_root(struct daemon *daemon, GError **error)
{
	g_autofree char *store = g_build_filename(daemon->host->root, SQLITE_STORE_FILE, NULL);
	return adopt_check_root(daemon->host->root, sqlite_store_exists(store),
				daemon->options->adopt, error);
}

bool daemon_start_workloads(struct daemon *daemon, GError **error)
{
	struct workloads_setup setup = {daemon->node_state, daemon->catalog, daemon->registry,
					daemon->mounter, daemon->devices};
	daemon->workloads = workloads_new(&setup, error);
	if (!daemon->workloads)
		return false;
	daemon_own(daemon, daemon->workloads, workloads_stop, workloads_free);

	struct workload_routes *routes = g_new(struct workload_routes, 1);
	*routes = (struct workload_routes){daemon->workloads, daemon->mounter, daemon->devices};
	daemon_own(daemon, routes, NULL, g_free);
	api_add_workload_routes(daemon->api, routes);
	return true;
}
