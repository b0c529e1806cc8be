/* libarchive takes an archive that stops between two members for a whole one, and stops at the
 * first empty block. So one instance only decompresses, and a second reads the members from it.
 * That shows us every byte: a whole archive ends in two empty blocks, with only zeros after them.
 *
 * Run this in the C locale. In a UTF-8 one libarchive would normalise the names. */
#include "libexec/copy/reader.h"

#include <archive.h>
#include <errno.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "libexec/copy/acl.h"

#define END_MARKER_BYTES 1024

struct reader {
	struct archive *stream;
	struct archive *tar;
	struct archive_entry *header; /* NULL after the last */
	int64_t stream_bytes;
	int64_t content_bytes; /* up to the last that is not zero */
	int64_t reported_bytes;
	char magic[8]; /* the first bytes, decompressed */
};

static bool damaged(struct archive *archive, GError **error)
{
	return error_set(error, ERROR_INVALID, "the archive is damaged or truncated: %s",
			 archive_error_string(archive) ?: "it cannot be read");
}

static la_ssize_t on_input(struct archive *tar, void *data, const void **bytes)
{
	struct reader *reader = data;
	size_t size_bytes;
	la_int64_t offset;
	int status = archive_read_data_block(reader->stream, bytes, &size_bytes, &offset);
	if (status == ARCHIVE_EOF)
		return 0;
	if (status != ARCHIVE_OK) {
		archive_set_error(tar, EIO, "%s",
				  archive_error_string(reader->stream)
					  ?: "it cannot be decompressed");
		return -1;
	}

	if (reader->stream_bytes == 0)
		memcpy(reader->magic, *bytes, MIN(size_bytes, sizeof(reader->magic)));
	size_t used = size_bytes;
	while (used > 0 && ((const char *)*bytes)[used - 1] == 0)
		used--;
	if (used > 0)
		reader->content_bytes = reader->stream_bytes + (int64_t)used;
	reader->stream_bytes += (int64_t)size_bytes;
	return (la_ssize_t)size_bytes;
}

static bool read_header(struct reader *reader, GError **error)
{
	int status = archive_read_next_header(reader->tar, &reader->header);
	if (status == ARCHIVE_EOF)
		reader->header = NULL;
	/* It warns of a name that is not ASCII, and gives the bytes as they are. */
	return status == ARCHIVE_OK || status == ARCHIVE_EOF ||
	       (status == ARCHIVE_WARN &&
		strstr(archive_error_string(reader->tar) ?: "", "can't be converted")) ||
	       damaged(reader->tar, error);
}

static const char *explain_other_format(const struct reader *reader)
{
	if (memcmp(reader->magic, "PK\3\4", 4) == 0)
		return "it is a zip archive. Unpack it, and use --from-dir";
	if (memcmp(reader->magic, "PGDMP", 5) == 0)
		return "it is a dump for pg_restore, not a tar archive of a volume's files";
	return "it is truncated, or no tar archive. It may be compressed with gzip, bzip2, xz or "
	       "zstd";
}

struct reader *reader_new(int fd, GError **error)
{
	g_autoptr(reader_t) reader = g_new0(struct reader, 1);
	struct archive *stream = reader->stream = archive_read_new();
	/* libarchive's own gzip does not check the checksum. */
	archive_read_support_filter_program_signature(stream, "gzip -d", "\x1f\x8b\x08", 3);
	archive_read_support_filter_bzip2(stream);
	archive_read_support_filter_xz(stream);
	archive_read_support_filter_zstd(stream);
	archive_read_support_format_raw(stream);
	archive_read_support_format_empty(stream);
	struct archive_entry *whole;
	int status = archive_read_open_fd(stream, fd, COPY_CHUNK_BYTES)
			     ?: archive_read_next_header(stream, &whole);
	if (status == ARCHIVE_EOF)
		return error_set(error, ERROR_INVALID, "the archive is empty");
	if (status != ARCHIVE_OK) {
		damaged(stream, error);
		return NULL;
	}

	reader->tar = archive_read_new();
	archive_read_support_format_tar(reader->tar);
	if (archive_read_open(reader->tar, reader, NULL, on_input, NULL) != ARCHIVE_OK)
		return error_set(error, ERROR_INVALID, "%s", explain_other_format(reader));
	return read_header(reader, error) ? g_steal_pointer(&reader) : NULL;
}

void reader_free(struct reader *reader)
{
	archive_read_free(reader->tar);
	archive_read_free(reader->stream);
	g_free(reader);
}

