/* The rules for specs that a schema cannot state. A message starts with the path of the field at
 * fault, from "spec" on. */
#pragma once

#include "device/objects.h"

bool class_spec_check(const struct class_spec *spec, GError **error);
bool resource_claim_spec_check(const struct resource_claim_spec *spec, GError **error);
bool template_spec_check(const struct template_spec *spec, GError **error);
bool taint_rule_spec_check(const struct taint_rule_spec *spec, GError **error);

/* Is there such a "request" or "request/alternative"? */
bool resource_claim_spec_has_request(const struct resource_claim_spec *spec, const char *name);

/* For the claims that are found at a start, one after another. The two strmaps lead from each
 * device seen so far to a claim that has some or all of it. */
bool resource_claim_check_stored(const char *key, const struct resource_claim *claim,
				 GHashTable **owners, GHashTable **sole_owners, GError **error);
