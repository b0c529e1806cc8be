#include "drivers/local/pool/pool.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "drivers/local/copy/file_tree.h"
#include "drivers/local/host_path.h"
#include "drivers/local/pool/history.h"
#include "drivers/local/pool/location.h"
#include "os/backoff.h"
#include "os/file.h"
#include "os/log.h"
#include "os/spare.h"

#define RECORD_FILE "record.json"
#define RECORD_MAX_BYTES (64 * 1024)
/* No legal name starts with a dash. */
#define IMPOSSIBLE_ID "-"

static const char *const shelf_nouns[] = {"volume", "snapshot"};

const char *shelf_noun(enum shelf shelf)
{
	return shelf_nouns[shelf];
}

/* Even a rename may need a block, and on a full disk a deletion is the way out. */
static bool move(const char *from, const char *to)
{
	while (rename(from, to) < 0)
		if (!spare_allows_retry(to))
			return false;
	return true;
}

static char *shelf_path(const struct pool *pool, enum shelf shelf)
{
	return g_strdup_printf("%s/%ss", pool->path, shelf_nouns[shelf]);
}

static bool pool_lock(struct pool *pool, GError **error)
{
	pool->lock_fd = open(pool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs disk;
	if (pool->lock_fd < 0 || fstatfs(pool->lock_fd, &disk) < 0)
		return error_from_errno(error, "open %s", pool->path);
	pool->filesystem_magic = disk.f_type;

	struct backoff backoff = {POOL_LOCK_WAIT_MS};
	while (flock(pool->lock_fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return error_from_errno(error, "lock %s", pool->path);
		if (!backoff_wait(&backoff))
			return error_set(error, ERROR_BUSY, "another driver is using %s",
					 pool->path);
	}
	return true;
}

static bool make_folders(const struct pool *pool, GError **error)
{
	static const char *const folders[] = {"volumes", "snapshots", "work",
					      "trash",   "frozen",    NULL};
	STRV_FOR_EACH(folder, folders) {
		g_autofree char *path = g_build_filename(pool->path, folder, NULL);
		if (!directory_make(path, 0700, error))
			return false;
	}
	return true;
}

/* Removing them may take long, and new work must not be taken for them meanwhile. */
static bool set_leftovers_aside(const struct pool *pool, GError **error)
{
	g_autofree char *work = g_build_filename(pool->path, "work", NULL);
	g_auto(GStrv) names = directory_list(work, error);
	STRV_FOR_EACH(name, names) {
		g_autofree char *unique = g_uuid_string_random();
		g_autofree char *from = g_build_filename(work, name, NULL);
		g_autofree char *to = g_strdup_printf("%s/trash/%s~%s", pool->path, name, unique);
		if (!move(from, to))
			return error_from_errno(error, "move %s to the trash", from);
	}
	return names;
}

static bool take_over(struct pool *pool, GError **error)
{
	if (!pool_lock(pool, error) || !make_folders(pool, error))
		return false;

	/* A full disk must not keep the driver from starting, since only it can make room. */
	g_autoptr(GError) why = NULL;
	if (!history_catch_up(pool, &why))
		log_warning("the pool's history is incomplete", "error", why->message);
	location_update(pool);
	g_autofree char *spare = g_build_filename(pool->path, SPARE_DIRECTORY, NULL);
	pool->keeps_spare_room = access(spare, F_OK) == 0 || !spare_is_above(spare);
	pool_take_spare_room(pool);
	return set_leftovers_aside(pool, error);
}

struct pool *pool_open(const char *path, const char *note_directory, GError **error)
{
	g_autofree char *note_path = location_path(note_directory, path);
	if (!location_check(note_path, path, error) || !directory_make(path, 0700, error))
		return NULL;
	char real[PATH_MAX];
	if (!realpath(path, real))
		return error_from_errno(error, "open %s", path);

	struct pool *pool = g_new0(struct pool, 1);
	pool->path = g_strdup(real);
	pool->note_path = g_steal_pointer(&note_path);
	g_mutex_init(&pool->room_lock);
	g_mutex_init(&pool->file_lock);
	g_mutex_init(&pool->trash_lock);
	if (!take_over(pool, error))
		g_clear_pointer(&pool, pool_free);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	fd_clear(&pool->lock_fd);
	g_mutex_clear(&pool->room_lock);
	g_mutex_clear(&pool->file_lock);
	g_mutex_clear(&pool->trash_lock);
	g_free(pool->note_path);
	g_free(pool->path);
	g_free(pool);
}

bool pool_is_in_place(const struct pool *pool)
{
	struct stat opened, now;
	return fstat(pool->lock_fd, &opened) == 0 && stat(pool->path, &now) == 0 &&
	       opened.st_dev == now.st_dev && opened.st_ino == now.st_ino;
}

bool pool_may_go_on(const struct pool *pool, GError **error)
{
	return !pool->closing || error_set(error, ERROR_UNAVAILABLE, "the driver is stopping");
}

void pool_take_spare_room(const struct pool *pool)
{
	if (pool->keeps_spare_room)
		spare_take(pool->path);
}

bool pool_sync(const char *path, GError **error)
{
	struct stat status;
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool ok = fd >= 0 && fstat(fd, &status) == 0 &&
		  (S_ISDIR(status.st_mode) ? syncfs(fd) : fsync(fd)) == 0;
	return ok || error_from_errno(error, "sync %s", path);
}

static bool remove_trash(struct pool *pool, const char *prefix, GError **error)
{
	g_autofree char *trash = g_build_filename(pool->path, "trash", NULL);
	g_auto(GStrv) names = directory_list(trash, error);
	bool ok = names;
	STRV_FOR_EACH(name, names) {
		if (!g_str_has_prefix(name, prefix))
			continue;
		g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->trash_lock);
		g_autofree char *path = g_build_filename(trash, name, NULL);
		ok = file_tree_remove(path, ok ? error : NULL) && ok;
	}
	return ok;
}

bool pool_empty_trash(struct pool *pool, GError **error)
{
	return remove_trash(pool, "", error);
}

char **pool_list(const struct pool *pool, enum shelf shelf, GError **error)
{
	g_autofree char *path = shelf_path(pool, shelf);
	return directory_list(path, error);
}

struct entry *entry_new(struct pool *pool, enum shelf shelf, const char *id)
{
	const char *name = name_check("ID", id, NULL) ? id : IMPOSSIBLE_ID;
	g_autofree char *folder = shelf_path(pool, shelf);
	struct entry *entry = g_new(struct entry, 1);
	*entry = (struct entry){
		.pool = pool,
		.shelf = shelf,
		.id = g_strdup(name),
		.path = g_build_filename(folder, name, NULL),
		.work_path = g_strdup_printf("%s/work/%s-%s", pool->path, shelf_nouns[shelf], name),
	};
	return entry;
}

void entry_free(struct entry *entry)
{
	if (!entry)
		return;
	record_free(entry->record);
	g_free(entry->id);
	g_free(entry->path);
	g_free(entry->work_path);
	g_free(entry);
}

char *entry_file(const struct entry *entry, const char *name)
{
	return g_build_filename(entry->path, name, NULL);
}

const char *entry_contents_name(const struct record *record)
{
	return record->kind == KIND_DIRECTORY ? ENTRY_DATA : ENTRY_IMAGE;
}

static struct record *read_record(const char *path, GError **error)
{
	size_t size_bytes;
	g_autofree char *text = file_read(path, RECORD_MAX_BYTES, &size_bytes, error);
	json_auto_t *json = text ? json_parse(text, size_bytes, error) : NULL;
	if (!json)
		return NULL;
	if (json_integer_value(json_object_get(json, "version")) > RECORD_VERSION)
		return error_set(error, ERROR_CORRUPT, "a newer release wrote it");
	return schema_decode(&record_schema, json, error);
}

struct entry *entry_look(struct pool *pool, enum shelf shelf, const char *id, GError **error)
{
	g_autoptr(entry_t) entry = entry_new(pool, shelf, id);
	g_autofree char *path = entry_file(entry, RECORD_FILE);
	g_autoptr(GError) why = NULL;
	entry->record = read_record(path, &why);
	if (!entry->record && (access(entry->path, F_OK) == 0 || errno != ENOENT))
		return error_set(error, ERROR_CORRUPT, "cannot use %s: %s", path, why->message);
	return g_steal_pointer(&entry);
}

struct entry *entry_load(struct pool *pool, enum shelf shelf, const char *id, GError **error)
{
	if (host_path_of(id))
		return error_set(error, ERROR_INVALID,
				 "the volume is a path of the host, which can only be mounted");
	g_autoptr(entry_t) entry = entry_look(pool, shelf, id, error);
	if (entry && !entry->record)
		return error_set(error, ERROR_NOT_FOUND, "there is no %s \"%s\" in %s",
				 shelf_nouns[shelf], id, pool->path);
	return g_steal_pointer(&entry);
}

static bool write_record(const struct record *record, const char *directory, GError **error)
{
	json_auto_t *json = schema_encode(&record_schema, record);
	g_autofree char *text = json_print(json);
	g_autofree char *line = g_strconcat(text, "\n", NULL);
	g_autofree char *path = g_build_filename(directory, RECORD_FILE, NULL);
	return file_write(path, line, 0600, FILE_DURABLE, error);
}

bool entry_save(const struct entry *entry, GError **error)
{
	return write_record(entry->record, entry->path, error);
}

bool entry_discard(const struct entry *entry, GError **error)
{
	return file_tree_remove(entry->work_path, error);
}

bool entry_begin(const struct entry *entry, GError **error)
{
	return entry_discard(entry, error) && directory_make(entry->work_path, 0700, error);
}

bool entry_commit(const struct entry *entry, GError **error)
{
	if (!write_record(entry->record, entry->work_path, error) ||
	    !history_add(entry->pool, entry->id, error))
		return false;
	if (!move(entry->work_path, entry->path))
		return error_from_errno(error, "create %s", entry->path);

	location_update(entry->pool);
	g_autofree char *shelf = shelf_path(entry->pool, entry->shelf);
	return directory_sync(shelf, error);
}

static bool destroy(const struct entry *entry, GError **error)
{
	/* What a deletion left when the driver died is still this entry's data. */
	g_autofree char *prefix = g_strdup_printf("%s-%s~", shelf_nouns[entry->shelf], entry->id);
	if (!entry_discard(entry, error) || !remove_trash(entry->pool, prefix, error))
		return false;
	if (!move(entry->path, entry->work_path))
		return errno == ENOENT || error_from_errno(error, "delete %s", entry->path);

	/* Or a power cut could bring back a volume with half of its files. */
	g_autofree char *shelf = shelf_path(entry->pool, entry->shelf);
	return directory_sync(shelf, error) && entry_discard(entry, error);
}

bool entry_delete(const struct entry *entry, GError **error)
{
	bool missing = access(entry->path, F_OK) < 0;
	g_autoptr(GError) why = NULL;
	bool destroyed = destroy(entry, &why);
	/* btrfs has the room back only after its next commit. */
	if (destroyed && entry->pool->filesystem_magic == BTRFS_SUPER_MAGIC)
		syncfs(entry->pool->lock_fd);
	location_update(entry->pool);
	if (!destroyed)
		return error_set(error, ERROR_FAILED, "%s", why->message);
	return !missing || history_check_gone(entry, error);
}
