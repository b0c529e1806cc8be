/* The arguments and environment that a spec comes to. No I/O. */
#pragma once

#include "supervisor/spec.h"

/* In every supervised process, with its instance ID. */
#define INSTANCE_VARIABLE "BERTH_PLUGIN_INSTANCE"
#define IMAGE_ENGINE "podman"
/* A container's name is this and its instance ID. */
#define CONTAINER_PREFIX "berth-"
/* Where stock images expect the CDI specs. */
#define STANDARD_CDI_DIRECTORY "/var/run/cdi"

/* All borrowed. The maps are strmaps. */
struct launch_env {
	const char *id;
	const char *node;
	const char *root;
	const char *cdi_directory;
	const char *root_alias; /* where an image also sees the root, or NULL */
	const char *secrets_directory;
	const char *monitor_pid_file;
	char *const *inherited; /* the daemon's own environment */
	GHashTable *extra_env;
	GPtrArray *extra_mounts;
	GHashTable *secret_env;
};

struct invocation {
	char **arguments;
	char **environment;
};

struct invocation invocation_to_run(const struct process_spec *spec,
				    const struct launch_env *launch_env);
/* Removes the container of an image, should it have outlived what stands for it. */
struct invocation invocation_to_clean(const struct process_spec *spec,
				      const struct launch_env *launch_env);
void invocation_clear(struct invocation *invocation);

/* The pieces of which those are made. */

struct invocation invocation_of_engine(const struct launch_env *launch_env, char *const *words);
/* `podman run`, with the flags that every container has. */
struct invocation invocation_of_container(const struct launch_env *launch_env);
/* Gives a container the variables of two strmaps. No secret's value is in an argument. */
void invocation_add_variables(struct invocation *invocation, GHashTable *plain, GHashTable *secret);
void arguments_add(char ***arguments, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Of struct image_mount. */
void arguments_add_mounts(char ***arguments, const GPtrArray *mounts);
