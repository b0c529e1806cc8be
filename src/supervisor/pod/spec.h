/* A pod: containers that start in an order, and share volumes and a network. The fields mean what
 * they do in Kubernetes. No I/O. */
#pragma once

#include "base/schema.h"

#define DEFAULT_POD_GRACE_MS 30000
/* Among the values of a config map, this follows the key of one that is in base64. No key has a
 * colon, and no variable's name: such a value can only become a file. */
#define BINARY_KEY_SUFFIX ":base64"

enum propagation {
	PROPAGATION_NONE,
	PROPAGATION_HOST_TO_CONTAINER,
	PROPAGATION_BIDIRECTIONAL,
};

enum host_path_type {
	HOST_PATH_ANY,
	HOST_PATH_DIRECTORY_OR_CREATE,
	HOST_PATH_DIRECTORY,
	HOST_PATH_FILE_OR_CREATE,
	HOST_PATH_FILE,
	HOST_PATH_SOCKET,
	HOST_PATH_CHAR_DEVICE,
	HOST_PATH_BLOCK_DEVICE,
};

enum pull_policy {
	PULL_IF_NOT_PRESENT,
	PULL_ALWAYS,
	PULL_NEVER,
};

extern const char *const pull_policy_names[];
extern const char *const propagation_names[];
extern const char *const host_path_type_names[];

/* A secret or a config map of the pod's namespace. With neither it refers to nothing. */
struct pod_reference {
	char *secret;
	char *config_map;
	bool optional;
};

/* A file from a key of its source, or from a field of the pod. */
struct pod_file {
	char *key;
	char *field;
	char *path;
	char *mode; /* octal */
};

struct pod_file_source {
	struct pod_reference from;
	GPtrArray *items; /* of struct pod_file; none means every key */
};

struct pod_volume {
	char *name;
	char *host_path;
	enum host_path_type type;
	bool empty_dir;
	GPtrArray *files; /* of struct pod_file_source */
	char *default_mode;
};

struct pod_variable {
	char *name;
	char *value;
	char *field;
	int64_t divisor;
	struct pod_reference from;
	char *key;
};

struct pod_variable_source {
	struct pod_reference from;
	char *prefix;
};

struct pod_mount {
	char *volume;
	char *path;
	char *sub_path;
	bool read_only;
	enum propagation propagation;
};

struct pod_socket {
	char *volume;
	char *path;
};

struct container_spec {
	char *name;
	char *image;
	enum pull_policy pull_policy;
	char **command;
	char **arguments;
	char *working_directory;
	char *serves; /* a role of the supervisor's owner, or NULL */
	struct pod_socket *socket;
	bool required;       /* it decides health even though it serves nothing */
	GPtrArray *env_from; /* of struct pod_variable_source */
	GPtrArray *env;      /* of struct pod_variable */
	GPtrArray *mounts;   /* of struct pod_mount */
	bool privileged;
	char *user;
	char *group;
	char **add_capabilities;
	char **drop_capabilities;
	bool read_only_root;
	bool no_new_privileges;
	char **pre_stop;
};

/* One rule of Kubernetes' RBAC. */
struct pod_right {
	char *namespace; /* NULL for all, and for what has none */
	char **groups;
	char **resources;
	char **names; /* none means any */
	char **verbs;
};

struct pod_spec {
	char *name;
	char *namespace;
	GHashTable *labels;
	GHashTable *annotations;
	char *service_account;
	GPtrArray *rights; /* of struct pod_right: what its service account may do */
	bool needs_api;    /* as opposed to being tried without the Kubernetes API first */
	bool host_network;
	bool host_pid;
	bool host_ipc;
	char **host_aliases;
	char *fs_group;
	char **supplemental_groups;
	char **image_pull_secrets;
	int64_t grace_ms; /* 0 means the default */
	int64_t start_timeout_ms;
	GPtrArray *volumes;         /* of struct pod_volume */
	GPtrArray *init_containers; /* of struct container_spec */
	GPtrArray *containers;
};

extern const struct schema container_spec_schema;
extern const struct schema pod_spec_schema;

bool pod_spec_check(const struct pod_spec *pod, GError **error);
const char *pod_namespace(const struct pod_spec *pod);
const struct pod_volume *pod_find_volume(const struct pod_spec *pod, const char *name);
/* Whether the path stays inside the directory that it is relative to. */
bool pod_path_is_inside(const char *path);
/* "secret/NAME" or "configMap/NAME"; NULL if it refers to nothing. The caller frees it. */
char *pod_reference_id(const struct pod_reference *reference);

/* What a container reads: one key of an object, or with a NULL key all of them. All borrowed. */
struct pod_use {
	const struct pod_reference *from;
	const char *key;
};

/* Of struct pod_use. The caller unrefs it. */
GPtrArray *container_uses(const struct pod_spec *pod, const struct container_spec *container);
