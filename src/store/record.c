#include "store/record.h"

#include "base/error.h"
#include "base/json.h"

char *record_encode(const struct table_spec *spec, const void *record)
{
	json_auto_t *json = json_pack("{s:I, s:o}", "version", (json_int_t)MAX(spec->version, 1),
				      "record", schema_encode(spec->schema, record));
	return json_print(json);
}

void *record_decode(const struct table_spec *spec, const char *text, GError **error)
{
	/* Not json_parse: its limit on depth is for input, and a record wraps what was input. */
	json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	json_int_t version = json_integer_value(json_object_get(json, "version"));
	if (version > MAX(spec->version, 1))
		return error_set(error, ERROR_CORRUPT,
				 "is from a newer release of berth (it has version "
				 "%" JSON_INTEGER_FORMAT ", and this release reads up to %u)",
				 version, spec->version);

	const json_t *fields = json_object_get(json, "record");
	if (version < 1 || !json_is_object(fields))
		return error_set(error, ERROR_CORRUPT, "is damaged (it is not a versioned record)");

	g_autoptr(GError) cause = NULL;
	void *record = schema_decode(spec->schema, fields, &cause);
	if (!record)
		return error_set(error, ERROR_CORRUPT, "is damaged (%s)", cause->message);
	return record;
}
