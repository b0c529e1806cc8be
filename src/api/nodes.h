/* The routes under /v1/nodes. */
#pragma once

#include "api/api.h"
#include "catalog/catalog.h"

void api_add_nodes(struct api *api, struct catalog *catalog);
