/* Private to engine/: a share in memory. shares.c counts its mounts and takes its steps, and
 * share_entry.c learns from the kernel and the engine whether it is still in use. */
#pragma once

#include "engine/container_scanner.h"
#include "engine/shares.h"

struct shares {
	struct daemon_context *context;
	struct workloads *workloads;
	struct registry *registry;
	struct known_engines *known;
	struct table *table;
	struct workqueue *queue;
	struct container_scanner *scanner;
	struct subscription *changes;
	struct subscription *surveys;
	GHashTable *entries;
	char *boot_id;
	unsigned int last_serial;
};

/* Only the runner removes one. */
struct entry {
	struct shares *shares;
	char *key;
	struct share share; /* as it is meant to be stored; it has no UID if it is not to be */
	unsigned int mounts_in_flight;
	bool inherited; /* from an earlier run of the daemon, or from before it lapsed */
	bool fresh;     /* the engine's last word was a Mount, to this run of the daemon */
	bool hurried;   /* it is not to linger */
	int64_t linger_until_ms;
	int64_t asked_us; /* when the engine was asked, after the last search; or 0 */

	/* What the kernel has shown since the engine's last word. */
	unsigned int serial; /* of the search that is under way, or 0 */
	bool searched;
	bool read;
	enum scan_result scan_result;
	pid_t container_pid;
	int64_t absent_since_ms;
	int64_t absent_ms;
	int64_t interval_ms;
	struct timer *next_search;
	struct fd_watch *container_exit;
};

/* NULL unless it is an engine's, and is not being released. */
const struct workload_record *shares_held_workload(const struct shares *shares, const char *key);
/* Only engines of the daemon's own user are known. */
bool entry_is_askable(const struct entry *entry);
enum engine_answer entry_find_answer(const struct entry *entry);
void entry_forget_scans(struct entry *entry);
void entry_start_search(void *data);
void shares_on_search_result(const char *key, unsigned int serial, const struct search *search,
			     void *data);
void entry_schedule_search(struct entry *entry, const struct share_facts *facts);
