/* The patches that say how an object is to change. Each returns a new object that may share values
 * with its arguments, and leaves those as they are. No I/O. */
#pragma once

#include "object/json.h"

#define PATCH_MAX_OPERATIONS 10000
/* Of all that one JSON patch copies or moves. */
#define PATCH_MAX_COPIED_BYTES (1 << 20)

/* For a request that makes no sense (400), as against an object that is ERROR_INVALID (422). */
#define OBJECT_MALFORMED (object_malformed_quark())
GQuark object_malformed_quark(void);
#define error_malformed(error, ...)                                                                \
	(g_set_error(error, OBJECT_MALFORMED, 0, __VA_ARGS__), error_nothing())

typedef json_t *patch_fn(const json_t *object, const json_t *patch, GError **error);

/* RFC 7386. */
patch_fn patch_merge;
/* The same, with Kubernetes' directives. It merges finalizers, owner references and a status's
 * conditions and addresses item by item, and replaces any other list. */
patch_fn patch_strategic;
/* RFC 6902. */
patch_fn patch_json;
