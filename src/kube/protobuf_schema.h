/* The schemas in a CustomResourceDefinition that came in protobuf. No I/O. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* Replaces each version's schema, which is still the base64 of its message, by its JSON. */
bool kube_protobuf_open_schemas(json_t *definition, GError **error);
