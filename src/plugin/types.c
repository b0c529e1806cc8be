#include "plugin/types.h"

#include <string.h>

#include "base/error.h"
#include "base/name.h"

#define RESOURCE_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."

const char *const plugin_type_names[] = {"csi-controller", "csi-node", "dra", "device", NULL};
const char *const plugin_role_names[] = {"csi", "csi-controller", "csi-node",
					 "dra", "device",         NULL};

unsigned int plugin_role_types(enum plugin_role role)
{
	static const unsigned int types[] = {
		[PLUGIN_ROLE_CSI] = PLUGIN_CSI_TYPES,
		[PLUGIN_ROLE_CSI_CONTROLLER] = PLUGIN_BIT(PLUGIN_CSI_CONTROLLER),
		[PLUGIN_ROLE_CSI_NODE] = PLUGIN_BIT(PLUGIN_CSI_NODE),
		[PLUGIN_ROLE_DRA] = PLUGIN_BIT(PLUGIN_DRA),
		[PLUGIN_ROLE_DEVICE] = PLUGIN_BIT(PLUGIN_DEVICE),
	};
	return types[role];
}

static bool is_resource_name(const char *name)
{
	const char *slash = name + strspn(name, RESOURCE_NAME_CHARACTERS);
	if (*slash != '/' || !g_ascii_isalnum(name[0]) || !g_ascii_isalnum(slash[1]))
		return false;
	const char *end = slash + 1 + strspn(slash + 1, RESOURCE_NAME_CHARACTERS);
	return !*end && end - name <= PLUGIN_NAME_MAX_BYTES;
}

bool plugin_name_check(unsigned int types, const char *name, GError **error)
{
	if (name && (types & PLUGIN_BIT(PLUGIN_DEVICE)) && is_resource_name(name))
		return true;
	return name_check("plugin", name, error);
}
