#include "catalog/schedule_record.h"

#define SCHEMA_TYPE struct schedule_spec
const struct schema schedule_spec_schema = SCHEMA({
	FIELD_STRV("volumes", volumes),
	FIELD_STRING("selector", selector),
	FIELD_DURATION("every", every_ms, .required = true),
	FIELD_STRING("at", at),
	FIELD_STRING("timeZone", time_zone),
	FIELD_INT("keep", keep, .required = true),
	FIELD_STRING("restic", restic),
	FIELD_STRING("before", before),
	FIELD_STRING("after", after),
	FIELD_BOOL("separately", separately),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct schedule
const struct schema schedule_schema = SCHEMA({
	FIELD_STRING("namespace", namespace, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_INT("createdMs", created_ms),
	FIELD_STRUCT("spec", spec, &schedule_spec_schema, .required = true),
	FIELD_INT("requests", requests),
	FIELD_INT("requestsEnded", requests_ended),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct schedule_state
const struct schema schedule_state_schema = SCHEMA({
	FIELD_STRING("scheduleUid", schedule_uid, .required = true),
	FIELD_STRING("volumeUid", volume_uid, .required = true),
	FIELD_STRING("node", node, .required = true),
	FIELD_STRING("run", run, .required = true),
	FIELD_BOOL("running", running),
	FIELD_INT("startedMs", started_ms),
	FIELD_INT("endedMs", ended_ms),
	FIELD_INT("request", request),
	FIELD_INT("failures", failures),
	FIELD_STRING("error", error),
	FIELD_STRING("output", output),
	FIELD_STRING("copy", copy),
	FIELD_BOOL("copyIsBackup", copy_is_backup),
	FIELD_INT("copyMs", copy_ms),
	FIELD_STRING("cut", cut),
	FIELD_END,
});
#undef SCHEMA_TYPE

void schedule_free(struct schedule *schedule)
{
	schema_free(&schedule_schema, schedule);
}

void schedule_state_free(struct schedule_state *state)
{
	schema_free(&schedule_state_schema, state);
}

char *schedule_state_key(const struct schedule *schedule, const char *volume)
{
	return g_strjoin("/", schedule->namespace, schedule->name, volume, NULL);
}
