/* The options of an engine's Create call. No I/O. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* From "Opts", which may be NULL or null, to the body of berth's own request for a volume. */
json_t *engine_options_translate(const json_t *options, GError **error);
