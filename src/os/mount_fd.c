#include "os/mount_fd.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "os/file.h"
#include "os/mountinfo.h"
#include "os/syscalls.h"

int tree_copy(int directory_fd, const char *path, GError **error)
{
	int fd =
		sys_open_tree(directory_fd, path,
			      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_NO_AUTOMOUNT);
	if (fd < 0)
		error_from_errno(error, "bind %s", path);
	return fd;
}

/* The kernel copies a mount only for a process in that mount's namespace, so we pay a visit. */
static int fetch_tree(pid_t pid, const char *path, GError **error)
{
	g_autofree char *file = g_strdup_printf("/proc/%d/ns/mnt", pid);
	g_autofd int theirs = open(file, O_RDONLY | O_CLOEXEC);
	g_autofd int ours = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	g_autofd int root = open("/", O_PATH | O_CLOEXEC);
	g_autofd int current = open(".", O_PATH | O_CLOEXEC);
	if (theirs < 0 || ours < 0 || root < 0 || current < 0 || setns(theirs, CLONE_NEWNS) < 0) {
		error_set(
			error, ERROR_DENIED,
			"berthd's mount at %s does not propagate to this mount namespace, and only "
			"root can fetch it",
			path);
		return -1;
	}

	g_autofd int fd = tree_copy(AT_FDCWD, path, error);
	if (setns(ours, CLONE_NEWNS) < 0 || fchdir(root) < 0 || chroot(".") < 0 ||
	    fchdir(current) < 0) {
		error_from_errno(fd < 0 ? NULL : error, "return from berthd's mount namespace");
		return -1;
	}
	return g_steal_fd(&fd);
}

int tree_copy_from(pid_t pid, const char *path, GError **error)
{
	/* A driver whose mounts are not verified may have made none. */
	g_autoptr(GPtrArray) theirs = mountinfo_read(pid, error);
	if (!theirs)
		return -1;
	return mountinfo_find(theirs, path) ? fetch_tree(pid, path, error)
					    : tree_copy(AT_FDCWD, path, error);
}

int tree_new_tmpfs(mode_t mode, GError **error)
{
	g_autofree char *octal = g_strdup_printf("%o", mode);
	g_autofd int context = sys_fsopen("tmpfs", FSOPEN_CLOEXEC);
	int fd = -1;
	if (context < 0 || sys_fsconfig(context, FSCONFIG_SET_STRING, "source", "berth", 0) < 0 ||
	    sys_fsconfig(context, FSCONFIG_SET_STRING, "mode", octal, 0) < 0 ||
	    sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
	    (fd = sys_fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID)) < 0)
		error_from_errno(error, "make a tmpfs");
	return fd;
}

bool tree_attach(int tree_fd, int directory_fd, const char *path, GError **error)
{
	return sys_move_mount(tree_fd, "", directory_fd, path,
			      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0 ||
	       error_from_errno(error, "mount on %s", path);
}

/* Before Linux 5.12. A remount drops the restrictions that it does not repeat. */
static bool remount(const char *path, unsigned long restrictions)
{
	struct statvfs about;
	if (statvfs(path, &about) < 0)
		return false;
	restrictions |= about.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
	return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | restrictions, NULL) == 0;
}

bool mount_restrict(const char *path, unsigned long restrictions, bool recursive, GError **error)
{
	/* The kernel gives these four the same values in all its interfaces. */
	struct mount_attr change = {.attr_set = restrictions};
	return sys_mount_setattr(AT_FDCWD, path, recursive ? AT_RECURSIVE : 0, &change) == 0 ||
	       (errno == ENOSYS && remount(path, restrictions)) ||
	       error_from_errno(error, "make %s %s", path,
				restrictions == MS_RDONLY ? "read-only" : "restricted");
}

bool tree_make_target(const char *path, bool is_file, GError **error)
{
	struct stat about;
	if (stat(path, &about) == 0)
		return S_ISDIR(about.st_mode) != is_file ||
		       error_set(
			       error, ERROR_INVALID,
			       is_file ? "%s is a directory, and a block volume needs a file's path"
				       : "%s is not a directory",
			       path);
	if (errno == ENOTDIR)
		return error_set(error, ERROR_INVALID, "a part of %s is not a directory", path);
	if (errno != ENOENT)
		return error_from_errno(error, "look at %s", path);
	if (!is_file)
		return directory_make(path, 0755, error);

	g_autofree char *parent = g_path_get_dirname(path);
	return directory_make(parent, 0755, error) &&
	       (mknod(path, S_IFREG | 0644, 0) == 0 || error_from_errno(error, "create %s", path));
}
