#include "engine/share_entry.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "engine/ask/answers.h"
#include "os/clock.h"
#include "os/syscalls.h"

/* Searches come at growing intervals until one finds a container, whose end is then waited for. */
#define SEARCH_FIRST_MS 100
#define SEARCH_LONGEST_MS 30000
#define SEARCH_WHILE_READ_MS 1000

const struct workload_record *shares_held_workload(const struct shares *shares, const char *key)
{
	const struct workload_record *record = workloads_get(shares->workloads, key);
	bool held = record && record->holder.type == HOLDER_ENGINE && !record->releasing &&
		    schema_list_length(record->volumes) == 1;
	return held ? record : NULL;
}

bool entry_is_askable(const struct entry *entry)
{
	if (!entry->share.volume)
		return false;
	g_autofree char *name =
		share_workload_name(entry->share.volume, entry->share.podman, geteuid());
	return g_str_equal(name, strchr(entry->key, '/') + 1) &&
	       known_engines_can_ask(entry->shares->known, entry->share.podman);
}

enum engine_answer entry_find_answer(const struct entry *entry)
{
	const struct share *share = &entry->share;
	const struct known_engines *known = entry->shares->known;
	if (!entry_is_askable(entry))
		return ANSWER_UNAVAILABLE;
	if (!entry->asked_us || !known_engines_has_answered(known, share->podman, entry->asked_us))
		return ANSWER_PENDING;

	g_auto(GStrv) active = known_engines_containers(known, share->podman, share->volume, true);
	return share_judge_answer(share, strv_length(active),
				  known_engines_podman_mount_count(known, share->volume),
				  entry->inherited);
}

void entry_forget_scans(struct entry *entry)
{
	entry->serial = 0;
	entry->searched = entry->read = false;
	entry->asked_us = 0;
	entry->scan_result = SCAN_UNKNOWN;
	entry->absent_ms = entry->interval_ms = 0;
	timer_stop(entry->next_search);
	g_clear_pointer(&entry->container_exit, fd_watch_free);
	workqueue_add(entry->shares->queue, entry->key);
}

static void on_container_ended(void *entry)
{
	entry_forget_scans(entry);
}

void entry_start_search(void *data)
{
	struct entry *entry = data;
	struct shares *shares = entry->shares;
	const struct workload_record *record = shares_held_workload(shares, entry->key);
	g_autofree char *path =
		record ? workloads_path(shares->workloads, record, record->volumes->pdata[0])
		       : NULL;
	if (!path) {
		entry->searched = true;
		operations_notify(shares->context, "workload", entry->key);
		return;
	}

	const struct mount_intent *intent = record->volumes->pdata[0];
	bool unverified = intent->plugin &&
			  !registry_settings(shares->registry, intent->plugin)->verify_mounts;
	entry->serial = ++shares->last_serial;
	container_scanner_ask(shares->scanner, entry->key, entry->serial,
			      &(struct search){path, unverified, intent->name});
}

void shares_on_search_result(const char *key, unsigned int serial, const struct search *search,
			     void *data)
{
	struct shares *shares = data;
	struct entry *entry = g_hash_table_lookup(shares->entries, key);
	if (!entry || entry->serial != serial)
		return;

	if (entry->scan_result != SCAN_NONE || search->read)
		entry->absent_since_ms = clock_now_ms();
	entry->absent_ms = clock_now_ms() - entry->absent_since_ms;
	entry->serial = 0;
	entry->scan_result = search->result;
	entry->searched = true;
	entry->read = search->read;
	entry->container_pid = search->pid;
	if (entry->asked_us && entry_find_answer(entry) != ANSWER_PENDING)
		entry->asked_us = 0;
	entry->share.seen |= search->result == SCAN_SEEN;
	workqueue_add(shares->queue, key);
	operations_notify(shares->context, "workload", key);
	g_clear_pointer(&entry->container_exit, fd_watch_free);
	if (search->result != SCAN_SEEN)
		return;

	if (entry_is_askable(entry))
		known_engines_ask(shares->known, entry->share.podman);
	int pidfd = sys_pidfd_open(search->pid);
	if (pidfd >= 0)
		entry->container_exit =
			fd_watch_new(shares->context->loop, pidfd, on_container_ended, entry);
	else
		entry->scan_result = SCAN_UNKNOWN;
}

void entry_schedule_search(struct entry *entry, const struct share_facts *facts)
{
	if (entry->serial || timer_is_running(entry->next_search))
		return;

	int64_t grace_ms = share_grace_ms(&entry->share, facts);
	bool first = entry->interval_ms == 0;
	entry->interval_ms = CLAMP(2 * entry->interval_ms, SEARCH_FIRST_MS, SEARCH_LONGEST_MS);
	int64_t delay_ms = entry->interval_ms;
	if (entry->scan_result == SCAN_NONE && entry->absent_ms < grace_ms)
		delay_ms = MIN(delay_ms, grace_ms - entry->absent_ms);
	if (facts->lingering)
		delay_ms = MIN(delay_ms, entry->linger_until_ms - clock_now_ms());
	if (entry->read)
		delay_ms = MIN(delay_ms, SEARCH_WHILE_READ_MS);
	timer_start(entry->next_search, first && grace_ms == 0 ? 0 : delay_ms);
}
