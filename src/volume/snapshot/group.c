#include "volume/snapshot/group.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "csi/client.h"
#include "volume/snapshot/request.h"
#include "volume/snapshot/snapshotter.h"

bool group_is_offered(const struct registry *registry, const char *plugin)
{
	const struct csi_client *client =
		registry_csi(registry, PLUGIN_CSI_CONTROLLER, plugin, NULL);
	if (client)
		return csi_info_supports(csi_client_info(client), CSI_CREATE_GROUP_SNAPSHOT);
	/* The node's half names the services of the whole driver. */
	client = registry_csi(registry, PLUGIN_CSI_NODE, plugin, NULL);
	return client &&
	       csi_plugin_has(csi_client_info(client), CSI_PLUGIN_GROUP_CONTROLLER_SERVICE);
}

const struct snapshot *group_of(const struct catalog *catalog, const struct snapshot *member)
{
	g_autofree char *key = member->group ? name_join(member->namespace, member->group) : NULL;
	return key ? table_get(catalog->snapshot_groups, key) : NULL;
}

/* NULL once it has been deleted. */
static const struct snapshot *find_member(const struct catalog *catalog,
					  const struct snapshot *group,
					  const struct group_member *member)
{
	g_autofree char *key = name_join(group->namespace, member->name);
	const struct snapshot *snapshot = table_get(catalog->snapshots, key);
	return snapshot && text_equal(snapshot->group, group->name) ? snapshot : NULL;
}

static void write_record(struct txn *txn, const struct table *table,
			 const struct snapshot *identity, const struct snapshot *record)
{
	g_autofree char *key = name_join(identity->namespace, identity->name);
	txn_update(txn, table, key, record);
}

void group_write(const struct catalog *catalog, struct txn *txn, const struct snapshot *group)
{
	write_record(txn, catalog->snapshot_groups, group, group);
	ARRAY_FOR_EACH(const struct group_member, member, group->members) {
		const struct snapshot *stored = find_member(catalog, group, member);
		if (!stored)
			continue;
		struct snapshot snapshot = *stored;
		snapshot.state = group->state;
		snapshot.leader_term = group->leader_term;
		snapshot.last_failure = group->last_failure;
		snapshot.requester = group->requester;
		snapshot.taken_ms = group->taken_ms;
		snapshot.handle = group->handle ? member->handle : NULL;
		snapshot.size_bytes = member->size_bytes;
		write_record(txn, catalog->snapshots, stored, &snapshot);
	}
}

void group_drop(const struct catalog *catalog, struct txn *txn, const struct snapshot *group)
{
	write_record(txn, catalog->snapshot_groups, group, NULL);
	ARRAY_FOR_EACH(const struct group_member, member, group->members) {
		const struct snapshot *stored = find_member(catalog, group, member);
		if (stored)
			write_record(txn, catalog->snapshots, stored, NULL);
	}
}

bool group_remove_member(const struct catalog *catalog, struct txn *txn,
			 const struct snapshot *member, bool forget)
{
	g_autoptr(snapshot_record) group = schema_copy(&snapshot_schema, group_of(catalog, member));
	size_t count = 0;
	ARRAY_FOR_EACH(const struct group_member, other, group->members)
		count += find_member(catalog, group, other) != NULL;

	group->retain = group->retain || forget;
	if (count > 1) {
		/* The group is rewritten, so that the last two cannot each leave it to the other.
		 */
		write_record(txn, catalog->snapshot_groups, group, group);
		write_record(txn, catalog->snapshots, member, NULL);
	} else if (group->retain || (!group->handle && group->leader_term.term == 0)) {
		group_drop(catalog, txn, group);
	} else {
		group->state = SNAPSHOT_DELETING;
		g_clear_pointer(&group->requester, g_free);
		schema_clear(&last_failure_schema, &group->last_failure);
		group_write(catalog, txn, group);
	}
	return count > 1;
}

/*
 * Asking for one
 */

