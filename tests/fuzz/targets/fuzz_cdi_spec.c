/* A spec that was accepted can be written, and reads back the same. */
#include "base/each.h"
#include "base/text.h"
#include "cdi/gpu.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GError) error = NULL;
	struct cdi_spec *spec = cdi_spec_parse("f", (const char *)data, size_bytes, &error);
	g_assert_true(!spec != !error);
	if (!spec)
		return 0;

	g_autofree char *text = cdi_spec_print(spec, &error);
	g_assert_no_error(error);
	struct cdi_spec *again = cdi_spec_parse("f", text, strlen(text), &error);
	g_assert_no_error(error);
	text_set(&again->version, spec->version);
	g_assert_true(schema_equal(&cdi_spec_schema, spec, again));
	ARRAY_FOR_EACH(struct cdi_device, device, spec->devices) {
		g_auto(GStrv) gpus = gpu_take_runtime_request(&device->edits);
		STRV_FOR_EACH(name, gpus)
			g_assert_nonnull(gpu_runtime_of_name(name));
	}
	cdi_spec_free(spec);
	cdi_spec_free(again);
	return 0;
}
