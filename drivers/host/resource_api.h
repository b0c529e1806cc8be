/* The version of the Kubernetes resource API that the driver speaks. */
#pragma once

#define RESOURCE_API "resource.k8s.io/v1"
