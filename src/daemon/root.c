#include "daemon/root.h"

#include <fcntl.h>
#include <libmount.h>
#include <stdlib.h>
#include <sys/mount.h>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mountpoint.h"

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
struct surroundings {
	bool mounts_below;
	bool on_shared_mount;
};

static struct surroundings look_around(const char *root)
{
	struct surroundings found = {};
	struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
	if (!table)
		return found;

	g_autofree char *prefix = g_strconcat(root, "/", NULL);
	struct libmnt_iter *iter = mnt_new_iter(MNT_ITER_FORWARD);
	struct libmnt_fs *fs;
	while (mnt_table_next_fs(table, iter, &fs) == 0)
		found.mounts_below |= g_str_has_prefix(mnt_fs_get_target(fs), prefix);

	unsigned long propagation = 0;
	if ((fs = mnt_table_find_mountpoint(table, root, MNT_ITER_BACKWARD)))
		mnt_fs_get_propagation(fs, &propagation);
	found.on_shared_mount = propagation & MS_SHARED;
	mnt_free_iter(iter);
	mnt_unref_table(table);
	return found;
}

static bool share(const char *root, bool is_mount, bool mounts_below)
{
	if (!is_mount && mount(root, root, NULL, MS_BIND | MS_REC, NULL) < 0)
		return false;
	/* A fresh bind is a peer of the mount that it came from, and would copy every volume's
	 * mount to there as well. Making it private first gives it a peer group of its own. But
	 * mounts that a kubelet left now exist twice, and only a peer takes the covered one along
	 * when it is unmounted. */
	if (!is_mount && !mounts_below && mount(NULL, root, NULL, MS_PRIVATE, NULL) < 0)
		return false;
	return mount(NULL, root, NULL, MS_SHARED, NULL) == 0;
}

bool root_make_shared(const char *root, GError **error)
{
	struct mountpoint found;
	if (!mountpoint_look(root, &found, error))
		return false;

	struct surroundings around = found.mounted ? (struct surroundings){} : look_around(root);
	if (around.mounts_below && !around.on_shared_mount)
		return error_set(
			error, ERROR_UNSUPPORTED,
			"%s has mounts below it but is not on a shared mount, so they could "
			"never be fully unmounted; run `mount --make-shared` on the "
			"filesystem that holds it",
			root);
	if (share(root, found.mounted, around.mounts_below))
		return true;
	if (errno != EPERM)
		return error_from_errno(error, "make %s a shared mount", root);

	log_warning(
		"no right to mount, so volumes need a driver that has it; run berthd as root, or "
		"under `unshare -Urm`",
		"root", root);
	return true;
}
