#include "api/kube.h"

#include "api/api.h"

static void post_kubeconfig(struct http_request *request, void *kube)
{
	g_autoptr(GError) error = NULL;
	const struct kube_identity *identity = kube_turn_on(kube, &error);
	if (identity)
		http_reply_json(request, 200, kube_identity_kubeconfig(identity));
	else
		api_reply_error(request, error);
}

void kube_routes_add(struct http_server *server, struct kube *kube)
{
	http_server_route(server, "POST", "/v1/kubeconfig", post_kubeconfig, kube);
}
