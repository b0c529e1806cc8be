#include "drivers/local/copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <time.h>

#include "base/error.h"
#include "base/file.h"
#include "drivers/local/file_tree.h"

/* How much is copied between two looks at `abandon`. */
#define CHUNK_BYTES (32 << 20)
/* Twice the longest tick of the clock that stamps files. */
#define STAMP_TICK_NS (20 * 1000 * 1000)

struct copier {
	const atomic_bool *abandon;
	GHashTable *linked; /* "DEVICE:INODE" -> the path of its first copy */
	GString *path;      /* of the copy being made */
	int parent_fd;      /* of the same */
};

static bool may_go_on(const struct copier *copier, GError **error)
{
	return !*copier->abandon || error_set(error, ERROR_UNAVAILABLE, "the driver is stopping");
}

/* A lack of room is a refusal, since every retry would freeze the volume and fill the disk again.
 */
static bool fail_to(const struct copier *copier, const char *verb, GError **error)
{
	if (errno == ENOSPC || errno == EDQUOT)
		return error_set(error, ERROR_TOO_LARGE, "the copy does not fit: %s",
				 g_strerror(errno));
	return error_from_errno(error, "%s %s", verb, copier->path->str);
}

static bool copy_range(const struct copier *copier, int from, int to, off_t start, off_t end,
		       GError **error)
{
	for (off_t in = start, out = start; in < end;) {
		if (!may_go_on(copier, error))
			return false;
		ssize_t count = copy_file_range(from, &in, to, &out, MIN(end - in, CHUNK_BYTES), 0);
		if (count == 0)
			break;
		if (count < 0 && errno != EINTR)
			return fail_to(copier, "write", error);
	}
	return true;
}

static bool copy_contents(const struct copier *copier, int from, int to, off_t size_bytes,
			  GError **error)
{
	/* A write through a mapping changes the ctime only if it finds the page clean. */
	sync_file_range(from, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT);
	if (ioctl(to, FICLONE, from) == 0)
		return true;

	for (off_t start, end = 0; (start = lseek(from, end, SEEK_DATA)) >= 0;) {
		end = lseek(from, start, SEEK_HOLE);
		if (end < 0)
			break;
		if (!copy_range(copier, from, to, start, end, error))
			return false;
	}
	return (errno == ENXIO && ftruncate(to, size_bytes) == 0) ||
	       fail_to(copier, "write", error);
}

static bool copy_attributes(int from, int to)
{
	g_autofree char *names = g_malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	char *value = names + XATTR_LIST_MAX;
	ssize_t length = flistxattr(from, names, XATTR_LIST_MAX);
	if (length < 0)
		return errno == EOPNOTSUPP;

	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		ssize_t size_bytes = fgetxattr(from, name, value, XATTR_SIZE_MAX);
		/* The policy may not let us label files, and gives them a label anyway. */
		if ((size_bytes < 0 || fsetxattr(to, name, value, size_bytes, 0) < 0) &&
		    !g_str_equal(name, "security.selinux"))
			return false;
	}
	return true;
}

/* In this order: a change of owner drops set-ID bits and file capabilities. `from` and `to` are -1
 * for what cannot be opened. */
static bool copy_metadata(const struct copier *copier, const struct stat *status, const char *name,
			  int from, int to, GError **error)
{
	const struct timespec times[] = {status->st_atim, status->st_mtim};
	int at = copier->parent_fd;
	bool ok =
		fchownat(at, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) == 0 &&
		(from < 0 || copy_attributes(from, to)) &&
		(S_ISLNK(status->st_mode) || fchmodat(at, name, status->st_mode & 07777, 0) == 0) &&
		utimensat(at, name, times, AT_SYMLINK_NOFOLLOW) == 0;
	return ok || fail_to(copier, "set the owner and attributes of", error);
}

