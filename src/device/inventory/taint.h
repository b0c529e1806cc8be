/* Taints, whether a driver publishes them or a DeviceTaintRule adds them, and tolerations. No I/O.
 */
#pragma once

#include "device/objects.h"

bool taint_rule_selects(const struct taint_rule *rule, const char *driver, const char *pool,
			const char *device);

/* For how long after it was added these struct tolerations let a workload stay on a device with a
 * NoExecute taint; INT64_MAX for ever. */
int64_t taint_tolerated_ms(const struct taint *taint, const GPtrArray *tolerations);

/* The key of one in an array of taints that keeps a request with these struct tolerations from the
 * device, or NULL. */
const char *taints_find_barrier(const json_t *taints, const GPtrArray *tolerations);
