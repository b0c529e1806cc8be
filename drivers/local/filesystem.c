#include "drivers/local/filesystem.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "base/each.h"
#include "base/error.h"
#include "base/secrets/mount_option.h"
#include "base/text.h"
#include "drivers/local/tool.h"
#include "os/file.h"
#include "os/syscalls.h"

/* The kernel's headers for these two filesystems are not part of its usual set. */
#define EXT4_RESIZE _IOW('f', 16, uint64_t)
#define EXT4_MAGIC_OFFSET 1080 /* the state follows */
#define EXT4_MAGIC 0xef53
#define EXT4_STATE_ERRORS 2

struct xfs_growth {
	uint64_t blocks;
	uint32_t inode_percent;
};
#define XFS_GROW _IOW('X', 110, struct xfs_growth)
#define XFS_USUAL_INODE_PERCENT 25

static int grow_ext4(int root_fd, uint64_t blocks)
{
	return ioctl(root_fd, EXT4_RESIZE, &blocks);
}

static int grow_xfs(int root_fd, uint64_t blocks)
{
	return ioctl(root_fd, XFS_GROW, &(struct xfs_growth){blocks, XFS_USUAL_INODE_PERCENT});
}

static const struct filesystem filesystems[] = {
	{
		.name = "ext4",
		.smallest_bytes = 8 << 20,
		.package = "e2fsprogs",
		/* Full-sized blocks even when small, since it may grow; none kept back for root. */
		.format_command = (const char *const[]){"mkfs.ext4", "-q", "-F", "-b", "4096", "-m",
							"0", "-e", "remount-ro", NULL},
		.grow = grow_ext4,
		.needs_checks = true,
	},
	{
		.name = "xfs",
		.smallest_bytes = 300 << 20,
		.package = "xfsprogs",
		.format_command = (const char *const[]){"mkfs.xfs", "-q", NULL},
		.mount_option = "nouuid", /* a clone has the UUID of its source */
		.grow = grow_xfs,
	},
};

const struct filesystem *filesystem_find(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(filesystems); i++)
		if (text_is_empty(name) || g_str_equal(name, filesystems[i].name))
			return &filesystems[i];
	return error_set(error, ERROR_INVALID, "the local driver makes ext4 and xfs, not \"%s\"",
			 name);
}

bool filesystem_format(const struct filesystem *type, const char *image, GError **error)
{
	return tool_run(&(struct tool){type->format_command, type->package, .device_fd = -1}, image,
			error);
}

bool filesystem_has_errors(const struct filesystem *type, const char *image)
{
	uint16_t words[2];
	g_autofd int fd = type->needs_checks ? open(image, O_RDONLY | O_CLOEXEC) : -1;
	return fd >= 0 && pread(fd, words, sizeof(words), EXT4_MAGIC_OFFSET) == sizeof(words) &&
	       GUINT16_FROM_LE(words[0]) == EXT4_MAGIC &&
	       (GUINT16_FROM_LE(words[1]) & EXT4_STATE_ERRORS);
}

static bool run_e2fsck(const struct loopdev *device, GError **error)
{
	/* Status 1 means that it mended something. */
	static const char *const command[] = {"e2fsck", "-f", "-p", NULL};
	return tool_run(&(struct tool){command, "e2fsprogs", 1, device->fd}, device->path, error);
}

bool filesystem_repair(const struct filesystem *type, const struct loopdev *device, GError **error)
{
	return !filesystem_has_errors(type, device->path) || loopdev_is_claimed(device) ||
	       run_e2fsck(device, error);
}

static bool set_option(int context, const char *option)
{
	g_auto(GStrv) parts = g_strsplit(option, "=", 2);
	return !g_str_equal(parts[0], "source") &&
	       sys_fsconfig(context, parts[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, parts[0],
			    parts[1], 0) == 0;
}

static bool open_context(const struct filesystem *type, char *const *options, int *context,
			 GError **error)
{
	*context = sys_fsopen(type->name, FSOPEN_CLOEXEC);
	if (*context < 0 && errno == ENODEV)
		return error_set(error, ERROR_UNSUPPORTED, "this kernel has no %s", type->name);
	if (*context < 0 || (type->mount_option && !set_option(*context, type->mount_option)))
		return error_from_errno(error, "prepare to mount %s", type->name);

	STRV_FOR_EACH(option, options) {
		if (set_option(*context, option))
			continue;
		g_auto(GStrv) shown = mount_options_for_display((char *[]){(char *)option, NULL});
		return error_set(error, ERROR_INVALID, "%s does not accept the mount option %s",
				 type->name, shown[0]);
	}
	return true;
}

bool filesystem_check_options(const struct filesystem *type, char *const *options, GError **error)
{
	g_autofd int context = -1;
	return open_context(type, options, &context, error);
}

bool filesystem_open(const struct filesystem *type, const struct loopdev *device,
		     char *const *options, struct opened_filesystem *opened, GError **error)
{
	g_autofd int context = -1;
	if (!open_context(type, options, &context, error))
		return false;

	if (sys_fsconfig(context, FSCONFIG_SET_STRING, "source", device->path, 0) == 0 &&
	    sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		opened->mount_fd = sys_fsmount(context, FSMOUNT_CLOEXEC, 0);
	if (opened->mount_fd >= 0)
		opened->root_fd = openat(opened->mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (opened->root_fd >= 0)
		return true;
	if (errno == EINVAL || errno == EUCLEAN || errno == EBADMSG)
		return error_set(error, ERROR_INVALID,
				 "the image holds no sound %s%s; it is left as it is, and the "
				 "kernel's log says more",
				 type->name,
				 options ? ", or the mount options do not suit it" : "");
	return error_from_errno(error, "mount %s", device->path);
}

void filesystem_close(struct opened_filesystem *opened)
{
	fd_clear(&opened->root_fd);
	fd_clear(&opened->mount_fd);
}

static bool grow_mounted(const struct filesystem *type, const struct loopdev *device,
			 int64_t size_bytes, GError **error)
{
	g_auto(opened_filesystem_t) opened = OPENED_FILESYSTEM_NONE;
	if (!filesystem_open(type, device, NULL, &opened, error))
		return false;

	struct statvfs status;
	return (fstatvfs(opened.root_fd, &status) == 0 &&
		type->grow(opened.root_fd, size_bytes / status.f_bsize) == 0 &&
		syncfs(opened.root_fd) == 0) ||
	       error_from_errno(error, "grow the filesystem on %s", device->path);
}

/* The kernel's way is journalled, so it comes first. For ext4 it needs CAP_SYS_RESOURCE, which
 * containers often lack. */
bool filesystem_grow(const struct filesystem *type, const struct loopdev *device,
		     int64_t size_bytes, GError **error)
{
	g_autoptr(GError) why = NULL;
	if (grow_mounted(type, device, size_bytes, &why))
		return true;
	if (!error_is(why, ERROR_DENIED) || !type->needs_checks) {
		g_propagate_error(error, g_steal_pointer(&why));
		return false;
	}
	if (!loopdev_await_unclaimed(device))
		return error_set(error, ERROR_BUSY,
				 "growing a mounted ext4 needs CAP_SYS_RESOURCE, which the driver "
				 "lacks; it grows when it is next staged");

	static const char *const command[] = {"resize2fs", NULL};
	return run_e2fsck(device, error) &&
	       tool_run(&(struct tool){command, "e2fsprogs", 0, device->fd}, device->path, error);
}
