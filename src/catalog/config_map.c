#include "catalog/config_map.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"

#define SCHEMA_TYPE struct config_map
const struct schema config_map_schema = SCHEMA({
	FIELD_MAP("data", data),
	FIELD_MAP("binaryData", binary_data),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool check_keys(const char *field, GHashTable *map, size_t *size_bytes, GError **error)
{
	g_autofree const char **keys = strmap_keys(map);
	STRV_FOR_EACH(key, keys) {
		if (!*key || key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.")])
			return error_set(error, ERROR_INVALID,
					 "%s: \"%s\" is not a key; use letters, digits, \"-\", "
					 "\"_\" and \".\"",
					 field, key);
		*size_bytes += strlen(key) + strlen(strmap_get(map, key));
	}
	return true;
}

static bool check_binary_data(const struct config_map *config_map, GError **error)
{
	g_autofree const char **keys = strmap_keys(config_map->binary_data);
	STRV_FOR_EACH(key, keys) {
		if (strmap_get(config_map->data, key))
			return error_set(error, ERROR_INVALID,
					 "the key \"%s\" is in both data and binaryData", key);
		/* GLib's decoder passes over whatever is not base64. */
		const char *given = strmap_get(config_map->binary_data, key);
		size_t size_bytes;
		g_autofree guchar *bytes = g_base64_decode(given, &size_bytes);
		g_autofree char *again = g_base64_encode(bytes, size_bytes);
		if (!g_str_equal(given, again))
			return error_set(error, ERROR_INVALID,
					 "binaryData: the value of \"%s\" is not base64", key);
	}
	return true;
}

bool config_map_check(const struct config_map *config_map, GError **error)
{
	size_t size_bytes = 0;
	if (!check_keys("data", config_map->data, &size_bytes, error) ||
	    !check_keys("binaryData", config_map->binary_data, &size_bytes, error) ||
	    !check_binary_data(config_map, error))
		return false;
	return size_bytes <= CONFIG_MAP_MAX_BYTES ||
	       error_set(error, ERROR_TOO_LARGE,
			 "the config map is larger than the limit of %d bytes",
			 CONFIG_MAP_MAX_BYTES);
}

const struct config_map *config_map_find(const struct catalog *catalog, const char *key,
					 GError **error)
{
	const struct config_map *config_map = table_get(catalog->config_maps, key);
	if (config_map || !catalog_is_current(catalog, error))
		return config_map;
	return error_set(error, ERROR_NOT_FOUND,
			 "there is no config map %s; make it with `berth configmap create`", key);
}

struct config_map_request {
	struct catalog *catalog;
	char *key;
	struct config_map *config_map; /* NULL to delete it */
	secret_user_fn *find_user;
	void *data;
	bool sent;
};

static void request_free(void *data)
{
	struct config_map_request *request = data;
	schema_free(&config_map_schema, request->config_map);
	g_free(request->key);
	g_free(request);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct config_map_request *request = data;
	const struct config_map *stored = table_get(request->catalog->config_maps, request->key);
	if (request->config_map) {
		if (schema_equal(&config_map_schema, stored, request->config_map))
			return true;
	} else if (!stored) {
		return request->sent ||
		       error_set(error, ERROR_NOT_FOUND, "there is no config map %s", request->key);
	} else {
		g_autofree char *user = request->find_user(request->key, request->data);
		if (user)
			return error_set(error, ERROR_BUSY,
					 "config map %s is still needed by %s; to change it, "
					 "create it again",
					 request->key, user);
	}

	struct catalog_change *change = catalog_change_new(request->catalog);
	txn_update(change->txn, request->catalog->config_maps, request->key, request->config_map);
	request->sent = true;
	return catalog_commit(operation, change);
}

static const struct operation_type type = {.advance = advance, .free = request_free};

struct operation *config_map_put(struct catalog *catalog, const char *key,
				 const struct config_map *config_map, int64_t deadline_ms)
{
	struct config_map_request request = {catalog, g_strdup(key),
					     schema_copy(&config_map_schema, config_map)};
	return catalog_operation(catalog, "config map", key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}

struct operation *config_map_delete(struct catalog *catalog, const char *key,
				    secret_user_fn *find_user, void *data, int64_t deadline_ms)
{
	struct config_map_request request = {catalog, g_strdup(key), NULL, find_user, data};
	return catalog_operation(catalog, "config map", key, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}
