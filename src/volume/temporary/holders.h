/* Deletes the volumes and snapshots that belong to a holder, and lifts its reservations, once it
 * has ended.
 *
 * A holder is a workload of this node, known by its UID. A request may also keep one alive in
 * memory: before its workload exists, after that has gone, or with no workload at all. */
#pragma once

#include "catalog/catalog.h"

struct holders;

/* The UID of the workload with this key, borrowed; or NULL. */
typedef const char *workload_uid_fn(const char *key, void *data);

struct holders *holders_new(struct catalog *catalog, workload_uid_fn *uid_of, void *data);
void holders_stop(struct holders *holders);
void holders_free(struct holders *holders);

/* A broadcast_fn: the workload with this key may have gone. Its data is the holders. */
void holders_on_workload(const char *key, const void *detail, void *data);

/* Fills *holder, with text that is borrowed until the loop turns. */
bool holders_identify(const struct holders *holders, const char *namespace, const char *workload,
		      struct holder_ref *holder, GError **error);

/* Each keep needs its drop. */
void holders_keep(struct holders *holders, const char *namespace, const struct holder_ref *holder);
void holders_drop(struct holders *holders, const char *namespace, const struct holder_ref *holder);

/* Another node's holder ends when that node is fenced or removed. */
bool holders_has_ended(const struct holders *holders, const char *namespace,
		       const struct holder_ref *holder);

/* Before the record of a volume that is to be filled is first written. */
bool holders_note_filling(const struct holders *holders, const struct volume *volume,
			  GError **error);
/* Once its filler has found nothing in it. */
bool holders_note_empty(const struct holders *holders, const struct volume *volume, GError **error);
