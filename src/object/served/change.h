/* Carries out a client's write: plans it against the object as it is, hands that to the provider,
 * and plans it again if another write came first. */
#pragma once

#include "object/served/change_plan.h"
#include "object/served/resource.h"

/* For how long a write goes on losing to others. */
#define CHANGE_TIMEOUT_MS 60000

struct change_result {
	const GError *error; /* or NULL */
	bool name_is_taken;  /* that is why a creation is ERROR_CONFLICT */
	/* In the endpoint's version: as it now is, or as it last was. NULL on an error. */
	const json_t *object;
	bool created;
	bool changed;
	bool deleted;
	char *const *dropped; /* paths of fields that the schema lacks */
};

/* Runs exactly once, from a later turn of the loop. The result is borrowed until it returns. */
typedef void change_done_fn(const struct change_result *result, void *data);

/* Copies the change, and shares its body. The endpoint's resource must be served. */
void change_start(const struct endpoint *endpoint, const struct change *change,
		  change_done_fn *done, void *data);
