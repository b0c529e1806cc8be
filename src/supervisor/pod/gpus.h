/* NVIDIA's charts do not mount the GPUs or their libraries. They set a variable, and count on the
 * vendor's container runtime, which Podman leaves to CDI. */
#pragma once

#include "supervisor/pod/variables.h"

/* The CDI names of the GPUs that a container's variables ask for, if the host's specs have them;
 * or NULL. Without a spec the container may get them in another way, such as a hook of Podman's. It
 * reads the specs, if a variable asks. */
char **container_gpu_names(const struct pod_variables *variables);
