#include "drivers/local/image.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/units.h"
#include "drivers/local/copy/image_copy.h"
#include "drivers/local/discard.h"
#include "drivers/local/loopdev.h"
#include "os/file.h"
#include "os/log.h"

bool image_is_reserved(const struct pool *pool, const struct record *record)
{
	return record->kind != KIND_DIRECTORY && !record->thin &&
	       pool->filesystem_magic != TMPFS_MAGIC;
}

static bool is_copied_on_write(const struct pool *pool, int fd)
{
	int flags;
	return pool->filesystem_magic == BTRFS_SUPER_MAGIC &&
	       ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && !(flags & FS_NOCOW_FL);
}

int image_create(const struct pool *pool, const char *path, const struct record *record,
		 GError **error)
{
	g_autofd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool made = fd >= 0;
	/* Only an empty file takes the attribute. It excludes compression, which may be inherited.
	 */
	if (made && image_is_reserved(pool, record) && is_copied_on_write(pool, fd))
		made = ioctl(fd, FS_IOC_SETFLAGS, &(int){0}) == 0 &&
		       ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL}) == 0;
	if (made && ftruncate(fd, record->size_bytes) == 0)
		return g_steal_fd(&fd);
	room_fail(error, "create", path);
	return -1;
}

/* The holes and the shared parts within size_bytes. NULL and errno as extents_with_blocks. */
static GArray *find_unreserved(int fd, int64_t size_bytes)
{
	g_autoptr(GArray) extents = extents_with_blocks(fd);
	if (!extents)
		return NULL;

	GArray *unreserved = g_array_new(false, false, sizeof(struct extent));
	struct extent hole = {0};
	for (guint i = 0; i < extents->len && extent_at(extents, i)->start < size_bytes; i++) {
		struct extent extent = *extent_at(extents, i);
		extent.end = MIN(extent.end, size_bytes);
		hole.end = extent.start;
		if (hole.start < hole.end)
			g_array_append_val(unreserved, hole);
		if (extent.shared)
			g_array_append_val(unreserved, extent);
		hole.start = extent.end;
	}
	hole.end = size_bytes;
	if (hole.start < hole.end)
		g_array_append_val(unreserved, hole);
	return unreserved;
}

/* Where the filesystem does not say which blocks a file has, only their number is known. */
static bool reserve_blindly(struct pool *pool, int fd, int64_t size_bytes, GError **error)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_from_errno(error, "look at an image in %s", pool->path);

	g_auto(room_claim_t) claim = {pool};
	struct room need = {size_bytes - status.st_blocks * 512};
	return need.bytes <= 0 ||
	       (room_claim_raise(&claim, need, error) &&
		(TEMP_FAILURE_RETRY(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size_bytes)) == 0 ||
		 errno == EOPNOTSUPP || room_fail(error, "reserve space in", pool->path)));
}

/* All or nothing, as far as the room can be foreseen. Only xfs can unshare. */
static bool reserve(struct pool *pool, int fd, int64_t size_bytes, GError **error)
{
	g_autoptr(GArray) parts = find_unreserved(fd, size_bytes);
	if (!parts && errno == EOPNOTSUPP)
		return reserve_blindly(pool, fd, size_bytes, error);
	if (!parts)
		return error_from_errno(error, "look at an image in %s", pool->path);

	g_auto(room_claim_t) claim = {pool};
	if (!room_claim_raise(&claim, (struct room){extents_total_bytes(parts)}, error))
		return false;
	for (guint i = 0; i < parts->len; i++) {
		const struct extent *part = extent_at(parts, i);
		int mode = FALLOC_FL_KEEP_SIZE | (part->shared ? FALLOC_FL_UNSHARE_RANGE : 0);
		if (!room_allocate(&claim, fd, mode, part->start, part->end, error))
			return false;
	}
	return true;
}

bool image_fit(struct pool *pool, const char *path, const struct record *record, GError **error)
{
	struct stat status;
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_from_errno(error, "open %s", path);
	if (status.st_size < record->size_bytes && ftruncate(fd, record->size_bytes) < 0)
		return room_fail(error, "lengthen", path);
	if (!image_is_reserved(pool, record) || reserve(pool, fd, record->size_bytes, error))
		return true;

	if (status.st_size < record->size_bytes && ftruncate(fd, status.st_size) < 0)
		log_warning("an image stays longer than its volume", "path", path);
	return false;
}

/*
 * Mending
 */

/* The copy takes the image's place by one rename. No loop device may be on the image. */
static bool rewrite(const struct entry *volume, const char *image, GError **error)
{
	g_autofree char *copy = g_build_filename(volume->work_path, ENTRY_IMAGE, NULL);
	bool ok = entry_begin(volume, error) && image_copy(volume, copy, volume->record, error) &&
		  pool_sync(copy, error) &&
		  (rename(copy, image) == 0 || error_from_errno(error, "replace %s", image)) &&
		  directory_sync(volume->path, error);
	entry_discard(volume, NULL);
	return ok;
}

static bool mend(const struct entry *volume, bool may_rewrite, GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	if (!loopdev_find(image, &device, error))
		return false;
	bool attached = device.fd >= 0;
	if (attached)
		discard_turn_off(&device);
	/* An open device cannot be unstaged, and what follows may take long. */
	loopdev_clear(&device);

	struct stat status;
	g_autofd int fd = open(image, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ENOENT || error_from_errno(error, "open %s", image);
	/* One that is too short is damaged, and must go on showing as such. */
	if (status.st_size < volume->record->size_bytes)
		return true;
	if (is_copied_on_write(volume->pool, fd))
		return attached || !may_rewrite || rewrite(volume, image, error);
	return reserve(volume->pool, fd, volume->record->size_bytes, error);
}

static void mend_or_warn(const struct entry *volume, bool may_rewrite)
{
	g_autoptr(GError) error = NULL;
	if (image_is_reserved(volume->pool, volume->record) && !mend(volume, may_rewrite, &error))
		log_warning("a volume's space could not be reserved again", "volume", volume->id,
			    "error", error->message);
}

void image_mend(const struct entry *volume)
{
	mend_or_warn(volume, true);
}

void images_mend_in_place(struct pool *pool)
{
	g_auto(GStrv) ids = pool_list(pool, SHELF_VOLUMES, NULL);
	STRV_FOR_EACH(id, ids) {
		g_autoptr(entry_t) volume = entry_load(pool, SHELF_VOLUMES, id, NULL);
		if (volume && !pool->closing)
			mend_or_warn(volume, false);
	}
}

char *image_problem(const struct entry *volume)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_autofd int fd = image_is_reserved(volume->pool, volume->record)
				  ? open(image, O_RDONLY | O_CLOEXEC)
				  : -1;
	g_autoptr(GArray) parts = fd >= 0 ? find_unreserved(fd, volume->record->size_bytes) : NULL;
	if (!parts)
		return NULL;

	bool in_place = !is_copied_on_write(volume->pool, fd);
	int64_t missing_bytes = in_place ? extents_total_bytes(parts) : volume->record->size_bytes;
	if (missing_bytes == 0)
		return NULL;
	g_autofree char *missing = size_format(missing_bytes);
	bool stays = in_place && volume->pool->filesystem_magic == BTRFS_SUPER_MAGIC &&
		     extent_at(parts, 0)->shared;
	return g_strdup_printf(
		"%s of its space is not reserved, so a full disk would cause I/O "
		"errors; %s",
		missing,
		stays ? "a btrfs snapshot or another file shares the image's blocks"
		      : "it is reserved again when the volume is next staged, if the "
			"disk can spare that much");
}
