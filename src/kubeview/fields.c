/* What the objects of several kinds share. */
#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "kubeview/kind.h"

json_t *view_metadata(const char *namespace, const char *name, const char *uid, int64_t created_ms)
{
	g_autofree char *key = g_strconcat(namespace ?: "", "/", name, NULL);
	g_autofree char *hash = uid ? NULL : text_sha256(key);
	g_autoptr(GDateTime) created = g_date_time_new_from_unix_utc(created_ms / 1000);
	g_autofree char *time = created_ms ? g_date_time_format(created, "%FT%TZ") : NULL;
	return json_pack("{s:s*,s:s,s:o,s:s*}", "namespace", namespace, "name", name, "uid",
			 uid ? json_string(uid)
			     : json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", hash, hash + 8, hash + 12,
					    hash + 16, hash + 20),
			 "creationTimestamp", time);
}

json_t *view_metadata_of_key(const char *key)
{
	g_auto(GStrv) parts = g_strsplit(key, "/", 2);
	return view_metadata(parts[0], parts[1], NULL, 0);
}

json_t *view_quantity(int64_t size_bytes)
{
	static const char *const binary[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
	static const char *const decimal[] = {"", "k", "M", "G", "T", "P", "E"};
	int64_t base = size_bytes % 1024 == 0 ? 1024 : 1000;
	size_t power = 0;
	for (; size_bytes > 0 && size_bytes % base == 0; power++)
		size_bytes /= base;
	return json_sprintf("%" PRId64 "%s", size_bytes, (base == 1024 ? binary : decimal)[power]);
}

const char *view_driver_name(sources_t sources, const char *plugin)
{
	const struct plugin_record *record = registry_record(sources->registry, plugin);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL)
		if (instance->driver)
			return instance->driver;
	return plugin;
}
