/* The `podman run` of one process of a pod. No I/O. */
#pragma once

#include "supervisor/invocation.h"
#include "supervisor/pod/variables.h"

/* All borrowed. The container's mounts are among the extra ones of `around`. */
struct container_launch {
	const struct launch_env *around;
	const struct pod_variables *variables;
	const char *network_id; /* the instance that holds the pod's network, or NULL */
	const char *program;    /* the path of POD_PROGRAM */
	const char *pid_file;
	const char *empty_directory; /* the root of the one that holds the network */
	const char *image_id;        /* runs in place of what the image's name now means; or NULL */
	char *const *cdi_devices;
};

/* The caller clears the invocation, also after an error. */
bool container_invocation(const struct process_spec *spec, const struct container_launch *launch,
			  struct invocation *invocation, GError **error);
