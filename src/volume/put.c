/* Creating and registering a volume. */
#include "volume/service.h"

#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "csi/client.h"
#include "os/clock.h"
#include "volume/origin.h"
#include "volume/reach.h"
#include "volume/temporary/holders.h"

#define NFS_DRIVER_NAME "nfs.csi.k8s.io"

struct put {
	const struct volume_service *service;
	char *key;
	struct volume_spec spec;
	struct volume *fresh; /* the record, should there be none */
	bool seen;            /* the record has been ours at some time */
	int64_t engines_asked_us;
	enum spec_scope scope;
	struct subscription *snapshots;
};

static void put_free(void *data)
{
	struct put *put = data;
	subscription_free(put->snapshots);
	volume_free(put->fresh);
	schema_clear(&volume_spec_schema, &put->spec);
	g_free(put->key);
	g_free(put);
}

static bool has_controller(const struct put *put)
{
	return volume_has_controller(put->service, put->fresh);
}

/* Whether the volume is, or is likely to be made, on this host's own disks. For a new one the
 * driver's reply has the last word. */
static bool is_for_this_host(const struct put *put)
{
	const struct registry *registry = put->service->registry;
	const struct volume *volume = put->fresh;
	const char *plugin = volume->spec.plugin;
	if (registry_settings(registry, plugin)->host_local)
		return true;

	g_autoptr(GHashTable) segment = reach_own_segment(put->service->catalog, registry, plugin);
	if (!segment)
		return false;
	if (!volume->registered)
		return !csi_topology_excludes(volume->spec.requisite_topology, segment);
	if (volume->topology)
		return csi_topology_is_confined(volume->topology, segment);
	/* A driver that knows no other place than the node. */
	const struct csi_client *node = registry_csi(registry, PLUGIN_CSI_NODE, plugin, NULL);
	return node && strmap_equal(csi_client_info(node)->topology, segment);
}

/* A new volume should be where this node can use it. Only the user, or a class in a cluster, may
 * have a reason to put it elsewhere. */
static bool take_topology(struct put *put, const struct csi_info *node, GError **error)
{
	struct volume *volume = put->fresh;
	const struct volume_spec *spec = &volume->spec;
	if (spec->preferred_topology || strmap_size(node->topology) == 0)
		return true;
	if (csi_topology_reaches(node->topology, spec->requisite_topology)) {
		volume->creator_topology = strmap_copy(node->topology);
		return true;
	}
	bool strict = registry_settings(put->service->registry, spec->plugin)->strict_topology;
	if (!spec->class || put->spec.requisite_topology ||
	    (!strict && cluster_is_shared(put->service->catalog->cluster)))
		return true;

	json_auto_t *here = json_from_strmap(node->topology);
	g_autofree char *text = json_print(here);
	return error_set(
		error, ERROR_CONFLICT,
		"this node could not use the volume: its topology is %s, which is not among "
		"the allowedTopologies of storage class %s",
		text, spec->class);
}

static bool check_plugin_exists(const struct put *put, GError **error)
{
	const char *plugin = put->fresh->spec.plugin;
	bool is_nfs = g_str_equal(plugin, NFS_DRIVER_NAME);
	if (has_controller(put) ||
	    registry_knows(put->service->registry, plugin, is_nfs ? NULL : error))
		return true;
	return is_nfs && error_set(error, ERROR_NOT_FOUND,
				   "an NFS share needs the driver " NFS_DRIVER_NAME
				   ", which is not installed. "
				   "Install it with: helm template nfs csi-driver-nfs --repo "
				   "https://raw.githubusercontent.com/kubernetes-csi/"
				   "csi-driver-nfs/master/charts "
				   "| berth apply -f -");
}

/* A container engine's options can give a handle, and must not reach the host's files by it. */
static bool check_host_path(const struct put *put, GError **error)
{
	const struct volume *volume = put->fresh;
	const char *plugin = volume->spec.plugin;
	return !handle_is_host_path(volume->handle) || volume->spec.persistent_volume ||
	       !registry_has_driver(put->service->registry, plugin, LOCAL_PLUGIN_NAME) ||
	       error_set(error, ERROR_INVALID,
			 "only a PersistentVolume with a hostPath or local source can name a path "
			 "of the host");
}

