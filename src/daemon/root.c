#include "daemon/root.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"
#include "os/syscalls.h"

char *root_resolve(const char *path, GError **error)
{
	if (!directory_make(path, 0755, error))
		return NULL;

	g_autofree char *real = realpath(path, NULL);
	if (!real)
		return error_from_errno(error, "resolve %s", path);
	if (!g_file_test(real, G_FILE_TEST_IS_DIR) || g_str_equal(real, "/"))
		return error_set(error, ERROR_INVALID, "the root must be a directory below /: %s",
				 path);
	return g_steal_pointer(&real);
}

/* A POSIX lock, because children do not inherit it: no helper can keep the root locked after the
 * daemon has died. */
int root_lock(const char *root, GError **error)
{
	g_autofree char *path = g_build_filename(root, "berth.lock", NULL);
	g_autofd int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
	if (fd >= 0 && fcntl(fd, F_SETLK, &lock) == 0)
		return g_steal_fd(&fd);

	if (fd >= 0 && (errno == EAGAIN || errno == EACCES) && fcntl(fd, F_GETLK, &lock) == 0)
		error_set(error, ERROR_BUSY, "another berthd (process %d) is already running on %s",
			  lock.l_pid, root);
	else
		error_from_errno(error, "lock %s", path);
	return -1;
}

/* What a root that is not yet a mount has around it. */
struct root_setting {
	bool on_shared_mount;
	char **mounts_below; /* such as a kubelet left; not those on top of another */
};

static struct root_setting look_around(const char *root)
{
	struct root_setting found = {0};
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, NULL);
	const struct mount_entry *parent = NULL;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts)
		if (path_is_within(root, mount->path) &&
		    (!parent || path_is_within(mount->path, parent->path)))
			parent = mount;
	if (!parent)
		return found;

	found.on_shared_mount = parent->peer_group != 0;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts)
		if (mount->parent_id == parent->id && path_is_within(mount->path, root))
			strv_append(&found.mounts_below, mount->path);
	return found;
}

/* Binds the root alone, and moves each mount that this has covered up onto the bind. */
static bool bind_and_move(const char *root, char **mounts)
{
	g_autofd int covered = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (covered < 0 || mount(root, root, NULL, MS_BIND, NULL) < 0)
		return false;
	STRV_FOR_EACH(path, mounts)
		if (sys_move_mount(covered, path + strlen(root) + 1, AT_FDCWD, path, 0) < 0)
			return false;
	return true;
}

/* No mount below the root may be left with a covered copy that no unmount reaches: that would keep
 * its filesystem open for good. */
static bool bind_on_itself(const char *root)
{
	struct root_setting around = look_around(root);
	g_auto(GStrv) mounts = around.mounts_below;
	if (!around.on_shared_mount)
		return bind_and_move(root, mounts);
	if (mount(root, root, NULL, MS_BIND | MS_REC, NULL) < 0)
		return false;
	/* Nothing can be moved off a shared mount, but the bind is its peer, so an unmount takes
	 * the covered copy along. It would also copy every new mount to there, so it stays a peer
	 * only if it has to. */
	return mounts || mount(NULL, root, NULL, MS_PRIVATE, NULL) == 0;
}

bool root_make_shared(const char *root, GError **error)
{
	struct mountpoint found;
	if (!mountpoint_look(root, &found, error))
		return false;
	if ((found.mounted || bind_on_itself(root)) &&
	    mount(NULL, root, NULL, MS_SHARED, NULL) == 0)
		return true;
	if (errno != EPERM)
		return error_from_errno(error, "make %s a shared mount", root);

	log_warning(
		"no right to mount, so volumes need a driver that has it; run berthd as root, or "
		"under `unshare -Urm`",
		"root", root);
	return true;
}
