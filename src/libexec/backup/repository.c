/* A backup holds the directory `data`, which is the volume with the owner and mode of its top, and
 * its supplement; or one file, `image`. For the first, the volume is bound at that name in a mount
 * namespace of our own. So restic can never read or fill the bare directory that an unmount leaves.
 */
#include "libexec/backup/repository.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/bytes.h"
#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "libexec/backup/restic.h"
#include "libexec/backup/retention.h"
#include "libexec/backup/supplement.h"
#include "libexec/backup/tags.h"
#include "libexec/expose/bind_mount.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/mountpoint.h"

#define DATA_NAME "data"
#define SUPPLEMENT_NAME "berth-supplement"
#define IMAGE_NAME "image"
#define NOTICE_NAME "berth-notice"
#define HOLE_BYTES 4096
#define SHORT_ID_LENGTH 8
/* Keeps a command line within the kernel's limit. The rest go in later runs. */
#define MAX_FORGOTTEN 10000
#define REPORT_EVERY_MS 200

static char *seen_path(const struct order *order)
{
	g_autofree char *name =
		text_sha256(strmap_get(order->environment, "RESTIC_REPOSITORY") ?: "");
	return g_strconcat(order->root, "/" SCHEDULES_FOLDER "/", name, SEEN_SUFFIX, NULL);
}

static bool was_seen(const struct order *order)
{
	g_autofree char *path = seen_path(order);
	return access(path, F_OK) == 0;
}

/* A disk that is not mounted looks like a place where no repository has been made yet. If the note
 * cannot be written, a later call does it: that must not cost a backup. */
static void note_seen(const struct order *order)
{
	g_autofree char *path = seen_path(order);
	if (!was_seen(order))
		file_write(path, "", 0600, FILE_DURABLE, NULL);
}

static json_t *list_snapshots(const struct order *order, GError **error)
{
	json_t *snapshots = restic_ask(
		order, (const char *[]){"snapshots", "--json", "--no-lock", "--tag=berth", NULL},
		error);
	if (snapshots)
		note_seen(order);
	return snapshots;
}

static GPtrArray *list_backups(const struct order *order, GError **error)
{
	json_auto_t *snapshots = list_snapshots(order, error);
	return snapshots ? backups_read(snapshots) : NULL;
}

/* Two at once would each write a key, and only one of those would fit. */
static GPtrArray *list_or_init(const struct order *order, bool *created, GError **error)
{
	g_autofree char *folder = g_build_filename(order->root, SCHEDULES_FOLDER, NULL);
	g_autoptr(GError) absence = NULL;
	GPtrArray *backups = list_backups(order, &absence);
	if (backups || !error_is(absence, ERROR_NOT_FOUND))
		return backups ?: error_set(error, absence->code, "%s", absence->message);
	if (!order->may_init || was_seen(order))
		return error_set(error, ERROR_FAILED,
				 "the repository is not there; mount its disk or, if a new one is "
				 "wanted, run `restic init`: %s",
				 absence->message);

	/* A shell would drop them, so the same file would not open the repository for plain restic.
	 */
	const char *password = strmap_get(order->environment, "RESTIC_PASSWORD") ?: "";
	if (g_regex_match_simple("^([\"']).*\\1$", password, G_REGEX_RAW, 0))
		return error_set(
			error, ERROR_INVALID,
			"no repository is made with a RESTIC_PASSWORD in quotation marks; in "
			"a file of KEY=VALUE lines, quotes are part of the value");

	g_autofd int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0 || flock(lock, LOCK_EX) < 0)
		return error_from_errno(error, "lock %s", folder);
	/* restic refuses if there is one after all. */
	g_autoptr(GError) failure = NULL;
	*created = restic_run(
		order, &(struct restic_call){(const char *[]){"init", NULL}, RESTIC_BRIEF_MS},
		&failure);
	if (!*created)
		return list_backups(order, NULL)
			       ?: error_set(error, ERROR_FAILED, "%s", failure->message);
	note_seen(order);
	return g_ptr_array_new();
}

json_t *repository_init(const struct order *order, GError **error)
{
	bool created = false;
	g_autoptr(GPtrArray) backups = list_or_init(order, &created, error);
	return backups ? json_pack("{s:b}", "created", created) : NULL;
}

json_t *repository_list(const struct order *order, GError **error)
{
	g_autoptr(GPtrArray) backups = list_backups(order, error);
	json_t *list = backups ? json_array() : NULL;
	ARRAY_FOR_EACH(const struct backup, backup, backups)
		json_array_append_new(list, schema_encode(&backup_schema, backup));
	return list;
}

