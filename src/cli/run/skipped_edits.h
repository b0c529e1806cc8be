/* The CDI edits that only a container runtime can apply: hooks, network interfaces and Intel RDT.
 */
#pragma once

#include "cdi/spec.h"

/* ERROR_UNSUPPORTED if a device of the workload needs one. `edits` are those of its alias. */
bool skipped_edits_check(const json_t *workload, const struct cdi_edits *edits, GError **error);
