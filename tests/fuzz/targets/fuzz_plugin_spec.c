/* However a process is described, its arguments and environment can be made, and no secret gets
 * into an argument. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "fuzz.h"
#include "plugin/process_spec.h"
#include "plugin/settings.h"
#include "supervisor/invocation.h"

/* No JSON can hold this, so it can come only from the secret. */
#define SECRET "\xff\xfe"

static void check_invocation(const struct process_spec *spec)
{
	struct launch_env launch_env = {
		"id",         "node",     "/root", "/cdi",
		KUBELET_ROOT, "/secrets", "/pid",  (char *[]){"PATH=/bin", NULL}};
	strmap_set(&launch_env.secret_env, "TOKEN", SECRET);
	struct invocation invocation = invocation_to_run(spec, &launch_env);
	STRV_FOR_EACH(argument, invocation.arguments)
		g_assert_null(strstr(argument, SECRET));
	invocation_clear(&invocation);
	strmap_free(launch_env.secret_env);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	json_auto_t *json = json_parse((const char *)data, size_bytes, NULL);
	if (!json)
		return 0;

	struct process_spec *spec = schema_decode(&process_spec_schema, json, NULL);
	if (spec && plugin_specs_prepare(&(GPtrArray){(void *[]){spec}, 1}, NULL))
		check_invocation(spec);
	schema_free(&process_spec_schema, spec);
	schema_free(&plugin_settings_schema, plugin_settings_merge(NULL, json, NULL));
	return 0;
}
