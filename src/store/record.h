/* A record as it is stored: {"version": N, "record": {...}}. */
#pragma once

#include "store/table.h"

/* The caller frees the text. */
char *record_encode(const struct table_spec *spec, const void *record);

/* Every failure is ERROR_CORRUPT. The message completes "the record ...". */
void *record_decode(const struct table_spec *spec, const char *text, GError **error);
