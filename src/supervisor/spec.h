/* How to run one process of a group. No I/O. */
#pragma once

#include "base/schema.h"
#include "supervisor/pod/spec.h"

#define DEFAULT_START_TIMEOUT_MS 120000
#define DEFAULT_IMAGE_START_TIMEOUT_MS 600000 /* it may have to be pulled */

/* The roles, in a pod, of the processes that serve nothing. */
#define ROLE_NETWORK "network"
#define ROLE_INIT "init"
#define ROLE_CONTAINER "container"
#define POD_PROGRAM "berth-pod"

enum update_strategy {
	/* See struct process_rules. */
	UPDATE_DEFAULT,
	UPDATE_ROLLING,
	UPDATE_STOP_FIRST, /* for a program that cannot run twice */
};

struct image_mount {
	char *source;
	char *target;
	bool read_only;
	enum propagation propagation;
	bool hides_mounts; /* it shows nothing that is mounted under the source; never stored */
};

struct secret_files {
	char *secret; /* "NAME" or "NAMESPACE/NAME" */
	char *target; /* where an image also sees the directory, or NULL */
};

struct process_spec {
	/* What it is for, which says what it replaces in its group. The owner chooses the words. */
	char *role;
	char **command; /* with an image, the arguments of its entrypoint */
	char *image;
	GHashTable *env;
	char **env_secrets;
	GPtrArray *file_secrets; /* of struct secret_files */
	GPtrArray *mounts;       /* of struct image_mount */
	enum update_strategy update;
	int64_t start_timeout_ms; /* 0 means the default */
	char *entrypoint;         /* in place of the image's own */
	bool host_pid;

	/* For a process of a pod these say how it runs: see pod/records.h. */
	struct pod_spec *pod;             /* without its containers */
	struct container_spec *container; /* NULL for the one that holds the network */
};

extern const struct schema image_mount_schema;
extern const struct schema process_spec_schema;

/* What the owner's roles mean. Each may be NULL. */
struct process_rules {
	/* Whether `a` does all that `b` does. Equal roles always do. */
	bool (*covers)(const struct process_spec *a, const struct process_spec *b);
	/* If so, the default update is stop-first, and otherwise it is rolling. */
	bool (*cannot_run_twice)(const struct process_spec *spec);
	/* Whether FUSE mounts may end with it. See supervisor_protect_mounts. */
	bool (*serves_mounts)(const struct process_spec *spec);
};

/* `noun` is what messages call its group. */
bool process_spec_check(const struct process_spec *spec, const char *noun, GError **error);
bool image_name_check(const char *image, GError **error);
/* Whether it has one of the roles of a pod. */
bool process_spec_is(const struct process_spec *spec, const char *role);
/* Whether its group is healthy without it. */
bool process_spec_is_optional(const struct process_spec *spec);
bool process_spec_covers(const struct process_rules *rules, const struct process_spec *a,
			 const struct process_spec *b);
bool process_specs_overlap(const struct process_rules *rules, const struct process_spec *a,
			   const struct process_spec *b);
bool process_spec_stops_first(const struct process_rules *rules, const struct process_spec *spec);
bool process_spec_serves_mounts(const struct process_rules *rules, const struct process_spec *spec);
int64_t process_spec_start_timeout_ms(const struct process_spec *spec);
/* Whether the name can be that of an environment variable. */
bool variable_name_is_valid(const char *name);

/* A reference to a secret as "NAMESPACE/NAME", and all those of a spec. The caller frees them. */
char *secret_reference_key(const char *reference);
char **process_spec_secret_keys(const struct process_spec *spec);
