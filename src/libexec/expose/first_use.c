/* Images count on what happens when a container gets an empty volume: the engine copies the image's
 * directory into it, and the volume's top takes that directory's owner and mode. Both engines judge
 * "empty" by listing the top. Three things get in the way.
 *
 * A new ext4 disk is not empty, for it has lost+found. If that is all it has, it is removed with
 * rmdir, which cannot take anything that fsck has put there. fsck makes another when it needs one.
 *
 * Podman copies the files, but never changes the top of a plugin's volume, and its Mount says
 * nothing of the container. So a volume that is found empty gets a note here. berth-expose is also
 * an OCI hook, which learns the container's root and mounts just before it starts, and gives the
 * top of a noted volume the image's owner. A volume with owners of its own gets no note.
 *
 * Both engines try to copy into an empty volume even if it is read-only, and the container then
 * fails to start. Such a volume is shown through an overlay that adds one hidden file. */
#include "libexec/expose/first_use.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <syslog.h>

#include "base/each.h"
#include "base/json.h"
#include "base/layout.h"
#include "base/text.h"
#include "os/file.h"

/* Holds the path that the engine was given if its top awaits the image's owner, or else nothing. */
#define NOTE_NAME "first-use"
#define PLACEHOLDER_DIRECTORY "placeholder"
#define PLACEHOLDER_NAME ".berth-empty"
#define CONFIG_MAX_BYTES (16 << 20)
#define PERMISSIONS 07777
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

typedef bool name_test_fn(const char *name, int data_fd);

/* Stops at the first name that fails, since a directory may be huge. A NULL test fails every name.
 * What cannot be listed to its end does not pass. */
static bool all_names_pass(int directory_fd, name_test_fn *test, int data_fd)
{
	int fd = openat(directory_fd, ".", OPEN_DIRECTORY);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory) {
		fd_clear(&fd);
		return false;
	}

	bool passed = true;
	for (struct dirent *entry; passed && (errno = 0, entry = readdir(directory));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			passed = test && test(entry->d_name, data_fd);
	passed = passed && errno == 0;
	closedir(directory);
	return passed;
}

static bool is_empty(int directory_fd)
{
	return all_names_pass(directory_fd, NULL, -1);
}

static bool is_lost_and_found(const char *name, int unused_fd)
{
	return g_str_equal(name, "lost+found");
}

