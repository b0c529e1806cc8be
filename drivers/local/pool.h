/* The data directory:
 *
 *	volumes/ID/record.json	and beside it either data/ or image
 *	snapshots/ID/...	the same
 *	work/			entries that are being built or deleted
 *	trash/			what an earlier run left in work/
 *	frozen/ID		this volume's filesystem may be frozen
 *
 * An entry is built in work/ and appears by one rename, and it goes the same way. So whatever is in
 * volumes/ and snapshots/ is whole, and whatever is in work/ after a crash is rubbish.
 *
 * Nothing is kept in memory, and what is mounted or attached is asked of the kernel. These
 *functions block, and are safe on any thread as long as only one works on each entry. */
#pragma once

#include <stdatomic.h>

#include "drivers/local/record.h"

/* For a predecessor that has been killed but is still inside a system call. */
#define POOL_LOCK_WAIT_MS 3000

struct pool {
	char *path; /* absolute, with no links in it */
	int lock_fd;
	atomic_bool closing; /* long copies give up when they see this */
};

enum shelf {
	SHELF_VOLUMES,
	SHELF_SNAPSHOTS,
};

struct entry {
	struct pool *pool;
	enum shelf shelf;
	char *id;
	char *path;
	char *work_path;
	struct record *record; /* NULL until loaded */
};

/* Fails if another driver has it open. */
struct pool *pool_open(const char *path, GError **error);
void pool_free(struct pool *pool);
bool pool_has_trash(const struct pool *pool);
bool pool_empty_trash(struct pool *pool, GError **error);
/* The IDs, sorted. */
char **pool_list(const struct pool *pool, enum shelf shelf, GError **error);
bool pool_free_space(const struct pool *pool, int64_t *available_bytes, GError **error);

/* An ID that no entry can have, such as one with a slash, gives one that never exists. */
struct entry *entry_new(struct pool *pool, enum shelf shelf, const char *id);
void entry_free(struct entry *entry);
typedef struct entry entry_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(entry_t, entry_free)

/* With its record; ERROR_NOT_FOUND only if there is no such entry. */
struct entry *entry_load(struct pool *pool, enum shelf shelf, const char *id, GError **error);
/* The same, but a missing entry is a success with no record. */
struct entry *entry_look(struct pool *pool, enum shelf shelf, const char *id, GError **error);
bool entry_save(const struct entry *entry, GError **error);

#define ENTRY_DATA "data"
#define ENTRY_IMAGE "image"
char *entry_file(const struct entry *entry, const char *name);

/* Makes an empty work_path. */
bool entry_begin(const struct entry *entry, GError **error);
/* Adds the record to work_path, whose other contents must already be durable, and shelves it. */
bool entry_commit(const struct entry *entry, GError **error);
/* Removes work_path. */
bool entry_discard(const struct entry *entry, GError **error);
/* A missing entry is a success. */
bool entry_delete(const struct entry *entry, GError **error);