static bool copy_file(struct copier *copier, const struct file_tree_node *node, const char *name,
		      GError **error)
{
	g_autofd int from = file_tree_open(node, error);
	if (from < 0)
		return false;
	g_autofd int to =
		openat(copier->parent_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return fail_to(copier, "create", error);
	return copy_contents(copier, from, to, node->status.st_size, error) &&
	       copy_metadata(copier, &node->status, name, from, to, error);
}

static bool copy_child(const struct file_tree_node *node, void *data, GError **error);

static bool copy_directory(struct copier *copier, const struct file_tree_node *node,
			   const char *name, GError **error)
{
	g_autofd int to =
		mkdirat(copier->parent_fd, name, 0700) < 0
			? -1
			: openat(copier->parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (to < 0)
		return fail_to(copier, "create", error);

	struct copier inside = *copier;
	inside.parent_fd = to;
	if (!file_tree_visit_children(node, copy_child, &inside, error))
		return false;
	g_autofd int from = file_tree_open(node, error);
	return from >= 0 && copy_metadata(copier, &node->status, name, from, to, error);
}

static bool copy_special(struct copier *copier, const struct file_tree_node *node, const char *name,
			 GError **error)
{
	const struct stat *status = &node->status;
	char target[PATH_MAX + 1] = "";
	bool made = S_ISLNK(status->st_mode)
			    ? readlinkat(node->parent_fd, node->name, target, PATH_MAX) >= 0 &&
				      symlinkat(target, copier->parent_fd, name) == 0
			    : mknodat(copier->parent_fd, name, status->st_mode & S_IFMT,
				      status->st_rdev) == 0;
	if (!made)
		return fail_to(copier, "create", error);
	return copy_metadata(copier, status, name, -1, -1, error);
}

static bool copy_node(struct copier *copier, const struct file_tree_node *node, const char *name,
		      GError **error)
{
	if (S_ISDIR(node->status.st_mode))
		return copy_directory(copier, node, name, error);

	if (node->status.st_nlink > 1) {
		/* Each btrfs subvolume counts its inodes from the start. */
		g_autofree char *identity = g_strdup_printf(
			"%ju:%ju", (uintmax_t)node->status.st_dev, (uintmax_t)node->status.st_ino);
		const char *first = g_hash_table_lookup(copier->linked, identity);
		if (first)
			return linkat(AT_FDCWD, first, copier->parent_fd, name, 0) == 0 ||
			       fail_to(copier, "create", error);
		g_hash_table_insert(copier->linked, g_steal_pointer(&identity),
				    g_strdup(copier->path->str));
	}
	return S_ISREG(node->status.st_mode) ? copy_file(copier, node, name, error)
					     : copy_special(copier, node, name, error);
}

static bool copy_child(const struct file_tree_node *node, void *data, GError **error)
{
	struct copier *copier = data;
	size_t length = copier->path->len;
	g_string_append_printf(copier->path, "/%s", node->name);
	bool ok = may_go_on(copier, error) && copy_node(copier, node, node->name, error);
	g_string_truncate(copier->path, length);
	return ok;
}

static bool copy_top(const struct file_tree_node *node, void *data, GError **error)
{
	struct copier *copier = data;
	g_autofree char *name = g_strdup(copier->path->str);
	return copy_node(copier, node, name, error);
}

bool copy_still(const char *from, const char *to, const atomic_bool *abandon, GError **error)
{
	g_autoptr(GHashTable) linked =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GString) path = g_string_new(to);
	return file_tree_visit(from, copy_top, &(struct copier){abandon, linked, path, AT_FDCWD},
			       error);
}

/* A second change within one tick gets the same ctime as the first, and would go unseen. */
static void outwait_stamp(const struct file_tree_summary *summary)
{
	if (g_get_real_time() * 1000 - summary->last_change_ns < STAMP_TICK_NS)
		g_usleep(STAMP_TICK_NS / 1000);
}

enum attempt {
	ATTEMPT_DONE,
	ATTEMPT_DISTURBED,
	ATTEMPT_FAILED,
};

static enum attempt attempt_copy(const char *from, const char *to, const atomic_bool *abandon,
				 GError **error)
{
	struct file_tree_summary before, after;
	g_autoptr(GError) why = NULL;
	bool listed = file_tree_summarise(from, 0, &before, &why);
	outwait_stamp(&before);
	bool copied = listed && copy_still(from, to, abandon, &why);

	/* A file that vanished under the walk is no failure either. */
	file_tree_summarise(from, 0, &after, NULL);
	if (before.fingerprint != after.fingerprint && !*abandon)
		return ATTEMPT_DISTURBED;
	if (!copied)
		g_propagate_error(error, g_steal_pointer(&why));
	return copied ? ATTEMPT_DONE : ATTEMPT_FAILED;
}

bool copy_live(const char *from, const char *to, const atomic_bool *abandon, GError **error)
{
	for (int i = 0; i < COPY_MAX_ATTEMPTS; i++) {
		enum attempt attempt = attempt_copy(from, to, abandon, error);
		if (attempt != ATTEMPT_DISTURBED)
			return attempt == ATTEMPT_DONE;
		if (!file_tree_remove(to, error))
			return false;
	}
	return error_set(error, ERROR_BUSY,
			 "the volume kept changing while it was copied, and only a sized "
			 "filesystem volume can be frozen; pause its writers");
}

bool copy_sync(const char *path, GError **error)
{
	struct stat status;
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool ok = fd >= 0 && fstat(fd, &status) == 0 &&
		  (S_ISDIR(status.st_mode) ? syncfs(fd) : fsync(fd)) == 0;
	return ok || error_from_errno(error, "sync %s", path);
}
