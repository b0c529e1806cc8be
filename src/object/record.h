/* An object's two forms: the JSON that clients see, and the record that is stored. Only this module
 * knows how the record of a typed kind differs from one that is kept as it was sent. No I/O. */
#pragma once

#include "object/kind.h"

const struct schema *object_record_schema(const struct object_kind *kind);

/* A new object, with apiVersion, kind and this resourceVersion. It shares values with the record,
 * so never change it. */
json_t *object_from_record(const struct object_kind *kind, const void *record, int64_t version,
			   const char *node);
const char *object_record_uid(const struct object_kind *kind, const void *record);
/* Whether a record that was found in the store under this name can be used. */
bool object_record_is_sound(const struct object_kind *kind, const void *record, const char *name);

/* The record that a client's object makes of `old`, which is NULL for a new one. A message starts
 * with the path of the field at fault. */
void *object_to_record(const struct object_kind *kind, const void *old, const char *namespace,
		       const char *name, const json_t *object, GError **error);
/* A copy of `old` with the status of a client's object. */
void *object_record_with_status(const struct object_kind *kind, const void *old,
				const json_t *object, GError **error);
bool object_record_check_unused(const struct object_kind *kind, const void *record, GError **error);

/* The record of an object that is kept as it was sent, and with no object that of a kind's marker
 * (object/private.h). */
struct sent_record {
	int64_t version; /* not read, but 0.1.0 requires it */
	json_t *object;
};

extern const struct schema sent_record_schema;