static bool is_in_directory(const char *name, int directory_fd)
{
	struct stat about;
	return fstatat(directory_fd, name, &about, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A volume that will not be listed or changed, as under root_squash, is handed on as it is. */
bool first_use_prepare(const struct exposure *volume, const char *path, GError **error)
{
	g_autofree char *note = g_build_filename(volume->directory, NOTE_NAME, NULL);
	if (!volume->renew && access(note, F_OK) == 0)
		return true;

	const struct ownership *own = &volume->ownership;
	g_autofd int top = open(path, OPEN_DIRECTORY);
	if (!own->sub_path && all_names_pass(top, is_lost_and_found, -1))
		unlinkat(top, "lost+found", AT_REMOVEDIR);
	bool has_owners = own->owner || own->group || own->mode || own->fs_group;
	return file_write(note, !has_owners && is_empty(top) ? path : "", 0644, FILE_VOLATILE,
			  error);
}

bool first_use_withdraw(const char *directory)
{
	g_autofree char *note = g_build_filename(directory, NOTE_NAME, NULL);
	return file_remove(note, NULL) && file_remove(directory, NULL);
}

bool first_use_mount_placeholder(const struct exposure *volume, int top_fd, const char *view)
{
	struct statvfs about;
	if (!is_empty(top_fd) || fstatvfs(top_fd, &about) < 0)
		return false;

	g_autofree char *layer = g_build_filename(volume->directory, PLACEHOLDER_DIRECTORY, NULL);
	g_autofree char *file = g_build_filename(layer, PLACEHOLDER_NAME, NULL);
	g_autofd int layer_fd =
		directory_make(layer, 0755, NULL) ? open(layer, OPEN_DIRECTORY) : -1;
	/* By descriptor, since a path may have a colon or a comma in it. The first layer gives the
	 * top its owner, and with no upper one nothing can be written. */
	g_autofree char *layers =
		g_strdup_printf("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", top_fd, layer_fd);
	unsigned long flags = MS_RDONLY | (about.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC));
	if (layer_fd >= 0 && (mknod(file, S_IFREG | 0444, 0) == 0 || errno == EEXIST) &&
	    mount("berth", view, "overlay", flags, layers) == 0)
		return true;

	printf("volume %s is empty and read-only, and no overlay can be made on it (%s). A "
	       "container whose image has the same directory needs the mount option nocopy\n",
	       volume->volume, g_strerror(errno));
	return false;
}

bool first_use_remove_placeholder(const char *directory, GError **error)
{
	g_autofree char *layer = g_build_filename(directory, PLACEHOLDER_DIRECTORY, NULL);
	g_autofree char *file = g_build_filename(layer, PLACEHOLDER_NAME, NULL);
	return file_remove(file, error) && file_remove(layer, error);
}

/* Links in the image are followed as the container would follow them, and never out of it. */
static int open_in_image(int image_fd, const char *path)
{
	struct open_how how = {OPEN_DIRECTORY, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	return syscall(__NR_openat2, image_fd, path, &how, sizeof(how));
}

static bool give_image_owner(int top_fd, int image_fd, const char *destination)
{
	struct stat image, wanted;
	g_autofd int directory = open_in_image(image_fd, destination);
	if (directory < 0 || fstat(directory, &wanted) < 0 || fstat(image_fd, &image) < 0)
		return true;
	/* This is also how the runtime has just made the directory, if the image lacks it. */
	if (wanted.st_uid == image.st_uid && wanted.st_gid == image.st_gid &&
	    (wanted.st_mode & PERMISSIONS) == 0755)
		return true;
	/* A name that the image lacks did not come from Podman's copy, so it is someone's data. */
	if (!all_names_pass(top_fd, is_in_directory, directory))
		return true;
	return fchown(top_fd, wanted.st_uid, wanted.st_gid) == 0 &&
	       fchmod(top_fd, wanted.st_mode & PERMISSIONS) == 0;
}

static const char *find_destination(const json_t *config, const char *source)
{
	size_t index;
	const json_t *mount;
	json_array_foreach(json_object_get(config, "mounts"), index, mount)
		if (text_equal(json_get_string(mount, "source"), source))
			return json_get_string(mount, "destination");
	return NULL;
}

static json_t *read_config(const char *bundle)
{
	size_t size_bytes;
	g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
	g_autofree char *text = file_read(path, CONFIG_MAX_BYTES, &size_bytes, NULL);
	return text ? json_parse(text, size_bytes, NULL) : NULL;
}

void first_use_give_image_owners(const char *root, const char *bundle)
{
	json_auto_t *config = read_config(bundle);
	const char *image_path = json_get_string(json_object_get(config, "root"), "path");
	if (!image_path)
		return;
	g_autofree char *absolute = g_canonicalize_filename(image_path, bundle);
	g_autofd int image = open(absolute, OPEN_DIRECTORY);

	/* A user who may not look here has no volume that they could change, either. */
	g_autofree char *exposed = g_build_filename(root, EXPOSED_NAME, NULL);
	g_auto(GStrv) names = directory_list(exposed, NULL);
	STRV_FOR_EACH(name, names) {
		g_autofree char *note = g_build_filename(exposed, name, NOTE_NAME, NULL);
		g_autofree char *source = file_read(note, PATH_MAX, NULL, NULL);
		const char *destination =
			text_is_empty(source) ? NULL : find_destination(config, source);
		if (!destination)
			continue;
		g_autofd int top = open(source, OPEN_DIRECTORY);
		if (!give_image_owner(top, image, destination))
			syslog(LOG_WARNING, "give %s the owner of the image's %s: %s", source,
			       destination, g_strerror(errno));
		/* As under Docker, each container's image has its say while the volume is empty. */
		if (!is_empty(top))
			file_write(note, "", 0644, FILE_VOLATILE, NULL);
	}
}
