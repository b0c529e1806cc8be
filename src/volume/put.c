/* Creating and registering a volume. */
#include "volume/request.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "csi/client.h"
#include "volume/origin.h"

struct put {
	const struct volume_desk *desk;
	char *key;
	struct volume_spec spec;
	struct volume *fresh; /* the record, should there be none */
	bool seen;            /* the record has been ours at some time */
	struct subscription *plugins;
	struct subscription *snapshots;
};

static void put_free(void *data)
{
	struct put *put = data;
	subscription_free(put->plugins);
	subscription_free(put->snapshots);
	volume_free(put->fresh);
	schema_clear(&volume_spec_schema, &put->spec);
	g_free(put->key);
	g_free(put);
}

static bool has_controller(const struct put *put)
{
	return volume_check_controller(put->desk, put->fresh, NULL);
}

/* Fills in what depends on the plugin. It is ERROR_UNAVAILABLE until that can be known. */
static bool place(struct put *put, GError **error)
{
	const struct registry *registry = put->desk->registry;
	struct volume *volume = put->fresh;
	const char *plugin = volume->spec.plugin;
	if (!has_controller(put) && !registry_knows(registry, plugin, error))
		return false;
	if (registry_settings(registry, plugin)->host_local)
		text_set(&volume->host, put->desk->catalog->host->node);

	const struct csi_client *node = registry_csi(registry, PLUGIN_CSI_NODE, plugin, NULL);
	bool node_is_away =
		!node && (registry_has(registry, PLUGIN_CSI_NODE, plugin) || !has_controller(put));
	if (volume->registered) {
		volume->state = has_controller(put) ? VOLUME_VALIDATING : VOLUME_READY;
		return has_controller(put) ||
		       registry_csi(registry, PLUGIN_CSI_NODE, plugin, error);
	}
	/* Without this node's topology the volume might be made where this node cannot reach it. */
	const struct csi_client *controller =
		registry_csi(registry, PLUGIN_CSI_CONTROLLER, plugin, NULL);
	if (controller && !csi_info_supports(csi_client_info(controller), CSI_CREATE_VOLUME))
		return error_set(error, ERROR_UNSUPPORTED,
				 "plugin %s cannot create volumes; use `berth volume register`",
				 plugin);
	if (node_is_away && (!controller || csi_plugin_has(csi_client_info(controller),
							   CSI_PLUGIN_ACCESSIBILITY_CONSTRAINTS)))
		return registry_csi(registry, PLUGIN_CSI_NODE, plugin, error);
	if (!node)
		return true;

	const struct csi_info *info = csi_client_info(node);
	if (!has_controller(put) && !csi_plugin_has(info, CSI_PLUGIN_CONTROLLER_SERVICE))
		return error_set(
			error, ERROR_UNSUPPORTED,
			"plugin %s has no controller, so it cannot create volumes; use `berth "
			"volume register`",
			plugin);
	if (!volume->spec.requisite_topology && !volume->spec.preferred_topology &&
	    !volume->creator_topology)
		volume->creator_topology = strmap_copy(info->topology);
	return true;
}

static bool check_handle_is_new(const struct put *put, GError **error)
{
	const struct catalog *catalog = put->desk->catalog;
	if (!put->fresh->handle)
		return true;

	g_autofree char *hash = text_sha256(put->fresh->handle);
	const char *owner =
		catalog_handle_owner(catalog, put->fresh->spec.plugin, hash, catalog->host->node);
	return !owner ||
	       error_set(error, ERROR_CONFLICT,
			 "that handle of plugin %s is already registered, as volume %s; two "
			 "names for one disk would defeat its access mode",
			 put->fresh->spec.plugin, owner);
}

static bool write_with_secrets(struct operation *operation, const struct put *put,
			       struct volume *volume, GError **error)
{
	struct catalog_change *change = catalog_change_new(put->desk->catalog);
	if (!secrets_require(put->desk->catalog, volume->spec.secrets, change->txn, error)) {
		catalog_change_free(change);
		return false;
	}
	struct custody custody;
	if (volume->state == VOLUME_CREATING) {
		volume_hold_source(change, volume);
		schema_clear(&custody_schema, &volume->custody);
		if (catalog_change_as_leader(change, volume, &custody))
			schema_assign(&custody_schema, &volume->custody, &custody);
	}
	catalog_change_volume(change, put->key, volume);
	return operation_commit(operation, change);
}

