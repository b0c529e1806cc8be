/* The rules for cutting and deleting a snapshot. Pure, and only for the leader. As for a volume,
 *the runner first asks for a write and, only when none is due, for a call.
 *
 *	creating ----> ready ----> deleting ----> (gone)
 *	    '--------> failed --------^
 */
#pragma once

#include "catalog/snapshot.h"
#include "volume/plan.h"

/* `snapshot` is the caller's copy. `report` is that of this term's last call, or NULL. */
enum volume_write snapshot_plan_write(struct snapshot *snapshot, const struct call_report *report,
				      const struct custody *leader);

/* False if no call is due. */
bool snapshot_plan_call(const struct snapshot *snapshot, enum csi_method *method);
