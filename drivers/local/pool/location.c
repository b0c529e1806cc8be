#include "drivers/local/pool/location.h"

#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"

#define NOTE_MAX_BYTES (16 * 1024)

char *location_path(const char *note_directory, const char *data_directory)
{
	g_autofree char *absolute = g_canonicalize_filename(data_directory, NULL);
	g_autofree char *hash = text_sha256(absolute);
	return g_strdup_printf("%s/pool-%.16s.json", note_directory, hash);
}

static char *read_id(const char *data_directory)
{
	g_autofree char *path = g_build_filename(data_directory, "id", NULL);
	char *id = file_read(path, NOTE_MAX_BYTES, NULL, NULL);
	return id ? g_strchomp(id) : NULL;
}

static bool has_entries(const char *data_directory)
{
	for (enum shelf shelf = SHELF_VOLUMES; shelf <= SHELF_SNAPSHOTS; shelf++) {
		g_autofree char *path =
			g_strdup_printf("%s/%ss", data_directory, shelf_noun(shelf));
		g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
		if (directory && g_dir_read_name(directory))
			return true;
	}
	return false;
}

static bool is_mounted(const char *path)
{
	struct mountpoint found;
	return mountpoint_look(path, &found, NULL) && found.mounted;
}

bool location_check(const char *note_path, const char *data_directory, GError **error)
{
	if (access(note_path, F_OK) < 0 && errno == ENOENT)
		return true;
	size_t size_bytes;
	g_autofree char *text = file_read(note_path, NOTE_MAX_BYTES, &size_bytes, error);
	json_auto_t *note = text ? json_parse(text, size_bytes, error) : NULL;
	if (!note)
		return error_prefix(error, "repair or remove %s", note_path);

	/* Even if the pool seems to be there: that may be the old copy, from before it was moved.
	 */
	const char *mount_point = json_get_string(note, "mountPoint");
	if (mount_point && !is_mounted(mount_point))
		return error_set(
			error, ERROR_BUSY,
			"the volumes are on a disk that is not mounted on %s; mount it, or "
			"if it is gone for good remove %s",
			mount_point, note_path);

	/* Entries with no ID are a pool's that was moved without it. */
	g_autofree char *id = read_id(data_directory);
	if (!json_is_true(json_object_get(note, "hasEntries")) ||
	    (id ? text_equal(id, json_get_string(note, "id")) : has_entries(data_directory)))
		return true;
	return error_set(
		error, ERROR_BUSY,
		"%s does not hold the volumes that it held before; mount their disk or move "
		"them back, or if they are gone for good remove %s",
		data_directory, note_path);
}

/* NULL if the note is on the same mount, and so comes and goes with the pool. */
static char *find_mount_point(const struct pool *pool)
{
	g_autofree char *path = g_strdup(pool->path);
	while (!g_str_equal(path, "/") && !is_mounted(path)) {
		g_autofree char *below = path;
		path = g_path_get_dirname(below);
	}
	return g_str_equal(path, "/") || path_is_within(pool->note_path, path)
		       ? NULL
		       : g_steal_pointer(&path);
}

static bool update(const struct pool *pool, GError **error)
{
	g_autofree char *id = read_id(pool->path);
	if (!id) {
		id = g_uuid_string_random();
		g_autofree char *path = g_build_filename(pool->path, "id", NULL);
		if (!file_write(path, id, 0600, FILE_DURABLE, error))
			return false;
	}

	g_autofree char *mount_point = find_mount_point(pool);
	json_auto_t *note = json_pack("{s:o, s:o, s:o*, s:b}", "path", json_text(pool->path), "id",
				      json_text(id), "mountPoint", json_text(mount_point),
				      "hasEntries", has_entries(pool->path));
	g_autofree char *text = json_print(note);
	g_autofree char *old = file_read(pool->note_path, NOTE_MAX_BYTES, NULL, NULL);
	return text_equal(old, text) ||
	       file_write(pool->note_path, text, 0600, FILE_DURABLE, error);
}

void location_update(struct pool *pool)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->file_lock);
	g_autoptr(GError) error = NULL;
	if (pool_is_in_place(pool) && !update(pool, &error))
		log_warning("cannot note where the volumes are", "error", error->message);
}
