#include "view/config_map.h"

#include <string.h>

#include "base/json.h"
#include "base/strmap.h"
#include "catalog/config_map.h"

json_t *view_config_map(const struct catalog *catalog, const char *key)
{
	const struct config_map *config_map = table_get(catalog->config_maps, key);
	const char *slash = strchr(key, '/');
	return json_pack(
		"{s:s,s:s#,s:o,s:o*}", "name", slash + 1, "namespace", key, (int)(slash - key),
		"data", json_from_strmap(config_map->data), "binaryData",
		strmap_size(config_map->binary_data) ? json_from_strmap(config_map->binary_data)
						     : NULL);
}
