/* Which node a published device is on. No I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct placed_node {
	const char *name;
	/* NULL until the catalog has been read. Meanwhile only kubernetes.io/hostname and
	 * kubernetes.io/os are known, and no test of another label holds. */
	const json_t *labels;
};

/* Reads nodeName, nodeSelector, allNodes and perDeviceNodeSelection. */
bool placement_includes(const json_t *slice_spec, const json_t *device,
			const struct placed_node *node);
