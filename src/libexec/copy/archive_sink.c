/* Writes the pax format with the extensions that GNU tar reads.
 *
 * libarchive mends some names that are not UTF-8, unless it is told that all are binary, and GNU
 * tar warns of each that is marked so. Members do not depend on each other, so there are two
 * writers with one output, and each member goes to the one that suits it. */
#include <archive.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "libexec/copy/acl.h"
#include "libexec/copy/sinks.h"
#include "os/file.h"

/* A piece of at least this size is not worth gathering with others. */
#define LARGE_WRITE_BYTES (64 * 1024)

struct archive_sink {
	struct sink sink;
	int fd;
	void (*warn)(const char *text);
	struct archive *for_text;
	struct archive *for_binary;
	struct archive *archive; /* the one that has the entry at hand */
	struct archive_entry *header;
	GByteArray *pending;
	int64_t written_end; /* within the entry at hand */
};

static bool flush(struct archive_sink *tar)
{
	bool written = fd_write_all(tar->fd, tar->pending->data, tar->pending->len);
	g_byte_array_set_size(tar->pending, 0);
	return written;
}

static la_ssize_t on_output(struct archive *archive, void *data, const void *bytes,
			    size_t size_bytes)
{
	struct archive_sink *tar = data;
	bool is_large = size_bytes >= LARGE_WRITE_BYTES;
	if (!is_large)
		g_byte_array_append(tar->pending, bytes, size_bytes);
	if (((is_large || tar->pending->len >= COPY_CHUNK_BYTES) && !flush(tar)) ||
	    (is_large && !fd_write_all(tar->fd, bytes, size_bytes))) {
		archive_set_error(archive, errno, "%s", g_strerror(errno));
		return -1;
	}
	return (la_ssize_t)size_bytes;
}

static bool fail(const struct archive_sink *tar, GError **error)
{
	return error_set(error, ERROR_FAILED, "write the archive: %s",
			 archive_error_string(tar->archive) ?: "it failed");
}

static void describe(struct archive_entry *header, const struct entry *entry)
{
	g_autofree char *path = g_strconcat("./", entry->path, NULL);
	g_autofree char *same_as = entry->same_as ? g_strconcat("./", entry->same_as, NULL) : NULL;
	archive_entry_clear(header);
	archive_entry_copy_stat(header, &entry->about);
	archive_entry_unset_ctime(header);
	archive_entry_copy_pathname(header, path);
	if (entry->target)
		archive_entry_copy_symlink(header, entry->target);
	if (same_as)
		archive_entry_copy_hardlink(header, same_as);
	if (same_as || !S_ISREG(entry->about.st_mode))
		archive_entry_set_size(header, 0);

	/* An empty extent marks a file that is one hole. */
	if (entry->extents && entry->extents->len == 0)
		archive_entry_sparse_add_entry(header, 0, 0);
	for (guint i = 0; entry->extents && i < entry->extents->len; i++) {
		struct extent extent = g_array_index(entry->extents, struct extent, i);
		archive_entry_sparse_add_entry(header, extent.start, extent.end - extent.start);
	}

	/* An ACL goes in twice, since its usual form has no room for the largest IDs. */
	g_autofree const char **names = strmap_keys(entry->attributes);
	STRV_FOR_EACH(name, names) {
		GBytes *value = g_hash_table_lookup(entry->attributes, name);
		archive_entry_xattr_add_entry(header, name, g_bytes_get_data(value, NULL) ?: "",
					      g_bytes_get_size(value));
		if (g_str_has_prefix(name, "system."))
			acl_to_archive(header, name, value);
	}
}

static bool is_text(const char *name)
{
	return !name || g_utf8_validate(name, -1, NULL);
}

static bool begin(struct sink *sink, const struct entry *entry, GError **error)
{
	struct archive_sink *tar = (struct archive_sink *)sink;
	tar->written_end = 0;
	if (S_ISSOCK(entry->about.st_mode)) {
		g_autofree char *text = g_strdup_printf(
			"%s is a socket, which an archive cannot hold", entry->path);
		tar->warn(text);
		return true;
	}
	describe(tar->header, entry);
	tar->archive = is_text(entry->path) && is_text(entry->target) && is_text(entry->same_as)
			       ? tar->for_text
			       : tar->for_binary;
	return archive_write_header(tar->archive, tar->header) == ARCHIVE_OK || fail(tar, error);
}

/* libarchive wants to be shown the holes too, and drops them. */
static bool pass_hole(struct archive_sink *tar, int64_t end_offset, GError **error)
{
	while (tar->written_end < end_offset) {
		size_t size_bytes = MIN(COPY_CHUNK_BYTES, end_offset - tar->written_end);
		if (archive_write_data(tar->archive, zeros(), size_bytes) < 0)
			return fail(tar, error);
		tar->written_end += size_bytes;
	}
	return true;
}

static bool write_data(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
		       GError **error)
{
	struct archive_sink *tar = (struct archive_sink *)sink;
	if (!pass_hole(tar, offset, error))
		return false;
	tar->written_end += size_bytes;
	return archive_write_data(tar->archive, data, size_bytes) == (la_ssize_t)size_bytes ||
	       fail(tar, error);
}

static bool end(struct sink *sink, const struct entry *entry, GError **error)
{
	struct archive_sink *tar = (struct archive_sink *)sink;
	if (S_ISSOCK(entry->about.st_mode))
		return true;
	return pass_hole(tar, archive_entry_size(tar->header), error) &&
	       (archive_write_finish_entry(tar->archive) == ARCHIVE_OK || fail(tar, error));
}

static bool finish(struct sink *sink, GError **error)
{
	struct archive_sink *tar = (struct archive_sink *)sink;
	if (archive_write_close(tar->archive) != ARCHIVE_OK)
		return fail(tar, error);
	/* A server may refuse the last of it only when a descriptor is closed. */
	return (flush(tar) && close(dup(tar->fd)) == 0) ||
	       error_from_errno(error, "write the archive");
}

static void archive_sink_free(struct sink *sink)
{
	struct archive_sink *tar = (struct archive_sink *)sink;
	/* Freeing ends the archive, which must not make a part look like the whole. */
	tar->fd = -1;
	archive_write_free(tar->for_text);
	archive_write_free(tar->for_binary);
	archive_entry_free(tar->header);
	g_byte_array_unref(tar->pending);
	g_free(tar);
}

static struct archive *open_writer(struct archive_sink *tar, const char *charset)
{
	struct archive *archive = archive_write_new();
	archive_write_set_format_pax(archive);
	archive_write_set_format_option(archive, "pax", "hdrcharset", charset);
	archive_write_set_format_option(archive, "pax", "xattrheader", "SCHILY");
	archive_write_set_bytes_per_block(archive, 0);
	archive_write_open(archive, tar, NULL, on_output, NULL);
	return archive;
}

struct sink *archive_sink_new(int fd, void (*warn)(const char *text))
{
	struct archive_sink *tar = g_new(struct archive_sink, 1);
	*tar = (struct archive_sink){
		{begin, write_data, end, finish, archive_sink_free},
		fd,
		warn,
		.header = archive_entry_new(),
		.pending = g_byte_array_new(),
	};
	tar->archive = tar->for_text = open_writer(tar, "UTF-8");
	tar->for_binary = open_writer(tar, "BINARY");
	return &tar->sink;
}
