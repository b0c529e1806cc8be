#include "drivers/local/pool/provision.h"

#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "drivers/local/bind.h"
#include "drivers/local/copy/capture.h"
#include "drivers/local/copy/subvolume.h"
#include "drivers/local/filesystem.h"
#include "drivers/local/image.h"
#include "drivers/local/pool/history.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/log.h"

/* Before any work is done, and any volume frozen, for an entry that has no chance. */
static bool check_room(const struct entry *entry, int64_t more_bytes, GError **error)
{
	if (room_is_gone(entry->pool))
		return error_set(error, ERROR_TOO_LARGE,
				 "no space left: the disk that holds %s is full",
				 entry->pool->path);
	if (entry->record->thin || entry->record->kind == KIND_DIRECTORY)
		return true;

	g_auto(room_claim_t) claim = {entry->pool};
	g_autoptr(GError) why = NULL;
	return room_claim_raise(&claim, (struct room){more_bytes}, &why) ||
	       error_set(
		       error, why->code,
		       "%s; a volume made with the parameter provisioning=thin takes space only as "
		       "it fills",
		       why->message);
}

static bool make_directory(const struct pool *pool, const char *path, GError **error)
{
	return ((subvolume_create(pool, path) || mkdir(path, 0700) == 0) &&
		chmod(path, 0755) == 0) ||
	       room_fail(error, "create", path);
}

/* This is the only place that formats, and it formats nothing but a file that it has just made. */
static bool make_image(const struct entry *volume, const char *path, GError **error)
{
	const struct record *record = volume->record;
	g_autofd int fd = image_create(volume->pool, path, record, error);
	if (fd < 0)
		return false;
	if (record->kind == KIND_FILESYSTEM) {
		const struct filesystem *type = filesystem_find(record->fs_type, error);
		if (!type || !filesystem_format(type, path, error))
			return false;
	}
	/* Space is reserved last, because mkfs discards the whole image. */
	return image_fit(volume->pool, path, record, error);
}

static bool fill(const struct entry *entry, const struct entry *source, GError **error)
{
	struct record *record = entry->record;
	g_autofree char *path =
		g_build_filename(entry->work_path, entry_contents_name(record), NULL);
	if (source)
		return capture(source, path, record, error) && pool_sync(path, error);
	if (record->kind == KIND_DIRECTORY)
		return make_directory(entry->pool, path, error);
	return make_image(entry, path, error) && pool_sync(path, error);
}

static bool build(struct entry *entry, const struct entry *source, GError **error)
{
	entry->record->created_wall_ms = clock_wall_ms();
	if (check_room(entry, entry->record->size_bytes, error) && entry_begin(entry, error) &&
	    fill(entry, source, error) && entry_commit(entry, error))
		return true;
	entry_discard(entry, NULL);
	return false;
}

bool volume_check_use(const struct record *record, const struct use *use, GError **error)
{
	g_auto(options_t) options;
	options_parse(use->mount_flags, &options);
	if (!record_allows(record, use, error))
		return false;
	if (record->kind == KIND_DIRECTORY)
		return !options.filesystem ||
		       error_set(error, ERROR_INVALID,
				 "a directory volume takes only the mount options of a bind: ro, "
				 "nosuid, nodev, noexec and those for access times");
	if (!loopdev_check_host(error))
		return false;
	if (record->kind == KIND_BLOCK)
		return true;
	const struct filesystem *type = filesystem_find(record->fs_type, error);
	return type && filesystem_check_options(type, options.filesystem, error);
}

static bool load_source(struct pool *pool, const struct order *order, struct entry **source,
			GError **error)
{
	if (order->source_snapshot)
		*source = entry_load(pool, SHELF_SNAPSHOTS, order->source_snapshot, error);
	else if (order->source_volume)
		*source = entry_load(pool, SHELF_VOLUMES, order->source_volume, error);
	else
		return true;
	return *source;
}

struct entry *volume_create(struct pool *pool, const struct order *order, GError **error)
{
	g_autofree char *id = record_id_for(order->name);
	g_autoptr(entry_t) volume = entry_look(pool, SHELF_VOLUMES, id, error);
	if (!volume)
		return NULL;
	if (volume->record)
		return record_fills(volume->record, order, error) ? g_steal_pointer(&volume) : NULL;

	g_autoptr(entry_t) source = NULL;
	if (!load_source(pool, order, &source, error))
		return NULL;
	const struct record *record = volume->record =
		record_plan(order, source ? source->record : NULL, error);
	if (!record || !volume_check_use(record, &order->use, error) ||
	    !build(volume, source, error))
		return NULL;
	log_info("volume created", "volume", id);
	return g_steal_pointer(&volume);
}

/* It needs no record, so that a damaged volume can be deleted too. */
bool volume_delete(struct pool *pool, const char *id, GError **error)
{
	g_autoptr(entry_t) volume = entry_new(pool, SHELF_VOLUMES, id);
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	if (!loopdev_find(image, &device, error))
		return false;
	if (device.fd >= 0)
		return error_set(error, ERROR_BUSY, "the volume is still attached to %s",
				 device.path);
	if (!bind_check_unused(volume->path, error) || !entry_delete(volume, error))
		return false;
	log_info("volume deleted", "volume", id);
	return true;
}

bool volume_expand(struct entry *volume, struct size_range range, GError **error)
{
	struct record *record = volume->record;
	int64_t size_bytes;
	if (!record_plan_growth(record, range, &size_bytes, error))
		return false;
	if (size_bytes == record->size_bytes)
		return true;

	if (record->kind != KIND_DIRECTORY &&
	    !check_room(volume, size_bytes - record->size_bytes, error))
		return false;
	record->size_bytes = size_bytes;
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	return (record->kind == KIND_DIRECTORY ||
		(image_fit(volume->pool, image, record, error) && pool_sync(image, error))) &&
	       entry_save(volume, error);
}

