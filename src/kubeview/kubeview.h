/* Shows berth's own records as the Kubernetes objects that drivers look for. Each object is made
 * when it is asked for, and no write through that API reaches a volume, a workload or a plugin. */
#pragma once

#include "catalog/catalog.h"
#include "device/manager.h"
#include "kube/kube.h"
#include "object/served/stored.h"
#include "plugin/registry/registry.h"
#include "workload/workloads.h"

struct kubeview;

/* All borrowed. */
struct kubeview_sources {
	struct daemon_context *context;
	struct catalog *catalog;
	struct registry *registry;
	struct workloads *workloads;
	struct device_manager *devices;
	struct kube *kube;
	struct resources *resources;
	struct stored_objects *stored;
};

struct kubeview *kubeview_new(const struct kubeview_sources *sources);
void kubeview_stop(struct kubeview *view);
void kubeview_free(struct kubeview *view);
