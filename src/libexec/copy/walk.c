#include "libexec/copy/walk.h"

#include <fcntl.h>
#include <limits.h>

#include "base/each.h"
#include "base/error.h"
#include "os/file.h"

struct walker {
	struct sink *sink;
	const struct stat *avoided;
	GString *path;
	unsigned int depth;
	GHashTable *links; /* from "DEVICE:INODE" to the first path of a file that has several */
	char *buffer;
};

static bool send_range(struct walker *walker, int fd, struct extent range, GError **error)
{
	struct sink *sink = walker->sink;
	for (int64_t offset = range.start; offset < range.end; offset += COPY_CHUNK_BYTES) {
		size_t size_bytes = MIN(COPY_CHUNK_BYTES, range.end - offset);
		if (!read_exactly(fd, walker->buffer, size_bytes, offset))
			return error_from_errno(error, "read it");
		if (!sink->write(sink, walker->buffer, size_bytes, offset, error))
			return false;
		if (sink->progress)
			sink->progress(size_bytes);
	}
	return true;
}

/* Leaves *extents NULL for a file without holes. */
static bool find_extents(int fd, int64_t size_bytes, GArray **extents, GError **error)
{
	int64_t first_hole = size_bytes > 0 ? lseek(fd, 0, SEEK_HOLE) : 0;
	if (first_hole < 0 || first_hole >= size_bytes)
		return true;

	*extents = g_array_new(false, false, sizeof(struct extent));
	for (struct extent extent = {0}; extent.end < size_bytes;) {
		extent.start = lseek(fd, extent.end, SEEK_DATA);
		if (extent.start < 0 && errno == ENXIO)
			break;
		extent.end = extent.start < 0 ? -1 : lseek(fd, extent.start, SEEK_HOLE);
		if (extent.end < 0)
			return error_from_errno(error, "find its holes");
		if (extent.end > size_bytes || extent.end <= extent.start)
			return error_set(error, ERROR_BUSY, "it changed while it was read");
		g_array_append_val(*extents, extent);
	}
	return true;
}

static bool check_unchanged(int fd, const struct stat *before, GError **error)
{
	struct stat after;
	if (fstat(fd, &after) < 0)
		return error_from_errno(error, "look at it");
	return (after.st_ino == before->st_ino && after.st_size == before->st_size &&
		after.st_mtim.tv_sec == before->st_mtim.tv_sec &&
		after.st_mtim.tv_nsec == before->st_mtim.tv_nsec) ||
	       error_set(error, ERROR_BUSY, "it changed while it was read");
}

static bool send_file(struct walker *walker, int parent_fd, const char *name, struct entry *entry,
		      GError **error)
{
	g_autofd int fd = open_quietly(parent_fd, name, 0);
	if (fd < 0)
		return error_from_errno(error, "open it");
	g_autoptr(GArray) extents = NULL;
	if (!attributes_read(fd, NULL, &entry->attributes, error) ||
	    !find_extents(fd, entry->about.st_size, &extents, error))
		return false;

	entry->extents = extents;
	if (!walker->sink->begin(walker->sink, entry, error) ||
	    (!extents && !send_range(walker, fd, (struct extent){0, entry->about.st_size}, error)))
		return false;
	for (guint i = 0; extents && i < extents->len; i++)
		if (!send_range(walker, fd, g_array_index(extents, struct extent, i), error))
			return false;
	return check_unchanged(fd, &entry->about, error) &&
	       walker->sink->end(walker->sink, entry, error);
}

static bool send_empty(struct walker *walker, const struct entry *entry, GError **error)
{
	return walker->sink->begin(walker->sink, entry, error) &&
	       walker->sink->end(walker->sink, entry, error);
}

static bool send_leaf(struct walker *walker, int parent_fd, const char *name, struct entry *entry,
		      GError **error)
{
	const struct stat *about = &entry->about;
	if (about->st_nlink > 1) {
		g_autofree char *key = g_strdup_printf("%ju:%ju", (uintmax_t)about->st_dev,
						       (uintmax_t)about->st_ino);
		if ((entry->same_as = g_hash_table_lookup(walker->links, key)))
			return send_empty(walker, entry, error);
		g_hash_table_insert(walker->links, g_steal_pointer(&key), g_strdup(entry->path));
	}
	if (S_ISREG(about->st_mode))
		return send_file(walker, parent_fd, name, entry, error);

	if (S_ISLNK(about->st_mode)) {
		ssize_t length = readlinkat(parent_fd, name, walker->buffer, COPY_CHUNK_BYTES - 1);
		if (length < 0)
			return error_from_errno(error, "read the link");
		walker->buffer[length] = '\0';
		entry->target = walker->buffer;
	}
	return attributes_read(parent_fd, name, &entry->attributes, error) &&
	       send_empty(walker, entry, error);
}

