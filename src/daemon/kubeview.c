/* What drivers see in the Kubernetes API stand-in, and which of them get to. */
#include "kubeview/kubeview.h"

#include "daemon/daemon.h"
#include "kubeview/credentials.h"

bool daemon_start_kubeview(struct daemon *daemon, GError **error)
{
	const struct kubeview_sources sources = {
		daemon->context,
		daemon->catalog,
		daemon->registry,
		daemon->workloads,
		daemon->devices,
		daemon->kube,
		kube_resources(daemon->kube),
		kube_stored_objects(daemon->kube),
	};
	daemon_own(daemon, kubeview_new(&sources), kubeview_stop, kubeview_free);
	daemon_own(daemon,
		   credentials_new(daemon->context, daemon->kube, daemon->registry,
				   daemon->supervised),
		   NULL, credentials_free);
	return true;
}
