/* What berth itself adds to a workload's volumes, after they are all published and before any is
 * unpublished: see expose/order.h. */
#pragma once

#include "workload/state.h"

/* Straight after admission_resolve: settles each volume's owners, sub-directory and fsGroup. */
void exposure_resolve(struct workloads *workloads, struct workload_record *record);

/* At a start, before the mounter's. What was added for a workload that has since been adopted goes
 * when that does. One of which the store knows nothing is released. */
bool exposure_find_unrecorded(struct workloads *workloads, GError **error);

/* Whether anything remains to be added, or may have been added and remains to be undone. */
bool exposure_is_due(const struct workload *workload);
bool exposure_must_be_withdrawn(const struct workload *workload);

/* The step that adds it all or, for a workload that is being released, undoes it. */
void exposure_take_step(struct workload *workload, struct work *work);

/* The workload is to go, so nothing more should be added. */
void exposure_interrupt(struct workload *workload);
