/* The mounts of a process's namespace. Reading them asks no filesystem anything. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct mount_entry {
	int id;
	int parent_id;
	dev_t device;
	char *root;      /* the directory of the filesystem that it shows */
	char *path;      /* where it is mounted */
	bool propagates; /* it is shared, or a slave */
};

/* Arrays that own a struct mount_entry for each mount. PID 0 is this process. */
GPtrArray *mountinfo_read(pid_t pid, GError **error);
GPtrArray *mountinfo_parse(const char *text);

/* The last mount at the path, or NULL. */
const struct mount_entry *mountinfo_find(const GPtrArray *mounts, const char *path);

/* Whether `path` is the directory or lies below it. Both are canonical. */
bool path_is_within(const char *path, const char *directory);
