#include "libexec/backup/order.h"

static const char *const task_names[] = {"commands", "settle", "init",    "list",
					 "back-up",  "prune",  "restore", NULL};

#define SCHEMA_TYPE struct backup
const struct schema backup_schema = SCHEMA({
	FIELD_STRING("id", id),
	FIELD_STRING("takenAt", time),
	FIELD_STRING("node", node),
	FIELD_STRING("volume", volume),
	FIELD_STRING("volumeUid", volume_uid),
	FIELD_STRING("schedule", schedule),
	FIELD_STRING("scheduleUid", schedule_uid),
	FIELD_STRING("run", run),
	FIELD_STRING("cut", cut),
	FIELD_INT("cutSize", cut_size),
	FIELD_INT("serial", serial),
	FIELD_JSON("settings", settings),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct order
const struct schema order_schema = SCHEMA({
	FIELD_ENUM("task", task, task_names, .required = true),
	FIELD_STRING("root", root, .required = true),
	FIELD_MAP("environment", environment),
	FIELD_STRING("owedFile", owed_file),
	FIELD_STRING("before", before),
	FIELD_STRING("after", after),
	FIELD_STRUCT("backup", backup, &backup_schema),
	FIELD_STRING("path", path),
	FIELD_BOOL("block", block),
	FIELD_BOOL("mayInit", may_init),
	FIELD_STRV("volumes", volumes),
	FIELD_INT("keep", keep),
	FIELD_END,
});
#undef SCHEMA_TYPE

void backup_free(void *backup)
{
	schema_free(&backup_schema, backup);
}
