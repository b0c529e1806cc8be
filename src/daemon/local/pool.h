/* Brings the built-in driver's volumes and snapshots back into a catalog that has lost them, from
 * the labels in its pool (labels.h). That is done after --adopt, and when the store or etcd
 * has gone back in time.
 *
 * Whatever the pool holds and the catalog lacks gets its record again, under its own name or, if
 * another has that, under NAME-UID with eight characters of the UID. A record that is marked as
 * adopted gets its settings back. This goes on in the background, once the catalog is current, and
 * shows in `berth status` until it is done. The order outlives the daemon. */
#pragma once

#include "daemon/daemon.h"

/* Whether <root>/local holds a volume or a snapshot, or cannot be read. It needs no store, and
 * reads two directory entries at most. */
bool local_pool_holds_data(const char *root);
