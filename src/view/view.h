/* This folder turns records into the JSON that users see, and knows nothing of HTTP. A view
 * changes nothing, asks no plugin, and returns a new reference. Here is what several share. */
#pragma once

#include <jansson.h>

#include "csi/call.h"

/* A wall time as a string. */
json_t *view_time(int64_t wall_ms);
json_t *view_topology(const GPtrArray *topology);
/* With "***" for each credential. */
json_t *view_mount_options(char *const *options);
/* The text up to where it begins to quote a driver's log. The caller frees it. */
char *view_without_log(const char *text);
json_t *view_condition(const struct csi_condition *condition);
