/* CustomResourceDefinitions, and the objects of the kinds that they define. Whether a document is
 * such an object depends on the other files and on what the daemon has, so each starts as foreign.
 */
#pragma once

#include "cli/framework/command.h"
#include "manifest/manifest.h"

/* Gives them their kinds, paths and bodies. Unless they are to be deleted the daemon checks each,
 * and mistakes become the manifest's errors. */
bool custom_objects_find(struct cli *cli, struct manifest *manifest, bool deleting, GError **error);

/* Skips each definition that would still have objects once those of the files are deleted. */
bool custom_objects_spare_definitions(struct cli *cli, struct manifest *manifest, GError **error);
