/* Whether a workload's holder lives. Nothing polls: the kernel reports a process's end through its
 * pidfd, and a namespace's through inotify. A holder whose state cannot be read is unknown, which
 * keeps all that it has. */
#pragma once

#include "workload/state.h"

/* Fills *holder, to be cleared through its schema, from what a client asked for. */
bool holder_identify(struct workloads *workloads, const struct holder_spec *spec, pid_t peer,
		     struct holder *holder, GError **error);

/* For a record's known_as. The caller frees it. */
char *holder_known_as(const char *workload, const struct workload_spec *spec, pid_t peer);

/* Starts watching, or tries again. If the holder is still unknown, the error says why. */
bool holder_watch(struct workload *workload, GError **error);
void holder_unwatch(struct workload *workload);

/* Takes in an end that the kernel knows of and the loop has not yet seen. For a request that comes
 * straight after its holder's exit. False means that the mount table has to be read first; every
 * waiter is notified when it has been. */
bool holder_catch_up(struct workload *workload);

void holder_note_end(struct workload *workload);

/* Starts a TTL afresh. It counts only time in which a renewal could be heard. */
void holder_renew(struct workload *workload);

/* Completes "released because ...". */
const char *holder_describe_end(const struct holder *holder);

/* For namespaces_new. */
void holder_on_namespace_ended(const char *key, void *workloads);
