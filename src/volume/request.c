#include "volume/request.h"

#include "base/error.h"

bool volume_check_controller(const struct volume_desk *desk, const struct volume *volume,
			     GError **error)
{
	const char *plugin = volume->spec.plugin;
	struct cluster *cluster = desk->catalog->cluster;
	return registry_has(desk->registry, PLUGIN_CSI_CONTROLLER, plugin) ||
	       (cluster_is_shared(cluster) &&
		(volume->host ? !g_str_equal(volume->host, desk->catalog->host->node)
			      : !!cluster_leader(cluster, plugin))) ||
	       error_set(error, ERROR_UNSUPPORTED,
			 "plugin %s has no controller, and this needs one", plugin);
}

bool volume_refusal(const struct volume *volume, const char *what, GError **error)
{
	g_autofree char *advice =
		volume->handle || volume->absent ? NULL : describe_leftover("volume", volume->uid);
	return error_set(error, ERROR_REFUSED, "plugin %s refused %s %s: %s%s%s",
			 volume->spec.plugin, what, volume->name, volume->trouble.error,
			 advice ? "; " : "", advice ?: "");
}

bool volume_desk_wait(const struct volume_desk *desk, struct operation *operation, const char *key)
{
	g_autofree char *step = volume_watcher_describe(desk->watcher, key);
	return operation_follow(operation, step ?: "the plugin");
}

bool volume_desk_write(const struct volume_desk *desk, struct operation *operation, const char *key,
		       const struct volume *volume)
{
	struct catalog_change *change = catalog_change_new(desk->catalog);
	catalog_change_volume(change, key, volume);
	return operation_commit(operation, change);
}
