/* The data directory:
 *
 *	volumes/ID/record.json	and beside it either data/ or image
 *	volumes/ID/label.json	berthd's, and nothing to the driver
 *	snapshots/ID/...	the same
 *	work/			entries that are being built or deleted
 *	trash/			what an earlier run left in work/
 *	frozen/ID		this volume's filesystem may be frozen
 *	id, history		see location.h and history.h
 *	berth.spare/		see os/spare.h; only if the pool has its disk to itself
 *
 * An entry is built in work/ and appears by one rename, and it goes the same way. So whatever is in
 * volumes/ and snapshots/ is whole, and whatever is in work/ after a crash is rubbish.
 *
 * No entry is kept in memory, and what is mounted or attached is asked of the kernel. These
 * functions block, and are safe on any thread as long as only one works on each entry. */
#pragma once

#include <stdatomic.h>

#include "drivers/local/pool/record.h"

/* For a predecessor that has been killed but is still inside a system call. */
#define POOL_LOCK_WAIT_MS 3000

struct room {
	int64_t bytes;
	int64_t inodes;
};

struct pool {
	char *path;      /* absolute, with no links in it */
	char *note_path; /* see location.h */
	int lock_fd;
	long filesystem_magic;
	bool keeps_spare_room;
	atomic_bool closing; /* long copies give up when they see this */

	GMutex room_lock;
	struct room promised; /* see room.h */
	GMutex file_lock;     /* for the history and the note */
	GMutex trash_lock;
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

/* "volume" or "snapshot". */
const char *shelf_noun(enum shelf shelf);

/* Fails if another driver has it open, or if the note in `note_directory` says that another pool
 * belongs there. */
struct pool *pool_open(const char *path, const char *note_directory, GError **error);
void pool_free(struct pool *pool);
/* False once its disk has been taken from its path, or another has been mounted over it. */
bool pool_is_in_place(const struct pool *pool);
/* ERROR_UNAVAILABLE once it is closing. */
bool pool_may_go_on(const struct pool *pool, GError **error);
/* Takes back the spare room that a full disk made it give up. */
void pool_take_spare_room(const struct pool *pool);
/* Makes a new image, or a new tree, durable. */
bool pool_sync(const char *path, GError **error);
bool pool_empty_trash(struct pool *pool, GError **error);
/* The IDs, sorted. */
char **pool_list(const struct pool *pool, enum shelf shelf, GError **error);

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
/* Which of the two an entry has. */
const char *entry_contents_name(const struct record *record);

/* Makes an empty work_path. */
bool entry_begin(const struct entry *entry, GError **error);
/* Adds the record to work_path, whose other contents must already be durable, and shelves it. */
bool entry_commit(const struct entry *entry, GError **error);
/* Removes work_path. */
bool entry_discard(const struct entry *entry, GError **error);
/* An entry that is gone is a success. Once any of its data may have been destroyed, every error is
 * ERROR_FAILED, and a repeat goes on where this left off. */
bool entry_delete(const struct entry *entry, GError **error);
