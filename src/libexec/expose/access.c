#include "libexec/expose/access.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "os/file.h"

#define PERMISSIONS 07777
#define GROUP_FILE_BITS 0660
#define GROUP_DIRECTORY_BITS (S_ISGID | 0770)
/* A user who owns no file. */
#define STRANGER_UID 2147483646
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* This is root, so only a server or a filesystem without owners can say no. */
static bool explain_refusal(const char *action, GError **error)
{
	if (errno != EPERM && errno != EACCES)
		return error_from_errno(error, "%s", action);
	return error_set(
		error, ERROR_DENIED,
		"%s: %s. The server does not let root do that, as with an NFS export that has "
		"root_squash. Export it with no_root_squash, or do it on the "
		"server and leave it out of the volume's settings",
		action, g_strerror(errno));
}

static int open_below(int parent_fd, const char *name, bool create, GError **error)
{
	struct stat parent;
	bool made = create && fstat(parent_fd, &parent) == 0 && mkdirat(parent_fd, name, 0700) == 0;
	if (create && !made && errno != EEXIST) {
		g_autofree char *action = g_strconcat("create ", name, NULL);
		explain_refusal(action, error);
		return -1;
	}

	g_autofd int fd = openat(parent_fd, name, OPEN_DIRECTORY | O_NOFOLLOW);
	if (fd >= 0 && (!made || fchmod(fd, parent.st_mode & PERMISSIONS) == 0))
		return g_steal_fd(&fd);
	if (errno == ELOOP || errno == ENOTDIR)
		error_set(error, ERROR_INVALID, "%s is a link or a file, not a directory", name);
	else if (errno == ENOENT && !create)
		error_set(error, ERROR_NOT_FOUND, "%s is missing, and the volume is read-only",
			  name);
	else
		error_from_errno(error, "open %s", name);
	return -1;
}

/* -1 for anything but a regular file. It is not opened for reading, which a FIFO would block. */
static int open_file(int parent_fd, const char *name)
{
	struct stat about;
	g_autofd int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return fd >= 0 && fstat(fd, &about) == 0 && S_ISREG(about.st_mode) ? g_steal_fd(&fd) : -1;
}

int access_open_top(const char *source, const char *sub_path, bool create, GError **error)
{
	g_autofd int fd = open(source, OPEN_DIRECTORY);
	if (fd < 0) {
		error_from_errno(error, "open %s", source);
		return -1;
	}

	g_auto(GStrv) names = g_strsplit(sub_path ?: "", "/", 0);
	size_t depth = 0;
	STRV_FOR_EACH(name, names) {
		g_autofd int parent = g_steal_fd(&fd);
		if (!names[++depth] && (fd = open_file(parent, name)) >= 0)
			break;
		fd = open_below(parent, name, create, error);
		if (fd < 0) {
			error_prefix(error, "subPath %s", sub_path);
			return -1;
		}
	}
	return g_steal_fd(&fd);
}

/* By descriptor, so that nobody can put a link in the file's place after we have looked. */
static bool give_to_group(int fd, const struct statx *about, gid_t group)
{
	bool is_directory = S_ISDIR(about->stx_mode);
	mode_t mode = about->stx_mode & PERMISSIONS;
	mode_t wanted = mode | (is_directory ? GROUP_DIRECTORY_BITS : GROUP_FILE_BITS);
	if (about->stx_gid == group && mode == wanted)
		return true;

	/* A program that the group can now rewrite must not run as anyone else. */
	if (!is_directory)
		wanted &= ~(S_ISUID | S_ISGID);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	return fchownat(fd, "", -1, group, AT_EMPTY_PATH) == 0 && chmod(path, wanted) == 0;
}

static bool look(int fd, struct statx *about)
{
	return statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MODE | STATX_UID | STATX_GID,
		     about) == 0;
}

static bool walk_below(int directory_fd, gid_t group, int depth, GError **error);

