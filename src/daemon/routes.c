/* Gives the API what its routes work on. */
#include "api/route.h"
#include "daemon/daemon.h"
#include "mount/mounter.h"
#include "plugin/request/request.h"
#include "schedule/scheduler.h"
#include "store/backup.h"

static char *find_secret_user(const char *key, void *data)
{
	const struct daemon *daemon = data;
	const char *plugin = supervisor_secret_user(daemon->supervisor, key);
	return plugin ? g_strconcat("plugin ", plugin, NULL) : NULL;
}

static char *find_config_map_user(const char *key, void *data)
{
	const struct daemon *daemon = data;
	const char *plugin = supervisor_config_map_user(daemon->supervisor, key);
	return plugin ? g_strconcat("plugin ", plugin, NULL) : NULL;
}

static const char *volume_at(const char *plugin, const char *path, void *data)
{
	const struct daemon *daemon = data;
	return mounter_volume_at(daemon->mounter, plugin, path);
}

bool daemon_start_routes(struct daemon *daemon, GError **error)
{
	struct plugin_service *plugins = g_new(struct plugin_service, 1);
	*plugins = (struct plugin_service){daemon->context,   daemon->registry, daemon->supervisor,
					   daemon_plugin_use, volume_at,        daemon};
	daemon_own(daemon, plugins, NULL, g_free);
	supervisor_set_volume_lookup(daemon->supervisor, volume_at, daemon);

	struct scheduler *scheduler =
		scheduler_new((struct copies_service){daemon->service, daemon->workloads});
	daemon_own(daemon, scheduler, scheduler_stop, scheduler_free);
	daemon->scheduler = scheduler;

	const struct api_sources sources = {
		.context = daemon->context,
		.catalog = daemon->catalog,
		.backups = backups_new(daemon->context),
		.plugins = plugins,
		.volumes = daemon->service,
		.mounter = daemon->mounter,
		.devices = daemon->devices,
		.workloads = daemon->workloads,
		.shares = daemon->shares,
		.scheduler = scheduler,
		.find_secret_user = find_secret_user,
		.find_config_map_user = find_config_map_user,
		.data = daemon,
	};
	daemon_own(daemon, sources.backups, NULL, backups_free);
	api_serve(daemon->api, &sources);
	return true;
}
