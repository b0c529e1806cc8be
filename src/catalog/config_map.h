/* Settings for the pods of plugins, by name. Unlike a secret's, their values may be shown. */
#pragma once

#include "catalog/secret.h"

#define CONFIG_MAP_MAX_BYTES (256 * 1024)

struct config_map {
	GHashTable *data;
	GHashTable *binary_data; /* in base64 */
};

extern const struct schema config_map_schema;

bool config_map_check(const struct config_map *config_map, GError **error);

/* Borrowed. */
const struct config_map *config_map_find(const struct catalog *catalog, const char *key,
					 GError **error);

/* Creates it or replaces it. */
struct operation *config_map_put(struct catalog *catalog, const char *key,
				 const struct config_map *config_map, int64_t deadline_ms);
/* Refuses while whatever `find_user` finds needs it. */
struct operation *config_map_delete(struct catalog *catalog, const char *key,
				    secret_user_fn *find_user, void *data, int64_t deadline_ms);
