#include "catalog/catalog.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/class.h"
#include "catalog/config_map.h"
#include "catalog/node_description.h"
#include "catalog/schedule.h"
#include "catalog/secret.h"
#include "catalog/snapshot.h"

struct handle_owner {
	char *volume;
};

#define SCHEMA_TYPE struct handle_owner
static const struct schema handle_owner_schema = SCHEMA({
	FIELD_STRING("volume", volume, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

static const struct table_spec volumes_spec = {"volumes", &volume_schema, .version = 1,
					       .holds_secret = volume_holds_secret};
static const struct table_spec handles_spec = {"handles", &handle_owner_schema, .version = 1};
static const struct table_spec snapshots_spec = {"snapshots", &snapshot_schema, .version = 1,
						 .holds_secret = snapshot_holds_secret};
static const struct table_spec storage_classes_spec = {
	"storage-classes", &class_schema, .version = 1, .holds_secret = class_holds_secret};
static const struct table_spec snapshot_classes_spec = {"snapshot-classes", &class_schema,
							.version = 1};
static const struct table_spec attributes_classes_spec = {"attributes-classes", &class_schema,
							  .version = 2};
static const struct table_spec secrets_spec = {"secrets", &secret_schema, .version = 1,
					       .privacy = STORE_SECRET};
static const struct table_spec secret_holds_spec = {"secret-holds", &secret_hold_schema,
						    .version = 1};
static const struct table_spec config_maps_spec = {"config-maps", &config_map_schema, .version = 2};
static const struct table_spec node_descriptions_spec = {"node-descriptions",
							 &node_description_schema, .version = 2};
static const struct table_spec snapshot_groups_spec = {
	"snapshot-groups", &snapshot_schema, .version = 2, .holds_secret = snapshot_holds_secret};
static const struct table_spec schedules_spec = {"schedules", &schedule_schema, .version = 2};
static const struct table_spec schedule_states_spec = {"schedule-states", &schedule_state_schema,
						       .version = 2};

const struct table_spec *const catalog_table_specs[] = {
	&volumes_spec,          &handles_spec,
	&snapshots_spec,        &storage_classes_spec,
	&snapshot_classes_spec, &attributes_classes_spec,
	&secrets_spec,          &secret_holds_spec,
	&config_maps_spec,      &node_descriptions_spec,
	&snapshot_groups_spec,  &schedules_spec,
	&schedule_states_spec,  NULL,
};

static const char *source_of_copy(const void *record)
{
	const struct volume *volume = record;
	return volume->state == VOLUME_CREATING ? volume->source_handle : NULL;
}

static const char *source_of_cut(const void *record)
{
	const struct snapshot *snapshot = record;
	return snapshot->state != SNAPSHOT_READY ? snapshot->source.handle : NULL;
}

static const char *handle_of_snapshot(const void *snapshot)
{
	return ((const struct snapshot *)snapshot)->handle;
}

static void on_volume(const char *key, const void *change, void *data)
{
	struct catalog *catalog = data;
	broadcast_send(catalog->subscribers, key, change);
	operations_notify(catalog->context, "volume", key);
}

static void on_snapshot(const char *key, const void *change, void *data)
{
	const struct catalog *catalog = data;
	operations_notify(catalog->context, "snapshot", key);
}

static void on_cluster(const char *plugin, const void *detail, void *data)
{
	const struct catalog *catalog = data;
	if (!*plugin)
		waiters_notify_all(catalog->context->waiters);
}

static void on_touch(const char *key, const void *detail, void *data)
{
	const struct catalog *catalog = data;
	waiters_notify_all(catalog->context->waiters);
}

struct catalog *catalog_new(struct daemon_context *context, struct tables *tables,
			    struct cluster *cluster, GError **error)
{
	struct catalog draft = {.context = context, .cluster = cluster, .tables = tables};
	if (!(draft.volumes = table_new(tables, &volumes_spec, error)) ||
	    !(draft.handles = table_new(tables, &handles_spec, error)) ||
	    !(draft.snapshots = table_new(tables, &snapshots_spec, error)) ||
	    !(draft.snapshot_groups = table_new(tables, &snapshot_groups_spec, error)) ||
	    !(draft.schedules = table_new(tables, &schedules_spec, error)) ||
	    !(draft.schedule_states = table_new(tables, &schedule_states_spec, error)) ||
	    !(draft.storage_classes = table_new(tables, &storage_classes_spec, error)) ||
	    !(draft.snapshot_classes = table_new(tables, &snapshot_classes_spec, error)) ||
	    !(draft.config_maps = table_new(tables, &config_maps_spec, error)) ||
	    !(draft.node_descriptions = table_new(tables, &node_descriptions_spec, error)) ||
	    !(draft.attributes_classes = table_new(tables, &attributes_classes_spec, error)) ||
	    !(draft.secret_holds = table_new(tables, &secret_holds_spec, error)) ||
	    !(draft.secrets = table_new(tables, &secrets_spec, error)))
		return NULL;

	struct catalog *catalog = g_memdup2(&draft, sizeof(draft));
	catalog->changing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	catalog->default_classes[CLASS_STORAGE] = default_classes_new(catalog->storage_classes);
	catalog->default_classes[CLASS_SNAPSHOT] = default_classes_new(catalog->snapshot_classes);
	catalog->copies_by_source = table_index_new(catalog->volumes, source_of_copy);
	catalog->cuts_by_source = table_index_new(catalog->snapshots, source_of_cut);
	catalog->snapshots_by_handle = table_index_new(catalog->snapshots, handle_of_snapshot);
	catalog->schedule_index = schedule_index_new(catalog->schedule_states);
	catalog->subscribers = broadcast_new();
	catalog->subscriptions = subscriptions_new();
	g_ptr_array_add(catalog->subscriptions,
			table_subscribe(catalog->volumes, on_volume, catalog));
	g_ptr_array_add(catalog->subscriptions, tables_subscribe(tables, on_touch, catalog));
	g_ptr_array_add(catalog->subscriptions,
			table_subscribe(catalog->snapshots, on_snapshot, catalog));
	g_ptr_array_add(catalog->subscriptions, cluster_subscribe(cluster, on_cluster, catalog));
	return catalog;
}

void catalog_stop(struct catalog *catalog)
{
	operations_abort(catalog->context);
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;

	g_ptr_array_unref(catalog->subscriptions);
	default_classes_free(catalog->default_classes[CLASS_STORAGE]);
	default_classes_free(catalog->default_classes[CLASS_SNAPSHOT]);
	schedule_index_free(catalog->schedule_index);
	broadcast_free(catalog->subscribers);
	g_hash_table_unref(catalog->changing);
	g_free(catalog);
}

bool catalog_is_current(const struct catalog *catalog, GError **error)
{
	return tables_are_current(catalog->tables, error);
}

bool catalog_can_be_read(const struct catalog *catalog, GError **error)
{
	return table_is_loaded(catalog->volumes) || catalog_is_current(catalog, error);
}

const struct volume *catalog_volume(const struct catalog *catalog, const char *key)
{
	return table_get(catalog->volumes, key);
}

const struct volume *catalog_find_volume(const struct catalog *catalog, const char *key,
					 GError **error)
{
	const struct volume *volume = catalog_volume(catalog, key);
	if (volume || !error)
		return volume;

	const char *name = strchr(key, '/') + 1;
	g_autofree char *prefix = g_strndup(key, name - key);
	g_autofree const char **names = table_keys(catalog->volumes, prefix);
	for (const char **other = names; *other; other++)
		*other += name - key;
	const char *nearest = text_nearest(name, names);
	error_set(error, ERROR_NOT_FOUND, "there is no volume \"%s\" in namespace %.*s%s%s%s", name,
		  (int)(name - key - 1), key, nearest ? "; did you mean \"" : "", nearest ?: "",
		  nearest ? "\"?" : "");
	return NULL;
}

static char *handle_key(const char *plugin, const char *handle_sha256, const char *host)
{
	return g_strjoin("/", plugin, handle_sha256, host, NULL);
}

const char *catalog_handle_owner(const struct catalog *catalog, const char *plugin,
				 const char *handle_sha256, const char *host)
{
	g_autofree char *local = handle_key(plugin, handle_sha256, host);
	g_autofree char *shared = handle_key(plugin, handle_sha256, NULL);
	const struct handle_owner *owner =
		table_get(catalog->handles, local) ?: table_get(catalog->handles, shared);
	return owner ? owner->volume : NULL;
}

bool catalog_check_claims_known(const struct catalog *catalog, const struct volume *volume,
				GError **error)
{
	g_autoptr(GError) hold = NULL;
	if (!cluster_has_all_claims(catalog->cluster, &hold))
		return error_set(error, ERROR_BUSY, "the cluster: %s", hold->message);

	const struct node_side *here = &catalog->node_side;
	const char *user = here->data ? here->find_unclaimed_user(volume, here->data) : NULL;
	return !user || error_set(error, ERROR_BUSY,
				  "volume %s, which workload %s has mounted, though the catalog "
				  "has lost its claim",
				  volume->name, user);
}

bool catalog_check_undoable(const struct catalog *catalog, const struct volume *volume,
			    const char *node, GError **error)
{
	const struct node_side *here = &catalog->node_side;
	if (node && !g_str_equal(node, catalog->context->node))
		return true;
	if (here->data && here->has_calls_before_detach(volume, here->data))
		return error_set(error, ERROR_BUSY,
				 "the node calls that a forced release passed over");
	if (!node && schema_list_length(volume->claims) > 0)
		return error_set(error, ERROR_BUSY,
				 "the claims that were found after its deletion began");
	return catalog_check_claims_known(catalog, volume, error);
}

void catalog_announce(struct catalog *catalog, const char *key)
{
	/* A subscriber may own the key, and replace it. */
	g_autofree char *copy = g_strdup(key);
	on_volume(copy, NULL, catalog);
}

struct subscription *catalog_subscribe(struct catalog *catalog, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(catalog->subscribers, fn, data);
}

int64_t catalog_term(const struct catalog *catalog, struct leader_scope scope)
{
	if (!scope.host)
		return cluster_term(catalog->cluster, scope.plugin);
	return g_str_equal(scope.host, catalog->context->node) ? cluster_own_term(catalog->cluster)
							       : 0;
}

struct operation *catalog_operation(struct catalog *catalog, const char *kind, const char *key,
				    int64_t deadline_ms, const struct operation_type *type,
				    void *state)
{
	return operation_start(catalog->context, catalog->tables, kind, key, deadline_ms, type,
			       state);
}

static bool succeed_at_once(struct operation *operation, void *state, GError **error)
{
	return true;
}

struct operation *catalog_await(struct catalog *catalog, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = succeed_at_once, .free = g_free};
	return catalog_operation(catalog, "catalog", "", deadline_ms, &type, NULL);
}

struct catalog_change *catalog_change_new(struct catalog *catalog)
{
	struct catalog_change *change = g_new0(struct catalog_change, 1);
	change->catalog = catalog;
	change->txn = txn_new(catalog->tables);
	return change;
}

void catalog_change_free(struct catalog_change *change)
{
	g_clear_pointer(&change->txn, txn_free);
	g_strfreev(change->keys);
	g_free(change);
}

static void index_handle(struct catalog_change *change, const struct volume *volume,
			 const struct handle_owner *owner)
{
	g_autofree char *hash = text_sha256(volume->handle);
	g_autofree char *key = handle_key(volume->spec.plugin, hash, volume->host);
	txn_update(change->txn, change->catalog->handles, key, owner);
}

void catalog_change_volume(struct catalog_change *change, const char *key,
			   const struct volume *volume)
{
	if (volume && volume->ephemeral && schema_list_length(volume->claims) == 0)
		volume = NULL;

	const struct volume *before = catalog_volume(change->catalog, key);
	bool had_handle = before && before->handle, has_handle = volume && volume->handle;
	bool moves = had_handle && has_handle &&
		     (!text_equal(before->host, volume->host) ||
		      !g_str_equal(before->handle, volume->handle) ||
		      !g_str_equal(before->spec.plugin, volume->spec.plugin));
	if (had_handle && (!has_handle || moves))
		index_handle(change, before, NULL);
	if (has_handle && (!had_handle || moves))
		index_handle(change, volume, &(struct handle_owner){(char *)key});
	txn_update(change->txn, change->catalog->volumes, key, volume);
	strv_append(&change->keys, key);
}

void catalog_change_rename(struct catalog_change *change, const char *from, const char *to,
			   const struct volume *volume)
{
	txn_update(change->txn, change->catalog->volumes, from, NULL);
	strv_append(&change->keys, from);
	/* This points the handle's entry at the new key. */
	catalog_change_volume(change, to, volume);
}

char *catalog_spare_key(const char *namespace, const char *name, const char *id)
{
	return g_strdup_printf("%s/%.*s-%.8s", namespace, NAME_MAX_BYTES - 9, name, id);
}

void catalog_change_move_aside(struct catalog_change *change, const char *key)
{
	g_autoptr(volume_record) volume = volume_copy(catalog_volume(change->catalog, key));
	g_autofree char *spare = catalog_spare_key(volume->namespace, volume->name, volume->uid);
	text_set(&volume->name, strchr(spare, '/') + 1);
	events_warn(change->catalog->context->events, "volume", key, "renamed",
		    "a newer volume has this name; the one in the restored catalog is now %s",
		    volume->name);
	catalog_change_rename(change, key, spare, volume);
}

const struct leader_term *catalog_change_as_leader(struct catalog_change *change,
						   struct leader_scope scope,
						   struct leader_term *leader_term)
{
	const struct catalog *catalog = change->catalog;
	*leader_term = (struct leader_term){catalog->context->node, catalog_term(catalog, scope)};
	if (leader_term->term == 0)
		return NULL;
	if (!scope.host)
		cluster_guard_leader(catalog->cluster, scope.plugin, change->txn);
	return leader_term;
}

static void count_change(struct catalog *catalog, const char *key, int delta)
{
	int count = GPOINTER_TO_INT(g_hash_table_lookup(catalog->changing, key)) + delta;
	if (count > 0)
		g_hash_table_insert(catalog->changing, g_strdup(key), GINT_TO_POINTER(count));
	else
		g_hash_table_remove(catalog->changing, key);
}

static void on_committed(enum txn_outcome outcome, const GError *error, void *data)
{
	struct catalog_change *change = data;
	STRV_FOR_EACH(key, change->keys)
		count_change(change->catalog, key, -1);
	change->done(outcome, error, change->data);
	STRV_FOR_EACH(key, change->keys)
		on_volume(key, NULL, change->catalog);
	catalog_change_free(change);
}

void catalog_change_commit(struct catalog_change *change, txn_done_fn *done, void *data)
{
	change->done = done;
	change->data = data;
	STRV_FOR_EACH(key, change->keys)
		count_change(change->catalog, key, 1);
	txn_commit(g_steal_pointer(&change->txn), on_committed, change);
}

bool catalog_commit(struct operation *operation, struct catalog_change *change)
{
	catalog_change_commit(change, operation_commit_done, operation);
	return operation_step(operation);
}

void catalog_change_commit_step(struct catalog_change *change, struct work *work)
{
	catalog_change_commit(change, txn_end_step, work);
}

bool catalog_is_changing(const struct catalog *catalog, const char *key)
{
	return g_hash_table_contains(catalog->changing, key);
}

bool catalog_can_write(const struct catalog *catalog, struct work *work, const char *topic)
{
	g_autoptr(GError) error = NULL;
	if (catalog_is_current(catalog, &error))
		return true;

	g_autofree char *reason = g_strconcat("the catalog: ", error->message, NULL);
	work_wait(work, &(struct work_wait){reason, .topic = topic});
	return false;
}

bool catalog_can_change(const struct catalog *catalog, const char *key, struct work *work,
			const char *topic)
{
	if (!catalog_can_write(catalog, work, topic))
		return false;
	if (catalog_is_changing(catalog, key)) {
		work_wait(work, &(struct work_wait){"the store", .routine = true});
		return false;
	}
	return true;
}

char *catalog_describe_leader(const struct catalog *catalog, struct leader_scope scope,
			      const struct last_failure *last_failure)
{
	const char *leader = scope.host ?: cluster_leader(catalog->cluster, scope.plugin);
	GString *text = g_string_new(NULL);
	g_string_printf(text, "the controller of plugin %s", scope.plugin);
	if (!leader)
		g_string_append(text, ", which no node runs");
	else if (!g_str_equal(leader, catalog->context->node))
		g_string_append_printf(text, " on node %s", leader);
	if (last_failure && last_failure->error)
		g_string_append_printf(text, " (last error: %s)", last_failure->error);
	return g_string_free(text, false);
}
