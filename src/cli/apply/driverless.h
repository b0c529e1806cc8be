/* Files that were meant to install a driver, and hold none of its pods. */
#pragma once

#include "cli/framework/command.h"
#include "manifest/manifest.h"

/* Fails if the manifest, read from `paths`, is only a part of a driver's files or points to them.
 * Where that is in doubt, it warns. */
bool driverless_check(struct cli *cli, const struct manifest *manifest, char *const *paths,
		      GError **error);