struct request {
	const struct volume_service *service;
	struct snapshotter *snapshotter; /* that of groups */
	GPtrArray *wanted;
	char *uid; /* the group's, and its name */
	char *key;
	bool seen;
};

static void request_free(void *data)
{
	struct request *request = data;
	snapshotter_end_await(request->snapshotter, request->key, request->uid);
	g_ptr_array_unref(request->wanted);
	g_free(request->key);
	g_free(request->uid);
	g_free(request);
}

/* It has the first member's source, class and secret. */
static struct snapshot *draft_group(const struct request *request, const struct snapshot *first)
{
	struct snapshot *group = schema_copy(
		&snapshot_schema,
		&(struct snapshot){
			first->namespace, request->uid, request->uid, first->created_ms,
			.spec = {first->spec.volume, first->spec.class, first->spec.parameters},
			.secret = first->secret, .source = first->source,
			.requester = first->requester});
	group->csi_name = g_strconcat("groupsnapshot-", request->uid, NULL);
	/* Those name one snapshot. */
	g_autofree const char **keys = strmap_keys(first->spec.parameters);
	STRV_FOR_EACH(key, keys)
		if (g_str_has_prefix(key, "csi.storage.k8s.io/volumesnapshot"))
			g_hash_table_remove(group->spec.parameters, key);
	return group;
}

static bool add(struct operation *operation, const struct request *request, GError **error)
{
	struct catalog *catalog = request->service->catalog;
	struct catalog_change *change = catalog_change_new(catalog);
	g_autoptr(snapshot_record) group = NULL;
	ARRAY_FOR_EACH(const struct snapshot, wanted, request->wanted) {
		g_autofree char *key = name_join(wanted->namespace, wanted->name);
		g_autoptr(snapshot_record) member =
			table_get(catalog->snapshots, key)
				? error_set(error, ERROR_CONFLICT, "snapshot %s already exists",
					    wanted->name)
				: snapshot_draft(request->service, wanted, change, error);
		if (!member) {
			catalog_change_free(change);
			return volume_wait_if_away(operation, error);
		}
		member->requester = g_strdup(catalog->context->node);
		member->group = g_strdup(request->uid);
		g_clear_pointer(&member->csi_name, g_free);
		txn_update(change->txn, catalog->snapshots, key, member);

		group = group ?: draft_group(request, member);
		struct group_member listed = {member->name, member->source.handle};
		schema_list_add(&group->members, schema_copy(&group_member_schema, &listed));
	}
	txn_update(change->txn, catalog->snapshot_groups, request->key, group);
	return catalog_commit(operation, change);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	const struct snapshot *group =
		table_get(request->service->catalog->snapshot_groups, request->key);
	if (!group && !request->seen)
		return add(operation, request, error);

	request->seen = true;
	if (!group || group->state == SNAPSHOT_DELETING)
		return error_set(error, ERROR_CONFLICT, "the snapshots were deleted meanwhile");
	if (group->state == SNAPSHOT_FAILED)
		return error_set(error, ERROR_REFUSED, "plugin %s refused the group snapshot: %s",
				 group->source.spec.plugin, group->last_failure.error);
	g_autofree char *step = snapshotter_describe(request->snapshotter, request->key);
	return group->state == SNAPSHOT_READY ||
	       operation_wait(operation, "%s", step ?: "the plugin");
}

struct operation *group_put(const struct volume_service *service, const GPtrArray *wanted,
			    int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = request_free};
	struct request request = {service, snapshotter_of_groups(service->snapshotter),
				  g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_free),
				  g_uuid_string_random()};
	ARRAY_FOR_EACH(const struct snapshot, snapshot, wanted)
		g_ptr_array_add(request.wanted, schema_copy(&snapshot_schema, snapshot));
	request.key =
		name_join(((const struct snapshot *)wanted->pdata[0])->namespace, request.uid);
	snapshotter_await(request.snapshotter, request.uid);
	return catalog_operation(service->catalog, GROUP_KIND, request.key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}
