#include "drivers/local/staging.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "drivers/local/bind.h"
#include "drivers/local/filesystem.h"
#include "drivers/local/image.h"
#include "drivers/local/pool/provision.h"
#include "os/file.h"
#include "os/log.h"
#include "os/mountpoint.h"
#include "os/spare.h"
#include "os/syscalls.h"

static bool find_device(const struct entry *volume, struct loopdev *device, GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	return loopdev_find(image, device, error);
}

static bool find_staged_device(const struct entry *volume, struct loopdev *device, GError **error)
{
	return find_device(volume, device, error) &&
	       (device->fd >= 0 || error_set(error, ERROR_BUSY, "the volume is not staged"));
}

/* A read-only bind of a device node does not stop writes to the device. So readers get a view: a
 * read-only loop device on top of the volume's own, which they share until it is unstaged. */
static bool find_view(const struct loopdev *device, struct loopdev *view, GError **error)
{
	return loopdev_find(device->path, view, error);
}

static bool is_same_file(const struct stat *status, const char *path)
{
	struct stat other;
	return stat(path, &other) == 0 && other.st_dev == status->st_dev &&
	       other.st_ino == status->st_ino;
}

bool volume_is_at(const struct entry *volume, const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return false;
	if (volume->record->kind == KIND_DIRECTORY) {
		g_autofree char *data = entry_file(volume, ENTRY_DATA);
		return is_same_file(&status, data);
	}

	g_auto(loopdev_t) device = LOOPDEV_NONE;
	g_auto(loopdev_t) view = LOOPDEV_NONE;
	if (!find_staged_device(volume, &device, NULL))
		return false;
	if (volume->record->kind == KIND_FILESYSTEM)
		return status.st_dev == device.number;
	return status.st_rdev == device.number ||
	       (find_view(&device, &view, NULL) && view.fd >= 0 && status.st_rdev == view.number);
}

static bool grow_filesystem(struct entry *volume, const struct loopdev *device, GError **error)
{
	struct record *record = volume->record;
	if (record->filesystem_bytes >= record->size_bytes)
		return true;

	const struct filesystem *type = filesystem_find(record->fs_type, error);
	if (!type || !filesystem_grow(type, device, record->size_bytes, error))
		return false;
	record->filesystem_bytes = record->size_bytes;
	return entry_save(volume, error);
}

bool volume_grow_in_place(struct entry *volume, GError **error)
{
	if (volume->record->kind == KIND_DIRECTORY)
		return true;

	g_auto(loopdev_t) device = LOOPDEV_NONE;
	g_auto(loopdev_t) view = LOOPDEV_NONE;
	if (!find_staged_device(volume, &device, error) || !loopdev_refresh_size(&device, error))
		return false;
	if (volume->record->kind == KIND_FILESYSTEM)
		return grow_filesystem(volume, &device, error);
	return find_view(&device, &view, error) &&
	       (view.fd < 0 || loopdev_refresh_size(&view, error));
}

/* The driver's umask is 022, so the directory never exists with another mode. */
static bool make_data_directory(int root_fd, GError **error)
{
	return mkdirat(root_fd, ENTRY_DATA, 0755) == 0 || errno == EEXIST ||
	       error_from_errno(error, "create the volume's top directory");
}

static bool mount_filesystem(struct entry *volume, const struct loopdev *device,
			     const struct use *use, const char *staging_path, GError **error)
{
	const struct filesystem *type = filesystem_find(volume->record->fs_type, error);
	if (!type || !filesystem_repair(type, device, error))
		return false;

	/* A volume that cannot grow just now is still worth having. NodeExpandVolume tries again,
	 * and reports what is wrong. */
	g_autoptr(GError) why = NULL;
	if (!grow_filesystem(volume, device, &why))
		log_warning("a filesystem could not be grown", "volume", volume->id, "error",
			    why->message);

	g_auto(options_t) options;
	options_parse(use->mount_flags, &options);
	g_auto(opened_filesystem_t) opened = OPENED_FILESYSTEM_NONE;
	return filesystem_open(type, device, options.filesystem, &opened, error) &&
	       make_data_directory(opened.root_fd, error) &&
	       directory_make(staging_path, 0750, error) &&
	       bind_attach(opened.mount_fd, staging_path, error);
}

static bool attach(const struct entry *volume, enum loopdev_mode mode, struct loopdev *device,
		   GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	return loopdev_get(image, mode, image_is_reserved(volume->pool, volume->record), device,
			   error);
}

bool volume_stage(struct entry *volume, const struct use *use, const char *staging_path,
		  GError **error)
{
	if (!volume_check_use(volume->record, use, error))
		return false;
	if (volume->record->kind == KIND_DIRECTORY)
		return true;

	image_mend(volume);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	if (volume->record->kind == KIND_BLOCK)
		return attach(volume, LOOPDEV_LASTING, &device, error);

	struct mountpoint found;
	if (!mountpoint_look(staging_path, &found, error))
		return false;
	if (found.mounted)
		return volume_is_at(volume, staging_path) ||
		       error_set(error, ERROR_CONFLICT, "something else is mounted on %s",
				 staging_path);
	if (!attach(volume, LOOPDEV_WHILE_USED, &device, error))
		return false;
	if (mount_filesystem(volume, &device, use, staging_path, error))
		return true;
	loopdev_let_go(&device);
	return false;
}

