/* Which backup `volume create --from-restic` restores, and with which settings. Pure. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* `backups` is as the API lists them, and `asked` is the value of --backup or NULL. The result is
 * borrowed. *passed_over is set to a newer one that lacks the other volumes of its cut. */
const json_t *restore_choose(const json_t *backups, const char *namespace, const char *name,
			     const char *asked, const json_t **passed_over, GError **error);

/* The backup's settings, under those that the user has given. `has_class` says whether this host
 * has the class that the backup names. */
json_t *restore_settings(const json_t *backup, const json_t *given, bool has_class, GError **error);
