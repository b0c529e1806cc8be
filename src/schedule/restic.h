/* What berthd knows of restic: which secrets it takes, and what a backup says of its volume. */
#pragma once

#include "catalog/catalog.h"

/* The secret's values, borrowed, if they are fit to be restic's environment. A secret may come from
 * any host of a cluster, so nothing in it may name a program to run. */
GHashTable *restic_environment(const struct catalog *catalog, const char *secret_key,
			       GError **error);
/* Pure. The error quotes no value. */
bool restic_check_variables(GHashTable *variables, GError **error);

/* What it takes to make the volume again, as in a request to create it, without secrets. */
json_t *restic_settings_of(const struct volume *volume);
/* Those among the settings of a backup that restic_settings_of could have given. */
json_t *restic_settings_filter(const json_t *settings);
