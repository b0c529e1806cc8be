#include "daemon/root.h"

#include <fcntl.h>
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

static bool share(const char *root, bool is_mount)
{
	/* A fresh bind is a peer of the mount that it came from, and would copy every volume's
	 * mount to there as well. Making it private first gives it a peer group of its own. */
	if (!is_mount && (mount(root, root, NULL, MS_BIND | MS_REC, NULL) < 0 ||
			  mount(NULL, root, NULL, MS_PRIVATE, NULL) < 0))
		return false;
	return mount(NULL, root, NULL, MS_SHARED, NULL) == 0;
}

bool root_make_shared(const char *root, GError **error)
{
	struct mountpoint found;
	if (!mountpoint_look(root, &found, error))
		return false;
	if (share(root, found.mounted))
		return true;
	if (errno != EPERM)
		return error_from_errno(error, "make %s a shared mount", root);

	log_warning(
		"no right to mount, so volumes need a driver that has it; run berthd as root, or "
		"under `unshare -Urm`",
		"root", root);
	return true;
}
