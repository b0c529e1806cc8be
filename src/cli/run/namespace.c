#include "cli/run/namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/layout.h"
#include "cli/run/target.h"
#include "libexec/expose/bind_mount.h"
#include "os/file.h"
#include "os/mount_fd.h"
#include "os/mountpoint.h"
#include "os/socket.h"
#include "os/syscalls.h"

static bool write_setting(const char *path, const char *text, GError **error)
{
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
	return (fd >= 0 && fd_write_all(fd, text, strlen(text))) ||
	       error_from_errno(error, "write %s", path);
}

/* We keep our numbers, so the privileges that the namespace gives end with the exec. */
static bool enter_user_namespace(GError **error)
{
	g_autofree char *users = g_strdup_printf("%u %u 1", geteuid(), geteuid());
	g_autofree char *groups = g_strdup_printf("%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
		return error_from_errno(error,
					"without root, run needs a user namespace, which this "
					"host refuses (\"berth acquire\" needs none)");
	return write_setting("/proc/self/setgroups", "deny", error) &&
	       write_setting("/proc/self/uid_map", users, error) &&
	       write_setting("/proc/self/gid_map", groups, error);
}

static bool enter_mount_namespace(GError **error)
{
	if (unshare(CLONE_NEWNS) < 0) {
		if (errno != EPERM)
			return error_from_errno(error, "make a mount namespace");
		if (!enter_user_namespace(error))
			return false;
	}
	return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 ||
	       error_from_errno(error, "keep this namespace's mounts from the host");
}

bool run_namespace_enter(struct run_namespace *namespace, const char *root, GError **error)
{
	namespace->root = realpath(root, NULL);
	if (!namespace->root)
		return error_from_errno(error, "find %s", root);
	namespace->marker = g_build_filename(namespace->root, RUN_MARKER_NAME, NULL);

	struct mountpoint outer;
	if (!mountpoint_look(namespace->marker, &outer, error) || !enter_mount_namespace(error))
		return false;
	namespace->nested = outer.mounted;
	/* Now, since we may be about to queue for the very volume that such a copy would pin. */
	bind_mount_drop_private_copies(namespace->root);
	/* Read-only, since the daemon knows it by the time of its last change. */
	return mount("berth", namespace->marker, "tmpfs",
		     MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=4k,mode=555") == 0 ||
	       error_from_errno(error, "mount a tmpfs on %s", namespace->marker);
}

void run_namespace_clear(struct run_namespace *namespace)
{
	free(namespace->root);
	g_free(namespace->marker);
}

/* The daemon's mounts do not reach the namespace of an outer run, or any other private one. To bind
 * the bare directory would put the user's data on the wrong disk. */
static int copy_source(const struct run_namespace *namespace, const char *source, GError **error)
{
	struct mountpoint here;
	if (mountpoint_look(source, &here, NULL) && here.mounted)
		return tree_copy(AT_FDCWD, source, error);

	g_autofree char *path = g_build_filename(namespace->root, "berth.sock", NULL);
	g_autofd int fd = socket_connect(path, SOCK_NONBLOCK, error);
	if (fd < 0)
		return -1;
	struct ucred daemon = {0};
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof(daemon)});
	return tree_copy_from(daemon.pid, source, error);
}

/* The driver's node belongs to root, and to change it would change it for the whole host. */
static int make_own_node(const struct run_namespace *namespace, dev_t device, bool read_only,
			 const struct identity *identity, GError **error)
{
	/* Only what is attached can be copied, so the tmpfs lies over the marker for a moment. */
	g_autofd int scratch = tree_new_tmpfs(0700, error);
	if (scratch < 0 || !tree_attach(scratch, AT_FDCWD, namespace->marker, error))
		return -1;
	int fd = -1;
	if (mknodat(scratch, "node", S_IFBLK | (read_only ? 0400 : 0600), device) < 0 ||
	    fchownat(scratch, "node", identity->uid, identity->gid, 0) < 0)
		error_from_errno(error, "make a device node for user %u", identity->uid);
	else
		fd = tree_copy(scratch, "node", error);
	umount2(namespace->marker, MNT_DETACH);
	return fd;
}

