/* Tells when the mount namespace of a `berth run`, and every copy of it, has ended.
 *
 * A scan of /proc cannot: it misses a process that keeps forking, and a copy made by unshare. So
 * `berth run` mounts a tiny tmpfs, the marker, in its namespace only. The kernel destroys that
 * filesystem with its last mount, and ends the inotify watch that we hold on it.
 *
 * One inotify descriptor serves all runs. berth-keeper holds it while the daemon is down, and the
 * watches that it still has afterwards are the namespaces that still live. If the keeper is lost
 * as well, a scan is all that is left, and what that does not find is unknown, never ended. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/schema.h"
#include "loop/daemon_context.h"

struct namespaces;

struct namespace_id {
	char *boot_id;
	int64_t marker_device; /* reused at once, so the time is needed too */
	int64_t marker_made_ns;
	char *inotify_id; /* names the descriptor that `watch` is a number of */
	int64_t watch;
};

extern const struct schema namespace_id_schema;

enum namespace_state {
	NAMESPACE_UNKNOWN,
	NAMESPACE_ALIVE,
	NAMESPACE_ENDED,
};

/* The namespace that is followed under `key` has ended. Only record that and queue the key. */
typedef void namespace_ended_fn(const char *key, void *data);

/* Makes the marker's mount point, and takes over from a keeper if there is one. */
struct namespaces *namespaces_new(struct daemon_context *context, namespace_ended_fn *ended,
				  void *data, GError **error);
/* The keeper stays for as long as a namespace does. */
void namespaces_free(struct namespaces *namespaces);

/* Watches the namespace of a client, and fills *id, to be cleared through its schema. It may be
 * repeated, and needs no undoing: a watch goes when its namespace does. */
bool namespaces_watch(struct namespaces *namespaces, pid_t pid, struct namespace_id *id,
		      GError **error);

/* Whether both name one namespace, whatever their watches are. */
bool namespace_id_same(const struct namespace_id *a, const struct namespace_id *b);

/* Follows a namespace under a key, in place of any other: one that was watched just now, or one
 * from a stored record. It calls nothing, so ask for the state afterwards. True means that it had
 * to make a new watch and changed *id, which should be stored again. */
bool namespaces_follow(struct namespaces *namespaces, const char *key, struct namespace_id *id);
void namespaces_forget(struct namespaces *namespaces, const char *key);

/* Unknown for a key that is not followed. */
enum namespace_state namespaces_state(const struct namespaces *namespaces, const char *key);

/* Takes in the ends that the kernel has reported and the loop has not yet seen, with their
 * callbacks. For a request that may come straight after a run, such as a delete or a release. */
void namespaces_catch_up(struct namespaces *namespaces);

/* Sends SIGTERM to a process, if it is in the namespace. */
void namespaces_terminate(const struct namespaces *namespaces, const struct namespace_id *id,
			  pid_t pid);

/* For messages, the first few processes that a scan finds in the namespace, as in
 * "412 (postgres), 415 (postgres)". NULL if it finds none, which proves nothing. */
char *namespaces_describe_processes(const struct namespaces *namespaces,
				    const struct namespace_id *id);
