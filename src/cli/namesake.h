/* Keeps `berth delete` from destroying data that only shares a name with an object of the files. */
#pragma once

#include "cli/command.h"
#include "manifest/manifest.h"

/* Reports each volume or snapshot that would be deleted although the files would not have made it,
 * and fails if there is one. It changes nothing. */
bool namesakes_refuse(struct cli *cli, struct manifest *manifest, GError **error);
