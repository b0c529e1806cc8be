#include "volume/snapshot/request.h"

#include <string.h>

#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/class.h"
#include "catalog/class_plan.h"
#include "catalog/secret.h"
#include "os/clock.h"
#include "volume/origin.h"
#include "volume/reach.h"
#include "volume/snapshot/group.h"
#include "volume/snapshot/plan.h"
#include "volume/snapshot/snapshotter.h"

/* How long a deletion waits to hear whether a snapshot without a handle was cut. */
#define SEARCH_WAIT_MS 3000

struct request {
	const struct volume_service *service;
	char *key;
	char *uid;               /* of the snapshot that it is about, once there is one */
	struct snapshot *wanted; /* for a put: the identity and the spec */
	enum volume_removal how;
	bool begun;   /* its deletion has been asked for */
	bool refused; /* a put has reported the driver's refusal */
	bool found;   /* the snapshot to remove has been seen */
	enum spec_scope scope;
	char *awaited_uid;         /* as the snapshotter has been told */
	struct timer *search_wait; /* or NULL */
};

/* Tells the snapshotter which snapshot the command waits for; NULL for none. */
static void await(struct request *request, const char *uid)
{
	struct snapshotter *snapshotter = request->service->snapshotter;
	if (uid)
		snapshotter_await(snapshotter, uid);
	if (request->awaited_uid)
		snapshotter_end_await(snapshotter, request->key, request->awaited_uid);
	text_set(&request->awaited_uid, uid);
}

static void request_free(void *data)
{
	struct request *request = data;
	await(request, NULL);
	timer_free(request->search_wait);
	snapshot_free(request->wanted);
	g_free(request->uid);
	g_free(request->key);
	g_free(request);
}

const struct snapshot *snapshot_find(const struct catalog *catalog, const char *key, GError **error)
{
	return table_get(catalog->snapshots, key)
		       ?: error_set(error, ERROR_NOT_FOUND, "there is no snapshot %s", key);
}

static bool wait_for_leader(struct operation *operation, const struct request *request)
{
	g_autofree char *step = snapshotter_describe(request->service->snapshotter, request->key);
	return operation_follow(operation, step ?: "the plugin");
}

static bool refusal(const struct snapshot *snapshot, const char *what, GError **error)
{
	g_autofree char *advice =
		!snapshot->handle && snapshot->leader_term.uncertain
			? describe_leftover("snapshot", snapshot->csi_name, snapshot->uid)
			: NULL;
	return error_set(error, ERROR_REFUSED, "plugin %s refused %s %s: %s%s%s",
			 snapshot->source.spec.plugin, what, snapshot->name,
			 snapshot->last_failure.error, advice ? "; " : "", advice ?: "");
}

static bool write_record(struct operation *operation, const struct request *request,
			 const struct snapshot *snapshot)
{
	struct catalog *catalog = request->service->catalog;
	struct catalog_change *change = catalog_change_new(catalog);
	txn_update(change->txn, catalog->snapshots, request->key, snapshot);
	return catalog_commit(operation, change);
}

static bool remove_member(struct operation *operation, const struct request *request,
			  const struct snapshot *snapshot, bool forget)
{
	struct catalog *catalog = request->service->catalog;
	struct catalog_change *change = catalog_change_new(catalog);
	if (group_remove_member(catalog, change->txn, snapshot, forget) && !forget)
		text_set(&operation_result(operation)->hint,
			 "it was cut in a group, so its space is freed when the other snapshots of "
			 "that are deleted too");
	return catalog_commit(operation, change);
}

static bool begin_deleting(struct operation *operation, const struct request *request,
			   const struct snapshot *snapshot)
{
	if (group_of(request->service->catalog, snapshot))
		return remove_member(operation, request, snapshot, false);
	if (!snapshot->handle && snapshot->leader_term.term == 0)
		return write_record(operation, request, NULL);

	g_autoptr(snapshot_record) deleting = schema_copy(&snapshot_schema, snapshot);
	deleting->state = SNAPSHOT_DELETING;
	schema_clear(&last_failure_schema, &deleting->last_failure);
	return write_record(operation, request, deleting);
}

