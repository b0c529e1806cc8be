#include "workload/holder/namespaces.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/each.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/text.h"
#include "os/file.h"
#include "os/log.h"
#include "os/process.h"
#include "os/syscalls.h"
#include "workload/holder/keeper.h"

#define DESCRIBED_MAX_PROCESSES 10

#define SCHEMA_TYPE struct namespace_id
const struct schema namespace_id_schema = SCHEMA({
	FIELD_STRING("bootId", boot_id),
	FIELD_INT("markerDevice", marker_device),
	FIELD_INT("markerMadeNs", marker_made_ns),
	FIELD_STRING("inotifyId", inotify_id),
	FIELD_INT("watch", watch),
	FIELD_END,
});
#undef SCHEMA_TYPE

/* A namespace that is alive. */
struct watch {
	char **keys; /* those that follow it, or once did */
};

struct follower {
	int watch;                  /* or 0 */
	enum namespace_state state; /* if there is no watch to go by */
};

struct namespaces {
	struct keeper *keeper;
	struct fd_watch *events;
	char *marker_path;
	char *boot_id;
	GHashTable *watches;   /* by number */
	GHashTable *followers; /* by key */
	namespace_ended_fn *ended;
	void *data;
};

static void watch_free(void *data)
{
	struct watch *watch = data;
	g_strfreev(watch->keys);
	g_free(watch);
}

static struct watch *find_watch(const struct namespaces *namespaces, int number)
{
	return g_hash_table_lookup(namespaces->watches, GINT_TO_POINTER(number));
}

static void note_watch(struct namespaces *namespaces, int number)
{
	if (!find_watch(namespaces, number))
		g_hash_table_insert(namespaces->watches, GINT_TO_POINTER(number),
				    g_new0(struct watch, 1));
}

static void end_watch(struct namespaces *namespaces, int number)
{
	struct watch *watch = find_watch(namespaces, number);
	if (!watch)
		return;

	g_hash_table_steal(namespaces->watches, GINT_TO_POINTER(number));
	STRV_FOR_EACH(key, watch->keys) {
		const struct follower *follower = g_hash_table_lookup(namespaces->followers, key);
		if (follower && follower->watch == number)
			namespaces->ended(key, namespaces->data);
	}
	watch_free(watch);
}

/* For when events were missed: before this run of the daemon, or in an overflow. */
static bool compare_with_kernel(struct namespaces *namespaces, GError **error)
{
	g_autoptr(GHashTable) live = keeper_list_watches(namespaces->keeper, error);
	if (!live)
		return false;

	g_autoptr(GList) known = g_hash_table_get_keys(namespaces->watches);
	for (GList *item = known; item; item = item->next)
		if (!g_hash_table_contains(live, item->data))
			end_watch(namespaces, GPOINTER_TO_INT(item->data));
	HASH_FOR_EACH(void, number, live)
		note_watch(namespaces, GPOINTER_TO_INT(number));
	return true;
}

void namespaces_catch_up(struct namespaces *namespaces)
{
	/* Events about a watched object itself carry no name, so all are of one size. */
	struct inotify_event event;
	while (read(keeper_inotify_fd(namespaces->keeper), &event, sizeof(event)) > 0) {
		g_autoptr(GError) error = NULL;
		if (event.mask & IN_UNMOUNT)
			end_watch(namespaces, event.wd);
		if ((event.mask & IN_Q_OVERFLOW) && !compare_with_kernel(namespaces, &error))
			log_error("cannot tell which runs have ended", "error", error->message);
	}
}

static void on_events(void *data)
{
	namespaces_catch_up(data);
}

