/* Reading volumes: their records, with how each is doing. For struct api_kind. */
#pragma once

#include "api/route.h"

void api_add_volume_report(const struct api_call *call, const char *key,
			   const struct operation_result *result, json_t *json);
json_t *api_list_volumes(const struct api_call *call);
