/* A file is made private, filled, and then given its owner, attributes, mode and times. A directory
 * gets those at the very end: until then its time would change, its mode might shut us out, and its
 * default ACL would pass to what is made in it.
 *
 * The entries may be hostile. Every path goes through a cursor, nothing that exists is ever opened
 * for writing, and no call follows a link. A directory is never replaced, so the ones that a cursor
 * has open stay inside. */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "libexec/copy/cursor.h"
#include "libexec/copy/sinks.h"
#include "os/file.h"

struct tree_sink {
	struct sink sink;
	struct cursor cursor;
	struct cursor link_cursor;
	GHashTable *directories; /* from a path to its struct entry */

	/* The entry at hand. */
	int parent_fd;
	const char *name;
	int fd;
	int64_t written_end;
};

static bool set_attributes(const char *path, const struct entry *entry, bool acls, GError **error)
{
	g_autofree const char **names = strmap_keys(entry->attributes);
	STRV_FOR_EACH(name, names) {
		size_t size_bytes;
		const void *value =
			g_bytes_get_data(g_hash_table_lookup(entry->attributes, name), &size_bytes);
		if (g_str_has_prefix(name, "system.") != acls ||
		    lsetxattr(path, name, value ?: "", size_bytes, 0) == 0 ||
		    attribute_is_label(name))
			continue;
		return acls ? error_from_errno(error, "keep its ACL")
			    : error_from_errno(error, "keep its extended attribute %s", name);
	}
	return true;
}