/* As tar does, it takes an absolute path as one from the top. */
static char *clean_path(const char *path, GError **error)
{
	if (!path)
		return error_set(error, ERROR_INVALID, "it has no name");
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	g_autoptr(GString) clean = g_string_new(NULL);
	STRV_FOR_EACH(part, parts) {
		if (g_str_equal(part, ".."))
			return error_set(error, ERROR_INVALID,
					 "the path %s has \"..\", and might lead out of the volume",
					 path);
		if (*part && !g_str_equal(part, "."))
			g_string_append_printf(clean, "%s%s", clean->len > 0 ? "/" : "", part);
	}
	return g_string_free(g_steal_pointer(&clean), false);
}

int64_t reader_image_bytes(const struct reader *reader)
{
	g_autofree char *path =
		reader->header ? clean_path(archive_entry_pathname(reader->header), NULL) : NULL;
	return path && g_str_equal(path, IMAGE_NAME) ? archive_entry_size(reader->header) : -1;
}

static bool read_metadata(struct archive_entry *header, struct entry *entry, GError **error)
{
	la_int64_t user = archive_entry_uid(header), group = archive_entry_gid(header);
	if (user < 0 || user >= UINT32_MAX || group < 0 || group >= UINT32_MAX)
		return error_set(error, ERROR_INVALID, "its owner is out of range");
	entry->about = *archive_entry_stat(header);
	if (!archive_entry_atime_is_set(header))
		entry->about.st_atim = entry->about.st_mtim;
	if (S_ISLNK(entry->about.st_mode) && !(entry->target = archive_entry_symlink(header)))
		return error_set(error, ERROR_INVALID, "it is a link to nothing");

	const char *escaped;
	const void *value;
	size_t size_bytes;
	archive_entry_xattr_reset(header);
	while (archive_entry_xattr_next(header, &escaped, &value, &size_bytes) == ARCHIVE_OK) {
		g_autofree char *name = g_uri_unescape_string(escaped, NULL);
		attributes_add(&entry->attributes, name ?: escaped, value, size_bytes);
	}
	return acls_from_archive(header, &entry->attributes, error);
}

static void report_progress(struct reader *reader, const struct sink *sink)
{
	int64_t read_bytes = archive_filter_bytes(reader->stream, -1);
	if (sink->progress)
		sink->progress(read_bytes - reader->reported_bytes);
	reader->reported_bytes = read_bytes;
}

static bool send_data(struct reader *reader, const struct entry *entry, struct sink *sink,
		      GError **error)
{
	for (int64_t end = 0;;) {
		const void *data;
		size_t size_bytes;
		la_int64_t offset;
		int status = archive_read_data_block(reader->tar, &data, &size_bytes, &offset);
		if (status != ARCHIVE_OK)
			return status == ARCHIVE_EOF || damaged(reader->tar, error);
		if (size_bytes == 0)
			continue;
		if (offset < end || offset > entry->about.st_size ||
		    (int64_t)size_bytes > entry->about.st_size - offset)
			return error_set(error, ERROR_INVALID, "its map of holes is damaged");
		if (!sink->write(sink, data, size_bytes, offset, error))
			return false;
		end = offset + (int64_t)size_bytes;
		report_progress(reader, sink);
	}
}

static bool send_member(struct reader *reader, struct sink *sink, GError **error)
{
	const char *link = archive_entry_hardlink(reader->header);
	g_autofree char *path = clean_path(archive_entry_pathname(reader->header), error);
	g_autofree char *same_as = path && link ? clean_path(link, error) : NULL;
	if (!path || (link && !same_as))
		return false;

	struct entry entry = {path, .same_as = same_as};
	bool sent = read_metadata(reader->header, &entry, error) &&
		    sink->begin(sink, &entry, error) &&
		    (same_as || !S_ISREG(entry.about.st_mode) ||
		     send_data(reader, &entry, sink, error)) &&
		    sink->end(sink, &entry, error);
	g_clear_pointer(&entry.attributes, g_hash_table_unref);
	return sent || error_prefix(error, "%s", entry_name(&entry));
}

static bool check_whole(struct reader *reader, GError **error)
{
	int64_t end = archive_read_header_position(reader->tar);
	const void *rest;
	la_ssize_t count;
	while ((count = on_input(reader->tar, reader, &rest)) > 0 && reader->content_bytes <= end)
		continue;
	if (count < 0)
		return damaged(reader->tar, error);
	if (reader->content_bytes > end)
		return error_set(error, ERROR_INVALID,
				 "the archive is damaged: there is more after its end marker");
	return reader->stream_bytes - end >= END_MARKER_BYTES ||
	       error_set(error, ERROR_INVALID, "the archive is truncated: it has no end marker");
}

bool reader_send(struct reader *reader, struct sink *sink, GError **error)
{
	while (reader->header)
		if (!send_member(reader, sink, error) || !read_header(reader, error))
			return false;
	return check_whole(reader, error) && sink->finish(sink, error);
}
