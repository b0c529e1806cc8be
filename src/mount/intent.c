#include "mount/intent.h"

#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/name.h"

#define REQUEST_FIELDS                                                                             \
	FIELD_STRING("name", name, .required = true), FIELD_BOOL("readOnly", read_only),           \
		FIELD_STRING("mountPath", mount_path), FIELD_STRING("fsGroup", fs_group)

#define SCHEMA_TYPE struct mount_intent
const struct schema mount_request_schema = SCHEMA({
	REQUEST_FIELDS,
	FIELD_END,
});

const struct schema mount_intent_schema = SCHEMA({
	REQUEST_FIELDS,
	FIELD_STRING("plugin", plugin),
	FIELD_STRING("handle", handle),
	FIELD_BOOL("block", block),
	FIELD_STRING("mountGroup", mount_group),
	FIELD_STRUCT("ownership", ownership, &ownership_schema),
	FIELD_ENUM("adoptedAs", adopted_as, csi_access_mode_names),
	FIELD_END,
});
#undef SCHEMA_TYPE

bool mount_intent_check(const struct mount_intent *intent, GError **error)
{
	if (!name_check("volume", intent->name, error))
		return false;
	if (intent->mount_path &&
	    (!g_path_is_absolute(intent->mount_path) || strlen(intent->mount_path) >= PATH_MAX))
		return error_set(
			error, ERROR_INVALID,
			"the path for volume %s must be absolute, and shorter than %d bytes",
			intent->name, PATH_MAX);
	return ownership_check(&(struct ownership){.fs_group = intent->fs_group}, error);
}