static struct record *snapshot_record(const char *name, const struct entry *volume)
{
	struct record *record = schema_copy(&record_schema, volume->record);
	text_set(&record->name, name);
	text_set(&record->source_volume, volume->id);
	text_set(&record->source_snapshot, NULL);
	record->thin = true;
	return record;
}

struct entry *snapshot_create(struct pool *pool, const char *name, const char *volume_id,
			      GError **error)
{
	g_autofree char *id = record_id_for(name);
	g_autoptr(entry_t) snapshot = entry_look(pool, SHELF_SNAPSHOTS, id, error);
	if (!snapshot)
		return NULL;
	if (snapshot->record && !text_equal(snapshot->record->source_volume, volume_id))
		return error_set(error, ERROR_CONFLICT,
				 "a snapshot of another volume has this name");
	if (snapshot->record)
		return g_steal_pointer(&snapshot);

	g_autoptr(entry_t) volume = entry_load(pool, SHELF_VOLUMES, volume_id, error);
	if (!volume)
		return NULL;
	snapshot->record = snapshot_record(name, volume);
	if (!build(snapshot, volume, error))
		return NULL;
	log_info("snapshot created", "snapshot", id, "volume", volume_id);
	return g_steal_pointer(&snapshot);
}

static GPtrArray *entries_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)entry_free);
}

static char *member_id(const char *group, guint index)
{
	g_autofree char *name = g_strdup_printf("%s.member%u", group, index);
	return record_id_for(name);
}

GPtrArray *group_look(struct pool *pool, const char *id, GError **error)
{
	g_autoptr(GPtrArray) members = entries_new();
	for (guint i = 0; i < GROUP_MAX_MEMBERS; i++) {
		g_autofree char *member = member_id(id, i);
		g_autoptr(entry_t) entry = entry_look(pool, SHELF_SNAPSHOTS, member, error);
		if (!entry)
			return NULL;
		if (entry->record && text_equal(entry->record->group, id))
			g_ptr_array_add(members, g_steal_pointer(&entry));
	}
	return g_steal_pointer(&members);
}

bool group_is_whole(const GPtrArray *members)
{
	const struct entry *first = array_item_or_null(members, 0);
	return first && first->record->group_size == members->len;
}

static bool delete_all(const GPtrArray *entries, GError **error)
{
	ARRAY_FOR_EACH(const struct entry, entry, entries)
		if (!entry_delete(entry, error))
			return false;
	return true;
}

bool group_delete(struct pool *pool, const char *id, GError **error)
{
	g_autoptr(GPtrArray) members = group_look(pool, id, error);
	if (!members)
		return false;
	g_autoptr(entry_t) group = entry_new(pool, SHELF_SNAPSHOTS, id);
	if (members->len == 0)
		return history_check_gone(group, error);
	/* For a repeat of this call, should the history have dropped it. A full disk must not keep
	 * the members from going. */
	history_add(pool, id, NULL);
	return delete_all(members, error);
}

static bool is_of_volumes(const GPtrArray *members, char *const *volume_ids)
{
	ARRAY_FOR_EACH(const struct entry, member, members)
		if (!strv_contains(volume_ids, member->record->source_volume))
			return false;
	return members->len == strv_length(volume_ids);
}

static bool build_group(const GPtrArray *members, const GPtrArray *volumes, GError **error)
{
	struct capture_job jobs[GROUP_MAX_MEMBERS];
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH_AT(const struct entry, member, i, members) {
		if (!check_room(member, member->record->size_bytes, error) ||
		    !entry_begin(member, error))
			return false;
		g_ptr_array_add(paths, g_build_filename(member->work_path,
							entry_contents_name(member->record), NULL));
		jobs[i] = (struct capture_job){volumes->pdata[i], paths->pdata[i], member->record};
	}
	if (!capture_together(jobs, members->len, error))
		return false;
	ARRAY_FOR_EACH_AT(const struct entry, member, i, members)
		if (!pool_sync(paths->pdata[i], error) || !entry_commit(member, error))
			return false;
	return true;
}

GPtrArray *group_create(struct pool *pool, const char *name, char *const *volume_ids,
			GError **error)
{
	g_autofree char *id = record_id_for(name);
	g_autoptr(GPtrArray) members = group_look(pool, id, error);
	if (members && group_is_whole(members))
		return is_of_volumes(members, volume_ids)
			       ? g_steal_pointer(&members)
			       : error_set(error, ERROR_CONFLICT,
					   "a group of other volumes has this name");
	/* What an interrupted call has left is of an earlier instant. */
	if (!members || !delete_all(members, error))
		return NULL;
	g_ptr_array_set_size(members, 0);

	g_autoptr(GPtrArray) volumes = entries_new();
	STRV_FOR_EACH(volume_id, volume_ids) {
		struct entry *volume = entry_load(pool, SHELF_VOLUMES, volume_id, error);
		if (!volume)
			return NULL;
		g_autofree char *own_id = member_id(id, members->len);
		struct entry *member = entry_new(pool, SHELF_SNAPSHOTS, own_id);
		member->record = snapshot_record(name, volume);
		member->record->group = g_strdup(id);
		member->record->group_size = (int64_t)strv_length(volume_ids);
		g_ptr_array_add(volumes, volume);
		g_ptr_array_add(members, member);
	}
	if (build_group(members, volumes, error) && history_add(pool, id, error)) {
		log_info("group snapshot created", "group", id);
		return g_steal_pointer(&members);
	}
	ARRAY_FOR_EACH(const struct entry, member, members)
		entry_discard(member, NULL);
	group_delete(pool, id, NULL);
	return NULL;
}
