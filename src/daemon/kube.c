/* The Kubernetes API stand-in, and how supervised DRA drivers find it. */
#include "api/kube.h"

#include <inttypes.h>

#include "api/api.h"
#include "api/custom.h"
#include "base/strmap.h"
#include "daemon/daemon.h"
#include "plugin/supervised.h"

/* An image may have been built to run only in a pod, so it gets what a pod would. */
static void add_in_cluster_files(const struct kube *kube, const struct kube_identity *identity,
				 struct launch_extras *extras)
{
	g_autofree char *port = g_strdup_printf("%" PRId64, identity->port);
	strmap_set(&extras->env, "KUBERNETES_SERVICE_HOST", KUBE_HOST);
	strmap_set(&extras->env, "KUBERNETES_SERVICE_PORT", port);

	struct image_mount mount = {g_strdup(kube_credentials_directory(kube)),
				    g_strdup(KUBE_IN_CLUSTER_DIRECTORY), .read_only = true};
	schema_list_add(&extras->mounts, g_memdup2(&mount, sizeof(mount)));
}

static bool equip_driver(const struct process_spec *spec, struct launch_extras *extras, void *kube,
			 GError **error)
{
	const struct kube_identity *identity = kube_turn_on(kube, error);
	if (!identity)
		return false;

	g_autofree char *kubeconfig = g_build_filename(
		spec->image ? KUBE_IN_CLUSTER_DIRECTORY : kube_credentials_directory(kube),
		KUBE_CONFIG_FILE, NULL);
	strmap_set(&extras->env, "KUBECONFIG", kubeconfig);
	if (spec->image)
		add_in_cluster_files(kube, identity, extras);
	return true;
}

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
	supervised_add_launch_hook(daemon->supervised, PLUGIN_ROLE_DRA, equip_driver, kube);
	return true;
}
