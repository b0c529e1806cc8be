/* Sizes and durations as people write them. Callers free formatted text. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* "512Mi", "10GiB" (binary), "10G", "10GB" (decimal), "1.5Gi", "1e9" or plain bytes. A fraction of
 * a byte rounds up. */
bool size_parse(const char *text, int64_t *size_bytes, GError **error);

/* For tables: "20Gi", "1.5Gi". It may round. */
char *size_format(int64_t size_bytes);

/* "500ms", "30s", "1h30m", "1.5h", "2d" or "0". */
bool duration_parse(const char *text, int64_t *duration_ms, GError **error);

/* "500ms", "1.5s", "1h30m". From a minute up it drops what is less than a second. */
char *duration_format(int64_t duration_ms);
