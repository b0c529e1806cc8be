/* What a client of the Kubernetes API may do. No I/O. */
#pragma once

#include "kube/guard.h"
#include "supervisor/pod/spec.h"

/* By Kubernetes' rules. `rights` are of struct pod_right. */
bool rights_allow(const GPtrArray *rights, const struct kube_access *access);

/* For whoever has `berth kubeconfig`: all but Secrets. */
bool rights_of_operator_allow(const struct kube_access *access);
/* For a driver that came with no RBAC objects: what any DRA driver needs. */
bool rights_by_default_allow(const struct kube_access *access);
