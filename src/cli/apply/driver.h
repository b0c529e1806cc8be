/* What `berth apply` and `berth delete` do only for a driver that comes from its vendor's pods. */
#pragma once

#include "cli/framework/command.h"
#include "manifest/manifest.h"

/* Holds each driver against the plugins that berth has. One that runs by other means is skipped.
 * One of which the files have only some halves gets a refusal, since the rest would be stopped. */
bool drivers_compare(struct cli *cli, struct manifest *manifest, bool deleting, GError **error);

/* For applying. Makes the CSIDriver of each driver that is to run a part of it, so that an upgrade
 * that fails changes none of its settings. */
void drivers_take_settings(struct manifest *manifest);

/* For deleting. A driver is one host's, but its classes, secrets and config maps are the cluster's.
 * So those are skipped if the files have a driver, and the cluster has other hosts. */
bool drivers_spare_shared(struct cli *cli, struct manifest *manifest, GError **error);

/* Adds a GError to `missing` for each Secret or ConfigMap that a driver needs, and that neither
 * berth nor the files have with all its keys. */
bool drivers_find_missing(struct cli *cli, const struct manifest *manifest, GPtrArray *missing,
			  GError **error);
