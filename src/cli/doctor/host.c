/* The kernel, the length of the root's path, and the filesystem under the store. */
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/json.h"
#include "base/units.h"
#include "cli/doctor/doctor.h"
#include "os/socket.h"

#define OLDEST_KERNEL "5.10"

/* The socket of a supervised CSI driver, and one of the longest that a stock driver makes. */
#define SUPERVISED_SOCKET "/supervised/12345678/csi.sock"
#define LONG_SOCKET "/plugins_registry/filestore.csi.storage.example.com-reg.sock"

/* Linux's headers have these from 5.17 on. */
#define CIFS_TYPE 0xFF534D42
#define SMB2_TYPE 0xFE534D42
#define FUSE_TYPE 0x65735546

#define FULL_BYTES (1 << 20)
#define LOW_BYTES (64 << 20)

void check_kernel(struct checkup *checkup)
{
	struct utsname system;
	uname(&system);
	if (strverscmp(system.release, OLDEST_KERNEL) < 0)
		found_problem(checkup, "Boot Linux " OLDEST_KERNEL " or later.",
			      "Linux %s lacks calls that berth needs", system.release);
	else
		found_ok(checkup, "Linux %s", system.release);

	if (access("/dev/loop-control", F_OK) != 0)
		found_warning(checkup, "Run `modprobe loop`.",
			      "there are no loop devices, so local volumes cannot have a size");
}

void check_socket_paths(struct checkup *checkup)
{
	const char *fix =
		"Give berthd a shorter --root. A bind mount of the same directory will do.";
	int room = SOCKET_PATH_MAX_BYTES - (int)strlen(checkup->root);
	if (room < (int)strlen(SUPERVISED_SOCKET))
		found_problem(
			checkup, fix,
			"a socket's path holds %d bytes, so only berth's own drivers can listen "
			"under %s",
			SOCKET_PATH_MAX_BYTES, checkup->root);
	else if (room < (int)strlen(LONG_SOCKET))
		found_warning(
			checkup, fix,
			"the root leaves %d bytes of a socket's path, too few for a driver with "
			"a long name",
			room);
	else
		found_ok(checkup, "the root leaves %d bytes of a socket's path", room);
}

static void check_filesystem(struct checkup *checkup, const char *path, const struct statfs *disk)
{
	const char *move = "Give berthd a --root on a local disk.";
	const char *make_room =
		"Make room there. berth has a little to spare for releasing and deleting.";
	int64_t free_bytes = disk->f_bavail * disk->f_bsize;
	g_autofree char *room = size_format(free_bytes);
	if (disk->f_type == TMPFS_MAGIC || disk->f_type == RAMFS_MAGIC)
		found_warning(checkup, move, "%s is in memory, and a reboot loses it", path);
	if (disk->f_type == NFS_SUPER_MAGIC || disk->f_type == SMB2_TYPE ||
	    disk->f_type == CIFS_TYPE || disk->f_type == FUSE_TYPE)
		found_problem(checkup, move, "%s is on a network or FUSE filesystem", path);

	if (free_bytes < FULL_BYTES)
		found_problem(checkup, make_room, "the disk of %s is full", path);
	else if (free_bytes < LOW_BYTES)
		found_warning(checkup, make_room, "the disk of %s has only %s free", path, room);
	else
		found_ok(checkup, "the disk of %s has %s free", path, room);
}

/* berthd checks what is in the store whenever it opens it, and does not start on a damaged one. */
void check_store(struct checkup *checkup)
{
	g_autofree char *path = g_build_filename(checkup->root, "berth.db", NULL);
	struct stat file;
	struct statfs disk;
	if (stat(path, &file) != 0 || statfs(path, &disk) != 0) {
		if (checkup->status)
			found_problem(
				checkup,
				"If it was removed, what the running daemon stores is lost when "
				"it stops. Restore a backup, or start it with --adopt.",
				"%s: %s", path, g_strerror(errno));
		return;
	}
	if (file.st_mode & (S_IRWXG | S_IRWXO))
		found_problem(checkup,
			      "Run `chmod 600` on it, and rotate the secrets that it holds.",
			      "%s is open to other users", path);
	check_filesystem(checkup, path, &disk);

	const char *absence = json_get_string(checkup->status, "cutOff");
	if (absence)
		found_problem(
			checkup,
			"Check etcd and the --etcd flags. If `berth node list` shows this node "
			"fenced, unfence it.",
			"this node can take no claims: %s", absence);
	else if (json_is_true(json_object_get(checkup->status, "sharedCatalog")))
		found_ok(checkup, "the catalog in etcd is in reach");
}
