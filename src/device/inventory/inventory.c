#include "device/inventory/inventory.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"
#include "device/inventory/capacity.h"
#include "device/inventory/twins.h"

struct inventory {
	char *node;
	GHashTable *drivers;
	GHashTable *taint_rules; /* by name */
	uint64_t round;
	bool holds_shares; /* in this round */
	struct broadcast *changes;
	struct twins *twins;
	json_t *labels; /* the node's, or NULL */
};

struct driver {
	bool up;
	GHashTable *shelves; /* by the name of the pool */
	GHashTable *health;  /* by device_key; or NULL */
	GHashTable *taken;   /* of struct use, by device_key */
};

/* What allocations have of one device. */
struct use {
	int wholes;
	int shares;
	GHashTable *consumed; /* of quantity_t, by the full name of the capacity; or NULL */
};

/* The slices of one pool. They are read when the pool is first needed after a change. */
struct shelf {
	GHashTable *slices;
	struct pool *pool;
};

static GHashTable *table_of(GDestroyNotify value_free)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, value_free);
}

static char *device_key(const char *pool, const char *device)
{
	return g_strconcat(pool, "\n", device, NULL);
}

static void shelf_free(void *data)
{
	struct shelf *shelf = data;
	pool_free(shelf->pool);
	g_hash_table_unref(shelf->slices);
	g_free(shelf);
}

static void use_free(void *data)
{
	struct use *use = data;
	g_clear_pointer(&use->consumed, g_hash_table_unref);
	g_free(use);
}

static void taint_rule_free(void *rule)
{
	schema_free(&taint_rule_schema, rule);
}

static void driver_free(void *data)
{
	struct driver *driver = data;
	g_hash_table_unref(driver->shelves);
	g_hash_table_unref(driver->taken);
	if (driver->health)
		g_hash_table_unref(driver->health);
	g_free(driver);
}

static struct driver *driver_named(struct inventory *inventory, const char *name)
{
	struct driver *driver = g_hash_table_lookup(inventory->drivers, name);
	if (!driver) {
		driver = g_new(struct driver, 1);
		*driver = (struct driver){.shelves = table_of(shelf_free),
					  .taken = table_of(use_free)};
		g_hash_table_insert(inventory->drivers, g_strdup(name), driver);
	}
	return driver;
}

struct inventory *inventory_new(const char *node)
{
	struct inventory *inventory = g_new(struct inventory, 1);
	*inventory =
		(struct inventory){g_strdup(node), table_of(driver_free), table_of(taint_rule_free),
				   .round = 1, .changes = broadcast_new()};
	inventory->twins = twins_new(inventory);
	return inventory;
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory)
		return;
	twins_free(inventory->twins);
	broadcast_free(inventory->changes);
	g_hash_table_unref(inventory->drivers);
	g_hash_table_unref(inventory->taint_rules);
	json_decref(inventory->labels);
	g_free(inventory->node);
	g_free(inventory);
}

struct subscription *inventory_subscribe(struct inventory *inventory, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(inventory->changes, fn, data);
}

static void slice_unref(void *slice)
{
	json_decref(slice);
}

void inventory_put_slice(struct inventory *inventory, const char *name, const json_t *slice)
{
	struct driver *driver = driver_named(inventory, slice_driver(slice));
	struct shelf *shelf = g_hash_table_lookup(driver->shelves, slice_pool(slice));
	if (!shelf) {
		shelf = g_new(struct shelf, 1);
		*shelf = (struct shelf){.slices = table_of(slice_unref)};
		g_hash_table_insert(driver->shelves, g_strdup(slice_pool(slice)), shelf);
	}
	if (json_equal(g_hash_table_lookup(shelf->slices, name), slice))
		return;
	g_hash_table_insert(shelf->slices, g_strdup(name), json_incref((json_t *)slice));
	g_clear_pointer(&shelf->pool, pool_free);
	broadcast_send(inventory->changes, slice_driver(slice), NULL);
}

