/* A directory that -f names: which of its files are read, and what it has beside those. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The paths of the manifests that are directly in it, sorted. The caller frees them. */
char **folder_manifests(const char *directory, GError **error);

/* What to type if it has a kustomization that changes or adds to those files; otherwise NULL. */
char *folder_advise_kustomize(const char *directory);

/* That, or else which of its subfolders have a driver's pods. NULL if none does. */
char *folder_advise(const char *directory);
