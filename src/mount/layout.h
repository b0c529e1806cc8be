/* Where things are under the root. The layout is kubelet's, because drivers parse and recompute
 * these paths. With C for plugins/kubernetes.io/csi:
 *
 *	pods/<uid>/volumes/kubernetes.io~csi/<spec>/mount	a filesystem's target
 *	C/<plugin>/<sha256 of the handle>/globalmount		its staging path
 *	vol_data.json						beside each of the two
 *
 *	C/volumeDevices/publish/<spec>/<uid>			a block volume's target
 *	pods/<uid>/volumeDevices/kubernetes.io~csi/<spec>	a link to that
 *	C/volumeDevices/staging/<spec>				its staging path
 *	C/volumeDevices/<spec>/data/vol_data.json
 *
 * No I/O. Callers free the paths. */
#pragma once

#include "base/schema.h"

#define LAYOUT_PODS "pods"
#define LAYOUT_CSI "plugins/kubernetes.io/csi"
#define LAYOUT_CSI_KIND "kubernetes.io~csi"
#define LAYOUT_BLOCK "volumeDevices"
#define LAYOUT_RECORD "vol_data.json"

/* A target, or without a UID a staging path. */
struct place {
	char *uid;
	char *spec_name; /* not known for a filesystem's staging path */
	char *plugin;    /* these two are known only for that */
	char *handle_sha256;
	bool block;
};

extern const struct schema place_schema;
void place_free(void *place);

/* The volume's name as a path component. Outside the default namespace it is "namespace~name". */
char *layout_spec_name(const char *namespace, const char *name);
/* The reverse: a key of the catalog. */
char *layout_spec_key(const char *spec_name);

/* The path that the plugin is given. */
char *layout_path(const char *root, const struct place *place);
char *layout_record_path(const char *root, const struct place *place);
/* Of a block volume's target. */
char *layout_link_path(const char *root, const struct place *place);

/* The place that layout_path gives this path for, or NULL. */
struct place *layout_parse(const char *root, const char *path);
