/* The older versions of resource.k8s.io, for drivers that are built for Kubernetes 1.32 and 1.33.
 * No I/O. */
#pragma once

#include "object/kind.h"

/* Those of a claim serve for a template too. */
extern const struct object_version class_versions[], resource_claim_versions[], slice_versions[],
	taint_rule_versions[];