void inventory_remove_slice(struct inventory *inventory, const char *name, const json_t *slice)
{
	struct driver *driver = driver_named(inventory, slice_driver(slice));
	struct shelf *shelf = g_hash_table_lookup(driver->shelves, slice_pool(slice));
	if (!shelf || !g_hash_table_remove(shelf->slices, name))
		return;
	g_clear_pointer(&shelf->pool, pool_free);
	if (g_hash_table_size(shelf->slices) == 0)
		g_hash_table_remove(driver->shelves, slice_pool(slice));
	broadcast_send(inventory->changes, slice_driver(slice), NULL);
}

static void forget_pools(struct inventory *inventory)
{
	HASH_FOR_EACH(struct driver, driver, inventory->drivers)
		HASH_FOR_EACH(struct shelf, shelf, driver->shelves)
			g_clear_pointer(&shelf->pool, pool_free);
}

void inventory_set_node_labels(struct inventory *inventory, json_t *labels)
{
	if (json_equal(inventory->labels, labels))
		return;
	json_decref(inventory->labels);
	inventory->labels = json_incref(labels);
	forget_pools(inventory);
	g_autofree const char **drivers = strmap_keys(inventory->drivers);
	STRV_FOR_EACH(driver, drivers)
		broadcast_send(inventory->changes, driver, NULL);
}

void inventory_set_taint_rule(struct inventory *inventory, const char *name,
			      const struct taint_rule *rule)
{
	if (rule)
		g_hash_table_insert(inventory->taint_rules, g_strdup(name),
				    schema_copy(&taint_rule_schema, rule));
	else
		g_hash_table_remove(inventory->taint_rules, name);
	forget_pools(inventory);
}

static bool is_bad(GHashTable *list, const char *key)
{
	const struct health_report *report = list ? g_hash_table_lookup(list, key) : NULL;
	return report && report->health == HEALTH_BAD;
}

/* Copies onto a device what is known under its name. */
static void refresh_device(const struct driver *driver, struct device *device)
{
	g_autofree char *key = device_key(device->pool->name, device->name);
	const struct use *use = g_hash_table_lookup(driver->taken, key);
	struct candidate *candidate = &device->candidate;
	bool drawing = use;
	ARRAY_FOR_EACH(struct draw, draw, candidate->draws)
		draw->counter->used += (drawing - candidate->drawing) * draw->amount;
	ARRAY_FOR_EACH(struct capacity, capacity, device->capacities) {
		const quantity_t *used =
			use && use->consumed
				? g_hash_table_lookup(use->consumed, capacity->full_name)
				: NULL;
		capacity->counter.used = used ? *used : 0;
	}
	candidate->drawing = drawing;
	/* A driver may change its mind on whether a device can be shared while it is in use. */
	device->taken = use && (use->wholes > 0 || !candidate->shareable);
	device->unhealthy = is_bad(driver->health, key);
}

static void refresh_pool(const struct driver *driver, struct pool *pool)
{
	ARRAY_FOR_EACH(struct device, device, pool->devices)
		refresh_device(driver, device);
}

static void count_consumed(struct use *use, const struct allocated_device *result, int change)
{
	g_autofree const char **names = strmap_keys(result->consumed);
	STRV_FOR_EACH(name, names) {
		quantity_t amount;
		if (!quantity_parse(strmap_get(result->consumed, name), &amount))
			continue;
		use->consumed = use->consumed ?: table_of(g_free);
		char *full_name = name_with_domain(result->driver, name);
		const quantity_t *before = g_hash_table_lookup(use->consumed, full_name);
		quantity_t sum = (before ? *before : 0) + change * amount;
		g_hash_table_insert(use->consumed, full_name, g_memdup2(&sum, sizeof(sum)));
	}
}

static void count_device(struct driver *driver, const char *pool,
			 const struct allocated_device *result, int change)
{
	const char *name = result->device;
	g_autofree char *key = device_key(pool, name);
	struct use *use = g_hash_table_lookup(driver->taken, key);
	if (!use) {
		use = g_new0(struct use, 1);
		g_hash_table_insert(driver->taken, g_strdup(key), use);
	}
	*(result->share_id ? &use->shares : &use->wholes) += change;
	g_assert(use->shares >= 0 && use->wholes >= 0);
	count_consumed(use, result, change);
	if (use->shares + use->wholes == 0)
		g_hash_table_remove(driver->taken, key);

	const struct shelf *shelf = g_hash_table_lookup(driver->shelves, pool);
	struct device *device =
		shelf && shelf->pool ? g_hash_table_lookup(shelf->pool->by_name, name) : NULL;
	if (device)
		refresh_device(driver, device);
}

