/* Groups transactions into commits, and tells watches and callers. database.c does the I/O. */
#include "store/sqlite.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "store/database.h"

/* How often spare room that was given up is asked for again, while nothing is committed. */
#define SPARE_RETRY_MS 2000
/* Transactions reported in one turn, so that a large group does not keep the loop from its sockets.
 */
#define REPORTS_PER_TURN 16

struct pending {
	struct database_txn txn; /* first, for database_commit */
	store_done_fn *done;
	void *data;
};

struct sqlite_watch {
	char *prefix;
	const struct store_watcher *watcher;
	void *data;
};

struct sqlite_store {
	struct store store;
	struct database *database;
	GPtrArray *watches;
	GPtrArray *queued; /* of struct pending, for the next commit */
	bool busy;         /* a worker is about to start or is running */
	uint64_t commits;
	struct timer *spare_timer;

	guint reported; /* of the group */

	/* The worker's, while a commit runs. */
	GPtrArray *group;
	GError *group_error;
	bool has_spare_room;
};

static void schedule(struct sqlite_store *sqlite);

static void pending_free(void *data)
{
	struct pending *pending = data;
	store_request_free(pending->txn.request);
	g_free(pending);
}

static void report_writes(const struct sqlite_watch *watch, const struct database_txn *txn)
{
	STORE_FOR_EACH_WRITE(write, txn->request) {
		struct store_entry entry = {write->key, write->value, txn->revision};
		if (g_str_has_prefix(write->key, watch->prefix))
			watch->watcher->entry(&entry, watch->data);
	}
	watch->watcher->reached(txn->revision, watch->data);
}

static void report_outcome(const struct pending *pending, const GError *group_error)
{
	g_autoptr(GError) conflict =
		pending->txn.outcome == TXN_CONFLICT ? store_conflict_error() : NULL;
	struct store_result result = {
		.outcome = pending->txn.outcome,
		.revision = pending->txn.revision,
		.error = group_error ?: conflict,
	};
	pending->done(&result, pending->data);
}

static void take_spare_room(void *data)
{
	struct sqlite_store *sqlite = data;
	sqlite->has_spare_room = database_take_spare_room(sqlite->database);
}

static void on_worker_done(void *data)
{
	struct sqlite_store *sqlite = data;
	if (!sqlite->has_spare_room)
		timer_start(sqlite->spare_timer, SPARE_RETRY_MS);
	sqlite->busy = false;
	schedule(sqlite);
}

static void on_spare_room_due(void *data)
{
	struct sqlite_store *sqlite = data;
	if (sqlite->busy)
		return;
	sqlite->busy = true;
	loop_offload(sqlite->store.loop, take_spare_room, on_worker_done, sqlite);
}

static void commit_group(void *data)
{
	struct sqlite_store *sqlite = data;
	database_commit(sqlite->database, sqlite->group, &sqlite->group_error);
	take_spare_room(sqlite);
}

static void report_group(void *data)
{
	struct sqlite_store *sqlite = data;
	struct pending **group = (struct pending **)sqlite->group->pdata;
	guint start = sqlite->reported, end = MIN(start + REPORTS_PER_TURN, sqlite->group->len);
	sqlite->commits += start == 0 && !sqlite->group_error;
	for (guint i = start; i < end && !sqlite->group_error; i++)
		ARRAY_FOR_EACH(struct sqlite_watch, watch, sqlite->watches)
			report_writes(watch, &group[i]->txn);
	for (guint i = start; i < end; i++)
		report_outcome(group[i], sqlite->group_error);

	sqlite->reported = end;
	if (end < sqlite->group->len) {
		loop_post(sqlite->store.loop, report_group, sqlite);
		return;
	}
	g_clear_pointer(&sqlite->group, g_ptr_array_unref);
	g_clear_error(&sqlite->group_error);
	on_worker_done(sqlite);
}

