#include "drivers/local/copy/data.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>

#include "base/bytes.h"
#include "base/error.h"
#include "os/file.h"

#define CHUNK_BYTES (1 << 20)
#define BLOCK_BYTES 4096

static bool write_chunk(struct room_claim *claim, int to, const char *bytes, struct extent chunk,
			const char *name, GError **error)
{
	int64_t size_bytes = chunk.end - chunk.start;
	if (lseek(to, chunk.start, SEEK_SET) < 0 || !fd_write_all(to, bytes, size_bytes))
		return room_fail(error, "write", name);
	/* btrfs counts data against its free space only once that is on its way to the disk. */
	if (claim->pool->filesystem_magic == BTRFS_SUPER_MAGIC)
		sync_file_range(to, chunk.start, size_bytes, SYNC_FILE_RANGE_WRITE);
	return true;
}

/* Makes a chunk of zeros read as such without writing it, if the mode allows that. */
static bool leave_out(int to, const char *bytes, struct extent chunk, enum copy_data_mode mode)
{
	int64_t size_bytes = chunk.end - chunk.start;
	if (mode == COPY_DATA_EXACT || mode == COPY_DATA_OVER_ALLOCATED ||
	    !bytes_are_zero(bytes, size_bytes))
		return false;
	return mode != COPY_DATA_OVER_SPARSE ||
	       fallocate(to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, chunk.start, size_bytes) ==
		       0;
}

/* Direct I/O reads whole blocks, also at the end of a file. */
static size_t read_size(int64_t left_bytes)
{
	return MIN((left_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES, CHUNK_BYTES);
}

/* Not with copy_file_range, which shares blocks where it can. */
bool copy_data(struct room_claim *claim, int from, int to, struct extent extent,
	       enum copy_data_mode mode, const char *name, GError **error)
{
	g_autofree char *buffer = g_malloc(read_size(extent.end - extent.start) + BLOCK_BYTES);
	char *bytes = buffer + BLOCK_BYTES - (uintptr_t)buffer % BLOCK_BYTES;
	bool has_blocks = mode == COPY_DATA_ALLOCATED || mode == COPY_DATA_OVER_ALLOCATED;
	for (int64_t at = extent.start, count; at < extent.end; at += count) {
		if (!pool_may_go_on(claim->pool, error))
			return false;
		count = TEMP_FAILURE_RETRY(pread(from, bytes, read_size(extent.end - at), at));
		if (count < 0)
			return error_from_errno(error, "read the original of %s", name);
		if (count == 0)
			return error_set(error, ERROR_FAILED,
					 "the original of %s has become shorter", name);
		count = MIN(count, extent.end - at);

		struct extent chunk = {at, at + count};
		struct room need = {has_blocks ? 0 : MAX(count, BLOCK_BYTES)};
		if (!leave_out(to, bytes, chunk, mode) &&
		    (!room_claim_raise(claim, need, error) ||
		     !write_chunk(claim, to, bytes, chunk, name, error)))
			return false;
		room_claim_spend(claim, need);
	}
	return true;
}

bool copy_data_share(int from, int to)
{
	return ioctl(to, FICLONE, from) == 0;
}

bool copy_data_share_extent(int from, int to, struct extent extent)
{
	struct file_clone_range range = {from, extent.start, extent.end - extent.start,
					 extent.start};
	return ioctl(to, FICLONERANGE, &range) == 0;
}

bool copy_data_can_share(const struct pool *pool)
{
	g_autofd int one = openat(pool->lock_fd, "work", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	g_autofd int other = openat(pool->lock_fd, "work", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	return one >= 0 && other >= 0 && copy_data_share(one, other);
}
