#include <fcntl.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "libexec/copy/cursor.h"
#include "libexec/copy/sinks.h"
#include "os/file.h"

struct comparing_sink {
	struct sink sink;
	struct cursor cursor;
	struct cursor link_cursor;
	char *buffer;
	int fd;
	int64_t compared_end;
};

static bool differs(GError **error, const char *what)
{
	return error_set(error, ERROR_FAILED, "the copy differs from the original in its %s", what);
}

static bool includes(GHashTable *all, GHashTable *some)
{
	g_autofree const char **names = strmap_keys(some);
	STRV_FOR_EACH(name, names) {
		GBytes *value = all ? g_hash_table_lookup(all, name) : NULL;
		if (!attribute_is_label(name) &&
		    !(value && g_bytes_equal(value, g_hash_table_lookup(some, name))))
			return false;
	}
	return true;
}

/* Some filesystems keep fewer digits of a second. */
static const char *find_difference(const struct stat *original, const struct stat *copy)
{
	if ((original->st_mode & S_IFMT) != (copy->st_mode & S_IFMT))
		return "type";
	if (original->st_uid != copy->st_uid || original->st_gid != copy->st_gid)
		return "owner";
	if (!S_ISLNK(original->st_mode) && original->st_mode != copy->st_mode)
		return "mode";
	if (S_ISREG(original->st_mode) && original->st_size != copy->st_size)
		return "size";
	if ((S_ISCHR(original->st_mode) || S_ISBLK(original->st_mode)) &&
	    original->st_rdev != copy->st_rdev)
		return "device number";
	if (original->st_mtim.tv_sec != copy->st_mtim.tv_sec ||
	    original->st_mtim.tv_nsec < copy->st_mtim.tv_nsec)
		return "time";
	return NULL;
}

static bool compare_link(struct comparing_sink *comparing, const struct entry *entry,
			 const struct stat *copy, GError **error)
{
	const char *name;
	struct stat first;
	int fd = cursor_find(&comparing->link_cursor, entry->same_as, &name, error);
	return fd >= 0 && ((fstatat(fd, name, &first, AT_SYMLINK_NOFOLLOW) == 0 &&
			    first.st_ino == copy->st_ino) ||
			   differs(error, "hard links"));
}

static bool compare_contents(struct comparing_sink *comparing, int parent_fd, const char *name,
			     const struct entry *entry, GError **error)
{
	if (entry->target) {
		ssize_t length = readlinkat(parent_fd, name, comparing->buffer, COPY_CHUNK_BYTES);
		return (length == (ssize_t)strlen(entry->target) &&
			memcmp(comparing->buffer, entry->target, length) == 0) ||
		       differs(error, "target");
	}
	if (!S_ISREG(entry->about.st_mode) && !S_ISDIR(entry->about.st_mode))
		return true;
	if ((comparing->fd = open_quietly(parent_fd, name, 0)) < 0)
		return error_from_errno(error, "open the copy");
	if (S_ISREG(entry->about.st_mode)) {
		posix_fadvise(comparing->fd, 0, 0, POSIX_FADV_DONTNEED);
		return true;
	}
	g_auto(GStrv) names = list_open_directory(comparing->fd, error);
	return names && (entry_count_children(names) == entry->child_count ||
			 differs(error, "number of files"));
}

static bool begin(struct sink *sink, const struct entry *entry, GError **error)
{
	struct comparing_sink *comparing = (struct comparing_sink *)sink;
	comparing->compared_end = 0;
	const char *name;
	struct stat copy;
	int parent_fd = cursor_find(&comparing->cursor, entry->path, &name, error);
	if (parent_fd < 0)
		return false;
	if (fstatat(parent_fd, name, &copy, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(error, "look at the copy");
	if (entry->same_as)
		return compare_link(comparing, entry, &copy, error);
	const char *difference = find_difference(&entry->about, &copy);
	if (difference)
		return differs(error, difference);

	g_autoptr(GHashTable) attributes = NULL;
	if (!attributes_read(parent_fd, name, &attributes, error))
		return false;
	if (!includes(attributes, entry->attributes))
		return differs(error, "ACLs or extended attributes");
	return compare_contents(comparing, parent_fd, name, entry, error);
}

static bool compare_bytes(struct comparing_sink *comparing, const void *data, size_t size_bytes,
			  int64_t offset, GError **error)
{
	if (!read_exactly(comparing->fd, comparing->buffer, size_bytes, offset))
		return error_from_errno(error, "read the copy");
	return memcmp(comparing->buffer, data, size_bytes) == 0 || differs(error, "contents");
}

/* Where the original has a hole, the copy has one too, or zeros. */
static bool compare_hole(struct comparing_sink *comparing, int64_t end_offset, GError **error)
{
	for (int64_t offset = comparing->compared_end; offset < end_offset;
	     offset += COPY_CHUNK_BYTES) {
		int64_t data = lseek(comparing->fd, offset, SEEK_DATA);
		if ((data < 0 && errno == ENXIO) || data >= end_offset)
			break;
		offset = MAX(offset, data);
		if (!compare_bytes(comparing, zeros(), MIN(COPY_CHUNK_BYTES, end_offset - offset),
				   offset, error))
			return false;
	}
	return true;
}

static bool compare_data(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
			 GError **error)
{
	struct comparing_sink *comparing = (struct comparing_sink *)sink;
	if (!compare_hole(comparing, offset, error))
		return false;
	comparing->compared_end = offset + size_bytes;
	return compare_bytes(comparing, data, size_bytes, offset, error);
}

static bool end(struct sink *sink, const struct entry *entry, GError **error)
{
	struct comparing_sink *comparing = (struct comparing_sink *)sink;
	bool same = !S_ISREG(entry->about.st_mode) || entry->same_as ||
		    compare_hole(comparing, entry->about.st_size, error);
	fd_clear(&comparing->fd);
	return same;
}

static void comparing_sink_free(struct sink *sink)
{
	struct comparing_sink *comparing = (struct comparing_sink *)sink;
	fd_clear(&comparing->fd);
	cursor_clear(&comparing->cursor);
	cursor_clear(&comparing->link_cursor);
	g_free(comparing->buffer);
	g_free(comparing);
}

struct sink *comparing_sink_new(int directory_fd)
{
	struct comparing_sink *comparing = g_new(struct comparing_sink, 1);
	*comparing = (struct comparing_sink){
		{begin, compare_data, end, .free = comparing_sink_free},
		.buffer = g_malloc(COPY_CHUNK_BYTES),
		.fd = -1,
	};
	cursor_init(&comparing->cursor, directory_fd, false);
	cursor_init(&comparing->link_cursor, directory_fd, false);
	return &comparing->sink;
}
