#include "daemon/daemon.h"

#include <sys/resource.h>

#include "api/api.h"
#include "daemon/root.h"
#include "os/file.h"
#include "os/log.h"

struct part {
	void *object;
	GDestroyNotify stop;
	GDestroyNotify release;
};

static bool (*const features[])(struct daemon *daemon, GError **error) = {
	daemon_start_notify,     daemon_start_events,    daemon_check_local_pool,
	daemon_start_stores,     daemon_start_freshness, daemon_start_catalog,
	daemon_keep_node_name,   daemon_start_plugins,   daemon_start_nodes,
	daemon_start_devices,    daemon_start_kube,      daemon_start_volumes,
	daemon_start_local_pool, daemon_start_workloads, daemon_start_kubeview,
	daemon_start_engine,     daemon_start_routes,    daemon_start_monitoring,
};

void daemon_add_part(struct daemon *daemon, void *object, GDestroyNotify stop,
		     GDestroyNotify release)
{
	g_array_prepend_vals(daemon->parts, &(struct part){object, stop, release}, 1);
}

void daemon_fail(struct daemon *daemon, const GError *error)
{
	if (!daemon->failure)
		daemon->failure = g_error_copy(error);
	loop_stop(daemon->context->loop);
}

/* Each holder and each waiting client takes a descriptor. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static bool start(struct daemon *daemon, GError **error)
{
	/* First, since the mounts of a root that is refused may be a running kubelet's. */
	if (!daemon_check_root(daemon, error) || !root_make_shared(daemon->context->root, error))
		return false;
	daemon->api = api_new(daemon->context, daemon->options->group, error);
	if (!daemon->api)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
		if (!features[i](daemon, error))
			return false;
	return true;
}

static bool serve(struct daemon *daemon, GError **error)
{
	if (!start(daemon, error))
		return false;

	struct daemon_context *context = daemon->context;
	log_info("serving", "version", BERTH_VERSION, "node", context->node, "root", context->root);
	loop_run(context->loop);
	log_info("stopping; mounts, holders and plugins stay as they are");
	if (daemon->failure)
		g_propagate_error(error, g_error_copy(daemon->failure));
	return !daemon->failure;
}

static void finish(struct daemon *daemon)
{
	struct part *parts = (struct part *)daemon->parts->data;
	if (daemon->api)
		api_stop(daemon->api);
	for (guint i = 0; i < daemon->parts->len; i++)
		if (parts[i].stop)
			parts[i].stop(parts[i].object);
	loop_settle(daemon->context->loop);
	for (guint i = 0; i < daemon->parts->len; i++)
		if (parts[i].release)
			parts[i].release(parts[i].object);
	loop_settle(daemon->context->loop);
	api_free(daemon->api);
}

bool daemon_run(const struct options *options, GError **error)
{
	g_autofree char *root = root_resolve(options->root, error);
	g_autofd int lock_fd = root ? root_lock(root, error) : -1;
	if (lock_fd < 0)
		return false;

	raise_descriptor_limit();
	struct loop *loop = loop_new();
	loop_stop_on_signals(loop);
	struct daemon daemon = {
		.options = options,
		.context = daemon_context_new(loop, options->node, root),
		.parts = g_array_new(false, false, sizeof(struct part)),
	};
	bool succeeded =
		options->move_catalog ? daemon_move_catalog(&daemon, error) : serve(&daemon, error);
	finish(&daemon);
	g_array_unref(daemon.parts);
	g_clear_error(&daemon.failure);
	daemon_context_free(daemon.context);
	loop_free(loop);
	return succeeded;
}