/* From the start each time, since a class or a source may have changed during a wait. */
static bool draft(struct put *put, GError **error)
{
	g_autoptr(volume_record) last = put->fresh;
	put->fresh = volume_new(last->namespace, last->name, last->uid, &put->spec);
	put->fresh->created_ms = last->created_ms;
	put->fresh->created_by = g_steal_pointer(&last->created_by);
	return volume_take_origin(put->desk->catalog, put->fresh, error);
}

static bool add(struct operation *operation, struct put *put, GError **error)
{
	g_autoptr(GError) failure = NULL;
	if (put->seen)
		return error_set(error, ERROR_CONFLICT, "volume %s was deleted meanwhile",
				 put->fresh->name);
	bool drafted = draft(put, &failure);
	if (drafted && place(put, &failure))
		return check_handle_is_new(put, error) &&
		       write_with_secrets(operation, put, put->fresh, error);
	if (error_is(failure, ERROR_UNAVAILABLE))
		return operation_wait(operation, "%s%s", drafted ? "its plugin: " : "",
				      failure->message);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

static bool merge(struct operation *operation, const struct put *put, const struct volume *volume,
		  GError **error)
{
	g_autoptr(volume_record) merged = volume_copy(volume);
	if (!volume_merge(merged, &put->spec, error))
		return false;
	return schema_equal(&volume_schema, merged, volume) ||
	       write_with_secrets(operation, put, merged, error);
}

/* Clears away a record that never became a volume. */
static bool discard(struct operation *operation, const struct put *put, const struct volume *volume)
{
	if (volume->registered || volume->absent)
		return volume_desk_write(put->desk, operation, put->key, NULL);

	g_autoptr(volume_record) deleting = volume_copy(volume);
	deleting->state = VOLUME_DELETING;
	return volume_desk_write(put->desk, operation, put->key, deleting);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct put *put = data;
	const struct volume *volume = catalog_volume(put->desk->catalog, put->key);
	if (!volume)
		return add(operation, put, error);

	bool ours = g_str_equal(volume->uid, put->fresh->uid);
	if (volume->state == VOLUME_FAILED && (ours || put->seen))
		return volume_refusal(volume, "volume", error);
	if (volume->state == VOLUME_FAILED)
		return discard(operation, put, volume);
	if (volume->state == VOLUME_DELETING)
		return operation_wait(
			operation,
			"the deletion of the volume that has this name; `berth status` says more");

	if (!ours && !put->fresh->registered && !volume_matches_request(volume, &put->spec, error))
		return false;
	put->seen = true;
	if (volume->state != VOLUME_READY)
		return volume_desk_wait(put->desk, operation, put->key);
	return ours || !put->fresh->registered || merge(operation, put, volume, error);
}

static bool undo(struct operation *operation, void *data)
{
	const struct put *put = data;
	const struct volume *volume = catalog_volume(put->desk->catalog, put->key);
	if (!volume || !g_str_equal(volume->uid, put->fresh->uid))
		return true;
	if (volume->state == VOLUME_FAILED || volume->state == VOLUME_VALIDATING)
		return discard(operation, put, volume);
	return true;
}

static void on_plugin(const char *plugin, const void *detail, void *data)
{
	const struct put *put = data;
	if (text_equal(plugin, put->fresh->spec.plugin))
		operations_notify(put->desk->catalog->host, "volume", put->key);
}

static void on_snapshot(const char *key, const void *change, void *data)
{
	const struct put *put = data;
	operations_notify(put->desk->catalog->host, "volume", put->key);
}

struct operation *volume_put(const struct volume_desk *desk, const char *namespace,
			     const char *name, const struct volume_spec *spec,
			     const struct creator *creator, int64_t deadline_ms)
{
	static const struct operation_type type = {advance, undo, put_free};
	g_autofree char *uid = g_uuid_string_random();
	struct put *put = g_new0(struct put, 1);
	put->desk = desk;
	put->key = name_join(namespace, name);
	schema_assign(&volume_spec_schema, &put->spec, spec);
	put->fresh = volume_new(namespace, name, uid, spec);
	put->fresh->created_ms = clock_wall_ms();
	put->fresh->created_by = creator ? schema_copy(&creator_schema, creator) : NULL;
	if (spec->from_snapshot)
		put->snapshots = table_subscribe(desk->catalog->snapshots, on_snapshot, put);
	put->plugins = registry_subscribe_instances(desk->registry, on_plugin, put);
	return operation_start(desk->catalog, "volume", put->key, deadline_ms, &type, put);
}
