/* A pod that is accepted has a `podman run` for each process, with no secret in an argument. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "fuzz.h"
#include "plugin/process_spec.h"
#include "supervisor/pod/arguments.h"

/* No JSON can hold this, so it can come only from a secret. */
#define SECRET "\xff\xfe"

/* Each secret and config map has the key "key", and whichever the container asks for. */
static json_t *make_inputs(const struct process_spec *spec)
{
	json_t *inputs = json_object();
	g_autoptr(GPtrArray) uses = container_uses(spec->pod, spec->container);
	ARRAY_FOR_EACH(const struct pod_use, use, uses) {
		g_autofree char *id = pod_reference_id(use->from);
		if (!json_object_get(inputs, id))
			json_object_set_new(inputs, id, json_object());
		json_object_set_new(json_object_get(inputs, id), use->key ?: "key",
				    json_string_nocheck(use->from->secret ? SECRET : "$(key)"));
	}
	return inputs;
}

static void check_process(const struct process_spec *spec)
{
	const struct pod_place place = {"0badcafe", "node", "127.0.0.1", 2, INT64_C(1) << 34};
	struct pod_variables variables = {0};
	if (spec->container) {
		json_auto_t *inputs = make_inputs(spec);
		variables = pod_variables_of(spec->pod, spec->container, &place, inputs);
	}
	const struct launch_env around = {.id = "id",
					  .node = "node",
					  .root = "/root",
					  .cdi_directory = "/cdi",
					  .secrets_directory = "/secrets",
					  .inherited = (char *[]){"PATH=/bin", NULL}};
	const struct container_launch launch = {&around,      &variables, NULL,
						"/berth-pod", "/pid",     "/empty"};
	struct invocation invocation;
	g_autoptr(GError) error = NULL;
	bool made = container_invocation(spec, &launch, &invocation, &error);
	g_assert_true(made == !error);
	STRV_FOR_EACH(argument, invocation.arguments)
		g_assert_null(strstr(argument, SECRET));
	invocation_clear(&invocation);
	pod_variables_clear(&variables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	json_auto_t *json = json_parse((const char *)data, size_bytes, NULL);
	struct pod_spec *pod = json ? schema_decode(&pod_spec_schema, json, NULL) : NULL;
	if (!pod)
		return 0;

	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) specs = NULL;
	bool accepted = plugin_specs_from_pods(&(GPtrArray){(void *[]){pod}, 1}, &specs, &error);
	g_assert_true(accepted == !error);
	ARRAY_FOR_EACH(struct process_spec, spec, specs) {
		if (accepted)
			check_process(spec);
		schema_free(&process_spec_schema, spec);
	}
	schema_free(&pod_spec_schema, pod);
	return 0;
}
