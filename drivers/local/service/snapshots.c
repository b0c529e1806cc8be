/* The controller's calls about snapshots. */
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "drivers/local/pool/provision.h"
#include "drivers/local/service/service.h"

static Csi__SnapshotEntry *encode_snapshot(const struct service_context *context,
					   const struct entry *from)
{
	Csi__SnapshotEntry *entry = REPLY_PART(context, snapshot_entry);
	Csi__Snapshot *snapshot = entry->snapshot = REPLY_PART(context, snapshot);
	snapshot->snapshot_id = wire_bytes(context->wire, from->id);
	snapshot->source_volume_id = wire_text(context->wire, from->record->source_volume);
	snapshot->group_snapshot_id = wire_text(context->wire, from->record->group);
	snapshot->size_bytes = from->record->size_bytes;
	snapshot->ready_to_use = true;
	snapshot->creation_time = REPLY_PART(context, timestamp);
	snapshot->creation_time->seconds = from->record->created_wall_ms / 1000;
	snapshot->creation_time->nanos = (int32_t)(from->record->created_wall_ms % 1000 * 1000000);
	return entry;
}

static void lock_new_snapshot(const void *request, struct service_lock *locks)
{
	const Csi__CreateSnapshotRequest *m = request;
	locks[0] = (struct service_lock){SHELF_VOLUMES, g_strdup(m->source_volume_id)};
	locks[1] = (struct service_lock){SHELF_SNAPSHOTS, record_id_for(m->name)};
}

static const void *create_snapshot(const struct service_context *context, const void *request,
				   GError **error)
{
	const Csi__CreateSnapshotRequest *m = request;
	if (!service_require("the name", m->name, error) ||
	    !service_require("the source volume ID", m->source_volume_id, error))
		return NULL;
	g_autoptr(entry_t) snapshot =
		snapshot_create(context->pool, m->name, m->source_volume_id, error);
	return snapshot ? encode_snapshot(context, snapshot) : NULL;
}

static void lock_snapshot(const void *request, struct service_lock *locks)
{
	const Csi__IdRequest *m = request;
	locks[0] = (struct service_lock){SHELF_SNAPSHOTS, g_strdup(m->id)};
}

static const void *delete_snapshot(const struct service_context *context, const void *request,
				   GError **error)
{
	const Csi__IdRequest *m = request;
	g_autoptr(entry_t) snapshot = entry_new(context->pool, SHELF_SNAPSHOTS, m->id);
	return service_done(context, service_require("the snapshot ID", m->id, error) &&
					     entry_delete(snapshot, error));
}

/* A caller takes absence from a listing as proof, so a snapshot whose record cannot be read fails
 * the listing rather than being left out. One that is not asked for has no record. */
static struct entry *look_if_asked_for(const struct service_context *context,
				       const Csi__ListSnapshotsRequest *m, const char *id,
				       GError **error)
{
	if (*m->snapshot_id && !g_str_equal(m->snapshot_id, id))
		return entry_new(context->pool, SHELF_SNAPSHOTS, id);
	struct entry *snapshot = entry_look(context->pool, SHELF_SNAPSHOTS, id, error);
	if (snapshot && snapshot->record && *m->source_volume_id &&
	    !text_equal(m->source_volume_id, snapshot->record->source_volume))
		g_clear_pointer(&snapshot->record, record_free);
	return snapshot;
}

/* So that the listing waits for a snapshot that is being cut. With no filter, see dispatch.h. */
static void lock_listed(const void *request, struct service_lock *locks)
{
	const Csi__ListSnapshotsRequest *m = request;
	if (*m->snapshot_id)
		locks[0] = (struct service_lock){SHELF_SNAPSHOTS, g_strdup(m->snapshot_id)};
	else if (*m->source_volume_id)
		locks[0] = (struct service_lock){SHELF_VOLUMES, g_strdup(m->source_volume_id)};
}

static const void *list_snapshots(const struct service_context *context, const void *request,
				  GError **error)
{
	const Csi__ListSnapshotsRequest *m = request;
	const char *after_id;
	if (!service_read_token(m->starting_token, m->max_entries, &after_id, error))
		return NULL;
	g_auto(GStrv) ids = pool_list(context->pool, SHELF_SNAPSHOTS, error);
	if (!ids)
		return NULL;

	Csi__ListSnapshotsResponse *reply = REPLY_PART(context, list_snapshots_response);
	reply->entries = wire_list(context->wire, strv_length(ids));
	STRV_FOR_EACH(id, ids) {
		if (strcmp(id, after_id) <= 0)
			continue;
		g_autoptr(entry_t) snapshot = look_if_asked_for(context, m, id, error);
		if (!snapshot)
			return NULL;
		if (!snapshot->record)
			continue;
		if (m->max_entries > 0 && reply->n_entries == (size_t)m->max_entries) {
			reply->next_token = service_token(context, after_id);
			break;
		}
		reply->entries[reply->n_entries++] = encode_snapshot(context, snapshot);
		after_id = id;
	}
	return reply;
}

