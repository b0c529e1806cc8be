#include "cli/schedule/restore_plan.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"

#define LEAST_ID_LENGTH 4

static bool is_of_whole_cut(const json_t *backups, const json_t *backup)
{
	json_int_t count = 0;
	for (size_t i = 0; i < json_array_size(backups); i++)
		count += text_equal(json_get_string(json_array_get(backups, i), "cut"),
				    json_get_string(backup, "cut"));
	return count >= json_integer_value(json_object_get(backup, "cutSize"));
}

/* A run that was interrupted may have stored a database's data and not its log. */
static const json_t *find_newest(const json_t *backups, const char *volume,
				 const json_t **passed_over)
{
	const json_t *newest = NULL;
	for (size_t i = json_array_size(backups); i-- > 0;) {
		const json_t *backup = json_array_get(backups, i);
		if (!text_equal(json_get_string(backup, "volume"), volume))
			continue;
		if (is_of_whole_cut(backups, backup)) {
			*passed_over = newest;
			return backup;
		}
		newest = newest ?: backup;
	}
	return newest;
}

static const json_t *find_asked(const json_t *backups, const char *namespace, const char *asked,
				const json_t **passed_over, GError **error)
{
	g_autofree char *key = strchr(asked, '/') ? g_strdup(asked) : name_join(namespace, asked);
	const json_t *found = find_newest(backups, key, passed_over);
	if (found)
		return found;
	for (size_t i = 0; strlen(asked) >= LEAST_ID_LENGTH && i < json_array_size(backups); i++) {
		const json_t *backup = json_array_get(backups, i);
		if (!g_str_has_prefix(json_get_string(backup, "id") ?: "", asked))
			continue;
		if (found)
			return error_set(error, ERROR_INVALID,
					 "several backups have an ID that starts with %s", asked);
		found = backup;
	}
	return found
		       ?: error_set(error, ERROR_NOT_FOUND,
				    "the repository has no backup with the ID, or of the volume, "
				    "\"%s\"; see `berth restic list`",
				    asked);
}

const json_t *restore_choose(const json_t *backups, const char *namespace, const char *name,
			     const char *asked, const json_t **passed_over, GError **error)
{
	size_t count = json_array_size(backups);
	if (count == 0)
		return error_set(error, ERROR_NOT_FOUND,
				 "the repository has none of berth's backups");
	if (asked)
		return find_asked(backups, namespace, asked, passed_over, error);

	g_autofree char *key = name_join(namespace, name);
	const char *first = json_get_string(json_array_get(backups, 0), "volume");
	bool has_one_volume =
		text_equal(first, json_get_string(json_array_get(backups, count - 1), "volume"));
	return find_newest(backups, has_one_volume ? first : key, passed_over)
		       ?: error_set(error, ERROR_NOT_FOUND,
				    "the repository has no backup of volume %s; see `berth restic "
				    "list`, and choose one with --backup",
				    key);
}

json_t *restore_settings(const json_t *backup, const json_t *given, bool has_class, GError **error)
{
	static const char *const of_the_storage[] = {
		"plugin",       "class",  "parameters",    "mutableParameters",
		"mountOptions", "fsType", "reclaimPolicy", NULL};
	json_auto_t *settings =
		json_deep_copy(json_object_get(backup, "settings")) ?: json_object();
	if (json_is_true(json_object_get(given, "block")) &&
	    !json_is_true(json_object_get(settings, "block")))
		return error_set(error, ERROR_INVALID,
				 "the backup holds files, and a block volume needs an image");

	const char *plugin = json_get_string(given, "plugin");
	if (json_object_get(given, "class") ||
	    (plugin && !text_equal(plugin, json_get_string(settings, "plugin"))))
		STRV_FOR_EACH(name, of_the_storage)
			json_object_del(settings, name);
	if (!has_class || plugin)
		json_object_del(settings, "class");
	/* The class knows what the plugin is called here. */
	if (json_object_get(settings, "class"))
		json_object_del(settings, "plugin");
	json_object_update_recursive(settings, (json_t *)given);
	return g_steal_pointer(&settings);
}
