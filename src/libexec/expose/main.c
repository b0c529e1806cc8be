/* berth-expose: carries out one order of the daemon's; see order.h. With --boot, as
 * berth-guard.service runs it, it guards the fixed paths instead. With --oci-hook, as Podman runs
 * it, it gives a container's empty volumes their owners; see first_use.c. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/layout.h"
#include "base/text.h"
#include "libexec/expose/access.h"
#include "libexec/expose/bind_mount.h"
#include "libexec/expose/first_use.h"
#include "libexec/expose/order.h"
#include "libexec/expose/readonly_block.h"
#include "os/file.h"
#include "os/mount_fd.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"
#include "os/process.h"
#include "os/syscalls.h"

/* Holds the ID of the boot in which the volume was given its owners. A restart of the daemon must
 * not do that again under a workload that has since changed them. */
#define GRANTED_NAME "granted"
#define STAND_IN_NAME "empty"
#define SERVICE_SETTINGS "/etc/default/berth"
#define SERVICE_SETTINGS_MAX_BYTES 65536

static bool make_view(const struct exposure *volume, int top_fd, bool is_file, const char *view,
		      GError **error)
{
	if (!tree_make_target(view, is_file, error))
		return false;
	if (volume->for_engine && volume->read_only && !is_file &&
	    first_use_mount_placeholder(volume, top_fd, view))
		return true;

	g_autofd int tree =
		sys_open_tree(top_fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (tree < 0)
		return error_from_errno(error, "bind the sub-directory");
	return (!volume->read_only || bind_mount_protect(tree, error)) &&
	       tree_attach(tree, AT_FDCWD, view, error);
}

static bool grant(int top_fd, bool is_file, const struct exposure *volume, GError **error)
{
	if (volume->read_only)
		return is_file || access_check(top_fd, &volume->ownership, error);
	return (is_file ? access_grant_file : access_grant)(top_fd, &volume->ownership, error);
}

/* The sub-directory as its first writer would find it. */
static int open_stand_in(const struct exposure *volume, GError **error)
{
	struct stat source;
	g_autofree char *path = g_build_filename(volume->directory, STAND_IN_NAME, NULL);
	if (!directory_make(path, 0700, error))
		return -1;
	g_autofd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || stat(volume->source, &source) < 0 || fchmod(fd, source.st_mode & 07777) < 0) {
		error_from_errno(error, "make %s", path);
		return -1;
	}
	return access_grant(fd, &volume->ownership, error) ? g_steal_fd(&fd) : -1;
}

static int open_top(const struct exposure *volume, GError **error)
{
	g_autoptr(GError) failure = NULL;
	int fd = access_open_top(volume->source, volume->ownership.sub_path, !volume->read_only,
				 &failure);
	if (fd >= 0)
		return fd;
	bool is_unmade = volume->read_only && error_is(failure, ERROR_NOT_FOUND) &&
			 access(volume->source, F_OK) == 0;
	if (is_unmade && volume->for_copy)
		return open_stand_in(volume, error);
	error_set(error, is_unmade ? ERROR_INVALID : failure->code, "%s", failure->message);
	return -1;
}

static bool prepare_top(const struct exposure *volume, const char *view, GError **error)
{
	struct mountpoint found;
	g_autofree char *boot_id = boot_id_read(error);
	if (!boot_id || !mountpoint_look(view, &found, error))
		return false;

	const struct ownership *ownership = &volume->ownership;
	g_autofree char *granted_path = g_build_filename(volume->directory, GRANTED_NAME, NULL);
	g_autofree char *granted_in = file_read(granted_path, NAME_MAX, NULL, NULL);
	bool needs_grant = (!volume->read_only || ownership->fs_group) &&
			   (volume->renew || !text_equal(granted_in, boot_id));
	bool dead = found.mounted && mountpoint_is_dead(mountpoint_probe(view));
	if (dead && !bind_mount_unmount_view(view, error))
		return error_prefix(error, "replace its dead bind");
	/* A placeholder may be due to come or go. A view that something has open stays. */
	bool renewed = found.mounted && !dead && volume->renew && volume->for_engine &&
		       volume->read_only && bind_mount_unmount_view(view, NULL);
	bool needs_view = volume->has_view && (!found.mounted || dead || renewed);
	if (!needs_view && !needs_grant)
		return true;

	g_autofd int top = open_top(volume, error);
	if (top < 0)
		return false;
	struct stat about;
	bool is_file = fstat(top, &about) == 0 && S_ISREG(about.st_mode);
	if (is_file && volume->mount_path)
		return error_set(error, ERROR_INVALID,
				 "subPath %s is a file, and only a directory can have a fixed path",
				 ownership->sub_path);
	if (needs_grant && (!grant(top, is_file, volume, error) ||
			    !file_write(granted_path, boot_id, 0644, FILE_VOLATILE, error)))
		return false;
	return !needs_view || make_view(volume, top, is_file, view, error);
}

