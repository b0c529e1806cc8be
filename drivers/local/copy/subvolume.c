#include "drivers/local/copy/subvolume.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/each.h"
#include "drivers/local/copy/file_tree.h"
#include "os/file.h"
#include "os/mountinfo.h"

static bool make(const char *path, unsigned long request, int source_fd)
{
	g_autofree char *parent = g_path_get_dirname(path);
	g_autofd int parent_fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct btrfs_ioctl_vol_args arguments = {.fd = source_fd};
	g_strlcpy(arguments.name, strrchr(path, '/') + 1, sizeof(arguments.name));
	return parent_fd >= 0 && ioctl(parent_fd, request, &arguments) == 0;
}

bool subvolume_create(const struct pool *pool, const char *path)
{
	return pool->filesystem_magic == BTRFS_SUPER_MAGIC &&
	       make(path, BTRFS_IOC_SUBVOL_CREATE, 0);
}

static bool has_no_mount(const char *path)
{
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, NULL);
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts)
		if (path_is_within(mount->path, path))
			return false;
	return mounts;
}

/* In place of a subvolume inside its source, a snapshot has an empty directory of this number. */
static bool lacks_nothing(const struct file_tree_node *node, void *data, GError **error)
{
	return !S_ISDIR(node->status.st_mode) ||
	       (node->status.st_ino != BTRFS_EMPTY_SUBVOL_DIR_OBJECTID &&
		file_tree_visit_children(node, lacks_nothing, data, error));
}

bool subvolume_copy(const struct pool *pool, const char *from, const char *to)
{
	if (pool->filesystem_magic != BTRFS_SUPER_MAGIC)
		return false;
	struct stat status;
	g_autofd int fd = open(from, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != BTRFS_FIRST_FREE_OBJECTID ||
	    !has_no_mount(from) || !make(to, BTRFS_IOC_SNAP_CREATE, fd))
		return false;
	if (file_tree_visit(to, lacks_nothing, NULL, NULL))
		return true;
	file_tree_remove(to, NULL);
	return false;
}
