#include "catalog/snapshot.h"

#include "base/error.h"
#include "base/name.h"

const char *const snapshot_state_names[] = {"creating", "ready", "failed", "deleting", NULL};

#define SCHEMA_TYPE struct snapshot_spec
const struct schema snapshot_spec_schema = SCHEMA({
	FIELD_STRING("volume", volume, .required = true),
	FIELD_STRING("class", class),
	FIELD_MAP("parameters", parameters),
	FIELD_POINTER("holder", holder, &holder_ref_schema, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct snapshot_mark
static const struct schema mark_schema = SCHEMA({
	FIELD_STRING("schedule", schedule, .required = true),
	FIELD_STRING("scheduleUid", schedule_uid, .required = true),
	FIELD_STRING("run", run, .required = true),
	FIELD_INT("serial", serial),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct group_member
const struct schema group_member_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("volumeHandle", volume_handle, .required = true),
	FIELD_STRING("handle", handle),
	FIELD_INT("sizeBytes", size_bytes),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct snapshot
const struct schema snapshot_schema = SCHEMA({
	FIELD_STRING("namespace", namespace, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_INT("createdMs", created_ms),
	FIELD_STRUCT("spec", spec, &snapshot_spec_schema, .required = true),
	FIELD_STRING("secret", secret),
	FIELD_BOOL("retain", retain),
	FIELD_STRUCT("source", source, &volume_schema, .required = true),
	FIELD_ENUM("state", state, snapshot_state_names, .required = true),
	FIELD_STRUCT("custody", leader_term, &leader_term_schema),
	FIELD_STRUCT("trouble", last_failure, &last_failure_schema),
	FIELD_STRING("handle", handle),
	FIELD_INT("sizeBytes", size_bytes),
	FIELD_INT("takenMs", taken_ms),
	FIELD_STRING("requester", requester, .since = 2, .advisory = true),
	FIELD_BOOL("unattended", unattended, .since = 2, .advisory = true),
	FIELD_STRV("given", given, .since = 2, .advisory = true),
	FIELD_STRING("csiName", csi_name, .since = 2),
	FIELD_POINTER("mark", mark, &mark_schema, .since = 2),
	FIELD_STRING("group", group, .since = 2),
	FIELD_LIST("members", members, &group_member_schema, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

void snapshot_free(struct snapshot *snapshot)
{
	schema_free(&snapshot_schema, snapshot);
}

bool snapshot_is_unwanted(const struct snapshot *snapshot)
{
	return snapshot->state == SNAPSHOT_DELETING ||
	       (snapshot->state == SNAPSHOT_FAILED &&
		(snapshot->handle || snapshot->leader_term.term != 0));
}

bool snapshot_spec_check(const struct snapshot_spec *spec, GError **error)
{
	json_auto_t *json = schema_encode(&snapshot_spec_schema, spec);
	if (json_dumpb(json, NULL, 0, JSON_COMPACT) > VOLUME_SPEC_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "the snapshot's settings take more than the limit of %d bytes",
				 VOLUME_SPEC_MAX_BYTES);
	return name_check("volume", spec->volume, error) &&
	       (!spec->class || name_check("class", spec->class, error));
}

bool snapshot_holds_secret(const void *record)
{
	const struct snapshot *snapshot = record;
	return volume_holds_secret(&snapshot->source);
}