static const void *encode_group(const struct service_context *context, const GPtrArray *members)
{
	Csi__GroupEntry *entry = REPLY_PART(context, group_entry);
	Csi__Group *group = entry->group = REPLY_PART(context, group);
	group->snapshots = wire_list(context->wire, members->len);
	ARRAY_FOR_EACH(const struct entry, member, members)
		group->snapshots[group->n_snapshots++] = encode_snapshot(context, member)->snapshot;
	group->id = wire_bytes(context->wire, group->snapshots[0]->group_snapshot_id);
	group->creation_time = group->snapshots[0]->creation_time;
	group->ready_to_use = true;
	return entry;
}

static void lock_new_group(const void *request, struct service_lock *locks)
{
	const Csi__CreateGroupRequest *m = request;
	locks[0] = (struct service_lock){SHELF_SNAPSHOTS, record_id_for(m->name)};
	for (size_t i = 0; i < MIN(m->n_source_volume_ids, GROUP_MAX_MEMBERS); i++)
		locks[i + 1] =
			(struct service_lock){SHELF_VOLUMES, g_strdup(m->source_volume_ids[i])};
}

static const void *create_group(const struct service_context *context, const void *request,
				GError **error)
{
	const Csi__CreateGroupRequest *m = request;
	if (!service_require("the name", m->name, error))
		return NULL;
	if (m->n_source_volume_ids == 0 || m->n_source_volume_ids > GROUP_MAX_MEMBERS)
		return error_set(error, ERROR_INVALID, "a group has from 1 to %d volumes",
				 GROUP_MAX_MEMBERS);

	g_auto(GStrv) ids = NULL;
	for (size_t i = 0; i < m->n_source_volume_ids; i++) {
		const char *id = m->source_volume_ids[i];
		if (!service_require("a source volume ID", id, error))
			return NULL;
		if (strv_contains(ids, id))
			return error_set(error, ERROR_INVALID, "volume %s is named twice", id);
		strv_append(&ids, id);
	}
	g_autoptr(GPtrArray) members = group_create(context->pool, m->name, ids, error);
	return members ? encode_group(context, members) : NULL;
}

static void lock_group(const void *request, struct service_lock *locks)
{
	const Csi__GroupRequest *m = request;
	locks[0] = (struct service_lock){SHELF_SNAPSHOTS, g_strdup(m->id)};
	for (size_t i = 0; i < MIN(m->n_snapshot_ids, GROUP_MAX_MEMBERS); i++)
		locks[i + 1] = (struct service_lock){SHELF_SNAPSHOTS, g_strdup(m->snapshot_ids[i])};
}

/* The members that exist, all of which the request must list. */
static GPtrArray *look_at_group(const struct service_context *context, const Csi__GroupRequest *m,
				GError **error)
{
	if (!service_require("the group snapshot ID", m->id, error))
		return NULL;
	g_autoptr(GPtrArray) members = group_look(context->pool, m->id, error);
	ARRAY_FOR_EACH(const struct entry, member, members) {
		size_t i = 0;
		while (i < m->n_snapshot_ids && !g_str_equal(m->snapshot_ids[i], member->id))
			i++;
		if (i == m->n_snapshot_ids)
			return error_set(error, ERROR_INVALID,
					 "the list of snapshots lacks %s, which is in the group",
					 member->id);
	}
	return g_steal_pointer(&members);
}

static const void *delete_group(const struct service_context *context, const void *request,
				GError **error)
{
	const Csi__GroupRequest *m = request;
	g_autoptr(GPtrArray) members = look_at_group(context, m, error);
	return service_done(context, members && group_delete(context->pool, m->id, error));
}

static const void *get_group(const struct service_context *context, const void *request,
			     GError **error)
{
	const Csi__GroupRequest *m = request;
	g_autoptr(GPtrArray) members = look_at_group(context, m, error);
	if (members && !group_is_whole(members))
		return error_set(error, ERROR_NOT_FOUND, "there is no group snapshot \"%s\"",
				 m->id);
	return members ? encode_group(context, members) : NULL;
}

const struct service_method snapshot_methods[] = {
	{CSI_CREATE_SNAPSHOT, &csi__create_snapshot_request__descriptor, create_snapshot, PACE_LONG,
	 lock_new_snapshot},
	{CSI_DELETE_SNAPSHOT, &csi__id_request__descriptor, delete_snapshot, PACE_LONG,
	 lock_snapshot},
	{CSI_LIST_SNAPSHOTS, &csi__list_snapshots_request__descriptor, list_snapshots, PACE_BRIEF,
	 lock_listed},
	{CSI_CREATE_GROUP_SNAPSHOT, &csi__create_group_request__descriptor, create_group, PACE_LONG,
	 lock_new_group},
	{CSI_DELETE_GROUP_SNAPSHOT, &csi__group_request__descriptor, delete_group, PACE_LONG,
	 lock_group},
	{CSI_GET_GROUP_SNAPSHOT, &csi__group_request__descriptor, get_group, PACE_BRIEF,
	 lock_group},
	{0},
};
