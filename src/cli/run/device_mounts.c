#include "cli/run/device_mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"
#include "os/mount_fd.h"

#define LDCONFIG "/sbin/ldconfig"

struct given_mount {
	const struct cdi_mount *spec;
	char *target;
	int tree_fd; /* of the source; -1 for a new filesystem */
	bool is_file;
	bool is_new; /* its target had to be made, in a stand-in */
};

static const struct {
	const char *set;
	const char *clear;
	unsigned long flag;
} restrictions[] = {
	{"ro", "rw", MS_RDONLY},    {"rro", "rrw", MS_RDONLY},     {"nosuid", "suid", MS_NOSUID},
	{"nodev", "dev", MS_NODEV}, {"noexec", "exec", MS_NOEXEC},
};

static void given_mount_free(void *data)
{
	struct given_mount *given = data;
	fd_clear(&given->tree_fd);
	g_free(given->target);
	g_free(given);
}

static bool is_bind(const struct cdi_mount *spec)
{
	return text_is_empty(spec->type) || g_str_equal(spec->type, "bind") ||
	       strv_contains(spec->options, "bind") || strv_contains(spec->options, "rbind");
}

GPtrArray *device_mounts_find(const struct cdi_edits *edits, GError **error)
{
	g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func(given_mount_free);
	ARRAY_FOR_EACH(const struct cdi_mount, spec, edits->mounts) {
		struct given_mount *given = g_new(struct given_mount, 1);
		*given = (struct given_mount){
			spec, g_canonicalize_filename(spec->container_path, "/"), .tree_fd = -1};
		g_ptr_array_add(mounts, given);
		if (!is_bind(spec))
			continue;

		g_autofree char *source = g_build_filename("/", spec->host_path, NULL);
		struct stat about;
		if ((given->tree_fd = tree_copy(AT_FDCWD, source, error)) < 0)
			return NULL;
		if (fstat(given->tree_fd, &about) < 0)
			return error_from_errno(error, "look at %s", source);
		given->is_file = !S_ISDIR(about.st_mode);
	}
	return g_steal_pointer(&mounts);
}

/* Of two options that disagree, the later one holds. */
static unsigned long restrictions_of(const struct cdi_mount *spec)
{
	unsigned long flags = 0;
	STRV_FOR_EACH(option, spec->options) {
		for (size_t i = 0; i < G_N_ELEMENTS(restrictions); i++) {
			if (g_str_equal(option, restrictions[i].set))
				flags |= restrictions[i].flag;
			else if (g_str_equal(option, restrictions[i].clear))
				flags &= ~restrictions[i].flag;
		}
	}
	return flags;
}

static bool mount_filesystem(const struct given_mount *given, struct stand_ins *stand_ins,
			     GError **error)
{
	const struct cdi_mount *spec = given->spec;
	g_autoptr(GString) data = g_string_new(NULL);
	STRV_FOR_EACH(option, spec->options)
		if (strchr(option, '='))
			g_string_append_printf(data, "%s%s", data->len > 0 ? "," : "", option);
	if (mount(spec->host_path, given->target, spec->type, MS_NOSUID, data->str) < 0)
		return error_from_errno(error, "mount %s on %s", spec->type, given->target);
	return !g_str_equal(spec->type, "tmpfs") || (restrictions_of(spec) & MS_RDONLY) ||
	       stand_ins_add_tmpfs(stand_ins, given->target, error);
}

static bool apply_mount(struct given_mount *given, struct stand_ins *stand_ins, GError **error)
{
	given->is_new = access(given->target, F_OK) < 0 && errno == ENOENT;
	if ((given->is_new && !stand_ins_make_room(stand_ins, given->target, error)) ||
	    !tree_make_target(given->target, given->is_file, error))
		return false;
	if (given->tree_fd >= 0 ? !tree_attach(given->tree_fd, AT_FDCWD, given->target, error)
				: !mount_filesystem(given, stand_ins, error))
		return false;
	unsigned long flags = restrictions_of(given->spec);
	return !flags || mount_restrict(given->target, flags, true, error);
}

bool device_mounts_apply(const GPtrArray *mounts, struct stand_ins *stand_ins, GError **error)
{
	ARRAY_FOR_EACH(struct given_mount, given, mounts)
		if (!apply_mount(given, stand_ins, error))
			return false;
	return true;
}

static bool updates_linker_cache(const struct cdi_edits *edits)
{
	ARRAY_FOR_EACH(const struct cdi_hook, hook, edits->hooks)
		if (strv_contains(hook->args, "update-ldcache"))
			return true;
	return false;
}

/* A library is mounted as libcuda.so.550.1 and loaded as libcuda.so.1. With -n, ldconfig makes such
 * links in the directories that it is given, which are stand-ins, and leaves the cache alone. */
bool device_mounts_link_libraries(const GPtrArray *mounts, const struct cdi_edits *edits,
				  GError **error)
{
	g_auto(GStrv) command = g_strdupv((char *[]){LDCONFIG, "-n", NULL});
	ARRAY_FOR_EACH(const struct given_mount, given, mounts) {
		g_autofree char *directory = g_path_get_dirname(given->target);
		if (given->is_new && given->is_file &&
		    g_pattern_match_simple("/lib*.so*", strrchr(given->target, '/')) &&
		    !strv_contains(command, directory))
			strv_append(&command, directory);
	}
	if (!command[2] || !updates_linker_cache(edits))
		return true;

	int status;
	if (!g_spawn_sync(NULL, command, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, NULL, NULL,
			  &status, error) ||
	    !g_spawn_check_exit_status(status, error))
		return error_prefix(error, "link the driver's libraries with " LDCONFIG);
	const char *before = g_getenv("LD_LIBRARY_PATH");
	g_autofree char *added = g_strjoinv(":", command + 2);
	g_autofree char *path =
		text_is_empty(before) ? g_strdup(added) : g_strconcat(before, ":", added, NULL);
	g_setenv("LD_LIBRARY_PATH", path, true);
	return true;
}