/* A driver whose mounts are not verified may have made none, and then there is none to change. */
static bool enforce_read_only(const char *path, GError **error)
{
	struct mountpoint found;
	if (!mountpoint_look(path, &found, error))
		return false;
	/* Without the right to mount, it is enough that the driver has done it. */
	struct statvfs about;
	if (!found.mounted ||
	    (geteuid() != 0 && statvfs(path, &about) == 0 && (about.f_flag & ST_RDONLY)))
		return true;
	return mount_restrict(path, MS_RDONLY, true, error);
}

static bool expose_device(const char *root, const struct exposure *volume, GError **error)
{
	g_autofree char *view = g_build_filename(volume->directory, EXPOSE_DEVICE_NAME, NULL);
	return directory_make(volume->directory, 0755, error) &&
	       readonly_block_make(volume, view, error) &&
	       (!volume->mount_path || bind_mount_make(root, volume, view, error));
}

static bool expose(const char *root, const struct exposure *volume, const char *view,
		   GError **error)
{
	/* First, since the binds below inherit it. */
	if (volume->read_only && !enforce_read_only(volume->source, error))
		return false;

	if (volume->block && volume->read_only)
		return expose_device(root, volume, error);

	bool changes_top = volume->has_view || !ownership_is_empty(&volume->ownership);
	if ((changes_top || volume->mount_path || volume->for_engine) &&
	    !directory_make(volume->directory, 0755, error))
		return false;
	if (changes_top && !prepare_top(volume, view, error))
		return false;
	const char *top = volume->has_view ? view : volume->source;
	if (volume->for_engine && !volume->read_only && !first_use_prepare(volume, top, error))
		return false;
	return !volume->mount_path || bind_mount_make(root, volume, top, error);
}

static bool withdraw(const struct expose_order *order, const struct exposure *volume,
		     const char *view, GError **error)
{
	g_autofree char *user = g_path_get_basename(volume->directory);
	if (!bind_mount_remove(volume->directory, error) ||
	    !guard_leave(order->root, user, order->guard_fate, error) ||
	    !bind_mount_unmount_view(view, error) ||
	    !first_use_remove_placeholder(volume->directory, error) ||
	    !readonly_block_remove(volume->directory, error))
		return false;

	g_auto(GStrv) names = directory_list(volume->directory, error);
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(volume->directory, name, NULL);
		if (!file_remove(path, error))
			return false;
	}
	/* While the directory is there, its guard has a user. */
	bool stays = order->guard_fate == GUARD_KEEP && volume->mount_path;
	return names && (stays || file_remove(volume->directory, error));
}

static int compare_mount_paths(const void *a, const void *b)
{
	return g_strcmp0((*(struct exposure *const *)a)->mount_path,
			 (*(struct exposure *const *)b)->mount_path);
}

static bool is_nested(const struct expose_order *order, const struct exposure *volume)
{
	ARRAY_FOR_EACH(const struct exposure, other, volume->mount_path ? order->volumes : NULL)
		if (other != volume && other->mount_path &&
		    path_is_within(volume->mount_path, other->mount_path))
			return true;
	return false;
}

