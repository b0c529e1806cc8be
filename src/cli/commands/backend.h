#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

/* A new array of all the volumes that the plugin's driver lists. */
json_t *backend_list_volumes(struct cli *cli, const char *plugin, GError **error);
