/* Server-side apply. A manager gives all the fields that it cares for, and those that it gave last
 * time but no longer does are removed. Who gave which is kept in metadata.managedFields.
 *
 * Only those who apply are recorded. Any other write takes a field from its manager by changing it,
 * but does not then own it, so only two that apply can conflict. No I/O. */
#pragma once

#include "object/json.h"

#define APPLY_MAX_MANAGERS 32

struct apply_options {
	const char *manager;
	bool force;           /* takes fields from other managers, instead of ERROR_CONFLICT */
	bool is_status;       /* one name is two managers: of the status, and of the rest */
	const json_t *schema; /* says which lists are merged item by item; or NULL */
};

/* A new object, which may share values with the arguments. `live` is NULL if there is none yet. */
json_t *apply_merge(const json_t *live, const json_t *wanted, const struct apply_options *options,
		    GError **error);

/* For any other write: gives `object` the managers of `old`, without the fields that differ. */
void apply_carry_managers(json_t *object, const json_t *old, const json_t *schema);
