#include "engine/shares.h"

#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "engine/ask/answers.h"
#include "engine/share_entry.h"
#include "os/clock.h"
#include "os/process.h"

static const struct table_spec shares_spec = {"engine-shares", &share_schema, .version = 1};

static bool is_wanted_by_another(const struct entry *entry)
{
	struct workloads *workloads = entry->shares->workloads;
	g_autofree const char **keys = workloads_keys(workloads);
	STRV_FOR_EACH(key, keys) {
		if (!g_str_has_prefix(key, DEFAULT_NAMESPACE "/") || g_str_equal(key, entry->key) ||
		    workloads_state(workloads, key) != WORKLOAD_PENDING)
			continue;
		ARRAY_FOR_EACH(const struct mount_intent, intent,
			       workloads_get(workloads, key)->volumes)
			if (text_equal(intent->name, entry->share.volume))
				return true;
	}
	return false;
}

static struct share_facts gather_facts(const struct entry *entry)
{
	bool held = entry->share.uid && shares_held_workload(entry->shares, entry->key);
	return (struct share_facts){
		.mounting = entry->mounts_in_flight > 0,
		.scan_result = entry->scan_result,
		.absent_ms = entry->absent_ms,
		.may_be_read = held && (!entry->searched || entry->read),
		.lingering = held && !entry->hurried && clock_now_ms() < entry->linger_until_ms &&
			     !is_wanted_by_another(entry),
		.interrupted = entry->inherited && !entry->fresh,
		.answer = entry_find_answer(entry),
	};
}

static void entry_free(void *data)
{
	struct entry *entry = data;
	timer_free(entry->next_search);
	fd_watch_free(entry->container_exit);
	schema_clear(&share_schema, &entry->share);
	g_free(entry->key);
	g_free(entry);
}

static struct entry *ensure_entry(struct shares *shares, const char *key)
{
	struct entry *entry = g_hash_table_lookup(shares->entries, key);
	if (!entry) {
		entry = g_new(struct entry, 1);
		*entry = (struct entry){
			shares, g_strdup(key),
			.next_search = timer_new(shares->context->loop, entry_start_search, entry)};
		g_hash_table_insert(shares->entries, entry->key, entry);
	}
	workqueue_add(shares->queue, key);
	return entry;
}

static bool is_lapsed(const struct entry *entry)
{
	return !shares_held_workload(entry->shares, entry->key) &&
	       share_is_lapsed(&entry->share, entry->shares->boot_id);
}

/* A reboot or an operator has ended the workload that the counts were for. */
static void drop_stale_counts(struct entry *entry)
{
	const struct workload_record *record = shares_held_workload(entry->shares, entry->key);
	if (!entry->share.uid || is_lapsed(entry) ||
	    (record && text_equal(record->uid, entry->share.uid)))
		return;
	schema_assign(&share_schema, &entry->share, &(struct share){0});
	entry_forget_scans(entry);
}

static bool is_stored(const struct entry *entry)
{
	const struct share *stored = table_get(entry->shares->table, entry->key);
	return schema_equal(&share_schema, &entry->share, stored ?: &(struct share){0});
}

static void store(struct entry *entry, struct work *work)
{
	struct table *table = entry->shares->table;
	if (!work_begin(work,
			&(struct work_step){"store", .hint = "make room on the disk, or repair it",
					    .longest_retry_ms = CATALOG_RETRY_MS}))
		return;
	struct txn *txn = txn_new(table_owner(table));
	txn_update(txn, table, entry->key, entry->share.uid ? &entry->share : NULL);
	txn_commit_step(txn, work);
}

static void end_share(const struct entry *entry)
{
	struct shares *shares = entry->shares;
	if (entry->share.uid && !entry->share.unmounted)
		events_warn(shares->context->events, "workload", entry->key, "abandoned",
			    "its engine sent no Unmount, and no container has the volume mounted");
	workload_release(shares->workloads,
			 &(struct release_request){entry->key, .deadline_ms = WAIT_FOREVER});
}

static void run(struct work *work, void *data)
{
	struct shares *shares = data;
	struct entry *entry = g_hash_table_lookup(shares->entries, work_key(work));
	operations_notify(shares->context, "engine", work_key(work));
	if (!entry)
		return;

	drop_stale_counts(entry);
	struct share_facts facts = gather_facts(entry);
	enum share_step step =
		is_lapsed(entry) ? SHARE_STEP_KEEP : share_next_step(&entry->share, &facts);
	if (step == SHARE_STEP_SEARCH)
		entry_schedule_search(entry, &facts);
	if (step == SHARE_STEP_ASK && !entry->asked_us) {
		entry->asked_us = g_get_monotonic_time();
		known_engines_ask(shares->known, entry->share.podman);
	}
	/* A Podman that counts no mount will ask again, so the share need not lapse. */
	if (step == SHARE_STEP_END && facts.answer == ANSWER_IDLE &&
	    known_engines_podman_mount_count(shares->known, entry->share.volume) == 0)
		share_engine_restarted(&entry->share);

	if (step == SHARE_STEP_END && shares_held_workload(shares, entry->key))
		end_share(entry);
	else if (!is_stored(entry))
		store(entry, work);
	else if (step == SHARE_STEP_END)
		g_hash_table_remove(shares->entries, entry->key);
}

