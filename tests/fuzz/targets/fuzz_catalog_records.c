/* The input as a stored value of each of the catalog's tables. It is written back the same. */
#include "base/json.h"
#include "catalog/config_map.h"
#include "fuzz.h"
#include "store/record.h"

static void check_record(const struct table_spec *spec, const char *text)
{
	g_autoptr(GError) error = NULL;
	void *record = record_decode(spec, text, &error);
	g_assert_true(!record != !error);
	if (!record)
		return;

	json_auto_t *json = schema_encode(spec->schema, record);
	void *again = schema_decode(spec->schema, json, &error);
	g_assert_no_error(error);
	g_assert_true(schema_equal(spec->schema, record, again));
	if (spec->schema == &config_map_schema)
		config_map_check(record, NULL);
	schema_free(spec->schema, again);
	schema_free(spec->schema, record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = fuzz_text(data, size_bytes);
	for (const struct table_spec *const *spec = catalog_table_specs; *spec; spec++)
		check_record(*spec, text);
	return 0;
}
