/* The directory under a volume's bind gets the immutable flag, with all that is in it. The flag is
 * on the disk, so it holds from the first moment of the next boot, whatever ended this one.
 *
 *	<root>/guards/<hash of the path>/note.json	what was done, and how to undo it
 *	<root>/guards/<hash of the path>/users/<user>	empty, so that a full disk can lose one
 *
 * Both are durable before the flag is set, and go after it has been cleared. Once a volume is
 * bound, the directory under it is reached through a copy of the mount that holds it.
 *
 * Where the flag will not do, the path is covered with a read-only bind of itself, and the volume's
 * bind goes on top of that. This is so on a filesystem without the flag, for more files than are
 * worth flagging, and inside another volume, where a flag would travel with the data. systemd takes
 * any mount at a unit's path for the unit's own, so the path of a `mount -t berth` is covered only
 * while it has a workload. */
#include "libexec/expose/guard.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/layout.h"
#include "base/schema.h"
#include "base/strmap.h"
#include "base/text.h"
#include "libexec/expose/boot_mounts.h"
#include "libexec/expose/immutable.h"
#include "os/file.h"
#include "os/mount_fd.h"
#include "os/mountinfo.h"
#include "os/syscalls.h"

#define NOTE_NAME "note.json"
#define USERS_NAME "users"
#define LOCK_NAME "guards.lock"
#define NOTE_MAX_BYTES (4 << 20)

struct note {
	char *path;
	char *base; /* where the filesystem that holds the path is mounted */
	bool is_file;
	bool for_mount;
	bool in_volume;

	int64_t inode; /* of the directory that the next four are about; 0 before the survey */
	int64_t file_count;
	char **kept; /* what had the flag before */
	bool flagged_below;
	bool covered;
};

#define SCHEMA_TYPE struct note
static const struct schema note_schema = SCHEMA({
	FIELD_STRING("path", path, .required = true),
	FIELD_STRING("base", base, .required = true),
	FIELD_BOOL("isFile", is_file),
	FIELD_BOOL("forMount", for_mount),
	FIELD_BOOL("inVolume", in_volume),
	FIELD_INT("inode", inode),
	FIELD_INT("fileCount", file_count),
	FIELD_STRV("kept", kept),
	FIELD_BOOL("flaggedBelow", flagged_below),
	FIELD_BOOL("covered", covered),
	FIELD_END,
});
#undef SCHEMA_TYPE

/* One guard, while this process has it locked. */
typedef struct guard {
	char *directory;
	char *users;
	int lock_fd;
	struct note *note; /* or NULL */
} guard_t;

