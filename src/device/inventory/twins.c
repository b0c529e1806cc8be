#include "device/inventory/twins.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"

/* What `owners` has for hardware that is taken through several drivers. */
#define SEVERAL_DRIVERS ""

struct twins {
	struct inventory *inventory;
	struct subscription *subscription;
	GHashTable *taken;  /* by driver, a table of counts by "pool\nname"; none is empty */
	GHashTable *owners; /* a strmap from each identity that is taken to its driver */
	bool owners_are_current;
};

static const char *const identifying_attributes[] = {"uuid",    "parentUUID", "pciBusID",
						     "pciAddr", "pciAddress", NULL};

static void on_inventory_changed(const char *driver, const void *detail, void *data)
{
	((struct twins *)data)->owners_are_current = false;
}

struct twins *twins_new(struct inventory *inventory)
{
	struct twins *twins = g_new0(struct twins, 1);
	twins->inventory = inventory;
	twins->subscription = inventory_subscribe(inventory, on_inventory_changed, twins);
	twins->taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					     (GDestroyNotify)g_hash_table_unref);
	return twins;
}

void twins_free(struct twins *twins)
{
	subscription_free(twins->subscription);
	g_hash_table_unref(twins->taken);
	strmap_free(twins->owners);
	g_free(twins);
}

void twins_count(struct twins *twins, const char *driver, const char *pool, const char *name,
		 int change)
{
	GHashTable *counts = g_hash_table_lookup(twins->taken, driver);
	if (!counts) {
		counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		g_hash_table_insert(twins->taken, g_strdup(driver), counts);
	}
	g_autofree char *key = g_strconcat(pool, "\n", name, NULL);
	int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, key)) + change;
	if (count > 0)
		g_hash_table_insert(counts, g_strdup(key), GINT_TO_POINTER(count));
	else
		g_hash_table_remove(counts, key);
	if (g_hash_table_size(counts) == 0)
		g_hash_table_remove(twins->taken, driver);
	twins->owners_are_current = false;
}

/* A name such as "0" says nothing about another driver's "0". */
static void add_identity(char ***identities, const char *text)
{
	if (!text)
		return;
	/* A device plugin that shares a GPU lists it as "UUID::0", "UUID::1" and so on. */
	const char *replica = strstr(text, "::");
	g_autofree char *name = replica ? g_strndup(text, replica - text) : g_strdup(text);
	if (g_str_has_prefix(name, "GPU-") || g_str_has_prefix(name, "MIG-") ||
	    g_uuid_string_is_valid(name) || g_pattern_match_simple("????:??:??.?", name)) {
		g_autofree char *folded = g_ascii_strdown(name, -1);
		strv_append(identities, folded);
	}
}

/* `json` is NULL for a device that is not published. */
static char **identities_of(const char *driver, const char *name, const json_t *json)
{
	char **identities = NULL;
	if (driver_is_device_plugin(driver))
		add_identity(&identities, name);
	const char *key;
	json_t *value;
	json_object_foreach(json_object_get(json, "attributes"), key, value) {
		const char *slash = strchr(key, '/');
		if (strv_contains((char *const *)identifying_attributes, slash ? slash + 1 : key))
			add_identity(&identities, json_get_string(value, "string"));
	}
	return identities;
}

static void note_owner(struct twins *twins, const char *driver, const char *name,
		       const json_t *json)
{
	g_auto(GStrv) identities = identities_of(driver, name, json);
	STRV_FOR_EACH(identity, identities) {
		const char *known = strmap_get(twins->owners, identity);
		strmap_set(&twins->owners, identity,
			   known && !g_str_equal(known, driver) ? SEVERAL_DRIVERS : driver);
	}
}

static void find_owners(struct twins *twins)
{
	g_clear_pointer(&twins->owners, strmap_free);
	g_autofree const char **drivers = strmap_keys(twins->taken);
	STRV_FOR_EACH(driver, drivers) {
		g_autoptr(GHashTable) pools = g_hash_table_new(g_str_hash, g_str_equal);
		g_autoptr(GPtrArray) published = inventory_pools(twins->inventory, driver);
		ARRAY_FOR_EACH(struct pool, pool, published)
			g_hash_table_insert(pools, pool->name, pool);

		g_autofree const char **keys =
			strmap_keys(g_hash_table_lookup(twins->taken, driver));
		STRV_FOR_EACH(key, keys) {
			g_auto(GStrv) parts = g_strsplit(key, "\n", 2);
			const struct pool *pool = g_hash_table_lookup(pools, parts[0]);
			const struct device *device =
				pool ? g_hash_table_lookup(pool->by_name, parts[1]) : NULL;
			note_owner(twins, driver, parts[1], device ? device->json : NULL);
		}
	}
	twins->owners_are_current = true;
}

bool twins_is_taken(struct twins *twins, const struct device *device)
{
	const char *driver = device->pool->driver;
	if (g_hash_table_size(twins->taken) == (guint)g_hash_table_contains(twins->taken, driver))
		return false;

	g_auto(GStrv) identities = identities_of(driver, device->name, device->json);
	if (identities && !twins->owners_are_current)
		find_owners(twins);
	STRV_FOR_EACH(identity, identities) {
		const char *owner = strmap_get(twins->owners, identity);
		if (owner && !g_str_equal(owner, driver))
			return true;
	}
	return false;
}
