/* Devices as workloads see them. Workloads are known by UID. Every call is idempotent and only
 * states what is wanted; the manager gets there in its own time and tells its subscribers.
 *
 *	want ---> WAITING ---> ALLOCATED --- confirm ---> READY
 *	unwant, from anywhere ---> RELEASING ---> GONE
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "device/consumer_plan.h"
#include "device/kinds.h"
#include "device/wants.h"
#include "object/objects.h"

struct device_manager;
struct discovery;
struct registry;

/* Borrowed until the loop turns or the next call to the manager. */
struct device_progress {
	enum device_phase phase;
	const char *waiting_for; /* completes "waiting for ..."; or NULL */
	const char *call; /* says more, if all that it waits for is a driver's answer; else NULL */
	const GError *refusal; /* why a waiting user should be told no; the manager keeps trying */
};

struct device_news {
	bool only_call; /* at most the `call` of its progress has changed: there is nothing to do */
};

struct device_consumer {
	const char *uid;
	const char *namespace;
	const char *name;
	int64_t created_ms; /* wall time: its place in the queue */
	const struct device_wants *wants;
};

/* `tables` is the node's state. It adds its kinds to `objects`. CDI specs are written to cdi_dir,
 * and read from the usual places and there. */
struct device_manager *device_manager_new(struct daemon_context *context, struct tables *tables,
					  struct objects *objects, struct registry *registry,
					  const char *cdi_dir, GError **error);
void device_manager_stop(struct device_manager *manager);
void device_manager_free(struct device_manager *manager);

/* Fails for what no waiting would mend: a malformed wish, or a class, claim or template never seen.
 */
bool device_manager_check(struct device_manager *manager, const char *namespace,
			  const struct device_wants *wants, GError **error);

/* Queues the workload for allocation, which is all or nothing. It copies its argument, whose wants
 * must not be empty. After a start it announces a stored workload, which keeps what it had. A
 * workload that is being released is queued once it has given everything back. */
void device_manager_want(struct device_manager *manager, const struct device_consumer *given);
/* The workload's record is stored: prepare its devices as soon as they are allocated. */
void device_manager_confirm(struct device_manager *manager, const char *uid);
/* Leaves the queue, unprepares and deallocates. With `force`, a driver that is away or fails is
 * passed over, and asked again later. An unknown UID is fine. */
void device_manager_unwant(struct device_manager *manager, const char *uid, bool force);
/* Every stored workload has been announced. Only from now on is anything unprepared. */
void device_manager_all_wants_loaded(struct device_manager *manager);

struct device_progress device_manager_progress(struct device_manager *manager, const char *uid);

/* Adds to the JSON form of a workload: "cdiDevices", always, and where they apply "cdiAlias",
 * "cdiAliasFile", "resourceClaims" (each with its devices) and "containers". */
void device_manager_describe(struct device_manager *manager, const char *uid, json_t *workload);

/* The key is the UID of a workload whose progress may have changed, and the detail a struct
 * device_news. */
struct subscription *device_manager_subscribe(struct device_manager *manager, broadcast_fn *fn,
					      void *data);

/* Borrowed until the loop turns. */
struct device_eviction {
	const char *rule; /* NULL if none evicts the workload */
	const char *device;
	int64_t due_ms; /* wall time */
};

/* Whether any DeviceTaintRule has the effect NoExecute. */
bool device_manager_may_evict(const struct device_manager *manager);
/* The earliest such rule on a device of the workload that it does not tolerate for ever. */
struct device_eviction device_manager_eviction(const struct device_manager *manager,
					       const char *uid);

/* Why a plugin cannot be removed, or NULL if no allocation needs it. The caller frees it. */
char *device_manager_plugin_use(struct device_manager *manager, const char *plugin);

/* A JSON object, which is kept and must not change. See struct placed_node. */
void device_manager_set_node_labels(struct device_manager *manager, json_t *labels);

/* The inventory, as `berth device list` prints it. */
json_t *device_manager_list_devices(struct device_manager *manager);

struct collection *device_manager_collection(struct device_manager *manager, enum device_kind kind);

/* Lets DRA drivers and device plugins register through plugins_registry. */
void device_manager_add_handlers(struct discovery *discovery);