/* A bind of a device's node does not hold the device, and would show the next volume that gets its
 * number. */
static bool release_view(const struct loopdev *device, GError **error)
{
	g_auto(loopdev_t) view = LOOPDEV_NONE;
	if (!bind_check_unused(device->path, error) || !find_view(device, &view, error))
		return false;
	if (view.fd < 0)
		return true;
	loopdev_clear(&view);
	return bind_check_unused(view.path, error) && loopdev_release(device->path, error);
}

bool volume_unstage(const struct entry *volume, const char *staging_path, GError **error)
{
	/* Before the unmount, which may detach it. */
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	if (!find_device(volume, &device, error) || !bind_remove(staging_path, error))
		return false;
	if (device.fd < 0)
		return true;

	bool may_be_block = !volume->record || volume->record->kind == KIND_BLOCK;
	if (may_be_block && !release_view(&device, error))
		return false;
	loopdev_clear(&device);
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	if (!loopdev_release(image, error))
		return false;
	loopdev_let_go(&device);
	return true;
}

static char *device_to_publish(const struct entry *volume, bool read_only, GError **error)
{
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	g_auto(loopdev_t) view = LOOPDEV_NONE;
	if (!find_staged_device(volume, &device, error) ||
	    (read_only &&
	     !loopdev_get(device.path, LOOPDEV_LASTING_READ_ONLY, false, &view, error)))
		return NULL;
	return g_strdup(read_only ? view.path : device.path);
}

static char *source_to_publish(const struct entry *volume, bool read_only, const char *staging_path,
			       GError **error)
{
	if (volume->record->kind == KIND_DIRECTORY)
		return entry_file(volume, ENTRY_DATA);
	if (volume->record->kind == KIND_BLOCK)
		return device_to_publish(volume, read_only, error);
	if (!volume_is_at(volume, staging_path))
		return error_set(error, ERROR_BUSY, "the volume is not staged on %s", staging_path);
	return g_build_filename(staging_path, ENTRY_DATA, NULL);
}

bool target_check(const char *source, const char *target_path, bool read_only, GError **error)
{
	struct stat status;
	struct statvfs target, origin;
	if (lstat(target_path, &status) < 0 || statvfs(target_path, &target) < 0 ||
	    statvfs(source, &origin) < 0)
		return error_from_errno(error, "compare %s with %s", target_path, source);

	bool expected = read_only || (origin.f_flag & ST_RDONLY);
	if (!is_same_file(&status, source) || expected != !!(target.f_flag & ST_RDONLY))
		return error_set(error, ERROR_CONFLICT,
				 "%s already has another volume, or this one with other access",
				 target_path);
	return true;
}

/* The note only says where to look: the kernel says whether that user is still there. A full disk
 * must not keep a volume from being mounted, so writing the note may fail. */
static bool become_sole_user(const struct entry *volume, const char *target_path, GError **error)
{
	g_autofree char *note = entry_file(volume, "sole-target");
	g_autofree char *other = file_read(note, PATH_MAX, NULL, NULL);
	if (other && volume_is_at(volume, other))
		return error_set(error, ERROR_BUSY,
				 "the volume admits one user, and is published on %s", other);
	file_write(note, target_path, 0600, FILE_VOLATILE, NULL);
	return true;
}

bool target_make(const char *path, bool is_file, GError **error)
{
	while ((is_file ? mknod(path, S_IFREG | 0600, 0) : mkdir(path, 0750)) < 0 &&
	       errno != EEXIST)
		if (!spare_allows_retry(path))
			return error_from_errno(error, "create %s", path);
	return true;
}

bool volume_publish(const struct entry *volume, const struct use *use, const char *staging_path,
		    const char *target_path, GError **error)
{
	g_auto(options_t) options;
	options_parse(use->mount_flags, &options);
	options.set |= use->read_only ? MOUNT_ATTR_RDONLY : 0;
	bool read_only = options.set & MOUNT_ATTR_RDONLY;

	struct mountpoint found;
	if (!record_allows(volume->record, use, error) ||
	    !mountpoint_look(target_path, &found, error))
		return false;
	g_autofree char *source = source_to_publish(volume, read_only, staging_path, error);
	if (!source)
		return false;
	if (found.mounted)
		return target_check(source, target_path, read_only, error);
	if (use->exclusive && !become_sole_user(volume, target_path, error))
		return false;

	if (target_make(target_path, use->block, error) &&
	    bind_make(source, target_path, &options, error))
		return true;
	if (!found.exists)
		file_remove(target_path, NULL);
	return false;
}

bool volume_unpublish(const char *target_path, GError **error)
{
	if (!bind_remove(target_path, error))
		return false;

	/* We make only empty files and directories, so anything else is somebody's data. */
	struct stat status;
	if (lstat(target_path, &status) == 0 && !S_ISDIR(status.st_mode) &&
	    (!S_ISREG(status.st_mode) || status.st_size > 0))
		return error_set(error, ERROR_BUSY, "%s is not a target that this driver made",
				 target_path);
	return file_remove(target_path, error);
}
