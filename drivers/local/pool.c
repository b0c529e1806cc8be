#include "drivers/local/pool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/each.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/name.h"
#include "base/patience.h"
#include "base/text.h"
#include "drivers/local/file_tree.h"

#define RECORD_FILE "record.json"
#define RECORD_MAX_BYTES (64 * 1024)
/* No legal name starts with a dash. */
#define IMPOSSIBLE_ID "-"

static const char *const shelf_nouns[] = {"volume", "snapshot"};

static char *shelf_path(const struct pool *pool, enum shelf shelf)
{
	return g_strdup_printf("%s/%ss", pool->path, shelf_nouns[shelf]);
}

static bool pool_lock(struct pool *pool, GError **error)
{
	pool->lock_fd = open(pool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (pool->lock_fd < 0)
		return error_from_errno(error, "open %s", pool->path);

	struct patience patience = {POOL_LOCK_WAIT_MS};
	while (flock(pool->lock_fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return error_from_errno(error, "lock %s", pool->path);
		if (!patience_wait(&patience))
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
		g_autofree char *to = g_build_filename(pool->path, "trash", unique, NULL);
		if (rename(from, to) < 0)
			return error_from_errno(error, "move %s to the trash", from);
	}
	return names;
}

struct pool *pool_open(const char *path, GError **error)
{
	if (!directory_make(path, 0700, error))
		return NULL;
	char real[PATH_MAX];
	if (!realpath(path, real))
		return error_from_errno(error, "open %s", path);

	struct pool *pool = g_new0(struct pool, 1);
	pool->path = g_strdup(real);
	if (!pool_lock(pool, error) || !make_folders(pool, error) ||
	    !set_leftovers_aside(pool, error))
		g_clear_pointer(&pool, pool_free);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	fd_clear(&pool->lock_fd);
	g_free(pool->path);
	g_free(pool);
}

bool pool_has_trash(const struct pool *pool)
{
	g_autofree char *trash = g_build_filename(pool->path, "trash", NULL);
	g_auto(GStrv) names = directory_list(trash, NULL);
	return strv_length(names) > 0;
}

bool pool_empty_trash(struct pool *pool, GError **error)
{
	g_autofree char *trash = g_build_filename(pool->path, "trash", NULL);
	g_auto(GStrv) names = directory_list(trash, error);
	bool ok = names;
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(trash, name, NULL);
		ok = file_tree_remove(path, ok ? error : NULL) && ok;
	}
	return ok;
}

char **pool_list(const struct pool *pool, enum shelf shelf, GError **error)
{
	g_autofree char *path = shelf_path(pool, shelf);
	return directory_list(path, error);
}

bool pool_free_space(const struct pool *pool, int64_t *available_bytes, GError **error)
{
	struct statvfs space;
	if (fstatvfs(pool->lock_fd, &space) < 0)
		return error_from_errno(error, "measure the free space in %s", pool->path);
	*available_bytes = (int64_t)(space.f_bavail * space.f_frsize);
	return true;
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
	if (!write_record(entry->record, entry->work_path, error))
		return false;
	if (rename(entry->work_path, entry->path) < 0)
		return error_from_errno(error, "create %s", entry->path);

	g_autofree char *shelf = shelf_path(entry->pool, entry->shelf);
	return directory_sync(shelf, error);
}

bool entry_delete(const struct entry *entry, GError **error)
{
	if (!entry_discard(entry, error))
		return false;
	if (rename(entry->path, entry->work_path) < 0)
		return errno == ENOENT || error_from_errno(error, "delete %s", entry->path);

	/* Or a power cut could bring back a volume with half of its files. */
	g_autofree char *shelf = shelf_path(entry->pool, entry->shelf);
	return directory_sync(shelf, error) && entry_discard(entry, error);
}