static int take_volume(const struct run_namespace *namespace,
		       const struct run_namespace_volume *volume, const struct identity *identity,
		       GError **error)
{
	g_autofd int fd = copy_source(namespace, volume->source, error);
	struct stat node;
	if (volume->block && identity->changes && fstat(fd, &node) == 0 && S_ISBLK(node.st_mode))
		return make_own_node(namespace, node.st_rdev, volume->read_only, identity, error);
	return g_steal_fd(&fd);
}

/* Replaces the root, and all that is mounted below it, by a private bind of the root alone. That
 * is a directory, not a socket, so a daemon that starts later is reachable too. */
static bool drop_other_volumes(const struct run_namespace *namespace, GError **error)
{
	/* The outer run has done it, and its marker must stay. */
	if (namespace->nested)
		return true;

	g_autofd int root =
		sys_open_tree(AT_FDCWD, namespace->root, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	/* A user namespace may not uncover what it inherited. There, each volume goes when the host
	 * unmounts it. */
	if (root < 0)
		return errno == EINVAL || error_from_errno(error, "bind %s", namespace->root);
	g_autofd int marker = tree_copy(AT_FDCWD, namespace->marker, error);
	if (marker < 0)
		return false;

	while (umount2(namespace->root, MNT_DETACH) == 0)
		continue;
	if (!tree_attach(root, AT_FDCWD, namespace->root, error))
		return false;
	if (mount(NULL, namespace->root, NULL, MS_PRIVATE, NULL) < 0)
		return error_from_errno(error, "make %s private", namespace->root);
	return tree_attach(marker, AT_FDCWD, namespace->marker, error);
}

static bool place_volume(const struct run_namespace_volume *volume, int tree_fd, GError **error)
{
	struct stat about;
	bool is_file = volume->block || (fstat(tree_fd, &about) == 0 && !S_ISDIR(about.st_mode));
	if (!target_make(volume->target, is_file, error) ||
	    !tree_attach(tree_fd, AT_FDCWD, volume->target, error))
		return false;
	/* A copy made in the daemon's namespace is a peer of the daemon's mount. */
	if (mount(NULL, volume->target, NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_from_errno(error, "make %s private", volume->target);
	return !volume->read_only || mount_restrict(volume->target, MS_RDONLY, true, error);
}

static int compare_targets(const void *a, const void *b)
{
	return strcmp(((const struct run_namespace_volume *)a)->target,
		      ((const struct run_namespace_volume *)b)->target);
}

static void close_item(void *fd)
{
	fd_clear(fd);
}

bool run_namespace_furnish(const struct run_namespace *namespace, GArray *volumes,
			   const struct identity *identity, GError **error)
{
	/* A target that lies in another comes after it. */
	g_array_sort(volumes, compare_targets);
	const struct run_namespace_volume *sorted = (const void *)volumes->data;
	g_autofree char *directory = getcwd(NULL, 0);

	/* Take them all first: a target may cover the root. */
	g_autoptr(GArray) trees = g_array_new(false, false, sizeof(int));
	g_array_set_clear_func(trees, close_item);
	for (guint i = 0; i < volumes->len; i++) {
		int fd = take_volume(namespace, &sorted[i], identity, error);
		if (fd < 0)
			return false;
		g_array_append_val(trees, fd);
	}
	if (!drop_other_volumes(namespace, error))
		return false;
	for (guint i = 0; i < volumes->len; i++)
		if (!place_volume(&sorted[i], g_array_index(trees, int, i), error))
			return false;

	/* Otherwise relative paths would lead under the new mounts, not into them. */
	if (directory && chdir(directory) < 0 && errno != EACCES)
		return error_from_errno(error, "with the volumes in place, enter %s", directory);
	return true;
}
