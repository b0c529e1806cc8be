#include "volume/snapshot_request.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/class.h"
#include "catalog/class_plan.h"
#include "catalog/secret.h"
#include "volume/origin.h"
#include "volume/snapshotter.h"

struct request {
	const struct volume_desk *desk;
	char *key;
	char *uid;               /* of the snapshot that it is about, once there is one */
	struct snapshot *wanted; /* for a put: the identity and the spec */
	enum volume_removal how;
	bool begun; /* its deletion has been asked for */
};

static void request_free(void *data)
{
	struct request *request = data;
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
	g_autofree char *step = snapshotter_describe(request->desk->snapshotter, request->key);
	return operation_follow(operation, step ?: "the plugin");
}

static bool refusal(const struct snapshot *snapshot, const char *what, GError **error)
{
	g_autofree char *advice = !snapshot->handle && snapshot->custody.uncertain
					  ? describe_leftover("snapshot", snapshot->uid)
					  : NULL;
	return error_set(error, ERROR_REFUSED, "plugin %s refused %s %s: %s%s%s",
			 snapshot->source.spec.plugin, what, snapshot->name,
			 snapshot->trouble.error, advice ? "; " : "", advice ?: "");
}

static bool write_record(struct operation *operation, const struct request *request,
			 const struct snapshot *snapshot)
{
	struct catalog *catalog = request->desk->catalog;
	struct catalog_change *change = catalog_change_new(catalog);
	txn_update(change->txn, catalog->snapshots, request->key, snapshot);
	return operation_commit(operation, change);
}

static bool begin_deleting(struct operation *operation, const struct request *request,
			   const struct snapshot *snapshot)
{
	if (!snapshot->handle && snapshot->custody.term == 0)
		return write_record(operation, request, NULL);

	g_autoptr(snapshot_record) deleting = schema_copy(&snapshot_schema, snapshot);
	deleting->state = SNAPSHOT_DELETING;
	schema_clear(&trouble_schema, &deleting->trouble);
	return write_record(operation, request, deleting);
}

static bool take_class(const struct catalog *catalog, struct snapshot *snapshot, GError **error)
{
	const char *plugin = snapshot->source.spec.plugin;
	struct snapshot_spec *spec = &snapshot->spec;
	text_set(&spec->class, spec->class ?: class_default(catalog, CLASS_SNAPSHOT, plugin));
	if (!spec->class)
		return true;

	const struct class *class = class_find(catalog, CLASS_SNAPSHOT, spec->class, error);
	if (!class)
		return false;
	if (!g_str_equal(class->plugin, plugin))
		return error_set(
			error, ERROR_INVALID,
			"snapshot class %s is for plugin %s, and volume %s belongs to plugin %s",
			spec->class, class->plugin, spec->volume, plugin);

	g_autoptr(GHashTable) given = g_steal_pointer(&spec->parameters);
	snapshot->retain = class->policy == RECLAIM_RETAIN;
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
	};
	schema_assign(&volume_schema, &snapshot->source, &lasting);
}

static bool add(struct operation *operation, const struct request *request, GError **error)
{
	struct catalog *catalog = request->desk->catalog;
	g_autoptr(snapshot_record) snapshot = schema_copy(&snapshot_schema, request->wanted);
	g_autofree char *volume_key = name_join(snapshot->namespace, snapshot->spec.volume);
	const struct volume *volume = volume_find_ready(catalog, volume_key, error);
	if (!volume || !volume_check_controller(request->desk, volume, error))
		return false;

	take_source(snapshot, volume);
	GHashTable *values;
	if (!take_class(catalog, snapshot, error))
		return false;
	text_set(&snapshot->secret,
		 snapshot->secret ?: volume_spec_secret(&volume->spec, SECRET_PROVISION));
	if (!secret_values(catalog, snapshot->secret, &values, error))
		return false;

	struct custody custody;
	struct catalog_change *change = catalog_change_new(catalog);
	if (catalog_change_as_leader(change, volume, &custody))
		schema_assign(&custody_schema, &snapshot->custody, &custody);
	if (snapshot->secret)
		secret_hold(catalog, snapshot->secret, change->txn);
	/* Rewritten as it is, so that a deletion which has not seen this snapshot loses. */
	catalog_change_volume(change, volume_key, volume);
	txn_update(change->txn, catalog->snapshots, request->key, snapshot);
	return operation_commit(operation, change);
}

