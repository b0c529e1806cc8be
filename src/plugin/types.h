/* What a plugin can be, and what it can be called. No I/O. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define LOCAL_PLUGIN_NAME "local"
/* Where stock images expect the root. */
#define KUBELET_ROOT "/var/lib/kubelet"
/* A device plugin is named after its resource: a DNS name, a slash and up to 63 bytes. */
#define PLUGIN_NAME_MAX_BYTES 317

enum plugin_type {
	PLUGIN_CSI_CONTROLLER,
	PLUGIN_CSI_NODE,
	PLUGIN_DRA,
	PLUGIN_DEVICE,
};

#define PLUGIN_TYPE_COUNT 4

/* A set of types is an unsigned int of these bits. */
#define PLUGIN_BIT(type) (1U << (type))
#define PLUGIN_CSI_TYPES (PLUGIN_BIT(PLUGIN_CSI_CONTROLLER) | PLUGIN_BIT(PLUGIN_CSI_NODE))
#define PLUGIN_ALL_TYPES (PLUGIN_BIT(PLUGIN_TYPE_COUNT) - 1)

/* What one process is there for: a type, or both halves of a CSI driver. */
enum plugin_role {
	PLUGIN_ROLE_CSI,
	PLUGIN_ROLE_CSI_CONTROLLER,
	PLUGIN_ROLE_CSI_NODE,
	PLUGIN_ROLE_DRA,
	PLUGIN_ROLE_DEVICE,
};

extern const char *const plugin_type_names[];
extern const char *const plugin_role_names[];

unsigned int plugin_role_types(enum plugin_role role);

/* Only a device plugin's name may hold a slash, so only that one is not safe as a path. */
bool plugin_name_check(unsigned int types, const char *name, GError **error);