static void start_group(void *data)
{
	struct sqlite_store *sqlite = data;
	sqlite->group = sqlite->queued;
	sqlite->queued = g_ptr_array_new_with_free_func(pending_free);
	sqlite->reported = 0;
	loop_offload(sqlite->store.loop, commit_group, report_group, sqlite);
}

/* A posted call can run before the timers of its turn, and those are the work queues' runners.
 * Waiting one turn more lets their transactions join. */
static void start_group_next_turn(void *data)
{
	struct sqlite_store *sqlite = data;
	loop_post(sqlite->store.loop, start_group, sqlite);
}

static void schedule(struct sqlite_store *sqlite)
{
	if (sqlite->busy || sqlite->queued->len == 0)
		return;

	sqlite->busy = true;
	loop_post(sqlite->store.loop, start_group_next_turn, sqlite);
}

static void sqlite_commit(struct store *store, struct store_request *request, store_done_fn *done,
			  void *data)
{
	struct sqlite_store *sqlite = (struct sqlite_store *)store;
	struct pending pending = {{request}, done, data};
	g_ptr_array_add(sqlite->queued, g_memdup2(&pending, sizeof(pending)));
	schedule(sqlite);
}

static bool sqlite_read(struct store *store, const char *prefix, store_entry_fn *fn, void *data,
			int64_t *revision, GError **error)
{
	struct sqlite_store *sqlite = (struct sqlite_store *)store;
	return database_read(sqlite->database, prefix, fn, data, revision, error);
}

static struct store_watch *sqlite_watch(struct store *store, const char *prefix,
					const struct store_watcher *watcher, void *data)
{
	struct sqlite_store *sqlite = (struct sqlite_store *)store;
	struct sqlite_watch *watch = g_new(struct sqlite_watch, 1);
	*watch = (struct sqlite_watch){g_strdup(prefix), watcher, data};
	g_ptr_array_add(sqlite->watches, watch);
	return (struct store_watch *)watch;
}

static void sqlite_unwatch(struct store *store, struct store_watch *handle)
{
	struct sqlite_store *sqlite = (struct sqlite_store *)store;
	struct sqlite_watch *watch = (struct sqlite_watch *)handle;
	g_ptr_array_remove(sqlite->watches, watch);
	g_free(watch->prefix);
	g_free(watch);
}

static void sqlite_free(struct store *store)
{
	struct sqlite_store *sqlite = (struct sqlite_store *)store;
	g_assert(!sqlite->busy && sqlite->watches->len == 0);
	timer_free(sqlite->spare_timer);
	database_close(sqlite->database);
	g_ptr_array_unref(sqlite->watches);
	g_ptr_array_unref(sqlite->queued);
	g_free(sqlite);
}

static const struct store_type sqlite_type = {
	.commit = sqlite_commit,
	.read = sqlite_read,
	.watch = sqlite_watch,
	.unwatch = sqlite_unwatch,
	.free = sqlite_free,
};

bool sqlite_store_exists(const char *path)
{
	/* What cannot be looked at counts as there, so that nothing is ever made over it. */
	struct stat status;
	return lstat(path, &status) == 0 || errno != ENOENT;
}

struct store *sqlite_store_open(struct loop *loop, const char *path, GError **error)
{
	struct database *database = database_open(path, error);
	if (!database)
		return NULL;

	struct sqlite_store *sqlite = g_new0(struct sqlite_store, 1);
	sqlite->store = (struct store){.type = &sqlite_type, .loop = loop};
	sqlite->database = database;
	sqlite->watches = g_ptr_array_new();
	sqlite->queued = g_ptr_array_new_with_free_func(pending_free);
	sqlite->spare_timer = timer_new(loop, on_spare_room_due, sqlite);
	take_spare_room(sqlite);
	on_worker_done(sqlite);
	return &sqlite->store;
}

uint64_t sqlite_store_commits(const struct store *store)
{
	g_assert(store->type == &sqlite_type);
	return ((const struct sqlite_store *)store)->commits;
}
