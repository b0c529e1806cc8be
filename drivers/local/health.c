#include "drivers/local/health.h"

#include <sys/statvfs.h>

#include "base/error.h"
#include "drivers/local/copy/file_tree.h"
#include "drivers/local/filesystem.h"
#include "drivers/local/image.h"
#include "drivers/local/staging.h"

char *volume_problem(const struct entry *volume)
{
	const struct record *record = volume->record;
	g_autofree char *path = entry_file(volume, entry_contents_name(record));
	struct stat status;
	if (stat(path, &status) < 0)
		return g_strdup_printf("%s: %s", path, g_strerror(errno));
	if (record->kind != KIND_DIRECTORY && status.st_size < record->size_bytes)
		return g_strdup_printf("%s is shorter than the volume", path);

	const struct filesystem *type =
		record->fs_type ? filesystem_find(record->fs_type, NULL) : NULL;
	if (type && filesystem_has_errors(type, path))
		return g_strdup("the filesystem has errors, and is checked when it is next staged");

	if (image_is_reserved(volume->pool, record))
		return image_problem(volume);
	if (room_is_gone(volume->pool))
		return g_strdup_printf("the disk that holds %s is full", volume->pool->path);
	return NULL;
}

bool filesystem_measure(const char *path, struct csi_stats *stats, GError **error)
{
	struct statvfs fs;
	if (statvfs(path, &fs) < 0)
		return error_from_errno(error, "measure %s", path);

	int64_t unit = (int64_t)fs.f_frsize;
	stats->bytes = (struct csi_usage){(int64_t)fs.f_blocks * unit,
					  (int64_t)(fs.f_blocks - fs.f_bfree) * unit,
					  (int64_t)fs.f_bavail * unit};
	stats->inodes = (struct csi_usage){(int64_t)fs.f_files, (int64_t)(fs.f_files - fs.f_ffree),
					   (int64_t)fs.f_favail};
	return true;
}

/* The host's filesystem gives the room, but what it has used is mostly not this volume's. */
static void measure_directory(const struct entry *volume, struct csi_stats *stats)
{
	g_autofree char *data = entry_file(volume, ENTRY_DATA);
	g_autoptr(GError) why = NULL;
	struct file_tree_summary summary;
	if (!file_tree_summarise(data, HEALTH_MAX_COUNTED_FILES, &summary, &why)) {
		summary = (struct file_tree_summary){0};
		stats->condition.message =
			g_strdup_printf("usage was not measured: %s", why->message);
	}
	stats->bytes.used = summary.used_bytes;
	stats->inodes.used = summary.inodes;
}

bool volume_measure(const struct entry *volume, const char *path, struct csi_stats *stats,
		    GError **error)
{
	if (!volume_is_at(volume, path))
		return error_set(error, ERROR_NOT_FOUND, "the volume is not mounted on %s", path);

	if (volume->record->kind == KIND_BLOCK)
		stats->bytes.total = volume->record->size_bytes;
	else if (!filesystem_measure(path, stats, error))
		return false;

	char *problem = volume_problem(volume);
	if (volume->record->kind == KIND_DIRECTORY)
		measure_directory(volume, stats);
	if (problem) {
		g_free(stats->condition.message);
		stats->condition = (struct csi_condition){.abnormal = true, .message = problem};
	}
	stats->condition.known = true;
	return true;
}
