/* Every device that is published, with what is known of it: whether it is taken, whether it is
 * healthy and whether its driver can be reached. No I/O.
 *
 * What is taken is known by name and outlives the slices, so a device that vanishes and comes back
 * is still taken. Pools and devices are borrowed until the next change to the slices or the taint
 * rules. */
#pragma once

#include "device/inventory/pool.h"
#include "device/objects.h"
#include "loop/broadcast.h"

struct inventory;

enum device_health {
	HEALTH_UNKNOWN,
	HEALTH_GOOD,
	HEALTH_BAD,
};

struct health_report {
	enum device_health health;
	int64_t expires_ms; /* on clock_now_ms: health is unknown from then on */
	char *message;      /* or NULL */
};

struct inventory *inventory_new(const char *node);
void inventory_free(struct inventory *inventory);

struct health_change {
	const char *device; /* "pool/name" */
	bool unhealthy;
	const char *message; /* or NULL */
};

/* Hears, with the driver as the key, of whatever may change the outcome of an allocation, other
 * than inventory_take and inventory_give_back. The detail is a struct health_change, or NULL. */
struct subscription *inventory_subscribe(struct inventory *inventory, broadcast_fn *fn, void *data);

/* Files a checked slice under its pool, or removes it from there. */
void inventory_put_slice(struct inventory *inventory, const char *name, const json_t *slice);
void inventory_remove_slice(struct inventory *inventory, const char *name, const json_t *slice);

/* Keeps a reference. Like a change to the slices, it ends the life of borrowed pools. */
void inventory_set_node_labels(struct inventory *inventory, json_t *labels);

/* Borrows nothing. A NULL rule removes the one of that name. */
void inventory_set_taint_rule(struct inventory *inventory, const char *name,
			      const struct taint_rule *rule);

/* These count, so a device is free when it has been given back as often as it was taken. They take
 * NULL. */
void inventory_take(struct inventory *inventory, const struct allocation *allocation);
void inventory_give_back(struct inventory *inventory, const struct allocation *allocation);
/* Whether the same hardware is taken through another driver. */
bool inventory_twin_is_taken(const struct inventory *inventory, const struct device *device);

void inventory_set_driver_up(struct inventory *inventory, const char *driver, bool up);
bool inventory_driver_is_up(const struct inventory *inventory, const char *driver);
bool inventory_has_driver(const struct inventory *inventory, const char *driver);

/* A list of reports takes the place of the driver's earlier one. NULL says that the driver does not
 * report health. It takes the list, which is made with the first two functions. */
GHashTable *health_list_new(void);
void health_list_add(GHashTable *list, const char *pool, const char *device,
		     const struct health_report *report);
void inventory_set_health(struct inventory *inventory, const char *name, GHashTable *list);
/* Makes the devices whose unhealthy reports have expired available again. Returns when the next
 * such report expires, or INT64_MAX. */
int64_t inventory_expire_health(struct inventory *inventory, const char *name, int64_t now_ms);
/* The message is borrowed. A device is presumed healthy while a driver that reports nothing is up.
 */
struct health_report inventory_health(const struct inventory *inventory,
				      const struct device *device, int64_t now_ms);

/* Of struct pool, in order of driver and name. `only` is a driver, or NULL. Free only the array. */
GPtrArray *inventory_pools(struct inventory *inventory, const char *only);

/* Keeps a device, and those that share a counter with it, from later requests in the queue, until
 * the queue is gone through again from its head. Of a device that can be shared it keeps only
 * `share`, an array of struct draw. */
void inventory_hold_back(struct inventory *inventory, struct device *device,
			 const GPtrArray *share);
bool inventory_is_held_back(const struct inventory *inventory, const struct device *device);
void inventory_forget_holds(struct inventory *inventory);
