/* The routes of workloads, under /v1/namespaces/{namespace}/workloads. */
#pragma once

#include "api/await.h"
#include "workload/workloads.h"

struct workload_routes {
	struct workloads *workloads;
	struct mounter *mounter;
	struct device_manager *devices;
};

/* `routes` is borrowed. */
void api_add_workload_routes(struct api *api, struct workload_routes *routes);
