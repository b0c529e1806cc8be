#include "drivers/local/copy/image_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "drivers/local/copy/data.h"
#include "drivers/local/image.h"
#include "os/file.h"

#define GENTLE_STEP_BYTES (4 << 20)

struct image_copier {
	struct room_claim claim;
	const char *path;
	const struct record *record;
	int from_fd;
	int to_fd;
	int64_t source_bytes;
	GArray *data;
	bool reserved;
	bool shares;
	int64_t unsent_bytes; /* written, and not yet on their way to the disk */
	int64_t sent_until;   /* the offset at which the last such were sent */
};

/* Past the cache, as the loop device writes: a page that is cached during one of its writes could
 * keep the old bytes. Where that cannot be had, the device uses the cache too. */
static int open_source(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
	return fd < 0 && errno == EINVAL ? open(path, O_RDONLY | O_CLOEXEC) : fd;
}

static bool prepare(struct image_copier *copier, const struct entry *source, GError **error)
{
	struct pool *pool = source->pool;
	struct stat status;
	g_autofree char *from = entry_file(source, ENTRY_IMAGE);
	copier->from_fd = open_source(from);
	if (copier->from_fd < 0 || fstat(copier->from_fd, &status) < 0)
		return error_from_errno(error, "open %s", from);
	copier->source_bytes = status.st_size;

	/* Reserved blocks that were never written count as data while they are in the cache. */
	posix_fadvise(copier->from_fd, 0, 0, POSIX_FADV_DONTNEED);
	copier->data = extents_with_data(copier->from_fd);
	if (!copier->data)
		return error_from_errno(error, "read %s", from);
	copier->to_fd = image_create(pool, copier->path, copier->record, error);
	if (copier->to_fd < 0)
		return false;

	/* A last block that is not full can be shared only as the end of both files. */
	struct extent trial = {0, MIN(status.st_size, GENTLE_STEP_BYTES)};
	copier->reserved = image_is_reserved(pool, copier->record);
	copier->shares = !copier->reserved && !image_is_reserved(pool, source->record) &&
			 ftruncate(copier->to_fd, status.st_size) == 0 &&
			 copy_data_share_extent(copier->from_fd, copier->to_fd, trial);
	struct room need = {copier->reserved ? 0 : extents_total_bytes(copier->data)};
	return copier->shares || (room_claim_raise(&copier->claim, need, error) &&
				  image_fit(pool, copier->path, copier->record, error));
}

struct image_copier *image_copier_new(const struct entry *source, const char *to,
				      const struct record *record, GError **error)
{
	struct image_copier *copier = g_new(struct image_copier, 1);
	*copier = (struct image_copier){{source->pool}, to, record, .from_fd = -1, .to_fd = -1};
	if (!prepare(copier, source, error))
		g_clear_pointer(&copier, image_copier_free);
	return copier;
}

void image_copier_free(struct image_copier *copier)
{
	if (!copier)
		return;
	room_claim_clear(&copier->claim);
	fd_clear(&copier->from_fd);
	fd_clear(&copier->to_fd);
	g_clear_pointer(&copier->data, g_array_unref);
	g_free(copier);
}

/* Waits for the step before, and starts this one. A failure that the wait reports is not reported
 * again by the final sync. */
static bool send_to_disk(struct image_copier *copier, struct extent step, GError **error)
{
	copier->unsent_bytes += step.end - step.start;
	if (copier->unsent_bytes < GENTLE_STEP_BYTES)
		return true;
	if (sync_file_range(copier->to_fd, 0, 0,
			    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) < 0)
		return room_fail(error, "write", copier->path);
	/* The cache is of more use to the volume's users. */
	posix_fadvise(copier->to_fd, 0, copier->sent_until, POSIX_FADV_DONTNEED);
	copier->unsent_bytes = 0;
	copier->sent_until = step.end;
	return true;
}

static bool copy_step(struct image_copier *copier, struct extent step, enum copy_data_mode mode,
		      enum image_pace pace, GError **error)
{
	if (copier->shares)
		return pool_may_go_on(copier->claim.pool, error) &&
		       (copy_data_share_extent(copier->from_fd, copier->to_fd, step) ||
			room_fail(error, "share blocks with", copier->path));
	return copy_data(&copier->claim, copier->from_fd, copier->to_fd, step, mode, copier->path,
			 error) &&
	       (pace == IMAGE_PACE_FAST || send_to_disk(copier, step, error));
}

/* Sharing goes in steps too, since it locks the image against writes. */
static bool copy_extents(struct image_copier *copier, const GArray *extents,
			 enum copy_data_mode mode, enum image_pace pace, GError **error)
{
	int64_t step_bytes = pace == IMAGE_PACE_GENTLE ? GENTLE_STEP_BYTES : copier->source_bytes;
	for (guint i = 0; i < extents->len; i++) {
		int64_t end = MIN(extent_at(extents, i)->end, copier->source_bytes);
		for (int64_t at = extent_at(extents, i)->start; at < end; at += step_bytes)
			if (!copy_step(copier, (struct extent){at, MIN(at + step_bytes, end)}, mode,
				       pace, error))
				return false;
	}
	return true;
}

bool image_copier_first_pass(struct image_copier *copier, enum image_pace pace, GError **error)
{
	return copy_extents(copier, copier->data,
			    copier->reserved ? COPY_DATA_ALLOCATED : COPY_DATA_SPARSE, pace, error);
}

bool image_copier_update(struct image_copier *copier, const GArray *changed, enum image_pace pace,
			 GError **error)
{
	return copy_extents(copier, changed,
			    copier->reserved ? COPY_DATA_OVER_ALLOCATED : COPY_DATA_OVER_SPARSE,
			    pace, error);
}

bool image_copier_finish(struct image_copier *copier, GError **error)
{
	return !copier->shares ||
	       image_fit(copier->claim.pool, copier->path, copier->record, error);
}

bool image_copy(const struct entry *source, const char *to, const struct record *record,
		GError **error)
{
	g_autoptr(image_copier_t) copier = image_copier_new(source, to, record, error);
	return copier && image_copier_first_pass(copier, IMAGE_PACE_FAST, error) &&
	       image_copier_finish(copier, error);
}