/* Frees the name of a snapshot that is still being looked for, which may take for ever. */
static bool move_aside(struct operation *operation, const struct request *request,
		       const struct snapshot *snapshot)
{
	struct catalog *catalog = request->service->catalog;
	g_autoptr(snapshot_record) moved = schema_copy(&snapshot_schema, snapshot);
	g_free(moved->name);
	moved->name = leftover_name(snapshot->name, snapshot->uid);
	/* What the leader remembers of its calls stays with the old key. */
	moved->leader_term.uncertain = true;
	g_autofree char *key = name_join(moved->namespace, moved->name);
	struct catalog_change *change = catalog_change_new(catalog);
	txn_update(change->txn, catalog->snapshots, request->key, NULL);
	txn_update(change->txn, catalog->snapshots, key, moved);

	struct operation_result *result = operation_result(operation);
	g_free(result->hint);
	result->hint = g_strdup_printf("the plugin may have cut %s when it was asked before; berth "
				       "goes on trying to delete that, as snapshot %s",
				       snapshot->name, moved->name);
	return catalog_commit(operation, change);
}

static bool abandon(struct operation *operation, const struct request *request,
		    const struct snapshot *snapshot)
{
	g_autoptr(snapshot_record) failed = schema_copy(&snapshot_schema, snapshot);
	snapshot_abandon(failed);
	return write_record(operation, request, failed);
}

static const char *default_class_for(const struct catalog *catalog, const struct volume *source)
{
	return class_default(catalog, CLASS_SNAPSHOT, source->spec.plugin)
		       ?: source->driver ? class_default(catalog, CLASS_SNAPSHOT, source->driver)
					 : NULL;
}

static bool take_class(const struct volume_service *service, struct snapshot *snapshot,
		       GError **error)
{
	const struct catalog *catalog = service->catalog;
	const char *plugin = snapshot->source.spec.plugin;
	struct snapshot_spec *spec = &snapshot->spec;
	const char *name = spec->class ?: default_class_for(catalog, &snapshot->source);
	if (!name)
		return true;

	const struct class *class = class_find(catalog, CLASS_SNAPSHOT, name, error);
	if (!class)
		return false;
	bool fits = reach_names_plugin_of(service->registry, class->plugin, &snapshot->source);
	/* That default is for another plugin, which has the driver's name as its label. */
	if (!fits && !spec->class)
		return true;
	text_set(&spec->class, name);
	if (!fits)
		return error_set(
			error, ERROR_INVALID,
			"snapshot class %s is for plugin %s, and volume %s belongs to plugin %s",
			spec->class, class->plugin, spec->volume, plugin);

	g_autoptr(GHashTable) given = g_steal_pointer(&spec->parameters);
	snapshot->retain = class->policy == RECLAIM_RETAIN && !spec->holder;
	if (!class_to_snapshot(class, (struct class_user){snapshot->namespace, snapshot->name},
			       &spec->parameters, &snapshot->secret, error))
		return false;
	strmap_set_all(&spec->parameters, given);
	return true;
}

static void take_source(struct snapshot *snapshot, const struct volume *volume)
{
	const struct volume lasting = {
		volume->namespace,
		volume->name,
		volume->uid,
		volume->created_ms,
		volume->spec,
		.host = volume->host,
		.handle = volume->handle,
		.capacity_bytes = volume->capacity_bytes,
		.topology = volume->topology,
		.driver = volume->driver,
		.made_remotely = volume->made_remotely,
	};
	schema_assign(&volume_schema, &snapshot->source, &lasting);
}

struct snapshot *snapshot_draft(const struct volume_service *service, const struct snapshot *wanted,
				struct catalog_change *change, GError **error)
{
	struct catalog *catalog = service->catalog;
	g_autoptr(snapshot_record) snapshot = schema_copy(&snapshot_schema, wanted);
	g_autofree char *volume_key = name_join(snapshot->namespace, snapshot->spec.volume);
	const struct volume *volume = volume_find_ready(catalog, volume_key, error);
	if (!volume || !volume_check_controller(service, volume, error))
		return NULL;

