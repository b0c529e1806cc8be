/* A device plugin may name a link to a node, or a directory of nodes, since Kubernetes' runtimes
 * take those. In a CDI spec, engines take only the nodes themselves. */
#pragma once

#include "cdi/spec.h"

#define CDI_MAX_HOST_NODES 4096

/* Replaces each link and directory among the edits' device nodes by the nodes that it leads to. A
 * path that leads to none stays. It blocks. */
bool cdi_resolve_host_nodes(struct cdi_edits *edits, GError **error);
