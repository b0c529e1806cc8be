#include "drivers/local/freeze.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/each.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "drivers/local/copy.h"
#include "drivers/local/filesystem.h"

static char *note_path(const struct pool *pool, const char *id)
{
	return g_build_filename(pool->path, "frozen", id, NULL);
}

/* Leaves *opened as it is if the filesystem is mounted nowhere. */
static bool open_if_mounted(const struct entry *volume, struct opened_filesystem *opened,
			    GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	const struct filesystem *type = filesystem_find(volume->record->fs_type, error);
	if (!type || !loopdev_find(image, &device, error))
		return false;
	return device.fd < 0 || !loopdev_is_claimed(&device) ||
	       filesystem_open(type, &device, NULL, opened, error);
}

static bool thaw(const struct entry *volume, int root_fd, GError **error)
{
	/* EINVAL: it is not frozen. */
	if (root_fd >= 0 && ioctl(root_fd, FITHAW, 0) < 0 && errno != EINVAL)
		return error_from_errno(error, "thaw volume %s", volume->id);
	g_autofree char *note = note_path(volume->pool, volume->id);
	return file_remove(note, error);
}

static bool freeze(const struct entry *volume, int root_fd, GError **error)
{
	g_autofree char *note = note_path(volume->pool, volume->id);
	if (!file_write(note, "", 0600, FILE_VOLATILE, error))
		return false;
	if (ioctl(root_fd, FIFREEZE, 0) == 0)
		return true;

	if (errno == EBUSY)
		error_set(error, ERROR_BUSY, "someone else has frozen the volume's filesystem");
	else
		error_from_errno(error, "freeze volume %s", volume->id);
	file_remove(note, NULL);
	return false;
}

bool freeze_and_copy(const struct entry *volume, const char *to, GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(opened_filesystem_t) opened = OPENED_FILESYSTEM_NONE;
	if (!open_if_mounted(volume, &opened, error))
		return false;
	if (opened.root_fd < 0)
		return copy_still(image, to, &volume->pool->closing, error);

	if (!freeze(volume, opened.root_fd, error))
		return false;
	bool copied = copy_still(image, to, &volume->pool->closing, error);
	return thaw(volume, opened.root_fd, copied ? error : NULL) && copied;
}

static bool recover(struct pool *pool, const char *id, GError **error)
{
	g_autoptr(entry_t) volume = entry_look(pool, SHELF_VOLUMES, id, error);
	g_auto(opened_filesystem_t) opened = OPENED_FILESYSTEM_NONE;
	return volume && (!volume->record || open_if_mounted(volume, &opened, error)) &&
	       thaw(volume, opened.root_fd, error);
}

void freeze_recover(struct pool *pool)
{
	g_autofree char *folder = note_path(pool, NULL);
	g_auto(GStrv) ids = directory_list(folder, NULL);
	STRV_FOR_EACH(id, ids) {
		g_autoptr(GError) error = NULL;
		if (!recover(pool, id, &error))
			log_error("a volume may still be frozen; try fsfreeze -u", "volume", id,
				  "error", error->message);
	}
}
