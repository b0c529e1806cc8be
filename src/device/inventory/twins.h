/* One piece of hardware that two drivers offer, as NVIDIA's device plugin and DRA driver do when
 * both run. It is known by a UUID or a PCI address: in a device plugin's ID, or in an attribute.
 * No I/O. */
#pragma once

#include "device/inventory/inventory.h"

struct twins;

struct twins *twins_new(struct inventory *inventory);
void twins_free(struct twins *twins);

/* Notes that a device, which need not be published, is taken (1) or given back (-1). */
void twins_count(struct twins *twins, const char *driver, const char *pool, const char *name,
		 int change);

/* Whether another driver's device for the same hardware is taken. */
bool twins_is_taken(struct twins *twins, const struct device *device);
