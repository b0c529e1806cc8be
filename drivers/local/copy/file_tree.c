#include "drivers/local/copy/file_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "os/file.h"

/* A removal must work with few descriptors to spare. */
#define REMOVAL_MAX_DEPTH 100

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

int file_flags(int fd)
{
	int flags = 0;
	return ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 ? flags : 0;
}

static bool visit(struct file_tree_node node, bool may_be_missing, file_tree_visit_fn *fn,
		  void *data, GError **error)
{
	if (fstatat(node.parent_fd, node.name, &node.status,
		    AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) == 0)
		return fn(&node, data, error);
	return (errno == ENOENT && may_be_missing) ||
	       error_from_errno(error, "look at %s", node.name);
}

bool file_tree_visit(const char *path, file_tree_visit_fn *fn, void *data, GError **error)
{
	return visit((struct file_tree_node){AT_FDCWD, path}, false, fn, data, error);
}

/* With O_PATH, because merely opening a device or a FIFO that was put there has effects. */
static int open_handle(const struct file_tree_node *node, GError **error)
{
	struct open_how how = {
		.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = node->depth > 0 ? RESOLVE_NO_XDEV : 0,
	};
	int fd = (int)syscall(__NR_openat2, node->parent_fd, node->name, &how, sizeof(how));
	if (fd < 0 && errno == EXDEV)
		error_set(error, ERROR_BUSY, "something is mounted on \"%s\" inside it",
			  node->name);
	else if (fd < 0)
		error_from_errno(error, "open %s", node->name);
	return fd;
}

int file_tree_open(const struct file_tree_node *node, GError **error)
{
	g_autofd int handle = open_handle(node, error);
	if (handle < 0)
		return -1;

	struct stat now;
	if (fstat(handle, &now) < 0 || now.st_ino != node->status.st_ino ||
	    (now.st_mode & S_IFMT) != (node->status.st_mode & S_IFMT)) {
		error_set(error, ERROR_FAILED, "%s was replaced while it was being read",
			  node->name);
		return -1;
	}
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", handle);
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		error_from_errno(error, "open %s", node->name);
	return fd;
}

bool file_tree_visit_children(const struct file_tree_node *directory, file_tree_visit_fn *fn,
			      void *data, GError **error)
{
	if (directory->depth > FILE_TREE_MAX_DEPTH)
		return error_set(error, ERROR_TOO_LARGE, "directories are nested more than %d deep",
				 FILE_TREE_MAX_DEPTH);
	int fd = file_tree_open(directory, error);
	if (fd < 0)
		return false;
	g_autoptr(DIR) stream = fdopendir(fd);
	if (!stream) {
		fd_clear(&fd);
		return error_from_errno(error, "list %s", directory->name);
	}

	for (struct dirent *item; errno = 0, (item = readdir(stream));) {
		if (g_str_equal(item->d_name, ".") || g_str_equal(item->d_name, ".."))
			continue;
		struct file_tree_node child = {fd, item->d_name, .depth = directory->depth + 1};
		if (!visit(child, true, fn, data, error))
			return false;
	}
	return errno == 0 || error_from_errno(error, "list %s", directory->name);
}

struct removal {
	int top_fd;
	bool hoisted;
};

/* What lies too deep moves to the top of the tree, where another pass finds it. */
static bool hoist(const struct file_tree_node *node, struct removal *removal, GError **error)
{
	g_autofree char *name = g_uuid_string_random();
	removal->hoisted = true;
	return renameat(node->parent_fd, node->name, removal->top_fd, name) == 0 ||
	       error_from_errno(error, "move %s", node->name);
}

/* The flags guard a file against its volume's users, and not against the volume's deletion. */
static bool unlock(const struct file_tree_node *node, GError **error)
{
	g_autofd int fd = file_tree_open(node, error);
	if (fd < 0)
		return false;
	int flags = file_flags(fd);
	return !(flags & FILE_LOCKING_FLAGS) ||
	       ioctl(fd, FS_IOC_SETFLAGS, &(int){flags & ~FILE_LOCKING_FLAGS}) == 0 ||
	       error_from_errno(error, "lift the immutable or append-only flag of %s", node->name);
}

static bool remove_name(const struct file_tree_node *node)
{
	int flags = S_ISDIR(node->status.st_mode) ? AT_REMOVEDIR : 0;
	return unlinkat(node->parent_fd, node->name, flags) == 0 || errno == ENOENT;
}

static bool remove_node(const struct file_tree_node *node, void *data, GError **error)
{
	struct removal *removal = data;
	bool directory = S_ISDIR(node->status.st_mode);
	if (directory && !unlock(node, error))
		return false;
	if (directory && node->depth > REMOVAL_MAX_DEPTH)
		return hoist(node, removal, error);
	if (directory && node->depth == 1)
		removal->top_fd = node->parent_fd;
	if (directory && !file_tree_visit_children(node, remove_node, removal, error))
		return false;
	if ((node->depth == 0 && removal->hoisted) || remove_name(node))
		return true;
	if (errno == EPERM && S_ISREG(node->status.st_mode) && !unlock(node, error))
		return false;
	return remove_name(node) || error_from_errno(error, "remove %s", node->name);
}

bool file_tree_remove(const char *path, GError **error)
{
	struct removal removal;
	do {
		removal = (struct removal){.top_fd = -1};
		if (!visit((struct file_tree_node){AT_FDCWD, path}, true, remove_node, &removal,
			   error))
			return error_prefix(error, "delete %s", path);
	} while (removal.hoisted);
	return true;
}

struct survey {
	struct file_tree_summary *summary;
	int64_t max_inodes;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 29);
}

static bool summarise_node(const struct file_tree_node *node, void *data, GError **error)
{
	const struct survey *survey = data;
	const struct stat *status = &node->status;
	struct file_tree_summary *summary = survey->summary;
	if (++summary->inodes > survey->max_inodes)
		return error_set(error, ERROR_TOO_LARGE,
				 "it holds more than %" G_GINT64_FORMAT " files",
				 survey->max_inodes);

	int64_t change_ns = status->st_ctim.tv_sec * INT64_C(1000000000) + status->st_ctim.tv_nsec;
	summary->last_change_ns = MAX(summary->last_change_ns, change_ns);
	summary->fingerprint += mix(mix(mix(0, status->st_ino), status->st_size), change_ns);
	/* Each of a file's names bears its share. */
	summary->used_bytes += status->st_blocks * 512 /
			       (S_ISDIR(status->st_mode) ? 1 : (int64_t)MAX(status->st_nlink, 1));
	return !S_ISDIR(status->st_mode) ||
	       file_tree_visit_children(node, summarise_node, data, error);
}

bool file_tree_summarise(const char *path, int64_t max_inodes, struct file_tree_summary *summary,
			 GError **error)
{
	*summary = (struct file_tree_summary){0};
	return file_tree_visit(path, summarise_node,
			       &(struct survey){summary, max_inodes ?: INT64_MAX}, error);
}