	take_source(snapshot, volume);
	strv_append(&snapshot->given, "volume");
	if (snapshot->spec.class)
		strv_append(&snapshot->given, "class");
	if (snapshot->spec.parameters)
		strv_append(&snapshot->given, "parameters");

	GHashTable *values;
	if (!take_class(service, snapshot, error))
		return NULL;
	/* How many of these stay is for their schedule to say. */
	snapshot->retain = snapshot->retain && !snapshot->mark;
	const struct plugin_settings *settings =
		registry_settings(service->registry, volume->spec.plugin);
	if (tables_accept_format(catalog->tables, 2))
		snapshot->csi_name = plugin_settings_snapshot_name(settings, snapshot->uid);
	parameters_name_snapshot(&snapshot->spec.parameters, snapshot, settings->snapshot_metadata);
	text_set(&snapshot->secret,
		 snapshot->secret ?: volume_spec_secret(&volume->spec, SECRET_PROVISION));
	if (!secret_values(catalog, snapshot->secret, &values, error))
		return NULL;

	if (snapshot->secret)
		secret_hold(catalog, snapshot->secret, change->txn);
	/* Rewritten as it is, so that a deletion which has not seen this snapshot loses. */
	catalog_change_volume(change, volume_key, volume);
	return g_steal_pointer(&snapshot);
}

static bool add(struct operation *operation, struct request *request, GError **error)
{
	struct catalog *catalog = request->service->catalog;
	struct catalog_change *change = catalog_change_new(catalog);
	g_autoptr(snapshot_record) snapshot =
		snapshot_draft(request->service, request->wanted, change, error);
	if (!snapshot) {
		catalog_change_free(change);
		return volume_wait_if_away(operation, error);
	}
	snapshot->unattended = operation_is_hurried(operation);
	if (!snapshot->unattended)
		snapshot->requester = g_strdup(catalog->context->node);
	await(request, snapshot->uid);

	struct leader_term leader_term;
	if (catalog_change_as_leader(change, volume_leader_scope(&snapshot->source), &leader_term))
		schema_assign(&leader_term_schema, &snapshot->leader_term, &leader_term);
	txn_update(change->txn, catalog->snapshots, request->key, snapshot);
	return catalog_commit(operation, change);
}

bool snapshot_check_put(const struct catalog *catalog, const struct snapshot *snapshot,
			const struct snapshot_spec *spec, enum spec_scope scope, GError **error)
{
	if (snapshot_is_registered(snapshot))
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s already exists, and was registered", snapshot->name);
	if (!holder_ref_equal(snapshot->spec.holder, spec->holder))
		return error_set(error, ERROR_CONFLICT, "snapshot %s already exists, and is %s",
				 snapshot->name,
				 snapshot->spec.holder ? "a temporary one" : "not temporary");
	if (!g_str_equal(snapshot->spec.volume, spec->volume))
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s already exists, and is of volume %s", snapshot->name,
				 snapshot->spec.volume);
	g_autofree char *key = name_join(snapshot->namespace, spec->volume);
	const struct volume *volume = catalog_volume(catalog, key);
	if (volume && !g_str_equal(volume->uid, snapshot->source.uid))
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s already exists, and is of an earlier volume named %s",
				 snapshot->name, spec->volume);

	g_autoptr(GHashTable) parameters = strmap_copy(snapshot->spec.parameters);
	strmap_set_all(&parameters, spec->parameters);
	bool differs = (spec->class && !text_equal(spec->class, snapshot->spec.class)) ||
		       !strmap_equal(parameters, snapshot->spec.parameters);
	const char *usual = default_class_for(catalog, &snapshot->source);
	bool omits = (!spec->class && strv_contains(snapshot->given, "class") &&
		      !text_equal(usual, snapshot->spec.class)) ||
		     (!spec->parameters && strv_contains(snapshot->given, "parameters"));
	if (differs || (omits && scope == SPEC_COMPLETE))
		return error_set(
			error, ERROR_CONFLICT,
			"snapshot %s already exists, with another class or other parameters",
			snapshot->name);
	return true;
}

