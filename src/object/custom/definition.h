/* One CustomResourceDefinition. No I/O. */
#pragma once

#include "object/json.h"

#define DEFINITION_MAX_VERSIONS 16

/* Whether a kind can be served by it. `old` is the one that it replaces, or NULL. A message starts
 * with the path of the field at fault. */
bool definition_check(const json_t *definition, const json_t *old, GError **error);
/* Gives a checked one its default names, its generation and its status. Values that it shares with
 * another object are replaced, not changed. */
void definition_complete(json_t *definition, const json_t *old);
/* The item of spec.versions in which objects are kept. */
const json_t *definition_stored_version(const json_t *definition);
