#include "daemon/daemon.h"
#include "daemon/plugin_secrets.h"

#include "base/each.h"
#include "base/strmap.h"
#include "catalog/config_map.h"
#include "catalog/secret.h"
#include "engine/shares.h"
#include "supervisor/pod/spec.h"
#include "supervisor/supervisor.h"
#include "volume/events.h"
#include "volume/pv/match.h"
#include "volume/query.h"
#include "volume/service.h"
#include "volume/snapshot/snapshotter.h"
#include "workload/workloads.h"

static bool look_up_secret(const char *key, GHashTable **values, void *data, GError **error)
{
	const struct daemon *daemon = data;
	GHashTable *borrowed;
	bool found = secret_values(daemon->catalog, key, &borrowed, error);
	*values = strmap_copy(borrowed);
	return found;
}

static bool look_up_config_map(const char *key, GHashTable **values, void *data, GError **error)
{
	const struct daemon *daemon = data;
	const struct config_map *config_map = config_map_find(daemon->catalog, key, error);
	*values = NULL;
	if (!config_map)
		return false;
	*values = strmap_copy(config_map->data);
	g_autofree const char **names = strmap_keys(config_map->binary_data);
	STRV_FOR_EACH(name, names) {
		g_autofree char *marked = g_strconcat(name, BINARY_KEY_SUFFIX, NULL);
		strmap_set(values, marked, strmap_get(config_map->binary_data, name));
	}
	return true;
}

static void on_secrets_changed(const char *key, const void *change, void *supervisor)
{
	supervisor_secrets_changed(supervisor);
}

static void wire_secrets(struct daemon *daemon)
{
	supervisor_set_secret_lookup(daemon->supervisor, look_up_secret, look_up_config_map,
				     daemon);
	supervisor_set_secret_list(daemon->supervisor, catalog_secrets_for_log, daemon->catalog);
	daemon_own(
		daemon,
		table_subscribe(daemon->catalog->secrets, on_secrets_changed, daemon->supervisor),
		NULL, subscription_free);
	daemon_own(daemon,
		   table_subscribe(daemon->catalog->config_maps, on_secrets_changed,
				   daemon->supervisor),
		   NULL, subscription_free);
}

static bool claim_is_ending(const struct claim *claim, void *data)
{
	const struct daemon *daemon = data;
	return workloads_claim_is_ending(daemon->workloads, claim) ||
	       shares_give_up(daemon->shares, claim->uid);
}

char *daemon_plugin_use(const char *plugin, void *data)
{
	const struct daemon *daemon = data;
	const char *volume = mounter_plugin_user(daemon->mounter, plugin);
	if (volume)
		return g_strdup_printf("volume %s is claimed on this node", volume);
	return device_manager_plugin_use(daemon->devices, plugin);
}

bool daemon_start_volumes(struct daemon *daemon, GError **error)
{
	if (!mounter_prepare_root(daemon->context->root, daemon->options->group, error))
		return false;
	wire_secrets(daemon);
	daemon_own(daemon, volume_events_start(daemon->catalog), NULL, g_ptr_array_unref);

	daemon->controllers = controllers_new(daemon->catalog, daemon->registry);
	daemon_own(daemon, daemon->controllers, NULL, controllers_free);
	struct volume_watcher *watcher =
		volume_watcher_new(daemon->catalog, daemon->registry, daemon->controllers);
	daemon_own(daemon, watcher, volume_watcher_stop, volume_watcher_free);
	struct snapshotter *snapshotter = snapshotter_new(daemon->catalog, daemon->controllers);
	daemon_own(daemon, snapshotter, snapshotter_stop, snapshotter_free);
	struct queries *queries =
		queries_new(daemon->catalog, daemon->registry, daemon->controllers);
	daemon_own(daemon, queries, queries_stop, queries_free);
	daemon->mounter = mounter_new(daemon->catalog, daemon->registry);
	daemon_own(daemon, daemon->mounter, mounter_stop, mounter_free);

	daemon->service = g_new(struct volume_service, 1);
	*daemon->service =
		(struct volume_service){daemon->catalog, daemon->registry, watcher, snapshotter,
					queries,         claim_is_ending,  daemon};
	daemon_own(daemon, daemon->service, NULL, g_free);
	daemon->service->matcher = pv_matcher_new(daemon->catalog);
	daemon_own(daemon, daemon->service->matcher, NULL, pv_matcher_free);
	return true;
}
