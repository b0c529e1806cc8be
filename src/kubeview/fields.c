/* What the objects of several kinds share. */
#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "kubeview/kind.h"
#include "object/json.h"

char *view_uid(const char *text)
{
	g_autofree char *hash = text_sha256(text);
	return g_strdup_printf("%.8s-%.4s-%.4s-%.4s-%.12s", hash, hash + 8, hash + 12, hash + 16,
			       hash + 20);
}

json_t *view_metadata(const char *namespace, const char *name, const char *uid, int64_t created_ms)
{
	g_autofree char *key = g_strconcat(namespace ?: "", "/", name, NULL);
	g_autofree char *derived = uid ? NULL : view_uid(key);
	g_autofree char *time = created_ms ? object_format_time(created_ms) : NULL;
	return json_pack("{s:s*,s:s,s:s,s:s*}", "namespace", namespace, "name", name, "uid",
			 uid ?: derived, "creationTimestamp", time);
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
