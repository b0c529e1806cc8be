#include "drivers/local/provision.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "drivers/local/bind.h"
#include "drivers/local/copy.h"
#include "drivers/local/filesystem.h"
#include "drivers/local/freeze.h"

static const char *contents_name(const struct record *record)
{
	return record->kind == KIND_DIRECTORY ? ENTRY_DATA : ENTRY_IMAGE;
}

static bool check_room(const struct entry *volume, int64_t more_bytes, GError **error)
{
	int64_t available_bytes;
	if (volume->record->thin)
		return true;
	if (!pool_free_space(volume->pool, &available_bytes, error))
		return false;
	if (more_bytes <= available_bytes)
		return true;

	g_autofree char *needed = size_format(more_bytes);
	g_autofree char *available = size_format(available_bytes);
	return error_set(error, ERROR_TOO_LARGE,
			 "no space left: the volume needs %s, and %s has %s free; a volume made "
			 "with the parameter provisioning=thin takes space only as it fills",
			 needed, volume->pool->path, available);
}

/* A filesystem whose image cannot get a block fails with I/O errors, where its users are prepared
 * only for ENOSPC. But on a tmpfs reserving would take the host's memory. */
static bool reserve(int fd, int64_t size_bytes)
{
	struct statfs host;
	return (fstatfs(fd, &host) == 0 && host.f_type == TMPFS_MAGIC) ||
	       TEMP_FAILURE_RETRY(fallocate(fd, 0, 0, size_bytes)) == 0 || errno == EOPNOTSUPP;
}

/* Creates or grows an image. After a failure it has its former length. */
static bool size_image(const char *path, int flags, int64_t size_bytes, bool thin, GError **error)
{
	struct stat status;
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_from_errno(error, "open %s", path);
	if (ftruncate(fd, MAX(size_bytes, status.st_size)) == 0 &&
	    (thin || reserve(fd, size_bytes)))
		return true;

	int number = errno;
	if (ftruncate(fd, status.st_size) < 0)
		log_warning("an image stays longer than its volume", "path", path);
	return error_set(error,
			 number == ENOSPC || number == EFBIG || number == EDQUOT ? ERROR_TOO_LARGE
										 : ERROR_FAILED,
			 "make room for the image: %s", g_strerror(number));
}

static bool make_directory(const char *path, GError **error)
{
	return (mkdir(path, 0700) == 0 && chmod(path, 0755) == 0) ||
	       error_from_errno(error, "create %s", path);
}

/* This is the only place that formats, and O_EXCL shows that it formats nothing but a new file. */
static bool make_image(const struct record *record, const char *path, GError **error)
{
	if (!size_image(path, O_CREAT | O_EXCL, record->size_bytes, true, error))
		return false;
	if (record->kind == KIND_BLOCK)
		return true;
	const struct filesystem *type = filesystem_find(record->fs_type, error);
	return type && filesystem_format(type, path, error);
}

static bool copy_block_volume(const struct entry *volume, const char *to, GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	if (!loopdev_find(image, &device, error))
		return false;
	if (device.fd >= 0 && fsync(device.fd) < 0)
		return error_from_errno(error, "flush %s", device.path);
	return copy_live(image, to, &volume->pool->closing, error);
}

static bool copy_contents(const struct entry *source, const char *to, GError **error)
{
	g_autofree char *from = entry_file(source, contents_name(source->record));
	if (source->shelf == SHELF_SNAPSHOTS)
		return copy_still(from, to, &source->pool->closing, error);
	if (source->record->kind == KIND_FILESYSTEM)
		return freeze_and_copy(source, to, error);
	if (source->record->kind == KIND_BLOCK)
		return copy_block_volume(source, to, error);
	return copy_live(from, to, &source->pool->closing, error);
}

static bool fill(const struct entry *entry, const struct entry *source, GError **error)
{
	const struct record *record = entry->record;
	g_autofree char *path = g_build_filename(entry->work_path, contents_name(record), NULL);
	if (record->kind == KIND_DIRECTORY)
		return source ? copy_contents(source, path, error) && copy_sync(path, error)
			      : make_directory(path, error);

	/* Space is reserved last, because mkfs discards the whole image. */
	return (source ? copy_contents(source, path, error) : make_image(record, path, error)) &&
	       size_image(path, 0, record->size_bytes, record->thin, error) &&
	       copy_sync(path, error);
}

static bool build(struct entry *entry, const struct entry *source, GError **error)
{
	entry->record->created_wall_ms = clock_wall_ms();
	if (entry_begin(entry, error) && fill(entry, source, error) && entry_commit(entry, error))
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
	    (record->kind != KIND_DIRECTORY && !check_room(volume, record->size_bytes, error)) ||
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

	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	if (record->kind != KIND_DIRECTORY &&
	    (!check_room(volume, size_bytes - record->size_bytes, error) ||
	     !size_image(image, 0, size_bytes, record->thin, error) || !copy_sync(image, error)))
		return false;
	record->size_bytes = size_bytes;
	return entry_save(volume, error);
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
