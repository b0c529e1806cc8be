/* The rules by which container engines accept a spec, beyond the shape that its schema gives. */
#pragma once

#include "cdi/spec.h"

/* The lowest cdiVersion that has all that the spec uses. */
const char *cdi_spec_lowest_version(const struct cdi_spec *spec);

/* Messages start with the path of the field. */
bool cdi_spec_check(const struct cdi_spec *spec, GError **error);