static bool walk_entry(int directory_fd, const char *name, gid_t group, int depth, GError **error)
{
	struct statx about;
	g_autofd int fd = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || !look(fd, &about))
		return errno == ENOENT || error_from_errno(error, "look at %s", name);
	if (S_ISLNK(about.stx_mode) || S_ISBLK(about.stx_mode) || S_ISCHR(about.stx_mode) ||
	    (about.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return true;

	if (S_ISDIR(about.stx_mode) && !walk_below(fd, group, depth + 1, error))
		return false;
	/* A snapshot directory, say, is read-only in a volume that is not. */
	return give_to_group(fd, &about, group) || errno == EROFS ||
	       error_from_errno(error, "give %s to group %u", name, group);
}

static bool walk_below(int directory_fd, gid_t group, int depth, GError **error)
{
	if (depth > ACCESS_MAX_DEPTH)
		return error_set(error, ERROR_TOO_LARGE,
				 "directories are nested deeper than the limit of %d",
				 ACCESS_MAX_DEPTH);
	int fd = openat(directory_fd, ".", OPEN_DIRECTORY);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory) {
		fd_clear(&fd);
		return error_from_errno(error, "open a directory");
	}

	bool sound = true;
	for (struct dirent *entry; sound && (errno = 0, entry = readdir(directory));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			sound = walk_entry(fd, entry->d_name, group, depth, error);
	sound = sound && (errno == 0 || error_from_errno(error, "read a directory"));
	closedir(directory);
	return sound;
}

/* The top changes last. So if it is the group's, a walk has finished, and none is needed. A mode
 * that the volume asks for may have taken the group's rights from the top since. */
static bool apply_fs_group(int top_fd, gid_t group, bool has_mode, GError **error)
{
	struct statx top;
	if (!look(top_fd, &top))
		return error_from_errno(error, "look at the top directory");
	mode_t sign = has_mode ? S_ISGID : GROUP_DIRECTORY_BITS;
	if (top.stx_gid == group && (top.stx_mode & sign) == sign)
		return true;
	if (!walk_below(top_fd, group, 0, error))
		return false;
	if (!give_to_group(top_fd, &top, group) || !look(top_fd, &top))
		return error_from_errno(error, "give the top directory to group %u", group);

	/* SMB, FAT and many FUSE filesystems say yes and change nothing. */
	mode_t rights = top.stx_gid == group ? top.stx_mode >> 3 : top.stx_mode;
	return (rights & S_IRWXO) == S_IRWXO ||
	       error_set(error, ERROR_UNSUPPORTED, "its filesystem ignores the change to group %u",
			 group);
}

/* No retry changes what a filesystem allows. */
static bool explain_fs_group(GError **error)
{
	if (errno != EPERM && errno != EROFS && errno != ENOSYS && errno != EOPNOTSUPP &&
	    errno != EINVAL && !error_is(*error, ERROR_UNSUPPORTED))
		return error_prefix(error, "fsGroup");
	g_autoptr(GError) cause = g_steal_pointer(error);
	return error_set(error, ERROR_UNSUPPORTED,
			 "fsGroup: %s. Leave out the fsGroup, and give the group access on the "
			 "server or with a mount option such as gid=. On NFS, root_squash is the "
			 "usual cause",
			 cause->message);
}

/* Asked as a member of the group, so that ACLs and the server have their say. */
bool access_check(int top_fd, const struct ownership *ownership, GError **error)
{
	id_t group;
	if (ownership->mode || !id_parse(ownership->fs_group, &group))
		return true;

	setgroups(0, NULL);
	gid_t own_group = setfsgid(group);
	uid_t own_user = setfsuid(STRANGER_UID);
	g_autofd int fd = openat(top_fd, ".", OPEN_DIRECTORY);
	bool denied = fd < 0 && errno == EACCES;
	setfsuid(own_user);
	setfsgid(own_group);
	/* A change of credentials clears this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return !denied || error_set(error, ERROR_DENIED,
				    "fsGroup: group %u cannot read it, and a read-only use changes "
				    "nothing. Use it once with this group and without :ro",
				    group);
}

bool access_grant_file(int fd, const struct ownership *ownership, GError **error)
{
	id_t group;
	struct statx about;
	if (!ownership->fs_group || !id_parse(ownership->fs_group, &group))
		return true;
	if (look(fd, &about) && give_to_group(fd, &about, group))
		return true;
	error_from_errno(error, "give the file to group %u", group);
	return explain_fs_group(error);
}

bool access_grant(int top_fd, const struct ownership *ownership, GError **error)
{
	id_t owner = -1, group = -1, fs_group;
	bool has_fs_group = ownership->fs_group && id_parse(ownership->fs_group, &fs_group);
	if (has_fs_group && !apply_fs_group(top_fd, fs_group, ownership->mode, error))
		return explain_fs_group(error);

	if (ownership->owner)
		id_parse(ownership->owner, &owner);
	/* Another group, or a mode without setgid, would undo the sign that the walk was done. */
	if (ownership->group && !has_fs_group)
		id_parse(ownership->group, &group);
	if ((owner != (id_t)-1 || group != (id_t)-1) && fchown(top_fd, owner, group) < 0)
		return explain_refusal("change the owner", error);
	return !ownership->mode ||
	       fchmod(top_fd, strtoul(ownership->mode, NULL, 8) | (has_fs_group ? S_ISGID : 0)) ==
		       0 ||
	       explain_refusal("change the mode", error);
}