/* A change of owner clears capabilities and the set-ID bits, and one of mode changes the ACL. */
static bool set_metadata(int parent_fd, const char *name, const struct entry *entry, GError **error)
{
	const struct stat *about = &entry->about;
	struct stat now;
	if (fstatat(parent_fd, name, &now, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(error, "look at the copy");
	if ((now.st_uid != about->st_uid || now.st_gid != about->st_gid) &&
	    fchownat(parent_fd, name, about->st_uid, about->st_gid, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(error, "keep its owner %u:%u", about->st_uid,
					about->st_gid);

	g_autofree char *path = entry->attributes ? path_below(parent_fd, name) : NULL;
	if (path && !set_attributes(path, entry, false, error))
		return false;
	if (!S_ISLNK(now.st_mode) && fchmodat(parent_fd, name, about->st_mode & 07777, 0) < 0)
		return error_from_errno(error, "keep its mode");
	if (path && !set_attributes(path, entry, true, error))
		return false;
	const struct timespec times[] = {about->st_atim, about->st_mtim};
	return utimensat(parent_fd, name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
	       error_from_errno(error, "keep its times");
}

/* Sets errno on failure. */
static bool create(struct tree_sink *tree, const struct entry *entry, int link_fd,
		   const char *link_name)
{
	mode_t type = entry->about.st_mode & S_IFMT;
	if (entry->same_as)
		return linkat(link_fd, link_name, tree->parent_fd, tree->name, 0) == 0;
	if (type == S_IFDIR)
		return mkdirat(tree->parent_fd, tree->name, 0700) == 0;
	if (type == S_IFLNK)
		return symlinkat(entry->target, tree->parent_fd, tree->name) == 0;
	if (type != S_IFREG)
		return mknodat(tree->parent_fd, tree->name, type | 0600, entry->about.st_rdev) == 0;
	tree->fd =
		openat(tree->parent_fd, tree->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return tree->fd >= 0;
}

static bool begin(struct sink *sink, const struct entry *entry, GError **error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	const char *link_name = NULL;
	int link_fd = -1;
	tree->written_end = 0;
	if ((tree->parent_fd = cursor_find(&tree->cursor, entry->path, &tree->name, error)) < 0 ||
	    (entry->same_as &&
	     (link_fd = cursor_find(&tree->link_cursor, entry->same_as, &link_name, error)) < 0))
		return false;
	/* tar says this of a file that it was given twice. */
	if (entry->same_as && g_str_equal(entry->same_as, entry->path))
		return true;
	if (create(tree, entry, link_fd, link_name))
		return true;

	struct stat there;
	if (errno != EEXIST ||
	    fstatat(tree->parent_fd, tree->name, &there, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(error, entry->same_as ? "link it" : "create it");
	if (S_ISDIR(there.st_mode))
		return (S_ISDIR(entry->about.st_mode) && !entry->same_as) ||
		       error_set(error, ERROR_INVALID, "it would replace a directory");
	return (unlinkat(tree->parent_fd, tree->name, 0) == 0 &&
		create(tree, entry, link_fd, link_name)) ||
	       error_from_errno(error, "replace it");
}

static bool write_data(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
		       GError **error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	tree->written_end = offset + size_bytes;
	return write_exactly(tree->fd, data, size_bytes, offset) ||
	       error_from_errno(error, "write it");
}

static void directory_free(void *data)
{
	struct entry *directory = data;
	g_clear_pointer(&directory->attributes, g_hash_table_unref);
	g_free(directory);
}

static bool end(struct sink *sink, const struct entry *entry, GError **error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	if (entry->same_as)
		return true;
	if (S_ISDIR(entry->about.st_mode)) {
		struct entry *later = g_new(struct entry, 1);
		*later = (struct entry){.about = entry->about};
		later->attributes = entry->attributes ? g_hash_table_ref(entry->attributes) : NULL;
		g_hash_table_insert(tree->directories, g_strdup(entry->path), later);
		return true;
	}

	if (tree->fd >= 0 && tree->written_end != entry->about.st_size &&
	    ftruncate(tree->fd, entry->about.st_size) < 0)
		return error_from_errno(error, "set its size");
	/* A server's refusal may come only now. */
	if (tree->fd >= 0 && close(g_steal_fd(&tree->fd)) < 0)
		return error_from_errno(error, "write it");
	return set_metadata(tree->parent_fd, tree->name, entry, error);
}

/* In reverse order a directory comes after all that it holds. */
static bool finish(struct sink *sink, GError **error)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	g_autofree const char **paths = strmap_keys(tree->directories);
	for (guint i = g_hash_table_size(tree->directories); i-- > 0;) {
		const char *name;
		int fd = cursor_find(&tree->cursor, paths[i], &name, error);
		if (fd < 0 ||
		    !set_metadata(fd, name, g_hash_table_lookup(tree->directories, paths[i]),
				  error))
			return error_prefix(error, "%s", *paths[i] ? paths[i] : ".");
	}
	return syncfs(tree->cursor.top_fd) == 0 || error_from_errno(error, "write to the volume");
}

static void tree_sink_free(struct sink *sink)
{
	struct tree_sink *tree = (struct tree_sink *)sink;
	fd_clear(&tree->fd);
	cursor_clear(&tree->cursor);
	cursor_clear(&tree->link_cursor);
	g_hash_table_unref(tree->directories);
	g_free(tree);
}

struct sink *tree_sink_new(int directory_fd)
{
	/* The top may have inherited ACLs. Its set-group-ID bit would tell a later mount that every
	 * file has been given to the fsGroup. */
	struct stat top;
	fremovexattr(directory_fd, ACL_DEFAULT_NAME);
	fremovexattr(directory_fd, ACL_ACCESS_NAME);
	if (fstat(directory_fd, &top) == 0 && (top.st_mode & S_ISGID))
		fchmod(directory_fd, top.st_mode & 07777 & ~S_ISGID);

	struct tree_sink *tree = g_new(struct tree_sink, 1);
	*tree = (struct tree_sink){
		{begin, write_data, end, finish, tree_sink_free},
		.directories =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, directory_free),
		.fd = -1,
	};
	cursor_init(&tree->cursor, directory_fd, true);
	cursor_init(&tree->link_cursor, directory_fd, false);
	return &tree->sink;
}
