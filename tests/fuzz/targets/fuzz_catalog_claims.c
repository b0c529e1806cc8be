/* The text stands between two claims of a stored volume. Reading the claims one by one, with an
 * earlier version at hand, must give what reading the whole does. */
#include "catalog/volume.h"
#include "fuzz.h"
#include "store/record.h"

#define START                                                                                      \
	"{\"version\":1,\"record\":{\"namespace\":\"n\",\"name\":\"v\",\"uid\":\"u\",\"spec\":{}," \
	"\"state\":\"ready\",\"claims\":["
#define CLAIM "{\"workload\":\"w\",\"uid\":\"u\",\"node\":\"n\",\"state\":\"taken\"}"
#define END "]}}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	static const struct table_spec spec = {"volumes", &volume_schema, .version = 1};
	g_autoptr(volume_record) earlier = record_decode(&spec, START CLAIM END, NULL);
	g_assert_nonnull(earlier);

	g_autofree char *middle = fuzz_text(data, size_bytes);
	g_autofree char *text = g_strconcat(START CLAIM, middle, CLAIM END, NULL);
	g_autoptr(volume_record) apart = record_decode_after(&spec, text, earlier, NULL);
	json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	g_autoptr(volume_record) whole =
		schema_decode(&volume_schema, json_object_get(json, "record"), NULL);
	g_assert_true(schema_equal(&volume_schema, apart, whole));
	if (!apart)
		return 0;

	g_autofree char *written = record_encode(&spec, apart, STORE_FORMAT, NULL);
	g_autoptr(volume_record) again = record_decode_after(&spec, written, apart, NULL);
	g_assert_true(schema_equal(&volume_schema, again, whole));
	return 0;
}