static bool forget(const struct order *order, const GPtrArray *ids, int64_t lock_wait_ms,
		   GError **error)
{
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();
	g_ptr_array_add(arguments, "forget");
	g_ptr_array_add(arguments, "--prune");
	g_ptr_array_add(arguments, "--cleanup-cache");
	for (guint i = 0; i < MIN(ids->len, MAX_FORGOTTEN); i++)
		g_ptr_array_add(arguments, ids->pdata[i]);
	g_ptr_array_add(arguments, NULL);
	return restic_run(order,
			  &(struct restic_call){(const char **)arguments->pdata, RESTIC_PRUNE_MS,
						lock_wait_ms},
			  error);
}

/* Notices go only once a listing shows that their backups have. What stays does no harm. */
static void forget_disowned(const struct order *order, const json_t *snapshots)
{
	g_auto(GStrv) notices = NULL;
	g_auto(GStrv) disowned = NULL;
	notices_read(snapshots, order->backup.schedule_uid, &notices, &disowned);
	g_autoptr(GPtrArray) ids = g_ptr_array_new();
	STRV_FOR_EACH(id, disowned ?: notices)
		g_ptr_array_add(ids, (char *)id);
	if (ids->len > 0)
		forget(order, ids, RESTIC_PRUNE_LOCK_WAIT_MS, NULL);
}

json_t *repository_prune(const struct order *order, GError **error)
{
	json_auto_t *snapshots = list_snapshots(order, error);
	if (!snapshots)
		return NULL;
	forget_disowned(order, snapshots);

	g_autoptr(GPtrArray) backups = backups_read(snapshots);
	g_autoptr(GHashTable) volumes = g_hash_table_new(g_str_hash, g_str_equal);
	STRV_FOR_EACH(volume, order->volumes)
		g_hash_table_add(volumes, (char *)volume);

	g_autoptr(GPtrArray) ids = g_ptr_array_new();
	g_autoptr(GArray) copies = g_array_new(false, false, sizeof(struct kept_copy));
	ARRAY_FOR_EACH_AT(const struct backup, backup, i, backups) {
		struct kept_copy copy = {backup->id, backup->volume_uid, backup->run, i};
		if (g_str_equal(backup->schedule_uid, order->backup.schedule_uid) &&
		    g_hash_table_contains(volumes, backup->volume))
			g_array_append_val(copies, copy);
		const struct backup *next = array_item_or_null(backups, i + 1);
		if (!next || !g_str_equal(next->volume, backup->volume)) {
			retention_plan(copies, order->keep, ids);
			g_array_set_size(copies, 0);
		}
	}
	g_autoptr(GError) failure = NULL;
	if (ids->len > 0 && !forget(order, ids, RESTIC_PRUNE_LOCK_WAIT_MS, &failure) &&
	    !error_is(failure, ERROR_BUSY))
		return error_set(error, failure->code, "%s", failure->message);
	return json_pack("{s:b}", "locked", failure != NULL);
}

/*
 * Moving data
 */

struct transfer {
	int device_fd;   /* of a block volume, or -1 */
	char *directory; /* which holds DATA_NAME, for any other */
	char *data;      /* the path of that */
	FILE *supplement;
	int file_fd; /* borrowed, while one file is received */
	int64_t done_bytes;
	int64_t total_bytes;
	int64_t reported_ms;
	GString *line; /* of restic's, not yet whole */
	char *id;      /* of the backup that it has made */
};

static void transfer_clear(struct transfer *transfer)
{
	fd_clear(&transfer->device_fd);
	g_string_free(transfer->line, true);
	g_clear_pointer(&transfer->supplement, fclose);
	g_free(transfer->data);
	g_free(transfer->directory);
	g_free(transfer->id);
}

typedef struct transfer transfer_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(transfer_t, transfer_clear)

static bool bind_volume(const struct order *order, const char *directory, GError **error)
{
	if (!directory_make(directory, 0700, error))
		return false;
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return error_from_errno(error, "make a mount namespace");
	bind_mount_drop_private_copies(order->root);

	struct mountpoint point;
	if (!mountpoint_look(order->path, &point, error))
		return false;
	if (!point.mounted)
		return error_set(error, ERROR_FAILED, "the volume is no longer mounted");
	g_autofree char *data = g_build_filename(directory, DATA_NAME, NULL);
	return (mount("berth", directory, "tmpfs", 0, "mode=700") == 0 && mkdir(data, 0700) == 0 &&
		mount(order->path, data, NULL, MS_BIND, NULL) == 0) ||
	       error_from_errno(error, "bind the volume at %s", data);
}

