#include "libexec/expose/bind_mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/layout.h"
#include "base/schema.h"
#include "base/text.h"
#include "libexec/expose/mount_unit.h"
#include "os/file.h"
#include "os/mount_fd.h"
#include "os/mountinfo.h"
#include "os/mountpoint.h"
#include "os/syscalls.h"

#define NOTE_NAME "bind.json"
#define NOTE_MAX_BYTES 65536

struct bind_mount {
	char *path; /* with no links in it */
	int64_t device;
	char *root; /* the directory of that filesystem that it shows; NULL if it is not known */
	bool made;
};

#define SCHEMA_TYPE struct bind_mount
static const struct schema bind_mount_schema = SCHEMA({
	FIELD_STRING("path", path, .required = true),
	FIELD_INT("device", device),
	FIELD_STRING("root", root),
	FIELD_BOOL("made", made),
	FIELD_END,
});
#undef SCHEMA_TYPE

typedef struct bind_mount bind_mount_note;

static void bind_mount_free(bind_mount_note *bind_mount)
{
	schema_free(&bind_mount_schema, bind_mount);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(bind_mount_note, bind_mount_free)

/* A note need not be durable, since a bind is not. One that a power cut has spoilt reads as none:
 * NULL, and no error. */
static struct bind_mount *read_note(const char *directory, GError **error)
{
	g_autofree char *note = g_build_filename(directory, NOTE_NAME, NULL);
	size_t size_bytes;
	g_autoptr(GError) failure = NULL;
	g_autofree char *text = file_read(note, NOTE_MAX_BYTES, &size_bytes, &failure);
	if (!text && !error_is(failure, ERROR_NOT_FOUND))
		g_propagate_error(error, g_steal_pointer(&failure));
	json_auto_t *json = text ? json_parse(text, size_bytes, NULL) : NULL;
	return json ? schema_decode(&bind_mount_schema, json, NULL) : NULL;
}

static bool write_note(const char *directory, const struct bind_mount *bind_mount, GError **error)
{
	json_auto_t *json = schema_encode(&bind_mount_schema, bind_mount);
	g_autofree char *text = json_print(json);
	g_autofree char *note = g_build_filename(directory, NOTE_NAME, NULL);
	return file_write(note, text, 0644, FILE_VOLATILE, error);
}

static const struct mount_entry *find_bind(const struct bind_mount *bind_mount,
					   const GPtrArray *mounts)
{
	/* The kernel adds "//deleted" to a root that has been removed. */
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if (bind_mount && entry->device == (dev_t)bind_mount->device &&
		    text_equal(entry->path, bind_mount->path) &&
		    (bind_mount->root ? path_is_within(entry->root, bind_mount->root)
				      : !mount_entry_is_self_bind(entry, mounts)))
			return entry;
	return NULL;
}

static bool check_place(const char *root, const char *path, GError **error)
{
	return (!path_is_within(path, root) && !path_is_within(root, path)) ||
	       error_set(error, ERROR_INVALID, "%s overlaps berth's own directory, %s", path, root);
}

static char *make_place(const char *root, const char *path, bool is_file, GError **error)
{
	if (!check_place(root, path, error) || !tree_make_target(path, is_file, error))
		return NULL;
	g_autofree char *real = realpath(path, NULL);
	if (!real)
		return error_from_errno(error, "resolve %s", path);
	return check_place(root, real, error) ? g_steal_pointer(&real) : NULL;
}

int bind_mount_lock(const char *directory, GError **error)
{
	g_autofd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX) == 0)
		return g_steal_fd(&fd);
	error_from_errno(error, "lock %s", directory);
	return -1;
}

/* `place` is the exposure's path, with no links in it. */
static bool guard(const char *root, const struct exposure *exposure, const char *place, bool bound,
		  struct guard_result *result, GError **error)
{
	g_autofree char *user = g_path_get_basename(exposure->directory);
	struct guard_request request = {root, place, user, exposure->block, exposure->binds_once,
					bound};
	if (!guard_add(&request, result, error))
		return false;
	g_autofree char *shown = text_escape(place);
	if (result->new_user && result->hides_files)
		printf(GUARD_HIDES_FILES "\n", shown);
	return true;
}

bool bind_mount_guard(const char *root, const struct exposure *exposure, GError **error)
{
	if (exposure->nested)
		return true;
	/* After a power cut, this directory is what says that the guard still has its user. */
	g_autofree char *top = g_build_filename(root, EXPOSED_NAME, NULL);
	if (!directory_make(exposure->directory, 0755, error) || !directory_sync(top, error))
		return false;
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;

	g_autoptr(bind_mount_note) earlier = read_note(exposure->directory, NULL);
	bool bound = find_bind(earlier, mounts);
	g_autofree char *place =
		bound ? g_strdup(earlier->path)
		      : make_place(root, exposure->mount_path, exposure->block, NULL);
	struct guard_result result;
	return !place || guard(root, exposure, place, bound, &result, error);
}

static bool attach(const struct exposure *exposure, int tree_fd, const char *source,
		   struct bind_mount *bind_mount, bool covered, GError **error)
{
	const char *directory = exposure->directory;
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if (path_is_within(entry->path, bind_mount->path) &&
		    !(covered && mount_entry_is_self_bind(entry, mounts)))
			return error_set(error, ERROR_CONFLICT, "something else is mounted on %s",
					 entry->path);

