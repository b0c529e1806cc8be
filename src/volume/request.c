#include "volume/request.h"

bool volume_desk_wait(const struct volume_desk *desk, struct operation *operation, const char *key)
{
	g_autofree char *step = volume_watcher_describe(desk->watcher, key);
	return operation_wait(operation, "%s", step ?: "the plugin");
}

bool volume_desk_write(const struct volume_desk *desk, struct operation *operation, const char *key,
		       const struct volume *volume)
{
	struct catalog_change *change = catalog_change_new(desk->catalog);
	catalog_change_volume(change, key, volume);
	return operation_commit(operation, change);
}