static void on_workload(const char *key, const void *detail, void *data)
{
	struct shares *shares = data;
	if (g_hash_table_contains(shares->entries, key))
		workqueue_add(shares->queue, key);
	else
		operations_notify(shares->context, "engine", key);
	HASH_FOR_EACH(const struct entry, entry, shares->entries)
		if (clock_now_ms() < entry->linger_until_ms)
			workqueue_add(shares->queue, entry->key);
}

static void on_survey(const char *key, const void *detail, void *data)
{
	struct shares *shares = data;
	if (g_str_equal(key, ENGINES_DOCKER_ENDED))
		shares_note_docker_started(shares, geteuid());
	HASH_FOR_EACH(const struct entry, entry, shares->entries)
		workqueue_add(shares->queue, entry->key);
}

static void load(const char *key, const void *share, void *shares)
{
	struct entry *entry = ensure_entry(shares, key);
	schema_assign(&share_schema, &entry->share, share);
	entry->inherited = true;
}

struct shares *shares_new(struct daemon_context *context, struct tables *node_state,
			  struct workloads *workloads, struct registry *registry,
			  struct known_engines *known, GError **error)
{
	struct table *table = table_new(node_state, &shares_spec, error);
	char *boot_id = table ? boot_id_read(error) : NULL;
	if (!boot_id)
		return NULL;

	struct shares *shares = g_new(struct shares, 1);
	*shares = (struct shares){
		.context = context,
		.workloads = workloads,
		.registry = registry,
		.known = known,
		.surveys = known_engines_subscribe(known, on_survey, shares),
		.table = table,
		.boot_id = boot_id,
		.queue = workqueue_new(context->board, "engine", run, shares),
		.scanner = container_scanner_new(context->loop, shares_on_search_result, shares),
		.changes = workloads_subscribe(workloads, on_workload, shares),
		.entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free),
	};
	table_each(table, load, shares);
	/* One without a count is from a Mount that was never answered. */
	g_autofree const char **keys = workloads_keys(workloads);
	STRV_FOR_EACH(key, keys)
		if (shares_held_workload(shares, key))
			ensure_entry(shares, key);
	return shares;
}

void shares_stop(struct shares *shares)
{
	workqueue_stop(shares->queue);
	container_scanner_stop(shares->scanner);
}

void shares_free(struct shares *shares)
{
	subscription_free(shares->changes);
	subscription_free(shares->surveys);
	g_hash_table_unref(shares->entries);
	container_scanner_free(shares->scanner);
	workqueue_free(shares->queue);
	g_free(shares->boot_id);
	g_free(shares);
}

void shares_begin_mount(struct shares *shares, const char *key)
{
	ensure_entry(shares, key)->mounts_in_flight++;
}

void shares_end_mount(struct shares *shares, const char *key, bool answered)
{
	struct entry *entry = ensure_entry(shares, key);
	entry->mounts_in_flight--;
	entry->share.unanswered &= !answered;
	/* What has just failed a Mount is not worth keeping for the next. */
	entry->hurried = !answered;
}

bool shares_count_mount(struct shares *shares, const char *key, const char *id, bool for_container,
			GError **error)
{
	struct entry *entry = ensure_entry(shares, key);
	drop_stale_counts(entry);
	const struct workload_record *record = shares_held_workload(shares, key);
	if (!record)
		return error_set(error, ERROR_CONFLICT, "workload %s has been released", key);
	if (strv_length(entry->share.ids) >= SHARE_MAX_IDS)
		return error_set(error, ERROR_TOO_LARGE,
				 "an engine can mount a volume at most %d times at once",
				 SHARE_MAX_IDS);

	text_set(&entry->share.uid, record->uid);
	text_set(&entry->share.volume, ((struct mount_intent *)record->volumes->pdata[0])->name);
	text_set(&entry->share.boot_id, shares->boot_id);
	entry->share.podman = mount_id_is_podmans(id);
	entry->share.unanswered = true;
	share_mount(&entry->share, id);
	entry->share.seen = for_container && entry_is_askable(entry);
	entry->fresh = true;
	entry_forget_scans(entry);
	return true;
}

void shares_count_unmount(struct shares *shares, const char *key, const char *id)
{
	struct entry *entry = g_hash_table_lookup(shares->entries, key);
	if (!entry || !entry->share.uid)
		return;
	entry->linger_until_ms = entry->share.seen ? 0 : clock_now_ms() + SHARE_LINGER_MS;
	entry->fresh = false;
	share_unmount(&entry->share, id);
	if (entry_is_askable(entry))
		known_engines_ask(shares->known, entry->share.podman);
	entry_forget_scans(entry);
}

