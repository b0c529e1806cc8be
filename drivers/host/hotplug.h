/* Says when what the patterns match may have changed. It watches every directory on the way to a
 * match, since /dev/dri and /dev/serial/by-id come and go with their first and last device. */
#pragma once

#include "loop/loop.h"

/* Plugging in makes a node and several links; one look after this long sees them all. */
#define HOTPLUG_SETTLE_MS 50

struct hotplug;

/* The patterns are absolute, and borrowed. Watching has begun on return, and begins anew before
 * each call of `changed`, so a scan made then misses nothing. */
struct hotplug *hotplug_new(struct loop *loop, char *const *patterns, loop_fn *changed, void *data,
			    GError **error);
void hotplug_free(struct hotplug *hotplug);