static bool transfer_init(struct transfer *transfer, const struct order *order, int access,
			  GError **error)
{
	*transfer = (struct transfer){-1, .line = g_string_new(NULL)};
	if (!order->block) {
		transfer->directory =
			g_build_filename(order->root, SCHEDULES_FOLDER, "volume", NULL);
		transfer->data = g_build_filename(transfer->directory, DATA_NAME, NULL);
		g_autofree char *path =
			g_build_filename(transfer->directory, SUPPLEMENT_NAME, NULL);
		return bind_volume(order, transfer->directory, error) &&
		       ((transfer->supplement = fopen(path, "w+e")) ||
			error_from_errno(error, "create %s", path));
	}
	struct stat status;
	transfer->device_fd = open(order->path, access | O_CLOEXEC);
	if (transfer->device_fd < 0 || fstat(transfer->device_fd, &status) < 0)
		return error_from_errno(error, "open %s", order->path);
	transfer->total_bytes = lseek(transfer->device_fd, 0, SEEK_END);
	lseek(transfer->device_fd, 0, SEEK_SET);
	return S_ISBLK(status.st_mode) ||
	       error_set(error, ERROR_FAILED, "the volume is no longer mounted");
}

static void note_progress(struct child *child, int64_t done_bytes, bool advanced)
{
	struct transfer *transfer = child->data;
	int64_t now_ms = clock_now_ms();
	if (advanced || done_bytes != transfer->done_bytes)
		child->deadline_ms = now_ms + RESTIC_STALL_MS;
	transfer->done_bytes = done_bytes;
	if (now_ms - transfer->reported_ms < REPORT_EVERY_MS)
		return;
	transfer->reported_ms = now_ms;
	answer(json_pack("{s:I,s:I}", "doneBytes",
			 (json_int_t)MIN(done_bytes, transfer->total_bytes), "totalBytes",
			 (json_int_t)transfer->total_bytes));
}

static bool read_status(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	struct transfer *transfer = child->data;
	GString *line = g_string_append_len(transfer->line, bytes, (gssize)size_bytes);
	for (const char *end; (end = memchr(line->str, '\n', line->len));) {
		json_auto_t *status = json_parse(line->str, end - line->str, NULL);
		g_string_erase(line, 0, end + 1 - line->str);
		if (json_get_string(status, "snapshot_id"))
			text_set(&transfer->id, json_get_string(status, "snapshot_id"));
		/* A quick backup has no status before its summary. */
		const json_t *all = json_object_get(status, "total_bytes_processed");
		if (all) {
			transfer->total_bytes = json_integer_value(all);
			transfer->reported_ms = 0;
			note_progress(child, transfer->total_bytes, true);
		}
		if (!text_equal(json_get_string(status, "message_type"), "status"))
			continue;
		int64_t total_bytes = json_integer_value(json_object_get(status, "total_bytes"));
		bool found_more = total_bytes > transfer->total_bytes;
		transfer->total_bytes = MAX(transfer->total_bytes, total_bytes);
		note_progress(child, json_integer_value(json_object_get(status, "bytes_done")),
			      found_more);
	}
	return true;
}

static void add_option(char ***arguments, const char *name, const char *value)
{
	g_autofree char *option = g_strconcat("--", name, "=", value, NULL);
	strv_append(arguments, option);
}

static char **backup_arguments(const struct order *order, const GPtrArray *backups)
{
	struct backup backup = order->backup;
	const char *parent = NULL;
	backup.serial = 1;
	ARRAY_FOR_EACH(const struct backup, earlier, backups) {
		if (g_str_equal(earlier->volume, backup.volume))
			backup.serial = earlier->serial + 1;
		if (g_str_equal(earlier->volume_uid, backup.volume_uid))
			parent = earlier->id;
	}

	char **arguments = g_strsplit("backup --json", " ", -1);
	add_option(&arguments, "host", backup.node);
	g_autofree char *time =
		g_strdelimit(g_strndup(backup.time, strlen("YYYY-MM-DDTHH:MM:SS")), "T", ' ');
	add_option(&arguments, "time", time);
	/* All volumes have one path, so restic's own choice could be a backup of another. */
	add_option(&arguments, parent ? "parent" : "force", parent ?: "true");
	g_auto(GStrv) tags = backup_to_tags(&backup);
	STRV_FOR_EACH(tag, tags)
		add_option(&arguments, "tag", tag);
	if (order->block)
		add_option(&arguments, "stdin-filename", IMAGE_NAME);
	else
		strv_append(&arguments, SUPPLEMENT_NAME);
	strv_append(&arguments, order->block ? "--stdin" : DATA_NAME);
	return arguments;
}