static bool start(struct namespaces *namespaces, struct daemon_context *context, GError **error)
{
	if (!(namespaces->boot_id = boot_id_read(error)) ||
	    !directory_make(namespaces->marker_path, 0755, error) ||
	    !(namespaces->keeper = keeper_new(context, error)) ||
	    !compare_with_kernel(namespaces, error))
		return false;

	int fd = fcntl(keeper_inotify_fd(namespaces->keeper), F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_from_errno(error, "watch for the ends of runs");
	namespaces->events = fd_watch_new(context->loop, fd, on_events, namespaces);
	return true;
}

struct namespaces *namespaces_new(struct daemon_context *context, namespace_ended_fn *ended,
				  void *data, GError **error)
{
	struct namespaces *namespaces = g_new0(struct namespaces, 1);
	namespaces->marker_path = g_build_filename(context->root, RUN_MARKER_NAME, NULL);
	namespaces->watches = g_hash_table_new_full(NULL, NULL, NULL, watch_free);
	namespaces->followers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	namespaces->ended = ended;
	namespaces->data = data;
	if (!start(namespaces, context, error))
		g_clear_pointer(&namespaces, namespaces_free);
	return namespaces;
}

void namespaces_free(struct namespaces *namespaces)
{
	if (!namespaces)
		return;
	g_clear_pointer(&namespaces->events, fd_watch_free);
	keeper_free(namespaces->keeper);
	g_hash_table_unref(namespaces->watches);
	g_hash_table_unref(namespaces->followers);
	g_free(namespaces->marker_path);
	g_free(namespaces->boot_id);
	g_free(namespaces);
}

/* The marker as a process sees it, or -1. It fills in the marker's part of *id. */
static int open_marker(const struct namespaces *namespaces, pid_t pid, struct namespace_id *id,
		       GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root%s", pid, namespaces->marker_path);
	g_autofd int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct statx marker;
	struct stat ours;
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_CTIME, &marker) < 0 ||
	    stat(namespaces->marker_path, &ours) < 0) {
		error_from_errno(error, "look at %s", path);
		return -1;
	}

	/* A filesystem that is mounted here as well would never end. */
	dev_t device = makedev(marker.stx_dev_major, marker.stx_dev_minor);
	struct statfs filesystem;
	if (!(marker.stx_attributes & STATX_ATTR_MOUNT_ROOT) || device == ours.st_dev ||
	    fstatfs(fd, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC) {
		error_set(error, ERROR_INVALID, "process %d has no tmpfs of its own on %s", pid,
			  namespaces->marker_path);
		return -1;
	}
	id->marker_device = device;
	id->marker_made_ns =
		marker.stx_ctime.tv_sec * INT64_C(1000000000) + marker.stx_ctime.tv_nsec;
	return g_steal_fd(&fd);
}

static bool add_watch(struct namespaces *namespaces, int marker_fd, struct namespace_id *id,
		      GError **error)
{
	if (!keeper_start(namespaces->keeper, error))
		return false;

	/* The mask must name some event. IN_UNMOUNT comes whatever it is. */
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", marker_fd);
	int number = inotify_add_watch(keeper_inotify_fd(namespaces->keeper), path, IN_DELETE_SELF);
	if (number < 0 && errno == ENOSPC)
		return error_set(error, ERROR_TOO_LARGE,
				 "no inotify watch is left; raise fs.inotify.max_user_watches");
	if (number < 0)
		return error_from_errno(error, "watch the namespace of berth run");

	note_watch(namespaces, number);
	id->watch = number;
	text_set(&id->boot_id, namespaces->boot_id);
	text_set(&id->inotify_id, keeper_inotify_id(namespaces->keeper));
	return true;
}

bool namespaces_watch(struct namespaces *namespaces, pid_t pid, struct namespace_id *id,
		      GError **error)
{
	*id = (struct namespace_id){0};
	if (pid <= 0)
		return error_set(error, ERROR_UNSUPPORTED,
				 "berthd cannot see this process from its PID namespace");

	g_autofd int fd = open_marker(namespaces, pid, id, error);
	return fd >= 0 && add_watch(namespaces, fd, id, error);
}

bool namespace_id_same(const struct namespace_id *a, const struct namespace_id *b)
{
	return text_equal(a->boot_id, b->boot_id) && a->marker_device == b->marker_device &&
	       a->marker_made_ns == b->marker_made_ns;
}

