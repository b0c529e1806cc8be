/* What berth has to know of GPUs, beyond what their specs say. No I/O but for following links. */
#pragma once

#include "cdi/spec.h"

/* A vendor's container runtime, which gives a container the GPUs that a variable lists. The same
 * GPUs have CDI names, in a spec that the vendor's tool writes. */
struct gpu_runtime {
	const char *variable;
	const char *kind;
	const char *mounts_directory; /* if that is the variable's value, mounts in it list them */
	const char *generator;        /* the command that writes the spec */
};

/* The CDI names of the GPUs that the edits ask such a runtime for; NULL if there are none. Mounts
 * that served only as the list are taken out of the edits. */
char **gpu_take_runtime_request(struct cdi_edits *edits);
/* The runtime whose spec has such names, or NULL. */
const struct gpu_runtime *gpu_runtime_of_name(const char *name);

/* Whether the edits give a GPU's own node. */
bool gpu_is_among(const struct cdi_edits *edits);
/* The host's path of such a node that both edits give, or NULL. */
char *gpu_find_common_node(const struct cdi_edits *a, const struct cdi_edits *b);