static void guard_close(struct guard *guard)
{
	schema_free(&note_schema, guard->note);
	fd_clear(&guard->lock_fd);
	g_free(guard->users);
	g_free(guard->directory);
	g_free(guard);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(guard_t, guard_close)

/* A path inside a volume is another directory than the same path while that volume is away. */
static char *guard_name(const char *path, bool in_volume)
{
	g_autofree char *key = g_strconcat(in_volume ? "volume:" : "", path, NULL);
	return text_sha256(key);
}

/* Each guard locks a byte of its own, so a path that hangs holds up no other. */
static struct guard *guard_open(const char *root, const char *name, GError **error)
{
	g_autofree char *lock_path = g_build_filename(root, LOCK_NAME, NULL);
	g_autofd int fd = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct flock byte = {.l_type = F_WRLCK, .l_start = g_str_hash(name), .l_len = 1};
	if (fd < 0 || fcntl(fd, F_OFD_SETLKW, &byte) < 0)
		return error_from_errno(error, "lock %s", lock_path);

	g_autoptr(guard_t) guard = g_new0(struct guard, 1);
	guard->lock_fd = g_steal_fd(&fd);
	guard->directory = g_build_filename(root, GUARDS_NAME, name, NULL);
	guard->users = g_build_filename(guard->directory, USERS_NAME, NULL);
	g_autofree char *file = g_build_filename(guard->directory, NOTE_NAME, NULL);
	if (access(file, F_OK) < 0 && errno == ENOENT)
		return g_steal_pointer(&guard);

	size_t size_bytes;
	g_autofree char *text = file_read(file, NOTE_MAX_BYTES, &size_bytes, error);
	json_auto_t *json = text ? json_parse(text, size_bytes, error) : NULL;
	guard->note = json ? schema_decode(&note_schema, json, error) : NULL;
	return guard->note ? g_steal_pointer(&guard) : error_prefix(error, "%s", file);
}

static bool save_note(const struct guard *guard, GError **error)
{
	json_auto_t *json = schema_encode(&note_schema, guard->note);
	g_autofree char *text = json_print(json);
	g_autofree char *file = g_build_filename(guard->directory, NOTE_NAME, NULL);
	g_autofree char *all = g_path_get_dirname(guard->directory);
	return directory_make(guard->users, 0700, error) &&
	       file_write(file, text, 0600, FILE_DURABLE, error) && directory_sync(all, error);
}

static bool add_user(const struct guard *guard, const char *user, bool *is_new, GError **error)
{
	g_autofree char *file = g_build_filename(guard->users, user, NULL);
	if (!directory_make(guard->users, 0700, error))
		return false;
	*is_new = mknod(file, S_IFREG | 0600, 0) == 0;
	if (*is_new)
		return directory_sync(guard->users, error);
	return errno == EEXIST || error_from_errno(error, "create %s", file);
}

/*
 * The path, as the kernel has it
 */

/* What the mount table says of a path. */
struct surroundings {
	const struct mount_entry *base;
	const struct mount_entry *cover; /* a bind of the path on itself, or NULL */
	bool occupied;                   /* anything else is mounted at or below it */
	bool shown_elsewhere;            /* it, or a part of it, is bound at another path */
};

static struct surroundings look_around(const char *path, const GPtrArray *mounts)
{
	struct surroundings found = {0};
	struct statx parent = {0};
	g_autofree char *parent_path = g_path_get_dirname(path);
	statx(AT_FDCWD, parent_path, AT_STATX_DONT_SYNC, STATX_MNT_ID, &parent);
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if ((uint64_t)entry->id == parent.stx_mnt_id && path_is_within(path, entry->path))
			found.base = entry;
	if (!found.base)
		return found;

	g_autofree char *inner = mount_entry_inner_path(found.base, path);
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts) {
		bool shows_it =
			entry->device == found.base->device && path_is_within(entry->root, inner);
		bool on_itself = shows_it && mount_entry_is_self_bind(entry, mounts);
		if (on_itself && !found.cover && g_str_equal(entry->path, path))
			found.cover = entry;
		else if (path_is_within(entry->path, path))
			found.occupied = true;
		found.shown_elsewhere |= shows_it && !on_itself;
	}
	return found;
}

/* The directory itself, whatever is mounted on it; or -1. A user namespace may not uncover what it
 * has inherited, but neither may it set the flag. */
