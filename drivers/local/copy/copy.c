/* Each file is made, given the flags that only an empty file takes, filled, and then given its
 * owner, attributes, mode and times. "Immutable" and "append only" come last, since they forbid all
 * of that. They also forbid new links, so a file with several names gets them at the very end.
 *
 * Such a file is linked from a directory beside the copy, under its original's inode number. Its
 * other names are made from there, because its first may be longer than a path can be. */
#include "drivers/local/copy/copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "base/each.h"
#include "base/error.h"
#include "drivers/local/copy/data.h"
#include "drivers/local/copy/file_tree.h"
#include "os/file.h"

/* The others tell how the filesystem stores the file. */
#define USER_FLAGS                                                                                 \
	(FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL |      \
	 FS_NOCOMP_FL | FS_JOURNAL_DATA_FL | FS_NOTAIL_FL | FS_DIRSYNC_FL | FS_TOPDIR_FL |         \
	 FS_NOCOW_FL | FS_DAX_FL | FS_PROJINHERIT_FL | FS_CASEFOLD_FL)

struct copier {
	struct room_claim *claim;
	int links_fd;
	GHashTable *late_flags; /* from a name in links_fd to the flags that it gets at the end */
	GString *path;          /* of the copy being made, for messages */
	int parent_fd;          /* of the same */
};

static bool fail_to(const struct copier *copier, const char *verb, GError **error)
{
	return room_fail(error, verb, copier->path->str);
}

/* Those of `mask` become as in `flags`. A new file has inherited some from its directory. */
static bool set_flags(int fd, int mask, int flags)
{
	int now = file_flags(fd);
	int wanted = (now & ~mask) | (flags & mask);
	return wanted == now || ioctl(fd, FS_IOC_SETFLAGS, &wanted) == 0;
}

/* A tmpfs does not say where such space is, and xfs adds some of its own to a file that grows. */
static GArray *find_preallocated(const struct pool *pool, int fd, const struct stat *status)
{
	GArray *found = g_array_new(false, false, sizeof(struct extent));
	struct extent all = {0, status->st_blocks * 512};
	if (pool->filesystem_magic == TMPFS_MAGIC && all.end >= status->st_size)
		return g_array_append_val(found, all);

	struct fsxattr xfs;
	if (pool->filesystem_magic == XFS_SUPER_MAGIC && ioctl(fd, FS_IOC_FSGETXATTR, &xfs) == 0 &&
	    !(xfs.fsx_xflags & FS_XFLAG_PREALLOC))
		return found;
	g_autoptr(GArray) extents = extents_with_blocks(fd);
	for (guint i = 0; extents && i < extents->len; i++)
		if (extent_at(extents, i)->unwritten)
			g_array_append_vals(found, extent_at(extents, i), 1);
	return found;
}

static bool copy_contents(const struct copier *copier, int from, int to, const struct stat *status,
			  GError **error)
{
	/* A write through a mapping changes the ctime only if it finds the page clean. */
	sync_file_range(from, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT);
	g_autoptr(GArray) preallocated = find_preallocated(copier->claim->pool, from, status);
	bool shared = copy_data_share(from, to);
	g_autoptr(GArray) data = shared ? NULL : extents_with_data(from);
	if (!shared && (!data || ftruncate(to, status->st_size) < 0))
		return fail_to(copier, "write", error);

	for (guint i = 0; i < preallocated->len; i++) {
		const struct extent *extent = extent_at(preallocated, i);
		if (!room_allocate(copier->claim, to, FALLOC_FL_KEEP_SIZE, extent->start,
				   extent->end, error))
			return false;
	}
	bool has_blocks = extents_total_bytes(preallocated) >= status->st_blocks * 512 &&
			  preallocated->len > 0;
	for (guint i = 0; !shared && i < data->len; i++)
		if (!copy_data(copier->claim, from, to, *extent_at(data, i),
			       has_blocks ? COPY_DATA_ALLOCATED : COPY_DATA_EXACT,
			       copier->path->str, error))
			return false;
	return true;
}

