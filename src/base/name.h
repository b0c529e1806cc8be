/* The names of volumes, workloads, plugins and the rest. A legal name is safe as a path
 * component, as part of a store key, in a URL and on a terminal. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define NAME_MAX_BYTES 128
#define NAMESPACE_MAX_BYTES 63
#define DEFAULT_NAMESPACE "default"

/* A letter or digit, then letters, digits, "-", "_" and ".". `what` is a noun for the message,
 * such as "volume". */
bool name_check(const char *what, const char *name, GError **error);
bool namespace_check(const char *name, GError **error);

/* "namespace/name": how a namespaced object is known in tables, queues and events. */
char *name_join(const char *namespace, const char *name);
/* Checks "name" or "namespace/name", and gives the latter form. The caller frees it. */
char *name_qualify(const char *what, const char *reference, const char *namespace, GError **error);
