#include "supervisor/pod/gpus.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"
#include "cdi/gpu.h"
#include "cdi/index.h"

char **container_gpu_names(const struct pod_variables *variables)
{
	struct cdi_edits asked = {0};
	g_autofree const char **keys = strmap_keys(variables->plain);
	STRV_FOR_EACH(key, keys)
		if (g_str_has_suffix(key, "_VISIBLE_DEVICES") && !strchr(key, '='))
			asked.env = g_environ_setenv(asked.env, key,
						     strmap_get(variables->plain, key), true);
	g_auto(GStrv) names = gpu_take_runtime_request(&asked);
	g_strfreev(asked.env);
	if (!names)
		return NULL;

	struct cdi_index *index =
		cdi_index_load((const char *[]){CDI_STATIC_DIRECTORY, CDI_DYNAMIC_DIRECTORY, NULL});
	struct cdi_edits *edits = cdi_index_resolve(index, names, NULL);
	bool resolved = edits;
	cdi_edits_free(edits);
	cdi_index_free(index);
	return resolved ? g_steal_pointer(&names) : NULL;
}
