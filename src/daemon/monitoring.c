/* What operators watch the daemon by: events, metrics, the status page, and the facts that
 * `berth doctor` checks. */
#include "alerts/hook.h"
#include "alerts/journal.h"
#include "alerts/watch.h"
#include "api/api.h"
#include "base/error.h"
#include "base/json.h"
#include "daemon/daemon.h"
#include "metrics/metrics.h"
#include "web/web.h"

/* The listener is open to all who can reach it, so it gives them little to hold. */
#define LISTENER_MAX_CONNECTIONS 32
#define LISTENER_MAX_BODY_BYTES 1024
#define LISTENER_TIMEOUT_MS 10000

static bool listen_for_scrapes(struct daemon *daemon, struct metrics *metrics, GError **error)
{
	int fd = http_listen_tcp(daemon->options->metrics_address, NULL, error);
	if (fd < 0)
		return error_prefix(error, "--metrics-listen");

	const struct http_server_options options = {
		.max_body_bytes = LISTENER_MAX_BODY_BYTES,
		.max_connections = LISTENER_MAX_CONNECTIONS,
		.timeout_ms = LISTENER_TIMEOUT_MS,
	};
	struct http_server *server = http_server_new(daemon->context->loop, fd, &options);
	metrics_add_route(metrics, server);
	daemon_own(daemon, server, http_server_free, NULL);
	return true;
}

static bool serve_status_page(struct daemon *daemon, const struct report_sources *reports,
			      GError **error)
{
	const struct options *options = daemon->options;
	struct web *web =
		web_new(&(struct page_sources){*reports, daemon->registry, daemon->devices,
					       daemon->scheduler},
			&(struct web_options){options->web_address, options->web_token_file,
					      options->web_hosts},
			error);
	if (web)
		daemon_own(daemon, web, web_stop, web_free);
	return web;
}

static void add_to_status(json_t *status, void *data)
{
	const struct daemon *daemon = data;
	g_autoptr(GError) absence = NULL;
	cluster_is_member(daemon->cluster, &absence);
	json_object_update_new(status,
			       json_pack("{s:o, s:o*, s:b, s:o*}", "cdiDir",
					 json_text(daemon->options->cdi_dir), "volumePluginSocket",
					 json_text(daemon->options->volume_plugin_socket),
					 "sharedCatalog", cluster_is_shared(daemon->cluster),
					 "cutOff", json_text(absence ? absence->message : NULL)));
	if (daemon->store_went_back)
		json_object_set_new(status, "storeRestored", json_true());
}

bool daemon_start_events(struct daemon *daemon, GError **error)
{
	daemon_own(daemon, journal_new(daemon->context), NULL, journal_free);
	if (!daemon->options->event_program)
		return true;

	struct hook *hook = hook_new(daemon->context, daemon->options->event_program, error);
	if (!hook)
		return error_prefix(error, "--on-event");
	daemon_own(daemon, hook, hook_stop, hook_free);
	return true;
}

bool daemon_start_monitoring(struct daemon *daemon, GError **error)
{
	const struct report_sources reports = {daemon->service, daemon->mounter, daemon->workloads,
					       daemon->shares};
	if (daemon->options->event_program)
		daemon_own(daemon, watch_new(&reports), watch_stop, watch_free);

	const struct gauge_sources sources = {
		daemon->node_state, daemon->catalog, daemon->registry, daemon->mounter,
		daemon->workloads,  daemon->devices, reports};
	struct metrics *metrics = metrics_new(&sources);
	daemon_own(daemon, metrics, metrics_stop, metrics_free);
	metrics_add_route(metrics, api_server(daemon->api));
	api_extend_status(daemon->api, add_to_status, daemon);
	return (!daemon->options->metrics_address || listen_for_scrapes(daemon, metrics, error)) &&
	       (!daemon->options->web_address || serve_status_page(daemon, &reports, error));
}
