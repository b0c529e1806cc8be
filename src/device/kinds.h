/* The kinds of resource.k8s.io/v1. ResourceSlices are kept as drivers send them; the records of the
 * others are those of device/objects.h. */
#pragma once

#include "object/kind.h"

#define SLICES_MAX 4096
#define TAINT_RULES_MAX 1024

enum device_kind {
	KIND_DEVICE_CLASS,
	KIND_RESOURCE_CLAIM_TEMPLATE,
	KIND_RESOURCE_CLAIM,
	KIND_RESOURCE_SLICE,
	KIND_DEVICE_TAINT_RULE,
	DEVICE_KINDS,
};

extern const struct object_kind device_kinds[DEVICE_KINDS];
