#include "mount/pin.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/each.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/text.h"
#include "mount/layout.h"
#include "os/file.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"
#include "os/process.h"

#define PLUGINS_NAME "plugins"
#define OPEN_TIMEOUT_MS 10000
#define NOTE_MAX_BYTES 8192

static char *note_path(const char *root, const char *id)
{
	g_autofree char *name = text_sha256(id);
	return g_build_filename(root, "pins", name, NULL);
}

static char *read_attribute(const char *number, const char *name)
{
	g_autofree char *path = g_build_filename("/sys/dev/block", number, name, NULL);
	char *text = file_read(path, NOTE_MAX_BYTES, NULL, NULL);
	return text ? g_strchomp(text) : NULL;
}

/* The number, and what tells this disk from the next one to get that number: a loop device is
 * handed to another volume within milliseconds. Kernels before 5.15 have no diskseq. */
static char *identify(const char *number)
{
	g_autofree char *boot_id = boot_id_read(NULL);
	g_autofree char *disk = read_attribute(number, "diskseq")
					?: read_attribute(number, "../diskseq")
					?: read_attribute(number, "loop/backing_file")
					?: read_attribute(number, "dm/uuid");
	return g_strjoin("\n", number, boot_id ?: "", disk ?: "", NULL);
}

static bool is_in(const char *path, const char *root, const char *name)
{
	g_autofree char *directory = g_build_filename(root, name, NULL);
	return path_is_within(path, directory);
}

/* A volume that is a directory of some larger filesystem is always open, and harmlessly so. The
 * filesystem is the volume's own if the oldest of its mounts shows its top, and was made for a
 * volume: where berth told the driver to, or in the driver's directory to be handed on whole. */
static bool is_own_filesystem(const char *root, const struct mount_entry *oldest, const char *path)
{
	if (!g_str_equal(oldest->root, "/"))
		return false;
	if (is_in(oldest->path, root, LAYOUT_PODS) || is_in(oldest->path, root, LAYOUT_CSI))
		return true;
	if (!is_in(oldest->path, root, PLUGINS_NAME))
		return false;
	g_autoptr(mount_entry_t) ours = mountinfo_read_first(0, path);
	return ours && g_str_equal(ours->root, "/");
}

/* "MAJOR:MINOR" of a disk that the filesystem holds, or NULL. btrfs has a number of its own, and
 * names one of its disks as the source. */
static char *disk_number(const struct mount_entry *mount)
{
	dev_t device = mount->device;
	if (g_str_equal(mount->type, "btrfs") && g_str_has_prefix(mount->source, "/dev/")) {
		struct stat node;
		if (stat(mount->source, &node) == 0 && S_ISBLK(node.st_mode)) {
			device = node.st_rdev;
		} else {
			g_autofree char *file = g_build_filename(
				"/sys/class/block", strrchr(mount->source, '/'), "dev", NULL);
			g_autofree char *text = file_read(file, NOTE_MAX_BYTES, NULL, NULL);
			device = text ? device_number_parse(text) : 0;
		}
	}
	return major(device) ? g_strdup_printf("%u:%u", major(device), minor(device)) : NULL;
}

/* On btrfs, stat and the mount table give different devices. */
static struct mount_entry *oldest_mount(dev_t device, const char *path)
{
	g_autoptr(mount_entry_t) first = mountinfo_read_first(device, path);
	if (!first || first->device == device)
		return g_steal_pointer(&first);
	return g_str_equal(first->type, "btrfs") ? mountinfo_read_first(first->device, NULL)
						 : mountinfo_read_first(device, NULL);
}

bool pin_note(const char *root, const char *id, const char *path, GError **error)
{
	struct mountpoint found, home;
	if (!mountpoint_look(path, &found, NULL) || !found.mounted || found.device == 0 ||
	    (mountpoint_look(root, &home, NULL) && home.device == found.device))
		return false;

	g_autoptr(mount_entry_t) oldest = oldest_mount(found.device, path);
	g_autofree char *number = oldest ? disk_number(oldest) : NULL;
	if (!number)
		return false;
	g_autofree char *identity = identify(number);
	g_autofree char *file = note_path(root, id);
	g_autofree char *noted = file_read(file, NOTE_MAX_BYTES, NULL, NULL);
	if (text_equal(noted, identity))
		return true;
	if (!is_own_filesystem(root, oldest, path))
		return false;

	g_autofree char *directory = g_path_get_dirname(file);
	if (directory_make(directory, 0700, error))
		file_write(file, identity, 0600, FILE_VOLATILE, error);
	return true;
}

