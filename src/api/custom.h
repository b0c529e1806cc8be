/* The routes of CustomResourceDefinitions and their objects. They work while the stand-in for the
 * Kubernetes API is off. */
#pragma once

#include "api/api.h"
#include "kube/kube.h"

struct custom_routes;

/* Free the result with g_free, once the API has stopped. */
struct custom_routes *custom_routes_add(struct api *api, struct kube *kube);