static bool disown(const struct order *order, const char *id, GError **error)
{
	g_autofree char *text =
		g_strdup_printf("Snapshot %s lacks files that restic could not read.\n", id);
	g_autofd int fd = memfd_create("notice", MFD_CLOEXEC);
	if (fd < 0 || !fd_write_all(fd, text, strlen(text)) || lseek(fd, 0, SEEK_SET) < 0)
		return error_from_errno(error, "write a notice");

	g_auto(GStrv) arguments = g_strsplit("backup --stdin --force", " ", -1);
	add_option(&arguments, "stdin-filename", NOTICE_NAME);
	add_option(&arguments, "host", order->backup.node);
	g_auto(GStrv) tags = notice_tags(id, order->backup.schedule_uid);
	STRV_FOR_EACH(tag, tags)
		add_option(&arguments, "tag", tag);
	return restic_run(order,
			  &(struct restic_call){(const char **)arguments, RESTIC_BRIEF_MS,
						RESTIC_LOCK_WAIT_MS, .input_fd = fd},
			  error);
}

json_t *repository_back_up(const struct order *order, GError **error)
{
	bool created;
	g_auto(transfer_t) transfer;
	if (!transfer_init(&transfer, order, O_RDONLY, error))
		return NULL;
	g_autoptr(GPtrArray) backups = list_or_init(order, &created, error);
	if (!backups ||
	    (!order->block && !supplement_write(transfer.data, transfer.supplement, error)))
		return NULL;

	g_auto(GStrv) arguments = backup_arguments(order, backups);
	struct restic_call call = {(const char **)arguments,
				   RESTIC_STALL_MS,
				   RESTIC_LOCK_WAIT_MS,
				   transfer.directory,
				   MAX(transfer.device_fd, 0),
				   read_status,
				   &transfer};
	if (restic_run(order, &call, error))
		return transfer.id ? json_pack("{s:s#}", "id", transfer.id,
					       (int)strnlen(transfer.id, SHORT_ID_LENGTH))
				   : error_set(error, ERROR_FAILED,
					       "restic has not said what it stored");

	if (!transfer.id)
		return NULL;

	/* restic keeps a backup that lacks the files which it could not read. The notice comes
	 * first, since a removal can wait long for its lock, or be refused. The next prune takes
	 * the rest. */
	bool disowned = disown(order, transfer.id, NULL);
	g_autoptr(GPtrArray) ids = g_ptr_array_new();
	g_ptr_array_add(ids, transfer.id);
	if (!forget(order, ids, disowned ? RESTIC_PRUNE_LOCK_WAIT_MS : RESTIC_LOCK_WAIT_MS, NULL))
		g_prefix_error(error,
			       "backup %s is incomplete, and could not be removed%s: ", transfer.id,
			       disowned ? ", but berth will not restore it"
					: " or marked as such, so do not restore it");
	return NULL;
}

/* Zeros that are there already are not written, so that a thin volume stays thin. */
static bool write_image(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	struct transfer *transfer = child->data;
	int fd = transfer->device_fd;
	if (transfer->done_bytes + (int64_t)size_bytes > transfer->total_bytes)
		return error_set(error, ERROR_TOO_LARGE, "the image is larger than the volume");

	g_autofree char *present =
		bytes_are_zero(bytes, size_bytes) ? g_malloc(size_bytes + 1) : NULL;
	bool same = present &&
		    pread(fd, present, size_bytes, transfer->done_bytes) == (ssize_t)size_bytes &&
		    bytes_are_zero(present, size_bytes);
	if (!same &&
	    (lseek(fd, transfer->done_bytes, SEEK_SET) < 0 || !fd_write_all(fd, bytes, size_bytes)))
		return error_from_errno(error, "write to the volume");
	note_progress(child, transfer->done_bytes + (int64_t)size_bytes, false);
	return true;
}

/* restic says nothing while it restores, so the kernel's count of what it has written must do. */
static bool watch_writes(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/io", child->pid);
	g_autofree char *counts = file_read(path, 4096, NULL, NULL);
	const char *written = counts ? strstr(counts, "wchar:") : NULL;
	if (written)
		note_progress(child, g_ascii_strtoll(written + strlen("wchar:"), NULL, 10), false);
	return true;
}