/* A path is on the host that its affinity names, whichever host of a cluster is told of it. */
static const char *host_of(const struct put *put)
{
	const struct catalog *catalog = put->service->catalog;
	const struct volume *volume = put->fresh;
	const char *named = volume->registered && handle_is_host_path(volume->handle) &&
					    cluster_is_shared(catalog->cluster) &&
					    schema_list_length(volume->topology) == 1
				    ? strmap_get(volume->topology->pdata[0], HOSTNAME_LABEL)
				    : NULL;
	return named ?: catalog->context->node;
}

/* Fills in what depends on the plugin. It is ERROR_UNAVAILABLE until that can be known. */
static bool place(struct put *put, GError **error)
{
	const struct registry *registry = put->service->registry;
	struct volume *volume = put->fresh;
	const char *plugin = volume->spec.plugin;
	if (!check_plugin_exists(put, error) || !check_host_path(put, error))
		return false;
	if (is_for_this_host(put))
		text_set(&volume->host, host_of(put));
	if (!volume_check_own_driver(put->service, volume, error))
		return false;
	if (!volume->driver &&
	    (catalog_term(put->service->catalog, volume_leader_scope(volume)) != 0 ||
	     !has_controller(put)))
		volume->driver = g_strdup(reach_driver(registry, plugin));

	const struct csi_client *node = registry_csi(registry, PLUGIN_CSI_NODE, plugin, NULL);
	bool has_own_controller = registry_has(registry, PLUGIN_CSI_CONTROLLER, plugin);
	/* A plugin that is known and has no instance at all is being restarted. */
	bool node_is_away =
		!node && (registry_has(registry, PLUGIN_CSI_NODE, plugin) || !has_controller(put) ||
			  (!has_own_controller && registry_knows(registry, plugin, NULL)));
	if (volume->host && !g_str_equal(volume->host, put->service->catalog->context->node)) {
		volume->state = VOLUME_READY;
		volume->needs_no_attach = true;
		return true;
	}
	if (volume->registered) {
		volume->state = has_controller(put) ? VOLUME_VALIDATING : VOLUME_READY;
		/* Only a node half that answers can tell whether the volume is this host's. */
		bool may_be_local =
			node_is_away && cluster_is_shared(put->service->catalog->cluster);
		return (has_controller(put) && !may_be_local) ||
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
	return take_topology(put, info, error);
}

static bool check_handle_is_new(const struct put *put, GError **error)
{
	const struct catalog *catalog = put->service->catalog;
	if (!put->fresh->handle)
		return true;

	g_autofree char *hash = text_sha256(put->fresh->handle);
	const char *owner = catalog_handle_owner(catalog, put->fresh->spec.plugin, hash,
						 catalog->context->node);
	return !owner ||
	       error_set(error, ERROR_CONFLICT,
			 "that handle of plugin %s is already registered, as volume %s; two "
			 "names for one disk would defeat its access mode",
			 put->fresh->spec.plugin, owner);
}

static bool write_with_secrets(struct operation *operation, const struct put *put,
			       struct volume *volume, GError **error)
{
	struct catalog_change *change = catalog_change_new(put->service->catalog);
	if (!secrets_require(put->service->catalog, volume->spec.secrets, change->txn, error)) {
		catalog_change_free(change);
		return false;
	}
	struct leader_term leader_term;
	if (volume->state == VOLUME_CREATING) {
		volume_hold_source(change, volume);
		schema_clear(&leader_term_schema, &volume->leader_term);
		if (catalog_change_as_leader(change, volume_leader_scope(volume), &leader_term))
			schema_assign(&leader_term_schema, &volume->leader_term, &leader_term);
	}
	catalog_change_volume(change, put->key, volume);
	return catalog_commit(operation, change);
}

/* From the start each time, since a class or a source may have changed during a wait. */
static bool draft(struct put *put, GError **error)
{
	g_autoptr(volume_record) last = put->fresh;
	put->fresh = volume_new(last->namespace, last->name, last->uid, &put->spec);
	put->fresh->created_ms = last->created_ms;
	put->fresh->created_by = g_steal_pointer(&last->created_by);
	put->fresh->holder = g_steal_pointer(&last->holder);
	put->fresh->filling = g_steal_pointer(&last->filling);
	if (!tables_accept_format(put->service->catalog->tables, 2))
		volume_spec_fold_read_only(&put->fresh->spec);
	if (!volume_take_origin(put->service, put->fresh, error))
		return false;
	volume_note_given(put->fresh, &put->spec);
	if (put->fresh->holder && !put->fresh->filling)
		put->fresh->spec.reclaim_policy = RECLAIM_DELETE;
	return true;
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
		       (!put->fresh->filling ||
			holders_note_filling(put->service->holders, put->fresh, error)) &&
		       write_with_secrets(operation, put, put->fresh, error);
	if (error_is(failure, ERROR_UNAVAILABLE))
		return operation_wait(operation, "%s%s", drafted ? "its plugin: " : "",
				      failure->message);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

/* Registers it again. */
static bool merge(const struct volume_service *service, struct volume *volume,
		  const struct volume_spec *spec, enum spec_scope scope, GError **error)
{
	g_autofree char *plugin = g_strdup(volume->spec.plugin);
	struct volume_spec again = *spec;
	if (reach_names_plugin_of(service->registry, spec->plugin, volume))
		again.plugin = plugin;
	/* What 0.1.0 made of this file stays for as long as it is in use. */
	if (!tables_accept_format(service->catalog->tables, 2) ||
	    (!volume->spec.read_only && schema_list_length(volume->claims) > 0 &&
	     volume->spec.access_mode != spec->access_mode))
		volume_spec_fold_read_only(&again);
	return volume_merge(volume, &again, scope, error);
}

/* Takes in what a request may change in a volume that exists. */
static bool update(struct operation *operation, const struct put *put, const struct volume *volume,
		   GError **error)
{
	g_autoptr(volume_record) updated = volume_copy(volume);
	if (put->spec.handle && !merge(put->service, updated, &put->spec, put->scope, error))
		return false;
	if (!put->spec.handle && put->scope == SPEC_COMPLETE)
		updated->spec.max_size_bytes = put->spec.max_size_bytes;
	return schema_equal(&volume_schema, updated, volume) ||
	       write_with_secrets(operation, put, updated, error);
}

/* Clears away a record that never became a volume. */
static bool discard(struct operation *operation, const struct put *put, const struct volume *volume)
{
	if (volume->registered || volume->absent)
		return volume_service_write(put->service, operation, put->key, NULL);

	g_autoptr(volume_record) deleting = volume_copy(volume);
	deleting->state = VOLUME_DELETING;
	return volume_service_write(put->service, operation, put->key, deleting);
}

/* Frees the name of a volume whose disk is still being looked for, which may take for ever. */
static bool move_aside(struct operation *operation, const struct put *put,
		       const struct volume *volume)
{
	g_autoptr(volume_record) moved = volume_copy(volume);
	g_free(moved->name);
	moved->name = leftover_name(volume->name, volume->uid);
	/* What the leader remembers of its calls stays with the old key. */
	moved->leader_term.uncertain = true;
	g_autofree char *key = name_join(moved->namespace, moved->name);
	struct catalog_change *change = catalog_change_new(put->service->catalog);
	catalog_change_rename(change, put->key, key, moved);

	struct operation_result *result = operation_result(operation);
	g_free(result->hint);
	result->hint = g_strdup_printf("an earlier creation of %s may have left a disk; berth goes "
				       "on trying to delete that, as volume %s",
				       volume->name, moved->name);
	return catalog_commit(operation, change);
}

bool volume_check_put(const struct volume_service *service, const struct volume *volume,
		      const struct volume_spec *spec, enum spec_scope scope, GError **error)
{
	/* The command that made a volume keeps working after a move. */
	if (!spec->handle && volume->first_spec) {
		struct volume as_made = *volume;
		as_made.spec = *volume->first_spec;
		as_made.driver = NULL;
		if (volume_matches_request(service, &as_made, spec, scope, NULL))
			return true;
	}
	if (!spec->handle)
		return volume_matches_request(service, volume, spec, scope, error);
	g_autoptr(volume_record) merged = volume_copy(volume);
	return merge(service, merged, spec, scope, error);
}

/* Nobody's data may pass to a holder, and no temporary volume for a lasting one. */
static bool refuse_other_holder(struct operation *operation, const struct put *put,
				const struct volume *volume, GError **error)
{
	const struct holder_ref *holder = volume->holder;
	if (!holder)
		return error_set(error, ERROR_CONFLICT, "volume %s already exists", volume->name);
	if (holders_has_ended(put->service->holders, volume->namespace, holder))
		return operation_wait(operation, "the deletion of the temporary volume that has "
						 "this name; `berth status` says more");
	if (volume->filling)
		return operation_wait(operation, "volume %s, which workload %s is still filling",
				      volume->name, holder->workload);
	return error_set(error, ERROR_CONFLICT,
			 "volume %s already exists, and is a temporary one of workload %s",
			 volume->name, holder->workload);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct put *put = data;
	const struct volume *volume = catalog_volume(put->service->catalog, put->key);
	if (!volume)
		return add(operation, put, error);

	bool ours = g_str_equal(volume->uid, put->fresh->uid);
	if (volume->state == VOLUME_FAILED && (ours || put->seen))
		return volume_refusal(volume, "volume", error);
	if (volume->state == VOLUME_FAILED)
		return discard(operation, put, volume);
	if (volume->state == VOLUME_DELETING && !volume->handle && !volume->absent && !ours &&
	    !put->seen)
		return move_aside(operation, put, volume);
	if (volume->state == VOLUME_DELETING)
		return operation_wait(
			operation,
			"the deletion of the volume that has this name; `berth status` says more");

	if (!ours && !holder_ref_equal(volume->holder, put->fresh->holder))
		return refuse_other_holder(operation, put, volume, error);
	if (!ours && !volume_check_put(put->service, volume, &put->spec, put->scope, error))
		return false;
	put->seen = true;
	if (volume->state != VOLUME_READY)
		return volume_service_wait(put->service, operation, put->key);
	if (volume->holder)
		return true;
	/* The very next command may name the volume to an engine. */
	if (!put->service->engines_have_met(put->key, &put->engines_asked_us, put->service->data))
		return operation_follow(operation, "the container engines to learn of it") &&
		       (ours || update(operation, put, volume, error));
	return ours || update(operation, put, volume, error);
}

static bool undo(struct operation *operation, void *data)
{
	const struct put *put = data;
	const struct volume *volume = catalog_volume(put->service->catalog, put->key);
	if (!volume || !g_str_equal(volume->uid, put->fresh->uid))
		return true;
	if (volume->state == VOLUME_FAILED || volume->state == VOLUME_VALIDATING)
		return discard(operation, put, volume);
	/* Give the deletion of a disk that was made wrongly its first try. */
	return volume->state != VOLUME_DELETING || !volume->handle ||
	       volume->last_failure.failures > 0;
}

static void on_snapshot(const char *key, const void *change, void *data)
{
	const struct put *put = data;
	operations_notify(put->service->catalog->context, "volume", put->key);
}

/* `marks` has what the new record is to say of who asked for it. */
static struct operation *start(const struct volume_service *service, const char *namespace,
			       const char *name, const struct volume_spec *spec,
			       enum spec_scope scope, const struct volume *marks,
			       int64_t deadline_ms)
{
	static const struct operation_type type = {advance, undo, put_free};
	g_autofree char *uid = g_uuid_string_random();
	struct put *put = g_new0(struct put, 1);
	put->service = service;
	put->scope = scope;
	put->key = name_join(namespace, name);
	schema_assign(&volume_spec_schema, &put->spec, spec);
	put->fresh = volume_new(namespace, name, uid, spec);
	put->fresh->created_ms = clock_wall_ms();
	if (marks->created_by)
		put->fresh->created_by = schema_copy(&creator_schema, marks->created_by);
	if (marks->holder)
		put->fresh->holder = schema_copy(&holder_ref_schema, marks->holder);
	if (marks->filling)
		put->fresh->filling = schema_copy(&filling_schema, marks->filling);
	if (spec->from_snapshot)
		put->snapshots = table_subscribe(service->catalog->snapshots, on_snapshot, put);
	return catalog_operation(service->catalog, "volume", put->key, deadline_ms, &type, put);
}

struct operation *volume_put(const struct volume_service *service, const char *namespace,
			     const char *name, const struct volume_spec *spec,
			     const struct creator *creator, int64_t deadline_ms)
{
	struct volume marks = {.created_by = (struct creator *)creator};
	return start(service, namespace, name, spec, SPEC_PARTIAL, &marks, deadline_ms);
}

struct operation *volume_put_held(const struct volume_service *service, const char *namespace,
				  const char *name, const struct volume_spec *spec,
				  const struct holder_ref *holder, const struct filling *filling,
				  int64_t deadline_ms)
{
	struct volume marks = {.holder = (struct holder_ref *)holder,
			       .filling = (struct filling *)filling};
	return start(service, namespace, name, spec, SPEC_PARTIAL, &marks, deadline_ms);
}

struct operation *volume_apply(const struct volume_service *service, const char *namespace,
			       const char *name, const struct volume_spec *spec,
			       int64_t deadline_ms)
{
	return start(service, namespace, name, spec, SPEC_COMPLETE, &(struct volume){0},
		     deadline_ms);
}
