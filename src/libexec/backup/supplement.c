#include "libexec/backup/supplement.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/bytes.h"
#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "libexec/backup/child.h"
#include "os/file.h"

#define BLOCK_BYTES 4096
#define PIECE_BYTES (1 << 20)
#define FILES_BETWEEN_CHECKS 1000
/* How much of the free room written-out holes may take. The rest allows for the rounding of files.
 */
#define HOLES_MAX_PERCENT 50

/* Names are bytes, and JSON takes only UTF-8. */
static json_t *escape(const char *bytes)
{
	g_autofree char *text = g_uri_escape_string(bytes, "/", false);
	return json_string(text);
}

static char *unescape(const json_t *note, const char *key)
{
	return g_uri_unescape_string(json_get_string(note, key), NULL);
}

static int64_t number(const json_t *note, const char *key)
{
	return json_integer_value(json_object_get(note, key));
}

/* The rest are the host's or the filesystem's own business. */
static bool is_carried(const char *name)
{
	return g_str_has_prefix(name, "system.")
		       ? g_str_has_prefix(name, "system.posix_acl_")
		       : !g_str_equal(name, "security.selinux") &&
				 !g_str_has_prefix(name, "trusted.SGI_ACL_") &&
				 !g_str_has_prefix(name, "btrfs.");
}

static GPtrArray *list_attributes(const char *path)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	if (llistxattr(path, NULL, 0) <= 0)
		return names;
	g_autofree char *list = g_malloc(XATTR_LIST_MAX);
	ssize_t length = llistxattr(path, list, XATTR_LIST_MAX);
	for (ssize_t at = 0; at < length; at += (ssize_t)strlen(list + at) + 1)
		if (is_carried(list + at))
			g_ptr_array_add(names, g_strdup(list + at));
	return names;
}

/*
 * Writing
 */

static json_t *read_attributes(const char *path, const GPtrArray *names)
{
	json_t *attributes = json_array();
	g_autofree guchar *value = g_malloc(XATTR_SIZE_MAX);
	ARRAY_FOR_EACH(const char, name, names) {
		ssize_t size_bytes = lgetxattr(path, name, value, XATTR_SIZE_MAX);
		g_autofree char *text = size_bytes < 0 ? NULL : g_base64_encode(value, size_bytes);
		if (text)
			json_array_append_new(attributes, json_pack("{so ss}", "name", escape(name),
								    "value", text));
	}
	return attributes;
}

/* NULL for a file that restic restores as it is. */
static json_t *describe(const char *whole_path, const char *path, const struct stat *about,
			GHashTable *first_paths)
{
	json_auto_t *note = json_object();
	g_autoptr(GPtrArray) names = list_attributes(whole_path);
	bool has_lost_attribute = false;
	ARRAY_FOR_EACH(const char, name, names)
		has_lost_attribute |= S_ISLNK(about->st_mode) || !g_utf8_validate(name, -1, NULL);

	int64_t hole_bytes = about->st_size - about->st_blocks * 512;
	if (S_ISREG(about->st_mode) && hole_bytes >= BLOCK_BYTES)
		json_object_update_new(note,
				       json_pack("{sI sI}", "holeBytes", (json_int_t)hole_bytes,
						 "links", (json_int_t)about->st_nlink));
	g_autofree char *target =
		S_ISLNK(about->st_mode) ? g_file_read_link(whole_path, NULL) : NULL;
	if (target && !g_utf8_validate(target, -1, NULL))
		json_object_set_new(note, "target", escape(target));
	if (!S_ISREG(about->st_mode) && !S_ISDIR(about->st_mode) && about->st_nlink > 1) {
		g_autofree char *key = g_strdup_printf("%ju:%ju", (uintmax_t)about->st_dev,
						       (uintmax_t)about->st_ino);
		const char *first = g_hash_table_lookup(first_paths, key);
		if (first)
			json_object_set_new(note, "sameAs", escape(first));
		else
			g_hash_table_insert(first_paths, g_steal_pointer(&key), g_strdup(path));
	}
	if (json_object_size(note) == 0 && !has_lost_attribute)
		return NULL;

	json_object_update_new(note, json_pack("{so sI sI sI sI sI so}", "path", escape(path),
					       "mode", (json_int_t)about->st_mode, "user",
					       (json_int_t)about->st_uid, "group",
					       (json_int_t)about->st_gid, "seconds",
					       (json_int_t)about->st_mtim.tv_sec, "nanoseconds",
					       (json_int_t)about->st_mtim.tv_nsec, "attributes",
					       read_attributes(whole_path, names)));
	return g_steal_pointer(&note);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

/* What cannot be read is passed over, since restic then fails with its own words. */
bool supplement_write(const char *top, FILE *supplement, GError **error)
{
	g_autoptr(FTS) tree =
		fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!tree)
		return error_from_errno(error, "read the volume");
	g_autoptr(GHashTable) first_paths =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	size_t count = 0;
	for (const FTSENT *file; (file = fts_read(tree));) {
		if (++count % FILES_BETWEEN_CHECKS == 0 && !pause_for(0, error))
			return false;
		if (file->fts_info == FTS_DP || file->fts_info == FTS_NS ||
		    file->fts_info == FTS_ERR || S_ISSOCK(file->fts_statp->st_mode))
			continue;
		const char *path = file->fts_level > 0 ? file->fts_path + strlen(top) + 1 : ".";
		json_auto_t *note = describe(file->fts_path, path, file->fts_statp, first_paths);
		g_autofree char *line = note ? json_print(note) : NULL;
		if (line && fprintf(supplement, "%s\n", line) < 0)
			return error_from_errno(error, "write the backup's supplement");
	}
	if (errno != 0)
		return error_from_errno(error, "read the volume");
	return fflush(supplement) == 0 || error_from_errno(error, "write the backup's supplement");
}

