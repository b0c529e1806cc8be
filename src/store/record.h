/* A record as it is stored: {"version": N, "record": {...}}. Its version is the earliest format
 * that can hold all that it says, so a record that uses nothing new stays readable by earlier
 * releases.
 */
#pragma once

#include "store/table.h"

/* For a store whose readers all know `format`. Advisory fields of a later format are left out. If
 * the record needs a later one even so, the result is NULL, with ERROR_UNSUPPORTED. The caller
 * frees the text. */
char *record_encode(const struct table_spec *spec, const void *record, unsigned int format,
		    GError **error);

/* Every failure is ERROR_CORRUPT. The message completes "the record ...". */
void *record_decode(const struct table_spec *spec, const char *text, GError **error);
/* Gives the same, but shares the items of a long list with `earlier`, which may be NULL. */
void *record_decode_after(const struct table_spec *spec, const char *text, const void *earlier,
			  GError **error);

enum store_privacy record_privacy(const struct table_spec *spec, const void *record);
