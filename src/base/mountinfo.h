/* The mounts of a process's namespace. Reading them asks no filesystem anything. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct mount_entry {
	int id;
	int parent_id;
	dev_t device;
	char *root; /* the directory of the filesystem that it shows */
	char *path; /* where it is mounted */
	/* These have the same numbers in every mount namespace, and are 0 where there is none. */
	int peer_group;
	int master_group;
	bool is_fuse;
};

/* One line of mountinfo, or NULL if it has too few columns. */
struct mount_entry *mount_entry_parse(const char *line);
void mount_entry_free(struct mount_entry *entry);
typedef struct mount_entry mount_entry_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mount_entry_t, mount_entry_free)

/* Whether it is shared, or a slave. */
bool mount_entry_propagates(const struct mount_entry *entry);

/* Arrays that own a struct mount_entry for each mount. PID 0 is this process. */
GPtrArray *mountinfo_read(pid_t pid, GError **error);
GPtrArray *mountinfo_parse(const char *text);

/* The last mount at the path, or NULL. */
const struct mount_entry *mountinfo_find(const GPtrArray *mounts, const char *path);

/* Whether `path` is the directory or lies below it. Both are canonical. */
bool path_is_within(const char *path, const char *directory);
