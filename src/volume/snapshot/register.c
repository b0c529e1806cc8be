#include "volume/snapshot/register.h"

#include <string.h>

#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "os/clock.h"
#include "volume/reach.h"

#define SCHEMA_TYPE struct snapshot_registration
const struct schema snapshot_registration_schema = SCHEMA({
	FIELD_STRING("plugin", plugin, .required = true),
	FIELD_STRING("handle", handle, .required = true),
	FIELD_SIZE("size", size_bytes),
	FIELD_BOOL("block", block),
	FIELD_STRING("secret", secret),
	FIELD_ENUM("deletionPolicy", deletion_policy, reclaim_policy_names),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct request {
	const struct volume_service *service;
	char *namespace;
	char *name;
	char *key;
	struct snapshot_registration *asked;
};

bool snapshot_registration_check(struct snapshot_registration *registration, const char *namespace,
				 GError **error)
{
	if (!*registration->handle || strlen(registration->handle) > CSI_MAX_ID_BYTES)
		return error_set(error, ERROR_INVALID, "a handle has from 1 to %d bytes",
				 CSI_MAX_ID_BYTES);
	g_autofree char *secret = g_steal_pointer(&registration->secret);
	if (secret && !(registration->secret = name_qualify("secret", secret, namespace, error)))
		return false;
	return name_check("plugin", registration->plugin, error);
}

bool snapshot_registration_matches(const struct volume_service *service,
				   const struct snapshot *snapshot,
				   const struct snapshot_registration *registration, GError **error)
{
	if (snapshot->state != SNAPSHOT_READY)
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s already exists, and its state is %s", snapshot->name,
				 snapshot_state_names[snapshot->state]);
	return (text_equal(snapshot->handle, registration->handle) &&
		reach_names_plugin_of(service->registry, registration->plugin,
				      &snapshot->source)) ||
	       error_set(error, ERROR_CONFLICT,
			 "snapshot %s already exists, and plugin %s knows it as %s", snapshot->name,
			 snapshot->source.spec.plugin, snapshot->handle);
}

struct search {
	const struct snapshot *sought;
	const char *found;
};

static void find_twin(const char *key, const void *record, void *data)
{
	const struct snapshot *snapshot = record;
	struct search *search = data;
	if (g_str_equal(snapshot->source.spec.plugin, search->sought->source.spec.plugin) &&
	    text_equal(snapshot->source.host, search->sought->source.host))
		search->found = key;
}

static struct snapshot *draft(const struct request *request, GError **error)
{
	const struct volume_service *service = request->service;
	const struct snapshot_registration *asked = request->asked;
	const char *plugin = registry_plugin_for(service->registry, asked->plugin, error);
	if (!plugin)
		return NULL;

	g_autofree char *uid = g_uuid_string_random();
	bool is_local = registry_settings(service->registry, plugin)->host_local;
	const struct snapshot snapshot = {
		request->namespace,
		request->name,
		uid,
		clock_wall_ms(),
		.spec.volume = "",
		.source = {request->namespace, request->name, uid,
			   .spec = {(char *)plugin, .block = asked->block},
			   .host = is_local ? (char *)service->catalog->context->node : NULL,
			   .driver = (char *)reach_driver(service->registry, plugin)},
		.state = SNAPSHOT_READY,
		.handle = asked->handle,
		.size_bytes = asked->size_bytes,
	};
	if (!volume_has_controller(service, &snapshot.source) &&
	    !registry_knows(service->registry, plugin, error))
		return NULL;

	struct search search = {&snapshot};
	table_index_each(service->catalog->snapshots_by_handle, snapshot.handle, find_twin,
			 &search);
	if (search.found)
		return error_set(error, ERROR_CONFLICT,
				 "that handle of plugin %s is already snapshot %s; deleting either "
				 "would destroy both",
				 plugin, search.found);
	return schema_copy(&snapshot_schema, &snapshot);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	const struct request *request = data;
	struct catalog *catalog = request->service->catalog;
	const struct snapshot *stored = table_get(catalog->snapshots, request->key);
	if (stored &&
	    !snapshot_registration_matches(request->service, stored, request->asked, error))
		return false;
	g_autoptr(snapshot_record) snapshot =
		stored ? schema_copy(&snapshot_schema, stored) : draft(request, error);
	if (!snapshot)
		return false;

	snapshot->retain = request->asked->deletion_policy != RECLAIM_DELETE;
	text_set(&snapshot->secret, request->asked->secret);
	if (schema_equal(&snapshot_schema, snapshot, stored))
		return true;

	GHashTable *values;
	if (!secret_values(catalog, snapshot->secret, &values, error))
		return false;
	struct catalog_change *change = catalog_change_new(catalog);
	if (snapshot->secret)
		secret_hold(catalog, snapshot->secret, change->txn);
	txn_update(change->txn, catalog->snapshots, request->key, snapshot);
	return catalog_commit(operation, change);
}

static void request_free(void *data)
{
	struct request *request = data;
	schema_free(&snapshot_registration_schema, request->asked);
	g_free(request->key);
	g_free(request->name);
	g_free(request->namespace);
	g_free(request);
}

struct operation *snapshot_register(const struct volume_service *service, const char *namespace,
				    const char *name,
				    const struct snapshot_registration *registration,
				    int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = request_free};
	struct request request = {service, g_strdup(namespace), g_strdup(name),
				  name_join(namespace, name),
				  schema_copy(&snapshot_registration_schema, registration)};
	return catalog_operation(service->catalog, "snapshot", request.key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}
