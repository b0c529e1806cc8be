/* The data directory is usually on a shared mount, and a plain bind of it joins that mount's peer
 * group. Each of thousands of volumes would then take part in every mount event of the others, and
 * what is mounted inside a volume would show up in the data directory too. So a bind is cloned
 * detached, made private, and only then attached. Read-only is set at the same moment, because a
 * later remount would not reach the copies that have propagated by then. */
#include "drivers/local/bind.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/each.h"
#include "base/error.h"
#include "os/backoff.h"
#include "os/file.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"
#include "os/syscalls.h"

bool bind_attach(int mount_fd, const char *target, GError **error)
{
	return sys_move_mount(mount_fd, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) == 0 ||
	       error_from_errno(error, "mount on %s", target);
}

static unsigned long remount_flags(const struct options *options, unsigned long present)
{
	static const struct {
		uint64_t attribute;
		unsigned long present, flag;
	} table[] = {
		{MOUNT_ATTR_RDONLY, ST_RDONLY, MS_RDONLY},
		{MOUNT_ATTR_NOSUID, ST_NOSUID, MS_NOSUID},
		{MOUNT_ATTR_NODEV, ST_NODEV, MS_NODEV},
		{MOUNT_ATTR_NOEXEC, ST_NOEXEC, MS_NOEXEC},
		{MOUNT_ATTR_NODIRATIME, 0, MS_NODIRATIME},
		{MOUNT_ATTR_NOATIME, 0, MS_NOATIME},
		{MOUNT_ATTR_STRICTATIME, 0, MS_STRICTATIME},
	};
	unsigned long flags = MS_REMOUNT | MS_BIND;
	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if ((options->set & table[i].attribute) || (present & table[i].present))
			flags |= table[i].flag;
	return flags;
}

struct restriction {
	int mount_fd;
	const char *target;
	const struct options *options;
	int restricted_fd;
	GError **error;
};

/* The thread gets a mount namespace of its own, which goes when it ends. */
static void *restrict_unseen(void *data)
{
	struct restriction *job = data;
	const char *target = job->target;
	struct statvfs status;
	if (unshare(CLONE_FS | CLONE_NEWNS) == 0 &&
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	    bind_attach(job->mount_fd, target, NULL) &&
	    mount(NULL, target, NULL, MS_PRIVATE, NULL) == 0 && statvfs(target, &status) == 0 &&
	    mount(NULL, target, NULL, remount_flags(job->options, status.f_flag), NULL) == 0)
		job->restricted_fd =
			sys_open_tree(AT_FDCWD, target, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (job->restricted_fd < 0)
		error_from_errno(job->error, "apply the mount options to %s", target);
	return NULL;
}

/* Before Linux 5.12 a mount can be changed only once it is attached. So that is done where nothing
 * propagates, and what is attached for good is a clone of the result. */
static bool change_then_attach(int mount_fd, const char *target, const struct options *options,
			       GError **error)
{
	struct restriction job = {mount_fd, target, options, -1, error};
	g_thread_join(g_thread_new("bind", restrict_unseen, &job));
	g_autofd int fd = job.restricted_fd;
	return fd >= 0 && bind_attach(fd, target, error);
}

bool bind_make(const char *source, const char *target, const struct options *options,
	       GError **error)
{
	g_autofd int fd = sys_open_tree(AT_FDCWD, source,
					OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
	if (fd < 0 && errno == EPERM)
		return error_set(error, ERROR_DENIED,
				 "the local driver may not mount; run it as root, or in a user and "
				 "mount namespace");
	if (fd < 0)
		return error_from_errno(error, "bind %s", source);

	struct mount_attr change = {options->set, options->clear, MS_PRIVATE};
	if (sys_mount_setattr(fd, "", AT_EMPTY_PATH, &change) == 0)
		return bind_attach(fd, target, error);
	if (errno == ENOSYS)
		return change_then_attach(fd, target, options, error);
	return error_from_errno(error, "apply the mount options to %s", target);
}

bool bind_remove(const char *target, GError **error)
{
	struct backoff backoff = {BACKOFF_SETTLE_MS};
	for (;;) {
		struct mountpoint found;
		if (!mountpoint_look(target, &found, error))
			return false;
		if (!found.mounted)
			return true;
		if (umount2(target, UMOUNT_NOFOLLOW) == 0)
			continue;
		if (errno != EBUSY)
			return error_from_errno(error, "unmount %s", target);
		if (!backoff_wait(&backoff))
			return error_set(error, ERROR_BUSY,
					 "the volume is pinned: a process is using %s, or "
					 "something is mounted inside it",
					 target);
	}
}

bool bind_check_unused(const char *path, GError **error)
{
	struct statx status;
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &status) < 0)
		return errno == ENOENT || error_from_errno(error, "look at %s", path);
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;

	const struct mount_entry *holder = NULL;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts)
		if ((uint64_t)mount->id == status.stx_mnt_id)
			holder = mount;

	/* The table names a bind's source by its path within its filesystem. */
	g_autofree char *source = holder ? mount_entry_inner_path(holder, path) : NULL;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts) {
		bool shows_it = source && mount->device == holder->device &&
				path_is_within(mount->root, source);
		if (shows_it || path_is_within(mount->path, path))
			return error_set(error, ERROR_BUSY,
					 "the volume is pinned by the mount on %s", mount->path);
	}
	return true;
}
