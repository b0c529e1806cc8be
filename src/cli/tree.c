#include "cli/tree.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/file.h"

#define MOUNTINFO_MAX_BYTES (256 << 20)

int tree_copy(int directory_fd, const char *path, GError **error)
{
	int fd = open_tree(directory_fd, path,
			   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_NO_AUTOMOUNT);
	if (fd < 0)
		error_from_errno(error, "bind %s", path);
	return fd;
}

static bool process_has_mount(pid_t pid, const char *path, bool *has, GError **error)
{
	g_autofree char *file = g_strdup_printf("/proc/%d/mountinfo", pid);
	g_autofree char *table = file_read(file, MOUNTINFO_MAX_BYTES, NULL, error);
	if (!table)
		return false;

	g_autoptr(GString) field = g_string_new(" ");
	for (const char *c = path; *c; c++)
		g_string_append_printf(field, strchr(" \t\n\\", *c) ? "\\%03o" : "%c", *c);
	*has = strstr(table, g_string_append_c(field, ' ')->str);
	return true;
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
	bool mounted;
	if (!process_has_mount(pid, path, &mounted, error))
		return -1;
	return mounted ? fetch_tree(pid, path, error) : tree_copy(AT_FDCWD, path, error);
}

int tree_new_tmpfs(mode_t mode, GError **error)
{
	g_autofree char *octal = g_strdup_printf("%o", mode);
	g_autofd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	int fd = -1;
	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", "berth", 0) < 0 ||
	    fsconfig(context, FSCONFIG_SET_STRING, "mode", octal, 0) < 0 ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
	    (fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID)) < 0)
		error_from_errno(error, "make a tmpfs");
	return fd;
}

bool tree_attach(int tree_fd, int directory_fd, const char *path, GError **error)
{
	return move_mount(tree_fd, "", directory_fd, path,
			  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0 ||
	       error_from_errno(error, "mount on %s", path);
}

/* Before Linux 5.12. A remount drops the restrictions that it does not repeat. */
static bool remount_read_only(const char *path)
{
	struct statvfs about;
	if (statvfs(path, &about) < 0)
		return false;
	unsigned long kept = about.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
	return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL) == 0;
}

bool mount_make_read_only(const char *path, bool recursive, GError **error)
{
	struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
	return mount_setattr(AT_FDCWD, path, recursive ? AT_RECURSIVE : 0, &change,
			     sizeof(change)) == 0 ||
	       (errno == ENOSYS && remount_read_only(path)) ||
	       error_from_errno(error, "make %s read-only", path);
}
