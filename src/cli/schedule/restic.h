/* The commands that reach a restic repository, through the daemon, which alone has the secret. */
#pragma once

#include <jansson.h>

#include "cli/client/client.h"

/* "/v1/namespaces/NS/secrets/NAME/restic/WHAT", for a secret given as NAME or NS/NAME. */
char *restic_path(struct cli *cli, const char *secret, const char *what, GError **error);

/* As client_call, without a timeout unless one was given. On a terminal it shows the "progress" of
 * the request's progress_path as a bar. */
json_t *call_with_bar(struct cli *cli, struct request request, const char *verb, GError **error);

/* `volume create --from-restic`. `given` has the settings of its other flags. */
bool restic_create_volume(struct cli *cli, const char *name, const json_t *given, GError **error);