struct check {
	struct loop *loop;
	struct children *children;
	const char *root;
	char *note;
	char *number;
	char *node;     /* under /dev; NULL if there is nothing to ask */
	char *own_node; /* what is opened in its place, if /dev lacks it */
	GError *error;
	pin_done_fn *done;
	void *data;
};

/* In a container /dev is often a copy, which lacks the devices that were added later. The node does
 * not get the kernel's name, which the next disk may need. Nor is it under the root, which may be
 * mounted nodev. */
static void ensure_node(struct check *check, const char *number)
{
	dev_t device = device_number_parse(number);
	struct stat about;
	if (stat(check->node, &about) == 0 && S_ISBLK(about.st_mode) && about.st_rdev == device)
		return;

	check->own_node = g_strconcat("/dev/.berth-", number, NULL);
	if (mknod(check->own_node, S_IFBLK | 0600, device) < 0 && errno != EEXIST)
		error_from_errno(
			&check->error,
			"cannot tell whether %s is still open: it is not in berthd's /dev, "
			"and no node can be made there",
			check->node);
}

static void find_device(void *data)
{
	struct check *check = data;
	g_autofree char *noted = file_read(check->note, NOTE_MAX_BYTES, NULL, &check->error);
	if (error_is(check->error, ERROR_NOT_FOUND)) {
		g_clear_error(&check->error);
		/* A crash may have left half of one. */
		file_remove_written(check->note, &check->error);
	}
	if (!noted)
		return;

	const char *number = check->number = g_strndup(noted, strspn(noted, G_CSET_DIGITS ":"));
	g_autofree char *identity = identify(number);
	g_autofree char *properties = read_attribute(number, "uevent");
	const char *name = properties ? strstr(properties, "DEVNAME=") : NULL;
	if (name && g_str_equal(identity, noted)) {
		name += strlen("DEVNAME=");
		check->node = g_strdup_printf("/dev/%.*s", (int)strcspn(name, "\n"), name);
		ensure_node(check, number);
	}
}

static int open_exclusively(const void *data)
{
	const struct check *check = data;
	const char *node = check->own_node ?: check->node;
	return open(node, O_RDONLY | O_EXCL | O_NONBLOCK | O_CLOEXEC) < 0 ? errno : 0;
}

/* Release 0.1.0 noted any disk that was mounted under the root, such as that of a driver's pool. */
static bool is_mounted_by_host(const char *root, const char *number)
{
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, NULL);
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts) {
		if (!path_is_within(mount->path, root) || is_in(mount->path, root, LAYOUT_PODS) ||
		    is_in(mount->path, root, PLUGINS_NAME) ||
		    is_in(mount->path, root, EXPOSED_NAME))
			continue;
		g_autofree char *disk = disk_number(mount);
		if (text_equal(disk, number))
			return true;
	}
	return false;
}

static void forget_note(void *data)
{
	struct check *check = data;
	if (error_is(check->error, ERROR_BUSY) && is_mounted_by_host(check->root, check->number))
		g_clear_error(&check->error);
	if (check->own_node)
		unlink(check->own_node);
	if (!check->error)
		file_remove_written(check->note, &check->error);
}

static void finish(void *data)
{
	struct check *check = data;
	check->done(check->error, check->data);
	g_clear_error(&check->error);
	g_free(check->own_node);
	g_free(check->node);
	g_free(check->number);
	g_free(check->note);
	g_free(check);
}

static void on_opened(int failure, void *data)
{
	struct check *check = data;
	/* A device that is gone holds nothing; one that we may not open, we cannot have mounted.
	 * A missing node says nothing of the device, so sysfs is asked again. */
	bool closed = failure == 0 || failure == ENXIO || failure == ENODEV ||
		      failure == ENOMEDIUM || failure == EACCES || failure == EPERM;
	if (failure == EBUSY)
		check->error =
			error_new(ERROR_BUSY,
				  "the filesystem on %s is pinned: it is unmounted here, but "
				  "another mount or an open file still holds it",
				  check->node);
	else if (!closed)
		check->error = error_new(ERROR_FAILED, "cannot tell whether %s is still open: %s",
					 check->node, g_strerror(failure));
	loop_offload(check->loop, forget_note, finish, check);
}

static void on_found(void *data)
{
	struct check *check = data;
	if (!check->number)
		finish(check);
	else if (check->node && !check->error)
		child_start(check->children, check->note, OPEN_TIMEOUT_MS, open_exclusively,
			    on_opened, check);
	else
		loop_offload(check->loop, forget_note, finish, check);
}

void pin_check(struct loop *loop, struct children *children, const char *root, const char *id,
	       pin_done_fn *done, void *data)
{
	struct check check = {loop,         children,    root, note_path(root, id),
			      .done = done, .data = data};
	loop_offload(loop, find_device, on_found, g_memdup2(&check, sizeof(check)));
}
