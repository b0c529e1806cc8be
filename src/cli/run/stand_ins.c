#include "cli/run/stand_ins.h"

#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/framework/output.h"
#include "cli/run/target.h"
#include "os/mount_fd.h"

struct stand_ins {
	GPtrArray *all;
};

/* It is known by its filesystem, since covering a directory above it copies its mount. */
struct stand_in {
	char *directory;
	dev_t filesystem;
	bool stays_writable;
};

static void stand_in_free(void *data)
{
	struct stand_in *stand_in = data;
	g_free(stand_in->directory);
	g_free(stand_in);
}

struct stand_ins *stand_ins_new(void)
{
	struct stand_ins *stand_ins = g_new(struct stand_ins, 1);
	stand_ins->all = g_ptr_array_new_with_free_func(stand_in_free);
	return stand_ins;
}

void stand_ins_free(struct stand_ins *stand_ins)
{
	g_ptr_array_unref(stand_ins->all);
	g_free(stand_ins);
}

char *path_find_anchor(const char *path, char **name)
{
	g_autofree char *parent = g_path_get_dirname(path);
	char *directory = realpath(parent, NULL);
	if (!directory && !g_str_equal(parent, path))
		return path_find_anchor(parent, name);
	*name = g_path_get_basename(path);
	return directory ?: g_strdup("/");
}

static bool note(struct stand_ins *stand_ins, const char *directory, bool stays_writable,
		 GError **error)
{
	struct stat about;
	if (stat(directory, &about) < 0)
		return error_from_errno(error, "look at %s", directory);
	struct stand_in *stand_in = g_new(struct stand_in, 1);
	*stand_in = (struct stand_in){g_strdup(directory), about.st_dev, stays_writable};
	g_ptr_array_add(stand_ins->all, stand_in);
	return true;
}

bool stand_ins_cover(struct stand_ins *stand_ins, const char *directory, char *const *omitted,
		     GError **error)
{
	if (g_str_equal(directory, "/proc"))
		return error_set(error, ERROR_UNSUPPORTED, "nothing can be added to /proc");
	return target_cover(directory, omitted, error) && note(stand_ins, directory, false, error);
}

bool stand_ins_add_tmpfs(struct stand_ins *stand_ins, const char *directory, GError **error)
{
	return note(stand_ins, directory, true, error);
}

static bool is_on(const char *path, const struct stand_in *stand_in)
{
	struct stat about;
	return stat(path, &about) == 0 && about.st_dev == stand_in->filesystem;
}

bool stand_ins_make_room(struct stand_ins *stand_ins, const char *path, GError **error)
{
	g_autofree char *name = NULL;
	g_autofree char *directory = path_find_anchor(path, &name);
	g_autofree char *entry = g_build_filename(directory, name, NULL);
	ARRAY_FOR_EACH(const struct stand_in, stand_in, stand_ins->all) {
		if (!is_on(directory, stand_in))
			continue;
		while (umount2(entry, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
			continue;
		return unlink(entry) == 0 || errno == ENOENT ||
		       error_from_errno(error, "make room for %s", path);
	}

	struct stat about;
	if (stat(directory, &about) == 0 && (about.st_mode & S_ISVTX))
		output_warning("the command cannot create files in %s, since its device adds %s "
			       "there; to avoid that, create %s on the host",
			       directory, name, entry);
	return stand_ins_cover(stand_ins, directory, (char *[]){name, NULL}, error) ||
	       error_prefix(error, "make room for %s", path);
}

bool stand_ins_seal(const struct stand_ins *stand_ins, GError **error)
{
	ARRAY_FOR_EACH(const struct stand_in, stand_in, stand_ins->all)
		if (!stand_in->stays_writable && is_on(stand_in->directory, stand_in) &&
		    !mount_restrict(stand_in->directory, MS_RDONLY, false, error))
			return false;
	return true;
}
