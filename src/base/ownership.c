#include "base/ownership.h"

#include <limits.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define SCHEMA_TYPE struct ownership
const struct schema ownership_schema = SCHEMA({
	FIELD_STRING("owner", owner),
	FIELD_STRING("group", group),
	FIELD_STRING("mode", mode),
	FIELD_STRING("subPath", sub_path),
	FIELD_STRING("fsGroup", fs_group),
	FIELD_END,
});
#undef SCHEMA_TYPE

bool id_parse(const char *text, id_t *id)
{
	/* The highest number of all means "leave it as it is" to the kernel. */
	guint64 number;
	if (!g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &number, NULL))
		return false;
	if (id)
		*id = number;
	return true;
}

static bool check_id(const char *field, const char *text, GError **error)
{
	return !text || id_parse(text, NULL) ||
	       error_set(error, ERROR_INVALID, "%s: \"%s\" is not a numeric ID, such as \"999\"",
			 field, text);
}

static bool is_plain_relative_path(const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, "/", 0);
	STRV_FOR_EACH(name, names)
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    strlen(name) > NAME_MAX)
			return false;
	return *path && strlen(path) < PATH_MAX;
}

bool ownership_check(const struct ownership *ownership, GError **error)
{
	if (ownership->mode &&
	    !g_ascii_string_to_unsigned(ownership->mode, 8, 0, 07777, NULL, NULL))
		return error_set(error, ERROR_INVALID,
				 "mode: \"%s\" is not an octal mode, such as \"0750\"",
				 ownership->mode);
	if (ownership->sub_path && !is_plain_relative_path(ownership->sub_path))
		return error_set(error, ERROR_INVALID,
				 "subPath: \"%s\" is not a relative path without . or .., such as "
				 "\"data\"",
				 ownership->sub_path);
	return check_id("owner", ownership->owner, error) &&
	       check_id("group", ownership->group, error) &&
	       check_id("fsGroup", ownership->fs_group, error);
}

bool ownership_is_empty(const struct ownership *ownership)
{
	return text_is_empty(ownership->owner) && text_is_empty(ownership->group) &&
	       text_is_empty(ownership->mode) && text_is_empty(ownership->sub_path) &&
	       text_is_empty(ownership->fs_group);
}
