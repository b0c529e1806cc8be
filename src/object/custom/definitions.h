/* Serves CustomResourceDefinitions, and the kind that each stored one defines. A definition of a
 * kind that berth serves itself is kept, and changes nothing. */
#pragma once

#include "object/served/stored.h"

#define DEFINITIONS "customresourcedefinitions.apiextensions.k8s.io"
/* Holds a definition that is being deleted until its objects are gone. */
#define DEFINITION_FINALIZER "customresourcecleanup.apiextensions.k8s.io"
#define DEFINITIONS_MAX 500

struct definitions;

struct definitions *definitions_new(struct resources *resources, struct stored_objects *stored);
void definitions_free(struct definitions *definitions);

/* Whether a definition, which need not be stored, is sound; and whether it would take this new
 * object with every field, unless that is NULL. */
bool definitions_try(struct stored_objects *stored, json_t *definition, const json_t *object,
		     GError **error);
