#include "expose/access.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/file.h"

#define PERMISSIONS 07777
#define GROUP_FILE_BITS 0660
#define GROUP_DIRECTORY_BITS (S_ISGID | 0770)
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int open_below(int parent_fd, const char *name, bool create, GError **error)
{
	struct stat parent;
	bool made = create && fstat(parent_fd, &parent) == 0 && mkdirat(parent_fd, name, 0700) == 0;
	if (create && !made && errno != EEXIST) {
		error_from_errno(error, "create %s", name);
		return -1;
	}

	g_autofd int fd = openat(parent_fd, name, OPEN_DIRECTORY | O_NOFOLLOW);
	if (fd >= 0 && (!made || fchmod(fd, parent.st_mode & PERMISSIONS) == 0))
		return g_steal_fd(&fd);
	if (errno == ELOOP || errno == ENOTDIR)
		error_set(error, ERROR_INVALID, "%s is a link or a file, not a directory", name);
	else if (errno == ENOENT && !create)
		error_set(error, ERROR_INVALID, "%s is missing, and the volume is read-only", name);
	else
		error_from_errno(error, "open %s", name);
	return -1;
}

int access_open_top(const char *source, const char *sub_path, bool create, GError **error)
{
	g_autofd int fd = open(source, OPEN_DIRECTORY);
	if (fd < 0) {
		error_from_errno(error, "open %s", source);
		return -1;
	}

	g_auto(GStrv) names = g_strsplit(sub_path ?: "", "/", 0);
	STRV_FOR_EACH(name, names) {
		g_autofd int parent = g_steal_fd(&fd);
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

/* The top changes last. So if it is the group's, a walk has finished, and none is needed. */
static bool apply_fs_group(int top_fd, gid_t group, GError **error)
{
	struct statx top;
	if (!look(top_fd, &top))
		return error_from_errno(error, "look at the top directory");
	if (top.stx_gid == group && (top.stx_mode & S_ISGID))
		return true;
	return walk_below(top_fd, group, 0, error) &&
	       (give_to_group(top_fd, &top, group) ||
		error_from_errno(error, "give the top directory to group %u", group));
}

bool access_grant(int top_fd, const struct ownership *ownership, GError **error)
{
	id_t owner = -1, group = -1, fs_group;
	bool has_fs_group = ownership->fs_group && id_parse(ownership->fs_group, &fs_group);
	if (has_fs_group && !apply_fs_group(top_fd, fs_group, error))
		return error_prefix(error, "fsGroup");

	if (ownership->owner)
		id_parse(ownership->owner, &owner);
	/* Another group, or a mode without setgid, would undo the sign that the walk was done. */
	if (ownership->group && !has_fs_group)
		id_parse(ownership->group, &group);
	if ((owner != (id_t)-1 || group != (id_t)-1) && fchown(top_fd, owner, group) < 0)
		return error_from_errno(error, "change the owner");
	return !ownership->mode ||
	       fchmod(top_fd, strtoul(ownership->mode, NULL, 8) | (has_fs_group ? S_ISGID : 0)) ==
		       0 ||
	       error_from_errno(error, "change the mode");
}