/* For the calls that have no form with a directory's descriptor. */
static char *path_at(int directory_fd, const char *name)
{
	return directory_fd == AT_FDCWD
		       ? g_strdup(name)
		       : g_strdup_printf("/proc/self/fd/%d/%s", directory_fd, name);
}

/* By path, since a link cannot be opened, and opening a device or a FIFO has effects. */
static bool copy_attributes(const struct file_tree_node *node, int to_parent_fd,
			    const char *to_name)
{
	g_autofree char *from = path_at(node->parent_fd, node->name);
	ssize_t length = llistxattr(from, NULL, 0);
	if (length <= 0)
		return length == 0 || errno == EOPNOTSUPP;

	g_autofree char *to = path_at(to_parent_fd, to_name);
	g_autofree char *names = g_malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	char *value = names + XATTR_LIST_MAX;
	length = llistxattr(from, names, XATTR_LIST_MAX);
	for (const char *name = names; length > 0 && name < names + length;
	     name += strlen(name) + 1) {
		ssize_t size_bytes = lgetxattr(from, name, value, XATTR_SIZE_MAX);
		/* The policy may not let us label files, and gives them a label anyway. */
		if ((size_bytes < 0 || lsetxattr(to, name, value, size_bytes, 0) < 0) &&
		    !g_str_equal(name, "security.selinux"))
			return false;
	}
	return length >= 0;
}

/* In this order: a change of owner drops set-ID bits and file capabilities. */
static bool copy_metadata(const struct copier *copier, const struct file_tree_node *node,
			  const char *name, GError **error)
{
	const struct stat *status = &node->status;
	const struct timespec times[] = {status->st_atim, status->st_mtim};
	int at = copier->parent_fd;
	bool ok =
		fchownat(at, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) == 0 &&
		copy_attributes(node, at, name) &&
		(S_ISLNK(status->st_mode) || fchmodat(at, name, status->st_mode & 07777, 0) == 0) &&
		utimensat(at, name, times, AT_SYMLINK_NOFOLLOW) == 0;
	return ok || fail_to(copier, "set the owner and attributes of", error);
}

/* `link_name` is NULL for a file that has one name. */
static bool copy_file(struct copier *copier, const struct file_tree_node *node,
		      const char *link_name, GError **error)
{
	g_autofd int from = file_tree_open(node, error);
	if (from < 0)
		return false;
	int flags = file_flags(from);
	g_autofd int to = openat(copier->parent_fd, node->name,
				 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0 || !set_flags(to, USER_FLAGS, flags))
		return fail_to(copier, "create", error);
	if (!copy_contents(copier, from, to, &node->status, error) ||
	    !copy_metadata(copier, node, node->name, error))
		return false;

	if (!(flags & FILE_LOCKING_FLAGS))
		return true;
	if (!link_name)
		return set_flags(to, FILE_LOCKING_FLAGS, flags) ||
		       fail_to(copier, "set the flags of", error);
	g_hash_table_insert(copier->late_flags, g_strdup(link_name), GINT_TO_POINTER(flags));
	return true;
}

static bool copy_child(const struct file_tree_node *node, void *data, GError **error);

