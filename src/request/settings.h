/* Changes those settings of an existing volume that are berth's own business, such as its labels.
 */
#pragma once

#include "volume/service.h"

/* Applies a JSON merge patch (RFC 7396) to the settings: a map is changed key by key, and null
 * removes. What may change, and when, is in base/volume_setting_rows.h. A new access mode is first
 * put to the driver, if its controller is here. */
struct operation *request_settings(const struct volume_service *service, const char *key,
				   json_t *patch, int64_t deadline_ms, GError **error);
