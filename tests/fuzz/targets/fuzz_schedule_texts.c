/* Any JSON, as restic's list of snapshots and as a schedule. One that is accepted has a next time.
 */
#include "base/json.h"
#include "fuzz.h"
#include "libexec/backup/tags.h"
#include "schedule/plan.h"

#define NOW_MS INT64_C(1800000000000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	json_auto_t *json = json_parse((const char *)data, size_bytes, NULL);
	g_autoptr(GPtrArray) backups = backups_read(json);
	for (guint i = 0; i < backups->len; i++)
		g_strfreev(backup_to_tags(backups->pdata[i]));

	struct schedule_spec *spec = json ? schema_decode(&schedule_spec_schema, json, NULL) : NULL;
	if (spec && schedule_spec_check(spec, "default", NULL))
		g_assert_true(
			schedule_next_ms(&(struct schedule){.created_ms = NOW_MS, .spec = *spec},
					 NOW_MS) > NOW_MS);
	schema_free(&schedule_spec_schema, spec);
	return 0;
}
