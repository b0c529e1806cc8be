/* POST /v1/kubeconfig, which turns the Kubernetes API stand-in on and answers with its kubeconfig.
 */
#pragma once

#include "http/server.h"
#include "kube/kube.h"

void kube_routes_add(struct http_server *server, struct kube *kube);