static GPtrArray *entries_of(const struct shares *shares, bool podman, uid_t user)
{
	g_autofree char *name = share_workload_name("", podman, user);
	g_autofree char *prefix = name_join(DEFAULT_NAMESPACE, name);
	GPtrArray *found = g_ptr_array_new();
	HASH_FOR_EACH(struct entry, entry, shares->entries)
		if (g_str_has_prefix(entry->key, prefix))
			g_ptr_array_add(found, entry);
	return found;
}

void shares_note_docker_started(struct shares *shares, uid_t user)
{
	g_autoptr(GPtrArray) entries = entries_of(shares, false, user);
	ARRAY_FOR_EACH(struct entry, entry, entries) {
		share_engine_restarted(&entry->share);
		entry_forget_scans(entry);
	}
}

char **shares_note_podman_started(struct shares *shares, uid_t user)
{
	char **lapsed = NULL;
	g_autoptr(GPtrArray) entries = entries_of(shares, true, user);
	ARRAY_FOR_EACH(struct entry, entry, entries) {
		/* It may be about to start a container, so the grace begins again. */
		if (entry->scan_result != SCAN_SEEN)
			entry_forget_scans(entry);
		if (is_lapsed(entry) && entry->mounts_in_flight == 0)
			strv_append(&lapsed, entry->key);
	}
	return lapsed;
}

const struct share *shares_get(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	return entry ? &entry->share : NULL;
}

void shares_note_revived(struct shares *shares, const char *key)
{
	/* So that it lapses again, unless a container turns up. */
	struct entry *entry = ensure_entry(shares, key);
	entry->share.seen = entry->inherited = entry->share.uid != NULL;
	entry_forget_scans(entry);
}

bool shares_is_mounting(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	return entry && entry->mounts_in_flight > 0;
}

bool shares_is_counted(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	const struct workload_record *record = shares_held_workload(shares, key);
	return entry && record && text_equal(entry->share.uid, record->uid);
}

bool shares_is_stored(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	return !entry || is_stored(entry);
}

bool shares_is_settled(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	const struct workload_record *record = workloads_get(shares->workloads, key);
	if (!entry)
		return !record || !record->releasing;
	struct share_facts facts = gather_facts(entry);
	return is_stored(entry) &&
	       (strv_length(entry->share.ids) > 0 || facts.mounting ||
		facts.scan_result == SCAN_SEEN || facts.lingering || entry->read);
}

bool shares_has_podman(const struct shares *shares, uid_t user)
{
	g_autoptr(GPtrArray) entries = entries_of(shares, true, user);
	return entries->len > 0;
}

bool shares_give_up(struct shares *shares, const char *workload_uid)
{
	HASH_FOR_EACH(struct entry, entry, shares->entries) {
		if (!entry->share.uid || !text_equal(entry->share.uid, workload_uid) ||
		    strv_length(entry->share.ids) > 0 || entry->mounts_in_flight > 0 ||
		    entry->scan_result == SCAN_SEEN || entry->read)
			continue;
		entry->hurried = true;
		workqueue_add(shares->queue, entry->key);
		return true;
	}
	return false;
}

char **shares_containers(const struct shares *shares, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(shares->entries, key);
	return entry && entry_is_askable(entry)
		       ? known_engines_containers(shares->known, entry->share.podman,
						  entry->share.volume, true)
		       : NULL;
}

bool shares_check_release(const char *key, int64_t *since_us, void *data, GError **error)
{
	struct shares *shares = data;
	struct entry *entry = g_hash_table_lookup(shares->entries, key);
	if (!entry || !shares_is_counted(shares, key))
		return true;
	if (*since_us == 0) {
		*since_us = g_get_monotonic_time();
		entry_forget_scans(entry);
	}
	if (!entry->searched && !entry->serial)
		timer_start(entry->next_search, 0);
	if (!entry->searched)
		return false;
	const char *volume = entry->share.volume;
	bool seen = entry->scan_result == SCAN_SEEN;
	if (!seen && entry->read)
		return error_set(error, ERROR_BUSY,
				 "the engine is copying files of volume %s. Its workload is "
				 "released when that has ended",
				 volume);
	if (!seen && !(entry->share.podman && entry_is_askable(entry)))
		return true;
	if (entry_is_askable(entry) && !known_engines_catch_up(shares->known, key, since_us))
		return false;

	g_auto(GStrv) names = shares_containers(shares, key);
	if (!seen)
		return known_engines_podman_mount_count(shares->known, volume) <=
			       strv_length(names) ||
		       error_set(error, ERROR_BUSY,
				 "Podman has volume %s mounted. Run `podman volume unmount %s`",
				 volume, volume);
	g_autofree char *users =
		names ? g_strjoinv(", ", names)
		      : g_strdup_printf("that of process %d", entry->container_pid);
	return error_set(
		error, ERROR_BUSY,
		"containers use volume %s: %s. Its workload is released when they have stopped",
		volume, users);
}

struct operation *shares_wait(struct shares *shares, const char *key, int64_t deadline_ms,
			      waiter_condition_fn *condition, void *data)
{
	return operation_start_wait(shares->context, "engine", key, deadline_ms, condition, data);
}
