/* berthd's wiring. Each daemon_start_* makes one feature's objects from those before it, and
 * hands lower layers the hooks that they need from higher ones. */
#pragma once

#include "daemon/options.h"
#include "loop/daemon_context.h"

struct daemon {
	const struct options *options;
	struct daemon_context *context;
	struct api *api;

	/* daemon_start_stores */
	bool store_went_back;    /* or was lost, since the last daemon */
	bool store_is_witnessed; /* it is known to be as the last daemon left it */
	struct tables *node_state;
	struct table *node_name;
	struct tables *catalog_tables;
	struct cluster *cluster;

	/* daemon_start_catalog */
	struct catalog *catalog;

	/* daemon_start_plugins */
	struct registry *registry;
	struct supervised *supervised;
	struct supervisor *supervisor; /* that of `supervised` */
	struct discovery *discovery;

	/* daemon_start_devices */
	struct objects *objects;
	struct device_manager *devices;

	/* daemon_start_kube */
	struct kube *kube;

	/* daemon_start_volumes */
	struct controllers *controllers;
	struct volume_service *service;
	struct mounter *mounter;

	/* daemon_start_local_pool */
	struct local_pool *local_pool;

	/* daemon_start_workloads */
	struct workloads *workloads;

	/* daemon_start_engine */
	struct known_engines *known;
	struct shares *shares;

	/* daemon_start_routes */
	struct scheduler *scheduler;

	GArray *parts;
	GError *failure;
};

/* Runs until a signal stops it. */
bool daemon_run(const struct options *options, GError **error);

/* Ends the running daemon, as a signal does, but with this error. */
void daemon_fail(struct daemon *daemon, const GError *error);

/* When the daemon ends, the API closes and every part is stopped, the newest first. Then the loop
 * settles, and they are freed in the same order. Either function may be NULL. */
void daemon_add_part(struct daemon *daemon, void *object, GDestroyNotify stop,
		     GDestroyNotify release);
#define daemon_own(daemon, object, stop, release)                                                  \
	daemon_add_part(daemon, object, (GDestroyNotify)(stop), (GDestroyNotify)(release))

/* In the order in which they run. No request is served, and the loop does not turn, until the last
 * has returned. */
bool daemon_start_notify(struct daemon *daemon, GError **error);
bool daemon_check_root(struct daemon *daemon, GError **error);
bool daemon_start_events(struct daemon *daemon, GError **error);
bool daemon_check_local_pool(struct daemon *daemon, GError **error);
bool daemon_start_stores(struct daemon *daemon, GError **error);
bool daemon_start_freshness(struct daemon *daemon, GError **error);
bool daemon_start_catalog(struct daemon *daemon, GError **error);
bool daemon_keep_node_name(struct daemon *daemon, GError **error);
bool daemon_start_plugins(struct daemon *daemon, GError **error);
bool daemon_start_nodes(struct daemon *daemon, GError **error);
bool daemon_start_devices(struct daemon *daemon, GError **error);
bool daemon_start_kube(struct daemon *daemon, GError **error);
bool daemon_start_volumes(struct daemon *daemon, GError **error);
bool daemon_start_local_pool(struct daemon *daemon, GError **error);
bool daemon_start_workloads(struct daemon *daemon, GError **error);
bool daemon_start_kubeview(struct daemon *daemon, GError **error);
bool daemon_start_engine(struct daemon *daemon, GError **error);
bool daemon_start_routes(struct daemon *daemon, GError **error);
bool daemon_start_monitoring(struct daemon *daemon, GError **error);

/* For daemon_start_stores. The daemon owns it. */
struct store *daemon_open_local_store(struct daemon *daemon, GError **error);

/* Settles context->node. For daemon_start_stores, as soon as there is a node state. */
bool daemon_recall_node_name(struct daemon *daemon, GError **error);

/* Instead of all those, for --move-catalog. */
bool daemon_move_catalog(struct daemon *daemon, GError **error);

/* For how long a node must be lost before it is fenced unasked; 0 means never. `data` is the
 * daemon. */
int64_t daemon_fence_delay_ms(const char *node, void *data);

/* Why a plugin cannot be removed, or NULL if nothing needs it. The caller frees it. `data` is the
 * daemon. */
char *daemon_plugin_use(const char *plugin, void *data);
