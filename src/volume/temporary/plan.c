#include "volume/temporary/plan.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"

static bool names_directory(const char *key, const char *value)
{
	return g_ascii_strcasecmp(key, "subDir") == 0 && *value;
}

bool parameter_fixes_directory(const char *key, const char *value)
{
	return names_directory(key, value) && !strstr(value, ".metadata.name}");
}

/* A directory that every volume of a class gets may be in use even if it was empty. One that is
 * named after the volume may be that of an earlier one, which was retained or renamed. But a UID is
 * new, and so is the name that a replacement has while it is filled. */
static bool may_hold_others_files(const struct volume *volume, bool was_empty)
{
	if (!volume->filling)
		return false;
	bool has_new_name = volume->filling->replaces;
	g_autofree const char **keys = strmap_keys(volume->spec.parameters);
	STRV_FOR_EACH(key, keys) {
		const char *value = strmap_get(volume->spec.parameters, key);
		if (!names_directory(key, value) || strstr(value, "${pv.metadata.name}"))
			continue;
		bool is_own = parameter_fixes_directory(key, value)
				      ? has_new_name && g_str_has_suffix(value, volume->name)
				      : has_new_name || was_empty;
		if (!is_own)
			return true;
	}
	return false;
}

enum temporary_step temporary_volume_step(const struct volume *volume,
					  const struct temporary_facts *facts)
{
	if (volume->reserved_by && facts->reserver_ended)
		return TEMPORARY_STEP_UNRESERVE;
	if (!volume->holder)
		return volume->reserved_by ? TEMPORARY_WAIT_HOLDER : TEMPORARY_STEP_NONE;
	if (volume->state == VOLUME_DELETING)
		return TEMPORARY_STEP_NONE;
	if (!facts->holder_ended)
		return TEMPORARY_WAIT_HOLDER;
	if (volume->absent)
		return TEMPORARY_STEP_FORGET;
	if (schema_list_length(volume->claims) > 0)
		return TEMPORARY_WAIT_CLAIMS;
	if (volume->filling && !facts->known_unfinished)
		return TEMPORARY_WAIT_USER;
	if (may_hold_others_files(volume, facts->was_empty))
		return TEMPORARY_STEP_FORGET;
	return facts->has_dependent ? TEMPORARY_WAIT_DEPENDENT : TEMPORARY_STEP_DELETE;
}

enum temporary_step temporary_snapshot_step(const struct snapshot *snapshot,
					    const struct temporary_facts *facts)
{
	if (!snapshot->spec.holder || snapshot->state == SNAPSHOT_DELETING)
		return TEMPORARY_STEP_NONE;
	if (!facts->holder_ended)
		return TEMPORARY_WAIT_HOLDER;
	if (!snapshot->handle && snapshot->leader_term.term == 0)
		return TEMPORARY_STEP_FORGET;
	return facts->has_dependent ? TEMPORARY_WAIT_DEPENDENT : TEMPORARY_STEP_DELETE;
}
