/* What the files of workload/ share. Only the runner removes a workload, so none goes while its
 * step is in flight. */
#pragma once

#include "workload/plan.h"
#include "workload/workloads.h"

#define SHUTDOWN_KIND "shutdown"
#define TOPIC_FENCED ":fenced"

struct workloads {
	struct daemon_context *context;
	struct table *table;
	struct catalog *catalog;
	struct registry *registry;
	struct mounter *mounter;
	struct device_manager *devices;
	struct admission *admission;
	struct namespaces *namespaces;
	struct mount_holders *mount_holders;
	struct guards *guards;
	struct workqueue *queue;
	struct broadcast *subscribers;
	GPtrArray *subscriptions;
	GHashTable *by_key;
	GHashTable *by_uid;
	GPtrArray *fenced; /* the workloads that still have volumes from before a fencing */
	bool adopting;
	bool closing; /* the host is shutting down */
	bool stopped; /* the daemon is about to exit */
};

enum holder_state {
	HOLDER_UNKNOWN,
	HOLDER_ALIVE,
	HOLDER_ENDED,
};

/* How much of what workload/setup/volume_setup.h adds is in place. */
enum exposed {
	EXPOSED_NOT,
	EXPOSED_PERHAPS,
	EXPOSED_FULLY,
};

struct workload {
	struct workloads *workloads;
	char *key;
	char *uid;

	/* The record as it is meant to be, while that is not the one in the table. */
	struct workload_record *draft;
	unsigned int edits;
	unsigned int saved_edits;

	enum holder_state holder;
	struct fd_watch *holder_exit;
	struct timer *ttl;

	enum workload_demand demand; /* as last passed on */
	bool ready;
	GError *refusal; /* from admission or the store: why a waiting user should be told no */
	bool dormant; /* it has given everything back for a shutdown, and waits for the next daemon
		       */

	enum exposed exposed;
	char **unrecorded; /* volumes found exposed for it, which its record does not explain */
	struct setup_process *setup_process; /* while berth-expose runs for it */
	struct work *setup_process_work;     /* the step that this is */
	bool withdrawing;                    /* what that step does */
	bool renewing;                       /* see workloads_renew_setup */
	GError *volume_setup_refusal;

	/* Until an acquire has succeeded, the last one to fail gives it back. */
	bool provisional;
	unsigned int acquirers;
};

/* Takes the draft, or with NULL uses the stored record. The workload is queued. */
struct workload *workload_add(struct workloads *workloads, const char *key,
			      struct workload_record *draft);
void workload_remove(struct workload *workload);
struct workload *workload_find(const struct workloads *workloads, const char *key);

const struct workload_record *workload_record(const struct workload *workload);
/* The draft, which is to be saved; the workload is queued. */
struct workload_record *workload_edit(struct workload *workload);
bool workload_is_saved(const struct workload *workload);
struct mount_user workload_user(const struct workload_record *record);

/* Whether it was given its volumes before the node's latest fencing. */
bool workload_predates_fencing(const struct workload *workload);

/* `why` completes "released because ...". It does nothing new to one that is being released. */
void workload_begin_release(struct workload *workload, const char *why, bool force);
/* Tells operations and subscribers to look again. */
void workload_notify(struct workloads *workloads, const char *key);

/* The queue's runner, in runner.c. Its data is the struct workloads. */
void workload_run(struct work *work, void *data);
/* Passes a demand on to the mounter and the device manager. */
void workload_pass_on(struct workload *workload, enum workload_demand demand);
/* Passes on the one that the planner names now, without waiting for the workload's step to end. */
void workload_update_demand(struct workload *workload);
