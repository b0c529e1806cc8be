/* Kubernetes' selectors of nodes, as CSI topologies. */
#pragma once

#include "manifest/rules.h"

#define TOPOLOGY_MAX_COMBINATIONS 1024
#define TOPOLOGY_MAX_KEYS 16

/* Both give a list of maps, one for each combination of the values that a term allows. */
convert_fn as_allowed_topologies; /* of a StorageClass */
convert_fn as_node_selector_terms;