static void count_taken(struct inventory *inventory, const struct allocation *allocation,
			int change)
{
	ARRAY_FOR_EACH(struct allocated_device, result, allocation ? allocation->results : NULL) {
		if (result->admin_access)
			continue;
		struct driver *driver = driver_named(inventory, result->driver);
		const char *renamed = allocation_renamed_pool(allocation, result, inventory->node);
		count_device(driver, result->pool, result, change);
		if (renamed)
			count_device(driver, renamed, result, change);
		twins_count(inventory->twins, result->driver, result->pool, result->device, change);
		if (renamed)
			twins_count(inventory->twins, result->driver, renamed, result->device,
				    change);
	}
}

bool inventory_twin_is_taken(const struct inventory *inventory, const struct device *device)
{
	return twins_is_taken(inventory->twins, device);
}

void inventory_take(struct inventory *inventory, const struct allocation *allocation)
{
	count_taken(inventory, allocation, 1);
}

void inventory_give_back(struct inventory *inventory, const struct allocation *allocation)
{
	count_taken(inventory, allocation, -1);
}

void inventory_set_driver_up(struct inventory *inventory, const char *driver, bool up)
{
	driver_named(inventory, driver)->up = up;
	broadcast_send(inventory->changes, driver, NULL);
}

bool inventory_driver_is_up(const struct inventory *inventory, const char *driver)
{
	const struct driver *found = g_hash_table_lookup(inventory->drivers, driver);
	return found && found->up;
}

bool inventory_has_driver(const struct inventory *inventory, const char *driver)
{
	const struct driver *found = g_hash_table_lookup(inventory->drivers, driver);
	return found && g_hash_table_size(found->shelves) > 0;
}

static void report_free(void *data)
{
	struct health_report *report = data;
	g_free(report->message);
	g_free(report);
}

static struct health_report *report_copy(const struct health_report *report)
{
	struct health_report *copy = g_memdup2(report, sizeof(*report));
	copy->message = g_strdup(report->message);
	return copy;
}

GHashTable *health_list_new(void)
{
	return table_of(report_free);
}

void health_list_add(GHashTable *list, const char *pool, const char *device,
		     const struct health_report *report)
{
	g_hash_table_insert(list, device_key(pool, device), report_copy(report));
}

/* Tells of the devices that are unhealthy in one list and not in the other. */
static void tell_changes(struct inventory *inventory, const char *driver, GHashTable *bad_in,
			 GHashTable *other, bool unhealthy)
{
	g_autofree const char **keys = strmap_keys(bad_in);
	STRV_FOR_EACH(key, keys) {
		if (!is_bad(bad_in, key) || is_bad(other, key))
			continue;
		const struct health_report *report = g_hash_table_lookup(bad_in, key);
		g_autofree char *device = g_strdelimit(g_strdup(key), "\n", '/');
		broadcast_send(inventory->changes, driver,
			       &(struct health_change){device, unhealthy,
						       unhealthy ? report->message : NULL});
	}
}

void inventory_set_health(struct inventory *inventory, const char *name, GHashTable *list)
{
	struct driver *driver = driver_named(inventory, name);
	g_autoptr(GHashTable) earlier = driver->health;
	driver->health = list;
	HASH_FOR_EACH(struct shelf, shelf, driver->shelves)
		if (shelf->pool)
			refresh_pool(driver, shelf->pool);
	tell_changes(inventory, name, list, earlier, true);
	tell_changes(inventory, name, earlier, list, false);
}

static bool has_lapsed(const struct health_report *report, int64_t now_ms)
{
	return report->health == HEALTH_BAD && now_ms >= report->expires_ms;
}

static GHashTable *without_lapsed(GHashTable *reports, int64_t now_ms)
{
	GHashTable *current = health_list_new();
	g_autofree const char **keys = strmap_keys(reports);
	STRV_FOR_EACH(key, keys) {
		const struct health_report *report = g_hash_table_lookup(reports, key);
		if (!has_lapsed(report, now_ms))
			g_hash_table_insert(current, g_strdup(key), report_copy(report));
	}
	return current;
}

