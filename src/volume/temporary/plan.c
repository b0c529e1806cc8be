#include "volume/temporary/plan.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"

bool parameter_fixes_directory(const char *key, const char *value)
{
	return g_ascii_strcasecmp(key, "subDir") == 0 && *value &&
	       !strstr(value, ".metadata.name}");
}

/* Until its filler has looked, such a directory may be full of somebody's files. One that berth has
 * named, to keep a replacement apart, is not. */
static bool may_hold_retained_files(const struct volume *volume)
{
	if (!volume->filling || volume->spec.reclaim_policy != RECLAIM_RETAIN)
		return false;
	g_autofree const char **keys = strmap_keys(volume->spec.parameters);
	STRV_FOR_EACH(key, keys) {
		const char *value = strmap_get(volume->spec.parameters, key);
		if (parameter_fixes_directory(key, value) &&
		    !(volume->filling->replaces && g_str_has_suffix(value, volume->name)))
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
	if (may_hold_retained_files(volume))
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
