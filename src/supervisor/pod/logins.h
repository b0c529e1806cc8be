/* A pull secret as Podman's file of logins. No I/O. */
#pragma once

#include <glib.h>

/* `values` is the secret, as a strmap. NULL if it holds no logins. The caller frees the text. */
char *logins_for_image(GHashTable *values, const char *image);
