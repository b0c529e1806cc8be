/* The routes of volumes, under /v1/namespaces/{namespace}/volumes. */
#pragma once

#include "api/await.h"
#include "volume/request.h"

/* The desk is borrowed. */
void api_add_volume_routes(struct api *api, struct volume_desk *desk);

/* An api_render_fn for a volume; `desk` is its data. */
json_t *api_render_volume(const char *key, const struct operation_result *result, void *desk);
