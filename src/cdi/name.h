/* The syntax of CDI names. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* "vendor/class" */
bool cdi_kind_check(const char *kind, GError **error);
/* What follows the "=". */
bool cdi_device_name_check(const char *name, GError **error);
/* Whether it is "vendor/class=name". */
bool cdi_name_is_qualified(const char *name);

/* "cdi.k8s.io/PLUGIN_ID": the key of an annotation whose value is names joined by commas. */
char *cdi_annotation_key(const char *plugin, const char *id, GError **error);
