/* Copies a file's bytes into another, under a claim on the room. */
#pragma once

#include "drivers/local/copy/extents.h"
#include "drivers/local/pool/room.h"

enum copy_data_mode {
	/* Where `to` reads as zeros: */
	COPY_DATA_EXACT,
	COPY_DATA_SPARSE,    /* runs of zeros are left out */
	COPY_DATA_ALLOCATED, /* so too, and `to` has its blocks already, so nothing is claimed */
	/* Where it may hold other bytes: */
	COPY_DATA_OVER_SPARSE,    /* runs of zeros become holes */
	COPY_DATA_OVER_ALLOCATED, /* they are written, and nothing is claimed */
};

/* Never shares a block. `from` may be open for direct I/O. `name` is for messages. */
bool copy_data(struct room_claim *claim, int from, int to, struct extent extent,
	       enum copy_data_mode mode, const char *name, GError **error);

/* Makes `to` share all the blocks of `from`, if the filesystem can. */
bool copy_data_share(int from, int to);
bool copy_data_share_extent(int from, int to, struct extent extent);
/* Whether it can, in the pool. */
bool copy_data_can_share(const struct pool *pool);