/*
 * Reading
 */

typedef bool note_fn(const json_t *note, const char *path, void *data, GError **error);

static bool each_note(FILE *supplement, note_fn *fn, void *data, GError **error)
{
	rewind(supplement);
	g_autofree char *line = NULL;
	size_t capacity = 0;
	for (ssize_t length; (length = getline(&line, &capacity, supplement)) > 0;) {
		json_auto_t *note = json_parse(line, length, NULL);
		g_autofree char *path = unescape(note, "path");
		if (!path)
			return error_set(error, ERROR_CORRUPT,
					 "the backup's supplement is damaged");
		if (!pause_for(0, error) || !fn(note, path, data, error))
			return error_prefix(error, "%s", path);
	}
	return !ferror(supplement) || error_from_errno(error, "read the backup's supplement");
}

struct choice {
	GPtrArray *largest; /* of notes, from the one with the most holes */
	int64_t hole_bytes;
};

static bool consider(const json_t *note, const char *path, void *data, GError **error)
{
	struct choice *choice = data;
	int64_t hole_bytes = number(note, "holeBytes");
	if (hole_bytes <= 0 || number(note, "links") != 1)
		return true;
	choice->hole_bytes += MIN(hole_bytes, INT64_MAX / 4 - choice->hole_bytes);
	guint place = choice->largest->len;
	while (place > 0 && number(choice->largest->pdata[place - 1], "holeBytes") < hole_bytes)
		place--;
	g_ptr_array_insert(choice->largest, (int)place, json_incref((json_t *)note));
	g_ptr_array_set_size(choice->largest, MIN(choice->largest->len, SUPPLEMENT_MAX_STREAMED));
	return true;
}

GPtrArray *supplement_choose_streamed(FILE *supplement, int64_t spare_bytes, GError **error)
{
	g_autoptr(GPtrArray) largest = g_ptr_array_new_with_free_func((GDestroyNotify)json_decref);
	struct choice choice = {largest};
	if (!each_note(supplement, consider, &choice, error))
		return NULL;

	int64_t allowed_bytes = (spare_bytes + choice.hole_bytes) / 100 * HOLES_MAX_PERCENT;
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH(const json_t, note, largest) {
		if (choice.hole_bytes <= allowed_bytes)
			break;
		g_ptr_array_add(paths, unescape(note, "path"));
		choice.hole_bytes -= MIN(number(note, "holeBytes"), choice.hole_bytes);
	}
	return paths;
}

/* A file of the volume. Changing what a directory holds must not change its times. */
struct place {
	int parent_fd;
	struct stat parent;
	char *name;
	char *path; /* for the calls that take no directory */
};

static void place_clear(struct place *place)
{
	if (place->path)
		futimens(place->parent_fd,
			 (struct timespec[]){place->parent.st_atim, place->parent.st_mtim});
	fd_clear(&place->parent_fd);
	g_free(place->name);
	g_free(place->path);
}

typedef struct place place_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(place_t, place_clear)

