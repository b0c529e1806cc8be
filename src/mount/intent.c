#include "mount/intent.h"

#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/name.h"
#include "base/text.h"

#define INLINE_STEM_MAX_BYTES 64
#define INLINE_HASH_DIGITS 16

#define SCHEMA_TYPE struct inline_volume
static const struct schema inline_volume_schema = SCHEMA({
	FIELD_STRING("plugin", plugin, .required = true),
	FIELD_MAP("attributes", attributes),
	FIELD_STRING("fsType", fs_type),
	FIELD_STRING("secret", secret),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define REQUEST_FIELDS                                                                             \
	FIELD_STRING("name", name, .required = true), FIELD_BOOL("readOnly", read_only),           \
		FIELD_POINTER("inline", inline_volume, &inline_volume_schema),                     \
		FIELD_STRING("mountPath", mount_path), FIELD_STRING("subPath", sub_path),          \
		FIELD_STRING("fsGroup", fs_group),                                                 \
		FIELD_BOOL("repeatCalls", repeat_calls, .since = 2)

#define SCHEMA_TYPE struct mount_intent
const struct schema mount_request_schema = SCHEMA({
	REQUEST_FIELDS,
	FIELD_END,
});

const struct schema mount_intent_schema = SCHEMA({
	REQUEST_FIELDS,
	FIELD_BOOL("forCopy", for_copy, .since = 2),
	FIELD_STRING("inlineName", inline_name),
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
	return ownership_check(
		&(struct ownership){.sub_path = intent->sub_path, .fs_group = intent->fs_group},
		error);
}

void mount_intent_name_inline(struct mount_intent *intent, const char *node, const char *workload)
{
	if (!intent->inline_volume)
		return;

	g_autofree char *owner = g_strjoin("/", node, workload, intent->name, NULL);
	g_autofree char *hash = text_sha256(owner);
	intent->inline_name = intent->name;
	intent->name = g_strdup_printf("%.*s-inline-%.*s", INLINE_STEM_MAX_BYTES,
				       intent->inline_name, INLINE_HASH_DIGITS, hash);
}
