#include "libexec/expose/order.h"

#include "base/layout.h"

static const char *const action_names[] = {"add", "guard", "sweep", "expire", NULL};
static const char *const guard_fate_names[] = {"drop", "keep", "hand-over", NULL};

#define SCHEMA_TYPE struct exposure
const struct schema exposure_schema = SCHEMA({
	FIELD_STRING("volume", volume, .required = true),
	FIELD_STRING("directory", directory, .required = true),
	FIELD_STRING("source", source),
	FIELD_BOOL("block", block),
	FIELD_BOOL("readOnly", read_only),
	OWNERSHIP_FIELDS(ownership),
	FIELD_BOOL("hasView", has_view),
	FIELD_BOOL("forEngine", for_engine),
	FIELD_BOOL("forCopy", for_copy),
	FIELD_STRING("mountPath", mount_path),
	FIELD_BOOL("bindsOnce", binds_once),
	FIELD_BOOL("renew", renew),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct expose_order
const struct schema expose_order_schema = SCHEMA({
	FIELD_STRING("root", root, .required = true),
	FIELD_ENUM("action", action, action_names),
	FIELD_BOOL("withdraw", withdraw),
	FIELD_ENUM("guardFate", guard_fate, guard_fate_names),
	FIELD_LIST("volumes", volumes, &exposure_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

char *expose_directory(const char *root, const char *uid, const char *volume)
{
	return g_strdup_printf("%s/" EXPOSED_NAME "/%s.%s", root, uid, volume);
}
