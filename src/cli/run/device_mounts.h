/* The mounts of a CDI spec, for `berth run`. */
#pragma once

#include "cdi/spec.h"
#include "cli/run/stand_ins.h"

/* Takes the sources as the host has them, before anything is covered. The result borrows from the
 * edits; free it with g_ptr_array_unref. */
GPtrArray *device_mounts_find(const struct cdi_edits *edits, GError **error);
bool device_mounts_apply(const GPtrArray *mounts, struct stand_ins *stand_ins, GError **error);

/* Does the work of a hook that updates the linker's cache, if the edits have one, for the libraries
 * that the mounts have added. It extends LD_LIBRARY_PATH. */
bool device_mounts_link_libraries(const GPtrArray *mounts, const struct cdi_edits *edits,
				  GError **error);
