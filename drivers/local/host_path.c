#include "drivers/local/host_path.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "drivers/local/bind.h"
#include "drivers/local/staging.h"
#include "os/file.h"
#include "os/mountpoint.h"
#include "os/syscalls.h"

static const struct path_type {
	const char *name;
	const char *noun;
	mode_t format; /* 0 for any */
	bool creates;
} types[] = {
	{"", NULL, 0, true},
	{"DirectoryOrCreate", "directory", S_IFDIR, true},
	{"Directory", "directory", S_IFDIR},
	{"FileOrCreate", "file", S_IFREG, true},
	{"File", "file", S_IFREG},
	{"Socket", "socket", S_IFSOCK},
	{"CharDevice", "character device", S_IFCHR},
	{"BlockDevice", "block device", S_IFBLK},
};

const char *host_path_of(const char *id)
{
	const char *colon = strstr(id, ":/");
	return colon ? colon + 1 : NULL;
}

static const struct path_type *find_type(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		if (g_str_equal(types[i].name, name))
			return &types[i];
	return error_set(error, ERROR_INVALID, "\"%s\" is not a type of hostPath", name);
}

/* Gives the path with no link in it. */
static char *prepare(const char *path, const struct path_type *type, GError **error)
{
	if (type->creates && access(path, F_OK) < 0 && errno == ENOENT) {
		if (type->format != S_IFREG && !directory_make(path, 0755, error))
			return NULL;
		if (type->format == S_IFREG && mknod(path, S_IFREG | 0644, 0) < 0)
			return error_set(error, ERROR_INVALID, "cannot create %s: %s", path,
					 g_strerror(errno));
	}

	struct stat status;
	g_autofree char *real = realpath(path, NULL);
	if (!real || stat(real, &status) < 0)
		return error_set(error, ERROR_INVALID, "cannot use the host's %s: %s", path,
				 g_strerror(errno));
	if (type->format == S_IFDIR && S_ISBLK(status.st_mode))
		return error_set(
			error, ERROR_INVALID,
			"%s is a block device, which this driver does not format or mount; "
			"give the path where it is mounted, or volumeMode: Block",
			path);
	if (type->format && type->format != (status.st_mode & S_IFMT))
		return error_set(error, ERROR_INVALID, "%s is not a %s", path, type->noun);
	return g_steal_pointer(&real);
}

bool host_path_publish(const char *path, const char *type_name, const struct use *use,
		       const char *target_path, GError **error)
{
	const struct path_type *type = find_type(use->block ? "BlockDevice" : type_name ?: "", error);
	g_autofree char *source = type ? prepare(path, type, error) : NULL;
	struct mountpoint found;
	if (!source || !mountpoint_look(target_path, &found, error))
		return false;

	g_auto(options_t) options;
	options_parse(use->mount_flags, &options);
	options.set |= use->read_only ? MOUNT_ATTR_RDONLY : 0;
	if (found.mounted)
		return target_check(source, target_path, options.set & MOUNT_ATTR_RDONLY, error);
	if (target_make(target_path, !g_file_test(source, G_FILE_TEST_IS_DIR), error) &&
	    bind_make(source, target_path, &options, error))
		return true;
	if (!found.exists)
		file_remove(target_path, NULL);
	return false;
}
