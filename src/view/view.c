#include "view/view.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/secrets/mount_option.h"
#include "os/clock.h"

json_t *view_time(int64_t wall_ms)
{
	g_autofree char *text = clock_format(wall_ms);
	return json_string(text);
}

json_t *view_topology(const GPtrArray *topology)
{
	json_t *json = json_array();
	ARRAY_FOR_EACH(GHashTable, segments, topology)
		json_array_append_new(json, json_from_strmap(segments));
	return json;
}

json_t *view_mount_options(char *const *options)
{
	g_auto(GStrv) shown = mount_options_for_display(options);
	return json_from_strv(shown);
}

char *view_without_log(const char *text)
{
	/* See with_output in supervisor/runner.c. */
	const char *log = strstr(text, "; its output: ");
	return log ? g_strndup(text, log - text) : g_strdup(text);
}

json_t *view_condition(const struct csi_condition *condition)
{
	return json_pack("{s:b,s:s}", "abnormal", condition->abnormal, "message",
			 condition->message);
}
