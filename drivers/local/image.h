/* The files behind sized volumes, and the promise of a reserved one: every byte of it has a block
 * that is its alone and is written in place, so that no write to it needs room on the host. A
 * filesystem whose image cannot get a block fails with I/O errors, where its users are prepared
 * only for ENOSPC.
 *
 *	What would break the promise		What prevents it
 *	a discard, which punches a hole		the loop device takes none (discard.h)
 *	a copy that shares the blocks		a reserved image is copied byte by byte
 *	btrfs, which never writes in place	the image has the attribute "no copy on write"
 *
 * Nothing is reserved on a tmpfs, where that would take the host's memory. These functions block,
 * and a lack of room is ERROR_TOO_LARGE. */
#pragma once

#include "drivers/local/pool/room.h"

bool image_is_reserved(const struct pool *pool, const struct record *record);

/* A new file of that length, with no blocks yet; or -1. */
int image_create(const struct pool *pool, const char *path, const struct record *record,
		 GError **error);

/* Gives an image the length and, unless it is thin, the blocks that `record` asks for, as far as
 * that can be done while it is in use. After a failure it has its former length. */
bool image_fit(struct pool *pool, const char *path, const struct record *record, GError **error);

/* Makes the promise hold again for a volume that has lost it, such as one that an earlier release
 * made. That may take as long as a copy. It logs what it cannot do: the volume can still be used.
 */
void image_mend(const struct entry *volume);
/* The part of that which is safe beside any other work, for every volume of the pool. */
void images_mend_in_place(struct pool *pool);

/* In what way the promise does not hold, or NULL. */
char *image_problem(const struct entry *volume);
