/* The device nodes of a CDI spec, for `berth run`, and the hiding of their siblings. */
#pragma once

#include "cdi/spec.h"
#include "cli/run/identity.h"
#include "cli/run/stand_ins.h"

/* Looks at the host's nodes, before anything is covered. A node that the edits give as a mount is
 * among them. The result borrows from the edits; free it with g_ptr_array_unref. */
GPtrArray *device_nodes_find(const struct cdi_edits *edits, const struct identity *identity,
			     GError **error);

/* A sibling is a node of the same type whose name differs only in the number that ends it. */
bool device_nodes_hide_siblings(const GPtrArray *nodes, struct stand_ins *stand_ins,
				GError **error);

/* Makes those that are not already at their paths, with their owners and modes. */
bool device_nodes_place(const GPtrArray *nodes, struct stand_ins *stand_ins, GError **error);
