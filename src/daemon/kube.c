/* The Kubernetes API stand-in. */
#include "api/kube.h"

#include "api/api.h"
#include "api/custom.h"
#include "daemon/daemon.h"

bool daemon_start_kube(struct daemon *daemon, GError **error)
{
	struct kube *kube = kube_new(daemon->context, daemon->objects, daemon->catalog_tables,
				     daemon->options->etcd_urls != NULL, error);
	if (!kube)
		return false;
	daemon_own(daemon, kube, kube_stop, kube_free);
	api_extend_status(daemon->api, kube_add_status, kube);
	daemon_own(daemon, custom_routes_add(daemon->api, kube), NULL, g_free);
	kube_routes_add(api_server(daemon->api), kube);
	daemon->kube = kube;
	return true;
}
