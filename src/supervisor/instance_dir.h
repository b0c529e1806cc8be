/* The directory of one supervised process, <root>/supervised/ID. Its path is short because most
 * programs cannot listen on a long one. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct instance_dir {
	char *directory;
	char *socket; /* where it may be told to listen, or NULL */
	char *record; /* the identity of the process */
	char *log;
	char *digests;     /* see supervisor/log_redactor.h */
	char *secrets;     /* a directory for each secret that is given as files */
	char *credentials; /* a directory for the supervisor's owner, which outlasts each start */
	char *monitor_pid; /* of what the engine leaves to watch a container */

	/* For a container of a pod. */
	char *inputs; /* see supervisor/pod/inputs.h */
	char *files;  /* a directory for each volume of files */
	char *auth;   /* a registry's logins, during a pull */
	char *image;  /* the ID of its image, if it keeps to one */
	char *pid;    /* of the container's first process, written by the engine */
};

/* The IDs that have a directory, or NULL. The caller frees them. */
char **instance_dir_list(const char *root);

/* The directory that the processes of a pod share. The caller frees it. */
char *instance_dir_of_pod(const char *root, const char *pod_id);
/* Follows no link, and leaves whatever is mounted inside. */
void instance_dir_remove_tree(const char *path);

void instance_dir_init(struct instance_dir *instance_dir, const char *root, const char *id,
		       const char *socket_name);
void instance_dir_clear(struct instance_dir *instance_dir);

/* Makes the directory, without the socket and the secrets of an earlier start. */
bool instance_dir_prepare(const struct instance_dir *instance_dir, GError **error);
/* One file for each key of the strmap. */
bool instance_dir_write_secret(const struct instance_dir *instance_dir, const char *name,
			       GHashTable *values, GError **error);
void instance_dir_remove_secrets(const struct instance_dir *instance_dir);
void instance_dir_remove_log(const struct instance_dir *instance_dir);
/* Removes the files that berth made, and the directory unless the process left others. */
void instance_dir_remove(const struct instance_dir *instance_dir);

off_t instance_dir_log_size(const struct instance_dir *instance_dir);
/* The last lines of the log, as raw bytes, secrets included. The caller frees them. */
char *instance_dir_read_log(const struct instance_dir *instance_dir, size_t max_lines,
			    size_t max_bytes);
