/* A new disk need not read as zeros, and writing zeros would fill a thin one. So zeros are written
 * only where the disk has something else. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "libexec/copy/sinks.h"
#include "os/file.h"

/* The unit in which zeros are recognised. */
#define PIECE_BYTES (64 * 1024)

struct image_sink {
	struct sink sink;
	int fd;
	bool compares;
	bool begun;
	int64_t done_bytes;
	char buffer[PIECE_BYTES];
};

static bool begin(struct sink *sink, const struct entry *entry, GError **error)
{
	struct image_sink *image = (struct image_sink *)sink;
	if (image->begun || entry->same_as || !S_ISREG(entry->about.st_mode) ||
	    !g_str_equal(entry->path, IMAGE_NAME))
		return error_set(
			error, ERROR_INVALID,
			"a block volume takes one image, as `berth volume dump` writes it");
	image->begun = true;

	int64_t room_bytes = lseek(image->fd, 0, SEEK_END);
	if (room_bytes < entry->about.st_size)
		return error_set(error, ERROR_TOO_LARGE,
				 "it has %jd bytes, and the volume only %" PRId64,
				 (intmax_t)entry->about.st_size, room_bytes);
	posix_fadvise(image->fd, 0, 0, POSIX_FADV_DONTNEED);
	return true;
}

static bool take_piece(struct image_sink *image, const void *data, size_t size_bytes,
		       GError **error)
{
	int64_t offset = image->done_bytes;
	image->done_bytes += size_bytes;
	if (image->compares || bytes_are_zero(data, size_bytes)) {
		if (!read_exactly(image->fd, image->buffer, size_bytes, offset))
			return error_from_errno(error, "read the new volume");
		if (memcmp(data, image->buffer, size_bytes) == 0)
			return true;
	}
	if (image->compares)
		return error_set(error, ERROR_FAILED,
				 "the copy differs from the original after byte %" PRId64, offset);
	return write_exactly(image->fd, data, size_bytes, offset) ||
	       error_from_errno(error, "write to the new volume");
}

static bool take_zeros(struct image_sink *image, int64_t end_offset, GError **error)
{
	while (image->done_bytes < end_offset)
		if (!take_piece(image, zeros(), MIN(PIECE_BYTES, end_offset - image->done_bytes),
				error))
			return false;
	return true;
}

static bool take_data(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
		      GError **error)
{
	struct image_sink *image = (struct image_sink *)sink;
	if (!take_zeros(image, offset, error))
		return false;
	for (size_t done = 0; done < size_bytes; done += PIECE_BYTES)
		if (!take_piece(image, (const char *)data + done,
				MIN(PIECE_BYTES, size_bytes - done), error))
			return false;
	return true;
}

static bool end(struct sink *sink, const struct entry *entry, GError **error)
{
	return take_zeros((struct image_sink *)sink, entry->about.st_size, error);
}

static bool finish(struct sink *sink, GError **error)
{
	const struct image_sink *image = (struct image_sink *)sink;
	if (!image->begun)
		return error_set(error, ERROR_INVALID, "the archive holds no image");
	return fsync(image->fd) == 0 || error_from_errno(error, "write to the new volume");
}

static void image_sink_free(struct sink *sink)
{
	g_free(sink);
}

struct sink *image_sink_new(int fd, bool compares)
{
	struct image_sink *image = g_new0(struct image_sink, 1);
	image->sink = (struct sink){begin, take_data, end, finish, image_sink_free};
	image->fd = fd;
	image->compares = compares;
	return &image->sink;
}