/* Leaves holes for blocks of zeros. */
static bool write_file(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	struct transfer *transfer = child->data;
	int fd = transfer->file_fd;
	off_t offset = lseek(fd, 0, SEEK_END);
	if (ftruncate(fd, offset + (off_t)size_bytes) < 0)
		return error_from_errno(error, "write it");
	for (size_t done = 0, count; done < size_bytes; done += count) {
		count = MIN(size_bytes - done, HOLE_BYTES - (offset + done) % HOLE_BYTES);
		if (!bytes_are_zero(bytes + done, count) &&
		    (lseek(fd, offset + (off_t)done, SEEK_SET) < 0 ||
		     !fd_write_all(fd, bytes + done, count)))
			return error_from_errno(error, "write it");
	}
	note_progress(child, transfer->done_bytes + (int64_t)size_bytes, false);
	return true;
}

static bool receive(const struct order *order, struct transfer *transfer,
		    const char *const *arguments, child_output_fn *on_output, GError **error)
{
	return restic_run(order,
			  &(struct restic_call){arguments, RESTIC_STALL_MS, RESTIC_LOCK_WAIT_MS,
						transfer->directory, .on_output = on_output,
						.data = transfer},
			  error);
}

static bool receive_file(const struct order *order, struct transfer *transfer, const char *path,
			 int fd, GError **error)
{
	transfer->file_fd = fd;
	return receive(order, transfer, (const char *[]){"dump", order->backup.id, path, NULL},
		       write_file, error);
}

static void add_exclusion(char ***arguments, const char *path)
{
	g_autoptr(GString) pattern = g_string_new("/" DATA_NAME "/");
	for (; *path; path++)
		g_string_append_printf(pattern, "%s%c", strchr("\\[]*?", *path) ? "\\" : "", *path);
	add_option(arguments, "exclude", pattern->str);
}

static bool restore_files(const struct order *order, struct transfer *transfer, GError **error)
{
	struct statvfs room;
	g_autofd int top = open(transfer->data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top < 0 || fstatvfs(top, &room) < 0)
		return error_from_errno(error, "open the volume");
	if (!receive_file(order, transfer, "/" SUPPLEMENT_NAME, fileno(transfer->supplement),
			  error))
		return false;
	int64_t free_bytes = (int64_t)MIN((double)room.f_bavail * room.f_frsize, INT64_MAX / 4);
	g_autoptr(GPtrArray) streamed = supplement_choose_streamed(
		transfer->supplement, free_bytes - transfer->total_bytes, error);
	if (!streamed)
		return false;

	g_auto(GStrv) arguments =
		g_strdupv((char *[]){"restore", order->backup.id, "--target=.", NULL});
	add_option(&arguments, "exclude", "/" SUPPLEMENT_NAME);
	ARRAY_FOR_EACH(const char, path, streamed)
		add_exclusion(&arguments, path);
	if (!receive(order, transfer, (const char **)arguments, watch_writes, error))
		return false;
	g_auto(GStrv) names = directory_list(transfer->directory, NULL);
	if (strv_length(names) > 2)
		return error_set(error, ERROR_INVALID,
				 "backup %s is not that of a filesystem volume", order->backup.id);

	ARRAY_FOR_EACH(const char, path, streamed) {
		g_autofree char *stored = g_strconcat("/" DATA_NAME "/", path, NULL);
		g_autofd int fd = supplement_create(top, path, error);
		if (fd < 0 || !receive_file(order, transfer, stored, fd, error))
			return error_prefix(error, "%s", path);
	}
	return supplement_apply(transfer->supplement, top, error);
}

json_t *repository_restore(const struct order *order, GError **error)
{
	const char *id = order->backup.id;
	g_auto(transfer_t) transfer;
	if (!transfer_init(&transfer, order, O_RDWR, error))
		return NULL;
	json_auto_t *stats = restic_ask(
		order, (const char *[]){"stats", "--json", "--no-lock", id, NULL}, error);
	if (!stats)
		return NULL;
	if (json_integer_value(json_object_get(stats, "total_file_count")) == 0)
		return error_set(error, ERROR_NOT_FOUND, "the repository has no backup %s", id);

	if (!order->block) {
		transfer.total_bytes = json_integer_value(json_object_get(stats, "total_size"));
		return restore_files(order, &transfer, error) ? json_object() : NULL;
	}
	if (!receive(order, &transfer, (const char *[]){"dump", id, "/" IMAGE_NAME, NULL},
		     write_image, error))
		return NULL;
	return fsync(transfer.device_fd) == 0 ? json_object()
					      : error_from_errno(error, "flush the volume");
}