/* Sets *fd and *names. */
static bool send_directory(struct walker *walker, int parent_fd, const char *name,
			   struct entry *entry, int *fd, char ***names, GError **error)
{
	const struct stat *avoided = walker->avoided;
	if (avoided && avoided->st_dev == entry->about.st_dev &&
	    avoided->st_ino == entry->about.st_ino)
		return error_set(error, ERROR_INVALID, "it is the new volume itself");
	if (walker->depth > COPY_MAX_DEPTH)
		return error_set(error, ERROR_TOO_LARGE, "it is more than %d directories deep",
				 COPY_MAX_DEPTH);
	*fd = open_quietly(parent_fd, name, O_DIRECTORY);
	if (*fd < 0)
		return error_from_errno(error, "open it");
	if (!(*names = list_open_directory(*fd, error)))
		return false;
	entry->child_count = entry_count_children(*names);
	return attributes_read(*fd, NULL, &entry->attributes, error) &&
	       send_empty(walker, entry, error);
}

static bool send_tree(struct walker *walker, int parent_fd, const char *name, GError **error)
{
	struct entry entry = {walker->path->str};
	g_autofd int fd = -1;
	g_auto(GStrv) names = NULL;
	bool sent = fstatat(parent_fd, name, &entry.about, AT_SYMLINK_NOFOLLOW) == 0 ||
		    error_from_errno(error, "look at it");
	if (sent)
		sent = S_ISDIR(entry.about.st_mode)
			       ? send_directory(walker, parent_fd, name, &entry, &fd, &names, error)
			       : send_leaf(walker, parent_fd, name, &entry, error);
	g_clear_pointer(&entry.attributes, g_hash_table_unref);
	if (!sent)
		return error_prefix(error, "%s", entry_name(&entry));

	size_t length = walker->path->len;
	walker->depth++;
	STRV_FOR_EACH(child, names) {
		g_string_append(walker->path, length > 0 ? "/" : "");
		g_string_append(walker->path, child);
		if (!send_tree(walker, fd, child, error))
			return false;
		g_string_truncate(walker->path, length);
	}
	walker->depth--;
	return true;
}

static bool send_image(struct walker *walker, int fd, GError **error)
{
	struct entry entry = {IMAGE_NAME, .about = {.st_mode = S_IFREG | 0600}};
	entry.about.st_mtim.tv_sec = g_get_real_time() / G_USEC_PER_SEC;
	entry.about.st_size = lseek(fd, 0, SEEK_END);
	if (entry.about.st_size < 0)
		return error_from_errno(error, "find the size of the device");
	return (walker->sink->begin(walker->sink, &entry, error) &&
		send_range(walker, fd, (struct extent){0, entry.about.st_size}, error) &&
		walker->sink->end(walker->sink, &entry, error)) ||
	       error_prefix(error, "the image");
}

static bool is_directory(int fd)
{
	struct stat about;
	return fstat(fd, &about) == 0 && S_ISDIR(about.st_mode);
}

bool walk(int fd, struct sink *sink, const struct stat *avoided, GError **error)
{
	g_autoptr(GString) path = g_string_new(NULL);
	g_autoptr(GHashTable) links =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autofree char *buffer = g_malloc(COPY_CHUNK_BYTES);
	struct walker walker = {sink, avoided, path, .links = links, .buffer = buffer};
	return (is_directory(fd) ? send_tree(&walker, fd, ".", error)
				 : send_image(&walker, fd, error)) &&
	       (!sink->finish || sink->finish(sink, error));
}

static int64_t measure_tree(int fd, unsigned int depth)
{
	int64_t total_bytes = 0;
	g_auto(GStrv) names = depth > COPY_MAX_DEPTH ? NULL : list_open_directory(fd, NULL);
	STRV_FOR_EACH(name, names) {
		struct stat about;
		if (fstatat(fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (S_ISREG(about.st_mode))
			total_bytes += MIN(about.st_size, about.st_blocks * 512) /
				       (int64_t)MAX(about.st_nlink, 1);
		g_autofd int child =
			S_ISDIR(about.st_mode) ? open_quietly(fd, name, O_DIRECTORY) : -1;
		if (child >= 0)
			total_bytes += measure_tree(child, depth + 1);
	}
	return total_bytes;
}

int64_t walk_measure(int fd)
{
	return is_directory(fd) ? measure_tree(fd, 0) : MAX(lseek(fd, 0, SEEK_END), 0);
}
