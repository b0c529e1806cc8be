/* Hands a ready workload's devices to the command of `berth run`. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "cli/run/identity.h"

/* Applies the CDI edits of `workload`, the daemon's reply to the acquire, to this process's mount
 * namespace and environment, sets BERTH_CDI_DEVICES, and hides the siblings of the device nodes.
 * The identity, which must not have been assumed yet, gains the groups that the edits name. A
 * workload without devices changes nothing. A device that needs edits which only a container
 * runtime can apply is an error, unless those may be skipped. */
bool run_devices_apply(const json_t *workload, bool may_skip_edits, struct identity *identity,
		       GError **error);
