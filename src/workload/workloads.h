/* The workloads of this node: each is kept for as long as its holder lives, with all of its volumes
 * and devices or none, and is released when the holder ends. Keys are "namespace/name". */
#pragma once

#include "catalog/catalog.h"
#include "device/manager.h"
#include "mount/mounter.h"
#include "workload/record.h"

struct workloads;

struct workloads_setup {
	struct tables *node_state;
	struct catalog *catalog;
	struct registry *registry;
	struct mounter *mounter;
	struct device_manager *devices;
	bool store_is_witnessed; /* see workload/adopt.h */
};

/* Announces every stored workload to the mounter and the device manager, and starts them. */
struct workloads *workloads_new(const struct workloads_setup *setup, GError **error);
void workloads_stop(struct workloads *workloads);
void workloads_free(struct workloads *workloads);

struct acquire_request {
	const char *namespace;
	const char *name;
	const struct workload_spec *spec; /* it has passed workload_spec_check, and is copied */
	pid_t peer;                       /* the client, which is the holder of a run */
	bool wait;                        /* if not, it succeeds once the workload is stored */
	int64_t deadline_ms;
	const char *uid; /* that of an earlier workload of this name, to have its paths again; or
			    NULL */
};

/* A new workload that is refused, times out or is cancelled gives back what it took. Asking for the
 * same workload again is a success, and renews a TTL. */
struct operation *workload_acquire(struct workloads *workloads,
				   const struct acquire_request *request, GError **error);

/* True if the release may begin. With neither that nor an error, it is asked again when the
 * workload's operations are notified. *since_us is its own, and starts as 0. */
typedef bool release_check_fn(const char *key, int64_t *since_us, void *data, GError **error);

struct release_request {
	const char *key;
	bool force;
	bool wait; /* if not, it succeeds once the release is stored */
	int64_t deadline_ms;
	release_check_fn *check; /* or NULL */
	void *check_data;
};

/* An unknown workload is a success that changed nothing. A release that times out goes on. */
struct operation *workload_release(struct workloads *workloads,
				   const struct release_request *request);

/* Gives back all that can be given back, and from then on refuses new workloads. Those that are
 * held until released or by a TTL are kept for the next daemon. It waits for live holders to end.
 */
struct operation *workloads_shut_down(struct workloads *workloads, int64_t deadline_ms);
/* Whether that has begun. */
bool workloads_are_closing(const struct workloads *workloads);

enum workload_state {
	WORKLOAD_PENDING,
	WORKLOAD_READY,
	WORKLOAD_RELEASING,
};

extern const char *const workload_state_names[];

/* Borrowed until the loop turns; NULL if there is no such workload. */
const struct workload_record *workloads_get(const struct workloads *workloads, const char *key);
/* These two need a key that exists. */
enum workload_state workloads_state(const struct workloads *workloads, const char *key);
/* Completes "waiting for ...", or is NULL. The caller frees it. */
char *workloads_describe(const struct workloads *workloads, const char *key);
/* Where the workload's volume is, or will be, on the host; NULL until it has been admitted. The
 * caller frees it. */
char *workloads_path(const struct workloads *workloads, const struct workload_record *record,
		     const struct mount_intent *intent);
/* For an engine's workload that no container is using: its volume is set up again, owners and all,
 * as for a new workload. Does nothing to any other, or to one that is not ready. */
void workloads_renew_setup(struct workloads *workloads, const char *key);
/* Sorted, and borrowed: free only the vector, with g_free. */
const char **workloads_keys(const struct workloads *workloads);
unsigned int workloads_count(const struct workloads *workloads);

/* Whether any has, or may be about to have, a mount whose claim is yet to be taken again. */
bool workloads_have_unclaimed_mounts(struct workloads *workloads);

/* Whether a claim of this node belongs to no workload, or to one whose holder has ended by now. */
bool workloads_claim_is_ending(struct workloads *workloads, const struct claim *claim);

/* The key is that of a workload that came, went or may have changed. */
struct subscription *workloads_subscribe(struct workloads *workloads, broadcast_fn *fn, void *data);
