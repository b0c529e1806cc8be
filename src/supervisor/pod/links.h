/* A driver has a directory of its own under kubelet's `plugins`, and may hand a path in it to a
 * program of the host: a FUSE server that it has systemd start, or a proxy that it installs. So
 * that path is made on the host too, as a link into the root.
 *
 * kubelet's directory as a whole is never a link. What tidies up after a kubelet would follow that,
 * and delete the data of volumes. */
#pragma once

#include "supervisor/state.h"

/* Before a container starts. Most drivers do without the links, so a failure is only a warning. */
void pod_links_make(const struct process *process, const struct pod_spec *pod);
/* Removes those that no other pod needs. */
void pod_links_remove(const struct process *process, const struct pod_spec *pod);
