/* A user who is not root cannot make /data, even in a user namespace. So the nearest directory that
 * exists is covered by a stand-in: a tmpfs with a bind of each of its entries, and room for ours.
 */
#include "cli/run/target.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"
#include "os/mount_fd.h"
#include "os/syscalls.h"

/* Where a stand-in has, while it is filled, the directory without the mounts in it. */
#define BARE_NAME ".berth-bare"

/* The host's unmount reaches a copy only if that lies on a bind of the same mount point. Otherwise
 * we would pin another workload's volume. */
static bool mirror_mount_point(int stand_in_fd, const char *name, GError **error)
{
	g_autofree char *path = g_build_filename(BARE_NAME, name, NULL);
	g_autofd int point = sys_open_tree(stand_in_fd, path,
					   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_NO_AUTOMOUNT);
	return point < 0 || tree_attach(point, stand_in_fd, name, error);
}

static bool mirror_entry(int original_fd, int stand_in_fd, const char *name, GError **error)
{
	/* Neither call asks a filesystem that is mounted on the entry, which might hang. */
	char link[PATH_MAX] = "";
	if (readlinkat(original_fd, name, link, sizeof(link) - 1) > 0)
		return symlinkat(link, stand_in_fd, name) == 0 ||
		       error_from_errno(error, "copy the link %s", name);
	struct statx about;
	if (statx(original_fd, name, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_TYPE, &about) < 0)
		return true; /* The command could not have used it either. */

	if ((S_ISDIR(about.stx_mode) ? mkdirat(stand_in_fd, name, 0755)
				     : mknodat(stand_in_fd, name, S_IFREG | 0644, 0)) < 0)
		return error_from_errno(error, "make room for %s", name);
	if ((about.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	    !mirror_mount_point(stand_in_fd, name, error))
		return false;
	g_autofd int tree = tree_copy(original_fd, name, error);
	return tree >= 0 && tree_attach(tree, stand_in_fd, name, error);
}

/* A mount on "/" does not by itself become the root of any process. */
static bool become_root(int stand_in_fd, GError **error)
{
	return (fchdir(stand_in_fd) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
		umount2(".", MNT_DETACH) == 0 && chdir("/") == 0) ||
	       error_from_errno(error, "change the root directory");
}

/* The kernel looks for pts beside ptmx in the same mount, which a bind of ptmx alone does not have.
 */
static bool mirror_ptmx(int host_tree_fd, int stand_in_fd, GError **error)
{
	if (mkdirat(stand_in_fd, ".host", 0711) < 0 ||
	    symlinkat(".host/ptmx", stand_in_fd, "ptmx") < 0)
		return error_from_errno(error, "make room for ptmx");
	return tree_attach(host_tree_fd, stand_in_fd, ".host", error);
}

/* Without the right to give it away, it stays ours. */
static int new_stand_in(int original_fd, GError **error)
{
	struct stat about;
	if (fstat(original_fd, &about) < 0) {
		error_from_errno(error, "look at the directory to cover");
		return -1;
	}
	g_autofd int fd = tree_new_tmpfs(about.st_mode & 07777, error);
	if (fd >= 0 && fchownat(fd, "", about.st_uid, about.st_gid, AT_EMPTY_PATH) < 0 &&
	    errno != EINVAL && errno != EPERM) {
		error_from_errno(error, "set the owner of a tmpfs");
		return -1;
	}
	return g_steal_fd(&fd);
}

static bool attach_bare(int bare_fd, int stand_in_fd, GError **error)
{
	if (mkdirat(stand_in_fd, BARE_NAME, 0700) < 0)
		return error_from_errno(error, "make room for " BARE_NAME);
	return tree_attach(bare_fd, stand_in_fd, BARE_NAME, error);
}

static bool detach_bare(int stand_in_fd, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/" BARE_NAME, stand_in_fd);
	return (umount2(path, MNT_DETACH) == 0 &&
		unlinkat(stand_in_fd, BARE_NAME, AT_REMOVEDIR) == 0) ||
	       error_from_errno(error, "remove " BARE_NAME);
}

bool target_cover(const char *directory, char *const *omitted, GError **error)
{
	g_auto(GStrv) names = directory_list(directory, error);
	if (!names)
		return false;
	g_autofd int original = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (original < 0)
		return error_from_errno(error, "open %s", directory);
	/* An outer stand-in already has it as a link. */
	bool has_ptmx = strcmp(directory, "/dev") == 0 && strv_contains(names, "ptmx") &&
			!strv_contains(names, ".host");
	g_autofd int whole = has_ptmx ? tree_copy(AT_FDCWD, directory, error) : -1;
	if (has_ptmx && whole < 0)
		return false;
	/* A user namespace may not uncover what it inherited. */
	g_autofd int bare = sys_open_tree(AT_FDCWD, directory, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	g_autofd int stand_in = new_stand_in(original, error);
	if (stand_in < 0 || !tree_attach(stand_in, AT_FDCWD, directory, error) ||
	    (bare >= 0 && !attach_bare(bare, stand_in, error)))
		return false;

	STRV_FOR_EACH(name, names) {
		if (strv_contains(omitted, name))
			continue;
		if (has_ptmx && strcmp(name, "ptmx") == 0
			    ? !mirror_ptmx(whole, stand_in, error)
			    : !mirror_entry(original, stand_in, name, error))
			return false;
	}
	if (bare >= 0 && !detach_bare(stand_in, error))
		return false;
	return strcmp(directory, "/") != 0 || become_root(stand_in, error);
}

static char *nearest_directory(const char *path)
{
	char *directory = g_path_get_dirname(path);
	while (!g_file_test(directory, G_FILE_TEST_IS_DIR) && strcmp(directory, "/") != 0) {
		g_autofree char *child = directory;
		directory = g_path_get_dirname(child);
	}
	return directory;
}

bool target_make(const char *path, bool is_file, GError **error)
{
	g_autofree char *directory = nearest_directory(path);
	if (access(path, F_OK) == 0 || errno != ENOENT || access(directory, W_OK) == 0)
		return tree_make_target(path, is_file, error);

	/* Read-only, or what the command wrote beside our entry would vanish without a word. */
	if (!target_cover(directory, NULL, error) || !tree_make_target(path, is_file, error) ||
	    !mount_restrict(directory, MS_RDONLY, false, error))
		return error_prefix(error, "create %s", path);
	return true;
}