static bool copy_directory(struct copier *copier, const struct file_tree_node *node,
			   const char *name, GError **error)
{
	g_autofd int from = file_tree_open(node, error);
	if (from < 0)
		return false;
	int flags = file_flags(from);
	fd_clear(&from);

	g_autofd int to =
		mkdirat(copier->parent_fd, name, 0700) < 0
			? -1
			: openat(copier->parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (to < 0 || !set_flags(to, USER_FLAGS, flags))
		return fail_to(copier, "create", error);

	struct copier inside = *copier;
	inside.parent_fd = to;
	return file_tree_visit_children(node, copy_child, &inside, error) &&
	       copy_metadata(copier, node, name, error) &&
	       (set_flags(to, FILE_LOCKING_FLAGS, flags) ||
		fail_to(copier, "set the flags of", error));
}

static bool copy_special(struct copier *copier, const struct file_tree_node *node, GError **error)
{
	const struct stat *status = &node->status;
	g_autofree char *target = g_malloc0(PATH_MAX + 1);
	bool made = S_ISLNK(status->st_mode)
			    ? readlinkat(node->parent_fd, node->name, target, PATH_MAX) >= 0 &&
				      symlinkat(target, copier->parent_fd, node->name) == 0
			    : mknodat(copier->parent_fd, node->name, status->st_mode & S_IFMT,
				      status->st_rdev) == 0;
	return made ? copy_metadata(copier, node, node->name, error)
		    : fail_to(copier, "create", error);
}

static bool copy_leaf(struct copier *copier, const struct file_tree_node *node, GError **error)
{
	const struct stat *status = &node->status;
	/* Each btrfs subvolume counts its inodes from the start. */
	g_autofree char *link_name = status->st_nlink > 1
					     ? g_strdup_printf("%ju:%ju", (uintmax_t)status->st_dev,
							       (uintmax_t)status->st_ino)
					     : NULL;
	if (link_name && linkat(copier->links_fd, link_name, copier->parent_fd, node->name, 0) == 0)
		return true;
	if (link_name && errno != ENOENT)
		return fail_to(copier, "create", error);

	bool copied = S_ISREG(status->st_mode) ? copy_file(copier, node, link_name, error)
					       : copy_special(copier, node, error);
	return copied &&
	       (!link_name ||
		linkat(copier->parent_fd, node->name, copier->links_fd, link_name, 0) == 0 ||
		fail_to(copier, "link", error));
}

static bool copy_child(const struct file_tree_node *node, void *data, GError **error)
{
	struct copier *copier = data;
	bool directory = S_ISDIR(node->status.st_mode);
	struct room need = {.bytes = directory ? node->status.st_blocks * 512 : 0, .inodes = 1};
	if (!pool_may_go_on(copier->claim->pool, error) ||
	    !room_claim_raise(copier->claim, need, error))
		return false;
	room_claim_spend(copier->claim, need);

	size_t length = copier->path->len;
	g_string_append_printf(copier->path, "/%s", node->name);
	bool ok = directory ? copy_directory(copier, node, node->name, error)
			    : copy_leaf(copier, node, error);
	g_string_truncate(copier->path, length);
	return ok;
}

static bool copy_top(const struct file_tree_node *node, void *data, GError **error)
{
	struct copier *copier = data;
	g_autofree char *name = g_strdup(copier->path->str);
	return copy_directory(copier, node, name, error);
}

static bool set_late_flags(const struct copier *copier, GError **error)
{
	g_autofree const char **names =
		(const char **)g_hash_table_get_keys_as_array(copier->late_flags, NULL);
	STRV_FOR_EACH(name, names) {
		int flags = GPOINTER_TO_INT(g_hash_table_lookup(copier->late_flags, name));
		g_autofd int fd = openat(copier->links_fd, name, O_RDONLY | O_CLOEXEC);
		if (fd < 0 || unlinkat(copier->links_fd, name, 0) < 0 ||
		    !set_flags(fd, FILE_LOCKING_FLAGS, flags))
			return fail_to(copier, "set the flags of a file in", error);
	}
	return true;
}

bool copy_tree(struct pool *pool, const char *from, const char *to, GError **error)
{
	struct file_tree_summary summary;
	if (!file_tree_summarise(from, 0, &summary, error))
		return false;
	g_auto(room_claim_t) claim = {pool};
	struct room need = {copy_data_can_share(pool) ? 0 : summary.used_bytes, summary.inodes};
	if (!room_claim_raise(&claim, need, error))
		return false;

	/* Or the copy would inherit what its original does not have. */
	g_autofree char *parent = g_path_get_dirname(to);
	removexattr(parent, "system.posix_acl_default");

	g_autofree char *links = g_build_filename(parent, "links", NULL);
	g_autofd int links_fd =
		mkdir(links, 0700) < 0 ? -1 : open(links, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (links_fd < 0)
		return room_fail(error, "create", links);

	g_autoptr(GHashTable) late_flags =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GString) path = g_string_new(to);
	struct copier copier = {&claim, links_fd, late_flags, path, AT_FDCWD};
	bool copied =
		file_tree_visit(from, copy_top, &copier, error) && set_late_flags(&copier, error);
	return file_tree_remove(links, copied ? error : NULL) && copied;
}