static bool advance_put(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct volume_service *service = request->service;
	const struct snapshot *snapshot = table_get(service->catalog->snapshots, request->key);
	if (request->uid && (!snapshot || !g_str_equal(snapshot->uid, request->uid) ||
			     snapshot->state == SNAPSHOT_DELETING))
		return error_set(error, ERROR_CONFLICT, "snapshot %s was deleted meanwhile",
				 request->wanted->name);
	if (!snapshot)
		return add(operation, request, error);
	if (snapshot->state == SNAPSHOT_DELETING && !snapshot->handle && !snapshot->group)
		return move_aside(operation, request, snapshot);
	if (snapshot->state == SNAPSHOT_DELETING)
		return operation_wait(operation, "the deletion of the snapshot that has this name");
	/* It may have been cut at any time before this command. */
	if (snapshotter_is_abandoned(service->snapshotter, snapshot))
		return abandon(operation, request, snapshot);

	bool awaited = request->uid || g_str_equal(snapshot->uid, request->wanted->uid);
	if (snapshot->state == SNAPSHOT_FAILED && !awaited)
		return begin_deleting(operation, request, snapshot);
	if (!awaited && !snapshot_check_put(service->catalog, snapshot, &request->wanted->spec,
					    request->scope, error))
		return false;
	text_set(&request->uid, snapshot->uid);
	await(request, snapshot->uid);
	if (snapshot->state == SNAPSHOT_FAILED) {
		request->refused = true;
		return refusal(snapshot, "snapshot", error);
	}
	return snapshot->state == SNAPSHOT_READY || wait_for_leader(operation, request);
}

/* A refusal was reported, so its record goes. Any other failure stays to be seen. */
static bool undo_put(struct operation *operation, void *data)
{
	struct request *request = data;
	struct snapshotter *snapshotter = request->service->snapshotter;
	await(request, NULL);
	const struct snapshot *snapshot =
		table_get(request->service->catalog->snapshots, request->key);
	if (!snapshot || !g_str_equal(snapshot->uid, request->uid ?: request->wanted->uid))
		return true;

	/* While a host of 0.1.0 is in the cluster, the record cannot name its requester. */
	bool is_ours = g_str_equal(snapshot->uid, request->wanted->uid) &&
		       snapshot->state == SNAPSHOT_CREATING && !snapshot->handle &&
		       !snapshotter_is_awaited(snapshotter, snapshot->uid);
	if (is_ours || snapshotter_is_abandoned(snapshotter, snapshot))
		return abandon(operation, request, snapshot);
	if (snapshot->state == SNAPSHOT_FAILED && request->refused)
		return begin_deleting(operation, request, snapshot);
	return snapshot->state != SNAPSHOT_DELETING || snapshot->last_failure.error;
}