int64_t inventory_expire_health(struct inventory *inventory, const char *name, int64_t now_ms)
{
	GHashTable *reports = driver_named(inventory, name)->health;
	int64_t next_ms = INT64_MAX;
	bool lapsed = false;
	HASH_FOR_EACH(const struct health_report, report, reports) {
		if (has_lapsed(report, now_ms))
			lapsed = true;
		else if (report->health == HEALTH_BAD)
			next_ms = MIN(next_ms, report->expires_ms);
	}
	if (lapsed)
		inventory_set_health(inventory, name, without_lapsed(reports, now_ms));
	return next_ms;
}

struct health_report inventory_health(const struct inventory *inventory,
				      const struct device *device, int64_t now_ms)
{
	const struct driver *driver = g_hash_table_lookup(inventory->drivers, device->pool->driver);
	g_autofree char *key = device_key(device->pool->name, device->name);
	const struct health_report *report =
		driver->health ? g_hash_table_lookup(driver->health, key) : NULL;
	if (report && now_ms < report->expires_ms && (driver->up || report->health == HEALTH_BAD))
		return *report;
	return (struct health_report){.health = driver->up && !driver->health ? HEALTH_GOOD
									      : HEALTH_UNKNOWN};
}

static struct pool *pool_of(const struct inventory *inventory, const struct driver *driver,
			    struct shelf *shelf)
{
	if (shelf->pool)
		return shelf->pool;

	json_auto_t *slices = json_array();
	g_autofree const char **names = strmap_keys(shelf->slices);
	STRV_FOR_EACH(name, names)
		json_array_append(slices, g_hash_table_lookup(shelf->slices, name));
	shelf->pool = pool_new(slices, &(struct placed_node){inventory->node, inventory->labels});
	refresh_pool(driver, shelf->pool);
	g_autofree const char **rules = strmap_keys(inventory->taint_rules);
	STRV_FOR_EACH(rule, rules)
		pool_add_taint(shelf->pool, g_hash_table_lookup(inventory->taint_rules, rule));
	return shelf->pool;
}

GPtrArray *inventory_pools(struct inventory *inventory, const char *only)
{
	GPtrArray *pools = g_ptr_array_new();
	g_autofree const char **drivers = strmap_keys(inventory->drivers);
	STRV_FOR_EACH(driver_name, drivers) {
		if (only && !g_str_equal(only, driver_name))
			continue;
		const struct driver *driver = g_hash_table_lookup(inventory->drivers, driver_name);
		g_autofree const char **names = strmap_keys(driver->shelves);
		STRV_FOR_EACH(name, names)
			g_ptr_array_add(pools, pool_of(inventory, driver,
						       g_hash_table_lookup(driver->shelves, name)));
	}
	return pools;
}

void inventory_hold_back(struct inventory *inventory, struct device *device, const GPtrArray *share)
{
	bool keeps_share = device->candidate.shareable && !device->taken;
	if (!keeps_share)
		device->held_in = inventory->round;
	ARRAY_FOR_EACH(struct draw, draw, share)
		draw->counter->held += draw->amount;
	inventory->holds_shares |= share != NULL;

	/* A further share of a device that is in use needs nothing of its counters. */
	if (keeps_share && device->candidate.drawing)
		return;
	ARRAY_FOR_EACH(struct draw, draw, device->candidate.draws)
		draw->counter->held_in = inventory->round;
}

bool inventory_is_held_back(const struct inventory *inventory, const struct device *device)
{
	ARRAY_FOR_EACH(struct draw, draw, device->candidate.draws)
		if (draw->counter->held_in == inventory->round)
			return true;
	return device->held_in == inventory->round;
}

void inventory_forget_holds(struct inventory *inventory)
{
	inventory->round++;
	g_autoptr(GPtrArray) pools =
		inventory->holds_shares ? inventory_pools(inventory, NULL) : NULL;
	ARRAY_FOR_EACH(struct pool, pool, pools)
		ARRAY_FOR_EACH(struct device, device, pool->devices)
			ARRAY_FOR_EACH(struct capacity, capacity, device->capacities)
				capacity->counter.held = 0;
	inventory->holds_shares = false;
}
