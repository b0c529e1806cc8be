/* Makes a pod's volumes on the host, and says what a container mounts of them. */
#pragma once

#include "supervisor/invocation.h"
#include "supervisor/pod/variables.h"

/* All borrowed. */
struct volume_context {
	const struct process_spec *spec;
	const struct launch_env *around;
	const struct pod_place *place;
	const char *pod_directory;   /* holds the emptyDir volumes, which the pod shares */
	const char *files_directory; /* holds those of files, which each container has to itself */
	const json_t *inputs;
};

/* Where the volume is on the host. The caller frees it. */
char *volume_source(const struct volume_context *context, const struct pod_volume *volume);
/* Brings the container's volumes of files up to date, from the `earlier` inputs. Each file is
 * replaced atomically, and one whose key has gone is removed. */
bool volumes_update_files(const struct volume_context *context, const json_t *earlier,
			  GError **error);
/* Makes all that the container mounts, and adds a struct image_mount for each to *mounts. */
bool volumes_prepare(const struct volume_context *context, const struct pod_variables *variables,
		     GPtrArray **mounts, GError **error);
