/* What unquoted text means. The rules are those of YAML 1.1, by which kubectl reads manifests; the
 * numbers and booleans of JSON and HCL are a subset. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "document/value.h"

enum value_type scalar_type(const char *text);

bool scalar_parse_bool(const char *text, bool *truth);
/* Decimal, 0x, 0o, 0b, or octal with a leading zero; "_" may group digits. */
bool scalar_parse_int(const char *text, int64_t *number);
/* Only finite numbers, since JSON has no others. */
bool scalar_parse_float(const char *text, double *number);