static bool check_same(const struct snapshot *snapshot, const struct snapshot_spec *again,
		       GError **error)
{
	g_autoptr(GHashTable) parameters = strmap_copy(snapshot->spec.parameters);
	strmap_set_all(&parameters, again->parameters);
	if (!g_str_equal(snapshot->spec.volume, again->volume))
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s already exists, and is of volume %s", snapshot->name,
				 snapshot->spec.volume);
	if ((again->class && !text_equal(again->class, snapshot->spec.class)) ||
	    !strmap_equal(parameters, snapshot->spec.parameters))
		return error_set(
			error, ERROR_CONFLICT,
			"snapshot %s already exists, with another class or other parameters",
			snapshot->name);
	return true;
}

static bool advance_put(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct snapshot *snapshot =
		table_get(request->desk->catalog->snapshots, request->key);
	if (request->uid && (!snapshot || !g_str_equal(snapshot->uid, request->uid) ||
			     snapshot->state == SNAPSHOT_DELETING))
		return error_set(error, ERROR_CONFLICT, "snapshot %s was deleted meanwhile",
				 request->wanted->name);
	if (!snapshot)
		return add(operation, request, error);
	if (snapshot->state == SNAPSHOT_DELETING)
		return operation_wait(operation, "the deletion of the snapshot that has this name");

	bool awaited = request->uid || g_str_equal(snapshot->uid, request->wanted->uid);
	if (snapshot->state == SNAPSHOT_FAILED && !awaited)
		return begin_deleting(operation, request, snapshot);
	if (!check_same(snapshot, &request->wanted->spec, error))
		return false;
	text_set(&request->uid, snapshot->uid);
	if (snapshot->state == SNAPSHOT_FAILED)
		return refusal(snapshot, "snapshot", error);
	return snapshot->state == SNAPSHOT_READY || wait_for_leader(operation, request);
}

static bool undo_put(struct operation *operation, void *data)
{
	const struct request *request = data;
	const struct snapshot *snapshot =
		table_get(request->desk->catalog->snapshots, request->key);
	if (!snapshot || !text_equal(snapshot->uid, request->uid))
		return true;
	if (snapshot->state == SNAPSHOT_FAILED)
		return begin_deleting(operation, request, snapshot);
	return snapshot->state != SNAPSHOT_DELETING || snapshot->trouble.error;
}

struct operation *snapshot_put(const struct volume_desk *desk, const char *namespace,
			       const char *name, const struct snapshot_spec *spec,
			       int64_t deadline_ms)
{
	static const struct operation_type type = {advance_put, undo_put, request_free};
	g_autofree char *uid = g_uuid_string_random();
	struct snapshot wanted = {(char *)namespace, (char *)name, uid, clock_wall_ms(), *spec};
	struct request request = {desk, name_join(namespace, name),
				  .wanted = schema_copy(&snapshot_schema, &wanted)};
	return operation_start(desk->catalog, "snapshot", request.key, deadline_ms, &type,
			       g_memdup2(&request, sizeof(request)));
}

static bool forget(struct operation *operation, const struct request *request,
		   const struct snapshot *snapshot)
{
	struct operation_result *result = operation_result(operation);
	if (snapshot->handle && !result->hint)
		result->hint = g_strdup_printf("its data is retained: plugin %s knows it as %s",
					       snapshot->source.spec.plugin, snapshot->handle);
	return write_record(operation, request, NULL);
}

static bool advance_remove(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct catalog *catalog = request->desk->catalog;
	const struct snapshot *snapshot =
		snapshot_find(catalog, request->key, request->uid ? NULL : error);
	if (!snapshot || (request->uid && !g_str_equal(snapshot->uid, request->uid)))
		return request->uid;
	text_set(&request->uid, snapshot->uid);

	if (request->how == VOLUME_DEREGISTER)
		return forget(operation, request, snapshot);
	if (snapshot->state == SNAPSHOT_DELETING && snapshot->trouble.refused && request->begun)
		return refusal(snapshot, "to delete snapshot", error);
	if (snapshot->state == SNAPSHOT_DELETING && !snapshot->trouble.refused) {
		request->begun = true;
		return wait_for_leader(operation, request);
	}
	if (!snapshot_check_not_a_source(catalog, snapshot, error))
		return false;
	if (snapshot->retain && snapshot->state == SNAPSHOT_READY && request->how == VOLUME_DELETE)
		return forget(operation, request, snapshot);
	request->begun = true;
	return begin_deleting(operation, request, snapshot);
}

struct operation *snapshot_remove(const struct volume_desk *desk, const char *key,
				  enum volume_removal how, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance_remove, .free = request_free};
	struct request request = {desk, g_strdup(key), .how = how};
	return operation_start(desk->catalog, "snapshot", key, deadline_ms, &type,
			       g_memdup2(&request, sizeof(request)));
}