static bool carry_out(struct expose_order *order, GError **error)
{
	if (order->action == EXPOSE_SWEEP || order->action == EXPOSE_EXPIRE)
		return guard_sweep(order->root, order->action == EXPOSE_EXPIRE, error);

	/* The daemon may have lost the record that says where the binds are. */
	ARRAY_FOR_EACH(struct exposure, volume, order->withdraw ? order->volumes : NULL) {
		g_autofree char *noted = bind_mount_path(volume->directory);
		if (noted)
			text_set(&volume->mount_path, noted);
	}
	/* A path that lies in another is bound after it, and unmounted before it. */
	guint count = schema_list_length(order->volumes);
	if (count > 0)
		g_ptr_array_sort(order->volumes, compare_mount_paths);
	for (guint i = 0; i < count; i++) {
		struct exposure *volume =
			order->volumes->pdata[order->withdraw ? count - 1 - i : i];
		volume->nested = is_nested(order, volume);
		g_autofree char *view = g_build_filename(volume->directory, EXPOSE_VIEW_NAME, NULL);
		bool done = order->withdraw ? withdraw(order, volume, view, error)
			    : order->action == EXPOSE_GUARD
				    ? bind_mount_guard(order->root, volume, error)
				    : expose(order->root, volume, view, error);
		if (!done)
			return error_prefix(error, "volume %s", volume->volume);
	}
	return true;
}

static json_t *read_input(GError **error)
{
	size_t size_bytes;
	g_autofree char *text =
		fd_read_all(STDIN_FILENO, "the order", EXPOSE_ORDER_MAX_BYTES, &size_bytes, error);
	return text ? json_parse(text, size_bytes, error) : NULL;
}

static struct expose_order *read_order(GError **error)
{
	json_auto_t *json = read_input(error);
	return json ? schema_decode(&expose_order_schema, json, error) : NULL;
}

/* A hook has no unit to read the service's settings for it. */
static char *find_root(void)
{
	char *root = g_strdup(g_getenv("BERTH_ROOT"));
	g_autofree char *settings =
		root ? NULL : file_read(SERVICE_SETTINGS, SERVICE_SETTINGS_MAX_BYTES, NULL, NULL);
	g_auto(GStrv) lines = g_strsplit(settings ?: "", "\n", 0);
	for (char **line = lines; *line; line++) {
		if (g_str_has_prefix(g_strstrip(*line), "BERTH_ROOT=")) {
			g_free(root);
			root = g_shell_unquote(*line + strlen("BERTH_ROOT="), NULL);
		}
	}
	return root ?: g_strdup(DEFAULT_ROOT);
}

/* A hook that fails stops the container, and this one runs for all that have a volume. */
static int run_oci_hook(void)
{
	json_auto_t *state = read_input(NULL);
	const char *bundle = json_get_string(state, "bundle");
	g_autofree char *root = find_root();
	if (bundle && g_path_is_absolute(bundle))
		first_use_give_image_owners(root, bundle);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 2 && g_str_equal(argv[1], "--oci-hook"))
		return run_oci_hook();

	/* A bind must not land behind the back of the next daemon. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	umask(022);

	g_autoptr(GError) error = NULL;
	bool at_boot = argc == 2 && g_str_equal(argv[1], "--boot");
	struct expose_order *order = at_boot ? NULL : read_order(&error);
	bool done = at_boot ? guard_at_boot(g_getenv("BERTH_ROOT") ?: DEFAULT_ROOT, &error)
			    : order && carry_out(order, &error);
	schema_free(&expose_order_schema, order);
	if (done)
		return EXIT_SUCCESS;

	g_autofree char *line = text_escape(error->message);
	puts(line);
	bool hopeless = error_is(error, ERROR_INVALID) || error_is(error, ERROR_CONFLICT) ||
			error_is(error, ERROR_DENIED) || error_is(error, ERROR_TOO_LARGE) ||
			error_is(error, ERROR_UNSUPPORTED);
	return hopeless ? EXPOSE_STATUS_REFUSED : EXIT_FAILURE;
}