static struct operation *start_put(const struct volume_service *service,
				   const struct snapshot *wanted, enum spec_scope scope,
				   int64_t deadline_ms)
{
	static const struct operation_type type = {advance_put, undo_put, request_free};
	struct request request = {service, name_join(wanted->namespace, wanted->name),
				  .wanted = schema_copy(&snapshot_schema, wanted), .scope = scope};
	return catalog_operation(service->catalog, "snapshot", request.key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}

struct operation *snapshot_put(const struct volume_service *service, const char *namespace,
			       const char *name, const struct snapshot_spec *spec,
			       enum spec_scope scope, int64_t deadline_ms)
{
	g_autofree char *uid = g_uuid_string_random();
	struct snapshot wanted = {(char *)namespace, (char *)name, uid, clock_wall_ms(), *spec};
	return start_put(service, &wanted, scope, deadline_ms);
}

struct operation *snapshot_put_new(const struct volume_service *service,
				   const struct snapshot *wanted, int64_t deadline_ms)
{
	return start_put(service, wanted, SPEC_PARTIAL, deadline_ms);
}

/* As for a volume, one that is being deleted is first marked as failed. */
static bool forget(struct operation *operation, const struct request *request,
		   const struct snapshot *snapshot)
{
	struct operation_result *result = operation_result(operation);
	if (snapshot->handle && !result->hint)
		result->hint = g_strdup_printf("its data is retained: plugin %s knows it as %s",
					       snapshot->source.spec.plugin, snapshot->handle);
	if (group_of(request->service->catalog, snapshot))
		return remove_member(operation, request, snapshot, true);
	if (snapshot->state != SNAPSHOT_DELETING)
		return write_record(operation, request, NULL);

	g_autoptr(snapshot_record) failed = schema_copy(&snapshot_schema, snapshot);
	failed->state = SNAPSHOT_FAILED;
	g_clear_pointer(&failed->handle, g_free);
	schema_clear(&leader_term_schema, &failed->leader_term);
	return write_record(operation, request, failed);
}

static void on_search_wait(void *data)
{
	const struct request *request = data;
	operations_notify(request->service->catalog->context, "snapshot", request->key);
}

static bool follow_deletion(struct operation *operation, struct request *request,
			    const struct snapshot *snapshot, GError **error)
{
	/* A leftover has given up its name already. */
	bool may_move = !snapshot->handle && !snapshot->group &&
			!strstr(snapshot->name, "-leftover-") && !operation_is_hurried(operation);
	if (may_move && !request->search_wait) {
		request->search_wait = timer_new(request->service->catalog->context->loop,
						 on_search_wait, request);
		timer_start(request->search_wait, SEARCH_WAIT_MS);
	}
	if (may_move && (snapshot->last_failure.failures >= FAILURES_PERSISTENT ||
			 !timer_is_running(request->search_wait)))
		return move_aside(operation, request, snapshot);
	if (!may_move && snapshot->last_failure.refused)
		return refusal(snapshot, "to delete snapshot", error);
	return wait_for_leader(operation, request);
}

static bool advance_remove(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct catalog *catalog = request->service->catalog;
	const struct snapshot *snapshot =
		snapshot_find(catalog, request->key, request->found ? NULL : error);
	if (!snapshot)
		return request->found;
	if (request->uid && !g_str_equal(snapshot->uid, request->uid))
		return request->found ||
		       error_set(error, ERROR_CONFLICT,
				 "snapshot %s is not the one with the UID %s, and was left alone",
				 snapshot->name, request->uid);
	text_set(&request->uid, snapshot->uid);
	request->found = true;

	if (request->how == VOLUME_DEREGISTER)
		return forget(operation, request, snapshot);
	bool deleting = snapshot->state == SNAPSHOT_DELETING;
	request->begun = request->begun || operation_result(operation)->changed ||
			 (deleting && !snapshot->last_failure.refused);
	if (request->begun && snapshot->state == SNAPSHOT_FAILED)
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s was deregistered before it could be deleted",
				 snapshot->name);
	if (request->begun && deleting)
		return follow_deletion(operation, request, snapshot, error);

	if (!snapshot_check_not_a_source(catalog, snapshot, error))
		return false;
	if (snapshot->retain && snapshot->state == SNAPSHOT_READY && request->how == VOLUME_DELETE)
		return forget(operation, request, snapshot);
	return (!snapshot->handle ||
		volume_check_own_driver(request->service, &snapshot->source, error)) &&
	       begin_deleting(operation, request, snapshot);
}

struct operation *snapshot_remove(const struct volume_service *service, const char *key,
				  const char *uid, enum volume_removal how, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance_remove, .free = request_free};
	struct request request = {service, g_strdup(key), g_strdup(uid), .how = how};
	return catalog_operation(service->catalog, "snapshot", key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}