	/* On btrfs, stat and the mount table give different devices. */
	const struct mount_entry *origin = mountinfo_find(mounts, source);
	if (origin) {
		bind_mount->device = origin->device;
		bind_mount->root = origin->root;
	}
	if (!write_note(directory, bind_mount, error))
		return false;
	/* What mount(8) has mounted is systemd's to unmount. */
	if (origin && mount_entry_has_server(origin) && !exposure->binds_once)
		mount_unit_reserve(bind_mount->path);
	if (!tree_attach(tree_fd, AT_FDCWD, bind_mount->path, error))
		return false;
	bind_mount->made = true;
	return write_note(directory, bind_mount, error);
}

bool bind_mount_protect(int tree_fd, GError **error)
{
	/* Before Linux 5.12 it can only inherit the flag from its source. */
	struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
	return sys_mount_setattr(tree_fd, "", AT_EMPTY_PATH, &change) == 0 || errno == ENOSYS ||
	       error_from_errno(error, "make the bind read-only");
}

bool bind_mount_unmount_view(const char *view, GError **error)
{
	struct mountpoint found;
	return mountpoint_look(view, &found, error) &&
	       (!found.mounted || umount2(view, UMOUNT_NOFOLLOW) == 0 ||
		error_from_errno(error, "unmount %s", view));
}

bool bind_mount_make(const char *root, const struct exposure *exposure, const char *source,
		     GError **error)
{
	const char *directory = exposure->directory;
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;
	g_autoptr(bind_mount_note) earlier = read_note(directory, NULL);
	bool bound = earlier && find_bind(earlier, mounts);
	bool dead = bound && mountpoint_is_dead(mountpoint_probe(earlier->path));
	/* Whoever mounted it has also given it flags such as nosuid, which a new bind would lack.
	 */
	if (dead && exposure->binds_once)
		return error_set(error, ERROR_CONFLICT,
				 "the mount at %s is dead: unmount it, and mount it again",
				 earlier->path);
	if (exposure->binds_once && earlier && earlier->made)
		return true;
	if (bound && !dead) {
		earlier->made = true;
		return write_note(directory, earlier, error);
	}
	/* The driver has mounted the volume anew. */
	if (dead && !bind_mount_remove(directory, error))
		return error_prefix(error, "replace its dead bind");

	/* Without the mounts below it, which would keep it from being unmounted. */
	g_autofd int tree = sys_open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct stat about;
	if (tree < 0 || fstat(tree, &about) < 0)
		return error_from_errno(error, "bind %s", source);
	if (exposure->read_only && !bind_mount_protect(tree, error))
		return false;
	g_autofree char *place =
		make_place(root, exposure->mount_path, !S_ISDIR(about.st_mode), error);
	struct guard_result guarded = {0};
	if (!place || (!exposure->nested && !guard(root, exposure, place, false, &guarded, error)))
		return false;
	/* Two workloads may want one path at once. Nothing under this lock asks a volume. */
	g_autofree char *top = g_build_filename(root, EXPOSED_NAME, NULL);
	g_autofd int lock = bind_mount_lock(top, error);
	return lock >= 0 &&
	       attach(exposure, tree, source, &(struct bind_mount){place, about.st_dev},
		      guarded.covered, error);
}

char *bind_mount_path(const char *directory)
{
	g_autoptr(bind_mount_note) bind_mount = read_note(directory, NULL);
	return bind_mount ? g_strdup(bind_mount->path) : NULL;
}

bool bind_mount_remove(const char *directory, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(bind_mount_note) bind_mount = read_note(directory, &failure);
	g_autoptr(GPtrArray) mounts = bind_mount ? mountinfo_read(0, &failure) : NULL;
	if (failure) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}

	const struct mount_entry *ours = find_bind(bind_mount, mounts);
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if (ours && entry->parent_id == ours->id)
			return error_set(error, ERROR_BUSY,
					 "unmount %s: something else is mounted on %s", ours->path,
					 entry->path);
	if (ours && umount2(ours->path, UMOUNT_NOFOLLOW) < 0)
		return error_from_errno(error, "unmount %s", ours->path);
	if (bind_mount)
		mount_unit_release(bind_mount->path);
	return true;
}

bool bind_mount_is_gone(const char *directory, const GPtrArray *mounts)
{
	g_autoptr(bind_mount_note) bind_mount = read_note(directory, NULL);
	return bind_mount && bind_mount->made && !find_bind(bind_mount, mounts);
}

/* An unmount travels by way of the mount that it was attached to. */
static bool follows_the_host(const struct mount_entry *bind, const GPtrArray *mounts)
{
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if (entry->id == bind->parent_id)
			return mount_entry_propagates(entry);
	return false;
}

void bind_mount_drop_private_copies(const char *root)
{
	g_autofree char *top = g_build_filename(root, EXPOSED_NAME, NULL);
	g_auto(GStrv) names = directory_list(top, NULL);
	g_autoptr(GPtrArray) mounts = NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *directory = g_build_filename(top, name, NULL);
		g_autoptr(bind_mount_note) bind_mount = read_note(directory, NULL);
		if (bind_mount && !mounts)
			mounts = mountinfo_read(0, NULL);
		const struct mount_entry *copy = find_bind(bind_mount, mounts);
		if (copy && !follows_the_host(copy, mounts))
			umount2(copy->path, MNT_DETACH | UMOUNT_NOFOLLOW);
	}
}