/* The marker, if the entry of /proc is a process in the namespace; else -1. */
static int open_if_member(const struct namespaces *namespaces, const char *entry,
			  const struct namespace_id *id)
{
	int64_t pid;
	if (!g_ascii_string_to_signed(entry, 10, 1, INT32_MAX, &pid, NULL))
		return -1;

	struct namespace_id found = {.boot_id = namespaces->boot_id};
	g_autofd int fd = open_marker(namespaces, pid, &found, NULL);
	return fd >= 0 && namespace_id_same(&found, id) ? g_steal_fd(&fd) : -1;
}

static bool watch_again(struct namespaces *namespaces, const char *key, struct namespace_id *id)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) entries = directory_list("/proc", &error);
	STRV_FOR_EACH(entry, entries) {
		g_autofd int fd = open_if_member(namespaces, entry, id);
		if (fd >= 0 && !error && add_watch(namespaces, fd, id, &error))
			return true;
	}
	log_warning("berth-keeper was lost, and a run was not found again", "workload", key,
		    "error", error ? error->message : NULL);
	return false;
}

bool namespaces_follow(struct namespaces *namespaces, const char *key, struct namespace_id *id)
{
	struct follower *follower = g_new0(struct follower, 1);
	g_hash_table_insert(namespaces->followers, g_strdup(key), follower);
	if (!text_equal(id->boot_id, namespaces->boot_id) ||
	    keeper_saw_all_end(namespaces->keeper, id->inotify_id)) {
		follower->state = NAMESPACE_ENDED;
		return false;
	}

	bool lost = !text_equal(id->inotify_id, keeper_inotify_id(namespaces->keeper));
	if (lost && !watch_again(namespaces, key, id))
		return false;

	follower->watch = id->watch;
	struct watch *watch = find_watch(namespaces, follower->watch);
	if (watch && !strv_contains(watch->keys, key))
		strv_append(&watch->keys, key);
	return lost;
}

void namespaces_forget(struct namespaces *namespaces, const char *key)
{
	g_hash_table_remove(namespaces->followers, key);
}

enum namespace_state namespaces_state(const struct namespaces *namespaces, const char *key)
{
	const struct follower *follower = g_hash_table_lookup(namespaces->followers, key);
	if (!follower)
		return NAMESPACE_UNKNOWN;
	if (!follower->watch)
		return follower->state;
	return find_watch(namespaces, follower->watch) ? NAMESPACE_ALIVE : NAMESPACE_ENDED;
}

void namespaces_terminate(const struct namespaces *namespaces, const struct namespace_id *id,
			  pid_t pid)
{
	/* The pidfd comes first, so that the PID cannot pass to another process after the check. */
	g_autofd int pidfd = sys_pidfd_open(pid);
	g_autofree char *entry = g_strdup_printf("%d", pid);
	g_autofd int marker = pidfd >= 0 ? open_if_member(namespaces, entry, id) : -1;
	if (marker >= 0)
		syscall(SYS_pidfd_send_signal, pidfd, SIGTERM, NULL, 0);
}

char *namespaces_describe_processes(const struct namespaces *namespaces,
				    const struct namespace_id *id)
{
	g_auto(GStrv) found = NULL;
	g_auto(GStrv) entries = directory_list("/proc", NULL);
	STRV_FOR_EACH(entry, entries) {
		g_autofd int fd = open_if_member(namespaces, entry, id);
		if (fd < 0)
			continue;
		if (strv_length(found) == DESCRIBED_MAX_PROCESSES) {
			strv_append(&found, "and more");
			break;
		}

		g_autofree char *path = g_strdup_printf("/proc/%s/comm", entry);
		g_autofree char *name = file_read(path, NAME_MAX, NULL, NULL);
		g_autofree char *escaped = text_escape(name ? g_strchomp(name) : "?");
		g_autofree char *item = g_strdup_printf("%s (%s)", entry, escaped);
		strv_append(&found, item);
	}
	return found ? g_strjoinv(", ", found) : NULL;
}
