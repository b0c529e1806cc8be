/* Making, growing and deleting volumes and snapshots. Every function can be repeated, blocks, and
 * must be the only one at work on the entries that it names. */
#pragma once

#include "drivers/local/pool/pool.h"

struct entry *volume_create(struct pool *pool, const struct order *order, GError **error);
/* ERROR_BUSY, with its data untouched, while it is in use or if it is in another pool. */
bool volume_delete(struct pool *pool, const char *id, GError **error);
/* Grows the image. The loop device and the filesystem follow in volume_grow_in_place. */
bool volume_expand(struct entry *volume, struct size_range range, GError **error);
/* Could a volume like this be mounted so, on this host? */
bool volume_check_use(const struct record *record, const struct use *use, GError **error);

struct entry *snapshot_create(struct pool *pool, const char *name, const char *volume_id,
			      GError **error);

/* A group is no entry of its own: it is the snapshots that name it, and exists if all of them do.
 */
#define GROUP_MAX_MEMBERS 64

/* Snapshots of these volumes as of one instant, as an array that frees its entries. */
GPtrArray *group_create(struct pool *pool, const char *name, char *const *volume_ids,
			GError **error);
/* Those of its members that exist, likewise. */
GPtrArray *group_look(struct pool *pool, const char *id, GError **error);
bool group_is_whole(const GPtrArray *members);
bool group_delete(struct pool *pool, const char *id, GError **error);
