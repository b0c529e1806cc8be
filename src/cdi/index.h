/* The devices of all the specs in some directories, as they were when the index was loaded.
 * One thread at a time may use an index. */
#pragma once

#include <glib.h>

#include "cdi/spec.h"

/* Where container engines look, in this order. */
#define CDI_STATIC_DIRECTORY "/etc/cdi"
#define CDI_DYNAMIC_DIRECTORY "/var/run/cdi"

struct cdi_index;

/* Reads the *.json and *.yaml files directly inside each of the NULL-terminated directories, and
 * blocks meanwhile. A later directory overrides an earlier one; a device that one directory defines
 * twice is unusable. What cannot be read is passed over, and is named if a device is missed. */
struct cdi_index *cdi_index_load(const char *const *directories);
/* Loads it afresh, but parses only the files that have changed. */
void cdi_index_refresh(struct cdi_index *index);
void cdi_index_free(struct cdi_index *index);

/* All that the named devices need, for cdi_edits_free: each spec's own edits once, ahead of its
 * first device, and the devices in the order given. A later variable, device node or mount replaces
 * an earlier one of the same name or path. Mounts come parents first; group 0 is left out.
 *
 * If any name does not resolve, the error is an ERROR_NOT_FOUND that lists each such name. */
struct cdi_edits *cdi_index_resolve(const struct cdi_index *index, char *const *names,
				    GError **error);
/* Adds copies of `from`, by the same rules but without sorting the mounts. */
void cdi_edits_merge(struct cdi_edits *to, const struct cdi_edits *from);