static bool place_find(struct place *place, int top_fd, const char *path, GError **error)
{
	g_autofree char *directory = g_path_get_dirname(path);
	struct open_how how = {O_RDONLY | O_DIRECTORY | O_CLOEXEC,
			       .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
	place->name = g_path_get_basename(path);
	if (g_str_equal(place->name, "..") || g_path_is_absolute(path))
		return error_set(error, ERROR_CORRUPT, "it is not in the volume");
	place->parent_fd = (int)syscall(__NR_openat2, top_fd, directory, &how, sizeof(how));
	if (place->parent_fd < 0 || fstat(place->parent_fd, &place->parent) < 0)
		return error_from_errno(error, "open its directory");
	place->path = g_strdup_printf("/proc/self/fd/%d/%s", place->parent_fd, place->name);
	return true;
}

int supplement_create(int top_fd, const char *path, GError **error)
{
	g_auto(place_t) place = {-1};
	if (!place_find(&place, top_fd, path, error))
		return -1;
	unlink(place.path);
	int fd = open(place.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		error_from_errno(error, "create it");
	return fd;
}

/* Only blocks that are read as zeros, so that no note can cost any data. */
static bool dig_holes(const struct place *place, GError **error)
{
	g_autofd int fd = open(place->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(error, "open it");

	g_autofree char *piece = g_malloc(PIECE_BYTES);
	for (off_t offset = 0; (offset = lseek(fd, offset, SEEK_DATA)) >= 0;) {
		ssize_t count = pread(fd, piece, PIECE_BYTES, offset);
		if (count <= 0)
			return count == 0 || error_from_errno(error, "read it");
		for (ssize_t start = 0, end = 0; start < count; start = end += BLOCK_BYTES) {
			while (end < count &&
			       bytes_are_zero(piece + end, MIN(BLOCK_BYTES, count - end)))
				end += BLOCK_BYTES;
			if (end > start && fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
						     offset + start, end - start) < 0)
				return errno == EOPNOTSUPP ||
				       error_from_errno(error, "make its holes");
		}
		offset += count;
		if (!pause_for(0, error))
			return false;
	}
	return true;
}

static bool set_attributes(const char *path, const json_t *attributes, GError **error)
{
	g_autoptr(GPtrArray) present = list_attributes(path);
	ARRAY_FOR_EACH(const char, name, present)
		if (lremovexattr(path, name) < 0 && errno != ENODATA)
			return error_from_errno(error, "remove its attribute %s", name);
	size_t index;
	const json_t *attribute;
	json_array_foreach(attributes, index, attribute) {
		gsize size_bytes;
		g_autofree char *name = unescape(attribute, "name");
		g_autofree guchar *value =
			g_base64_decode(json_get_string(attribute, "value") ?: "", &size_bytes);
		if (lsetxattr(path, name ?: "", value, size_bytes, 0) < 0)
			return error_from_errno(error, "set its attribute %s", name ?: "");
	}
	return true;
}

static bool is_of_kind(const struct place *place, mode_t mode)
{
	struct stat about;
	return lstat(place->path, &about) == 0 && (about.st_mode & S_IFMT) == (mode & S_IFMT);
}

/* On a share, someone whom berth cannot hold up may have removed or replaced a file between our
 * walk and restic's. That must not cost the whole backup. */
static bool mend(const json_t *note, const char *path, void *top_fd, GError **error)
{
	g_auto(place_t) place = {-1};
	g_auto(place_t) first = {-1};
	mode_t mode = number(note, "mode");
	g_autofree char *same_as = unescape(note, "sameAs"), *target = unescape(note, "target");
	/* Either would cost a file its data, and the mode would then be set through the link. */
	if ((target && !S_ISLNK(mode)) || (same_as && S_ISREG(mode)))
		return error_set(error, ERROR_CORRUPT, "the backup's supplement is damaged");
	if (!place_find(&place, *(int *)top_fd, path, NULL) || !is_of_kind(&place, mode) ||
	    (same_as &&
	     !(place_find(&first, *(int *)top_fd, same_as, NULL) && is_of_kind(&first, mode))))
		return true;

	if ((same_as || target) &&
	    (unlink(place.path) < 0 ||
	     (same_as ? link(first.path, place.path) : symlink(target, place.path)) < 0))
		return error_from_errno(error, "make the link");
	if (S_ISREG(mode) && number(note, "holeBytes") > 0 && !dig_holes(&place, error))
		return false;

	/* In this order, since a new owner clears the set-user-ID bit and capabilities. */
	struct timespec time = {number(note, "seconds"), number(note, "nanoseconds")};
	if (lchown(place.path, number(note, "user"), number(note, "group")) < 0)
		return error_from_errno(error, "set its owner");
	if (!set_attributes(place.path, json_object_get(note, "attributes"), error))
		return false;
	return ((S_ISLNK(mode) || chmod(place.path, mode & 07777) == 0) &&
		utimensat(AT_FDCWD, place.path, (struct timespec[]){time, time},
			  AT_SYMLINK_NOFOLLOW) == 0) ||
	       error_from_errno(error, "set its mode and time");
}

bool supplement_apply(FILE *supplement, int top_fd, GError **error)
{
	return each_note(supplement, mend, &top_fd, error);
}
