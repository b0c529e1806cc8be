/* Hands a ready workload's devices to the command of `berth run`. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* Applies the CDI edits of `workload`, the daemon's reply to the acquire, to this process's mount
 * namespace and to its environment, sets BERTH_CDI_DEVICES, and hides the siblings of the device
 * nodes. It needs the right to mount, so it comes before the change of user. The groups that the
 * command should gain are appended to `groups`, an array of gid_t. A workload without devices
 * changes nothing. */
bool run_devices_apply(const json_t *workload, GArray *groups, GError **error);