static int open_underneath(const struct note *note)
{
	g_autofd int base =
		sys_open_tree(AT_FDCWD, note->base, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	const char *rest = note->path + strlen(note->base);
	return openat(base, base < 0 ? note->path : rest + (*rest == '/'),
		      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static int64_t inode_of(int fd)
{
	struct stat about;
	return fstat(fd, &about) == 0 && (S_ISDIR(about.st_mode) || S_ISREG(about.st_mode))
		       ? (int64_t)about.st_ino
		       : 0;
}

static bool flags_below(const struct note *note)
{
	return note->file_count > 0 && note->file_count <= IMMUTABLE_MAX_FILES;
}

static bool clear_flags(const struct note *note, GError **error)
{
	g_autofd int fd = note->inode ? open_underneath(note) : -1;
	return fd < 0 || inode_of(fd) != note->inode ||
	       immutable_clear(fd, flags_below(note), note->kept, error);
}

/* ERROR_UNSUPPORTED if the flag leaves some way to write. */
static bool set_flags(const struct guard *guard, GError **error)
{
	struct note *note = guard->note;
	g_autofd int fd = note->in_volume ? -1 : open_underneath(note);
	if (fd < 0 || inode_of(fd) == 0)
		return error_set(error, ERROR_UNSUPPORTED, "it cannot have the immutable flag");

	if (inode_of(fd) != note->inode) {
		g_clear_pointer(&note->kept, g_strfreev);
		note->inode = inode_of(fd);
		note->file_count = immutable_survey(fd, &note->kept);
		note->flagged_below = false;
		if (!save_note(guard, error))
			return false;
	}
	bool was_set = immutable_is_set(fd);
	if (!was_set && !immutable_set_top(fd, error))
		return false;
	if (note->file_count > IMMUTABLE_MAX_FILES)
		return error_set(error, ERROR_UNSUPPORTED, "it has too many files to flag");
	if (!flags_below(note) || (was_set && note->flagged_below))
		return true;
	immutable_set_below(fd);
	note->flagged_below = true;
	return save_note(guard, error);
}

/* As a peer of its own parent, the cover would pass the volume's bind on to underneath itself. */
static bool cover(const struct guard *guard, GError **error)
{
	const char *path = guard->note->path;
	bool noted = guard->note->covered;
	guard->note->covered = true;
	if (!noted && !save_note(guard, error))
		return false;

	g_autofd int tree = sys_open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (tree < 0)
		return error_from_errno(error, "bind it on itself");
	struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
	if (sys_mount_setattr(tree, "", AT_EMPTY_PATH, &change) == 0)
		return tree_attach(tree, AT_FDCWD, path, error);
	/* Before Linux 5.12 only an attached mount can be changed. */
	return tree_attach(tree, AT_FDCWD, path, error) &&
	       (mount(NULL, path, NULL, MS_PRIVATE, NULL) == 0 ||
		error_from_errno(error, "make its bind private")) &&
	       mount_restrict(path, MS_RDONLY, false, error);
}

static bool uncover(const struct note *note, GError **error)
{
	if (!note->covered)
		return true;
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;
	struct surroundings around = look_around(note->path, mounts);
	if (!around.cover)
		return true;
	if (around.occupied)
		return error_set(error, ERROR_BUSY, "something else is mounted there");
	/* What is open in it harms nothing, unless it is a part of a volume. */
	return umount2(note->path, UMOUNT_NOFOLLOW | (note->in_volume ? 0 : MNT_DETACH)) == 0 ||
	       error_from_errno(error, "unmount its read-only bind");
}

/*
 * Adding
 */

static bool is_guarded(const char *root, const char *path)
{
	for (int in_volume = 0; in_volume <= 1; in_volume++) {
		g_autofree char *name = guard_name(path, in_volume);
		g_autofree char *directory = g_build_filename(root, GUARDS_NAME, name, NULL);
		if (access(directory, F_OK) == 0)
			return true;
	}
	return false;
}

static bool enforce(const struct guard *guard, const struct surroundings *around, bool may_cover,
		    GError **error)
{
	/* The flag would reach the other path too, which may even be the volume's. */
	if (around->shown_elsewhere)
		return clear_flags(guard->note, error);

	g_autoptr(GError) failure = NULL;
	if (set_flags(guard, &failure))
		return true;
	if (!error_is(failure, ERROR_UNSUPPORTED)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	return !may_cover || around->cover || around->occupied || cover(guard, error);
}

static bool add(const struct guard_request *request, struct guard_result *result, GError **error)
{
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, error);
	if (!mounts)
		return false;
	const struct mount_entry *base = look_around(request->path, mounts).base;
	bool in_volume = base && is_guarded(request->root, base->path);
	/* Inside another guard's cover nothing can be written as it is. */
	if (!base || (in_volume && mount_entry_is_self_bind(base, mounts)))
		return true;

	g_autofree char *name = guard_name(request->path, in_volume);
	g_autoptr(guard_t) guard = guard_open(request->root, name, error);
	/* Whoever had the lock may have covered the path. */
	g_autoptr(GPtrArray) now = guard ? mountinfo_read(0, error) : NULL;
	if (!now)
		return false;
	struct surroundings around = look_around(request->path, now);
	if (!guard->note && !request->bound && (around.occupied || around.cover))
		return true;

	struct note fresh = {(char *)request->path, base->path, request->is_file,
			     request->for_mount, in_volume};
	if (!guard->note || !text_equal(guard->note->base, base->path)) {
		schema_free(&note_schema, guard->note);
		guard->note = schema_copy(&note_schema, &fresh);
		if (!save_note(guard, error))
			return false;
	}
	bool has_workload = request->user && !g_str_equal(request->user, GUARD_NEXT_MOUNT);
	if ((request->user && !add_user(guard, request->user, &result->new_user, error)) ||
	    !enforce(guard, &around, has_workload || !request->for_mount, error))
		return false;
	result->hides_files = guard->note->file_count > 0;
	result->covered = guard->note->covered;
	return true;
}

bool guard_add(const struct guard_request *request, struct guard_result *result, GError **error)
{
	struct guard_result unwanted;
	result = result ?: &unwanted;
	*result = (struct guard_result){0};
	g_autofree char *root = realpath(request->root, NULL);
	if (!root || path_is_within(request->path, root) || path_is_within(root, request->path))
		return true;
	return add(request, result, error) ||
	       error_prefix(error, "protect %s from writes", request->path);
}

/*
 * Lifting
 */

static bool is_mounted_at_boot(const struct note *note)
{
	g_autoptr(GHashTable) mounts = boot_mounts_read();
	return !note->in_volume && strmap_get(mounts, note->path);
}

/* Undoes what the users that stay do not need. Only then do the others go, so that this is repeated
 * if it is cut short. */
static bool drop_users(const struct guard *guard, char *const *leaving, GError **error)
{
	const struct note *note = guard->note;
	g_auto(GStrv) users = directory_list(guard->users, error);
	if (!users)
		return false;
	bool needs_cover = false, needs_flag = false;
	STRV_FOR_EACH(user, users) {
		needs_flag |= !strv_contains(leaving, user);
		needs_cover |=
			!strv_contains(leaving, user) && !g_str_equal(user, GUARD_NEXT_MOUNT);
	}
	needs_flag = needs_flag || (note && is_mounted_at_boot(note));
	if (note &&
	    ((!needs_cover && !uncover(note, error)) || (!needs_flag && !clear_flags(note, error))))
		return error_prefix(error, "make %s writable again", note->path);

	g_autofree char *note_file = g_build_filename(guard->directory, NOTE_NAME, NULL);
	if (!needs_flag && !file_remove_written(note_file, error))
		return false;
	STRV_FOR_EACH(user, leaving) {
		g_autofree char *file = g_build_filename(guard->users, user, NULL);
		if (!file_remove(file, error))
			return false;
	}
	return needs_flag ||
	       (file_remove(guard->users, error) && file_remove(guard->directory, error));
}

static bool leave(const struct guard *guard, const char *user, enum guard_fate fate, GError **error)
{
	/* A cover would keep the volume around it from being unmounted. */
	if (!guard->note || guard->note->in_volume)
		fate = GUARD_DROP;
	bool is_new;
	if (fate == GUARD_HAND_OVER && !add_user(guard, GUARD_NEXT_MOUNT, &is_new, error))
		return false;
	return fate == GUARD_KEEP || drop_users(guard, (char *[]){(char *)user, NULL}, error);
}

static char **list_guards(const char *root, GError **error)
{
	g_autofree char *directory = g_build_filename(root, GUARDS_NAME, NULL);
	return directory_list(directory, error);
}

bool guard_leave(const char *root, const char *user, enum guard_fate fate, GError **error)
{
	g_auto(GStrv) names = list_guards(root, error);
	STRV_FOR_EACH(name, names) {
		g_autofree char *file =
			g_build_filename(root, GUARDS_NAME, name, USERS_NAME, user, NULL);
		if (access(file, F_OK) < 0)
			continue;
		g_autoptr(guard_t) guard = guard_open(root, name, error);
		if (!guard || !leave(guard, user, fate, error))
			return false;
	}
	return names != NULL;
}

/* If this fails, a sweep does it. */
void guard_end_next_mount(const char *root, const char *path)
{
	for (int in_volume = 0; in_volume <= 1; in_volume++) {
		g_autofree char *name = guard_name(path, in_volume);
		g_autoptr(guard_t) guard = guard_open(root, name, NULL);
		if (guard && guard->note)
			leave(guard, GUARD_NEXT_MOUNT, GUARD_DROP, NULL);
	}
}

static bool sweep(const char *root, const char *name, bool expire, GError **error)
{
	g_autoptr(guard_t) guard = guard_open(root, name, error);
	g_auto(GStrv) users = guard ? directory_list(guard->users, error) : NULL;
	g_auto(GStrv) leaving = NULL;
	STRV_FOR_EACH(user, users) {
		g_autofree char *exposure = g_build_filename(root, EXPOSED_NAME, user, NULL);
		if (g_str_equal(user, GUARD_NEXT_MOUNT)
			    ? expire
			    : access(exposure, F_OK) < 0 && errno == ENOENT)
			strv_append(&leaving, user);
	}
	return users && drop_users(guard, leaving, error);
}

bool guard_sweep(const char *root, bool expire, GError **error)
{
	g_auto(GStrv) names = list_guards(root, error);
	bool swept = names != NULL;
	STRV_FOR_EACH(name, names)
		swept &= sweep(root, name, expire, swept ? error : NULL);
	return swept;
}

/*
 * At a boot
 */

/* A disk that is mounted later in the boot brings its flag along. To guard the path meanwhile would
 * replace the note, and that flag would then pass for someone else's, and stay for good. */
static bool awaits_its_filesystem(const char *root, const char *path)
{
	g_autofree char *name = guard_name(path, false);
	g_autoptr(guard_t) guard = is_guarded(root, path) ? guard_open(root, name, NULL) : NULL;
	g_autoptr(GPtrArray) mounts = guard && guard->note ? mountinfo_read(0, NULL) : NULL;
	return mounts && !mountinfo_find(mounts, guard->note->base);
}

static bool restore(const char *root, const char *name, GError **error)
{
	g_autoptr(guard_t) guard = guard_open(root, name, error);
	if (!guard || !guard->note || guard->note->in_volume)
		return guard != NULL;

	g_autofree char *path = g_strdup(guard->note->path);
	struct guard_request request = {root, path, .is_file = guard->note->is_file,
					.for_mount = guard->note->for_mount};
	g_clear_pointer(&guard, guard_close);
	return awaits_its_filesystem(root, path) ||
	       (tree_make_target(path, request.is_file, error) && guard_add(&request, NULL, error));
}

bool guard_at_boot(const char *root, GError **error)
{
	g_auto(GStrv) names = list_guards(root, error);
	bool done = names != NULL;
	STRV_FOR_EACH(name, names)
		done &= restore(root, name, done ? error : NULL);

	g_autoptr(GHashTable) mounts = boot_mounts_read();
	g_autofree const char **paths = strmap_keys(mounts);
	STRV_FOR_EACH(path, paths) {
		struct guard_request request = {strmap_get(mounts, path), path, .for_mount = true};
		/* A path that is missing may be meant for a block volume, and takes no writes. */
		if (access(path, F_OK) == 0 && !awaits_its_filesystem(request.root, path))
			done &= directory_make(request.root, 0755, done ? error : NULL) &&
				guard_add(&request, NULL, done ? error : NULL);
	}
	return done;
}
