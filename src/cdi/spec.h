/* Specs of the Container Device Interface: what a container needs in order to use a device.
 * A device is named "vendor/class=name", and "vendor/class" is the kind of the spec that has it.
 *
 * The structs have schemas: make them with g_new0, add to their lists with schema_list_add and
 * strv_append, and copy them with schema_copy. Reading and writing block. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "base/schema.h"

struct cdi_device_node {
	char *path;      /* in the container */
	char *host_path; /* NULL means `path` */
	char *type;      /* "b", "c", "u" or "p"; NULL means that of the host's node */
	int64_t major;   /* 0 means the numbers of the host's node */
	int64_t minor;
	int64_t file_mode;
	char *permissions; /* letters of "rwm"; NULL means all three */
	json_t *uid;       /* an integer, or NULL for the container's user */
	json_t *gid;
};

struct cdi_mount {
	char *host_path;
	char *container_path;
	char **options; /* a bind says "bind" or "rbind" */
	char *type;
};

struct cdi_hook {
	char *name; /* such as "createContainer" */
	char *path;
	char **args;
	char **env;
	int64_t timeout_s;
};

struct cdi_net_device {
	char *host_interface;
	char *name;
};

struct cdi_edits {
	char **env;              /* "KEY=value" */
	GPtrArray *device_nodes; /* struct cdi_device_node */
	GPtrArray *mounts;       /* struct cdi_mount */
	GPtrArray *hooks;        /* struct cdi_hook */
	GPtrArray *net_devices;  /* struct cdi_net_device */
	json_t *additional_gids; /* an array of integers, or NULL */
	json_t *intel_rdt;       /* an object, or NULL */
};

struct cdi_device {
	char *name; /* without the kind */
	GHashTable *annotations;
	struct cdi_edits edits; /* must not be empty */
};

struct cdi_spec {
	char *version; /* as read; writing works it out afresh */
	char *kind;
	GHashTable *annotations;
	GPtrArray *devices;     /* struct cdi_device; at least one */
	struct cdi_edits edits; /* apply once if any of the devices is used */
};

extern const struct schema cdi_device_node_schema, cdi_mount_schema, cdi_hook_schema,
	cdi_net_device_schema, cdi_edits_schema, cdi_device_schema, cdi_spec_schema;

void cdi_spec_free(struct cdi_spec *spec);
void cdi_edits_free(struct cdi_edits *edits);
bool cdi_edits_are_empty(const struct cdi_edits *edits);

/* JSON or YAML, held to the rules by which container engines accept a spec. */
struct cdi_spec *cdi_spec_parse(const char *file, const char *bytes, size_t size_bytes,
				GError **error);
struct cdi_spec *cdi_spec_read(const char *path, GError **error);

/* JSON that declares the lowest version that can express the spec, since older engines refuse
 * newer ones. A spec that engines would reject is ERROR_INVALID. */
char *cdi_spec_print(const struct cdi_spec *spec, GError **error);
/* Prints it and replaces the file atomically. Makes the directory if that is missing. */
bool cdi_spec_write(const struct cdi_spec *spec, const char *path, GError **error);

/* "DIRECTORY/vendor-class_ID.json", or without "_ID" if id is NULL. A "/" in id becomes "_". */
char *cdi_spec_path(const char *directory, const char *kind, const char *id);
