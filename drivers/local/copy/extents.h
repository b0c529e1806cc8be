/* Which parts of a file have data, and which have blocks. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct extent {
	int64_t start;
	int64_t end;
	bool unwritten; /* it has blocks, and reads as zeros */
	bool shared;    /* with another file, so a write needs new blocks */
};

/* These give a GArray of struct extent in order, or NULL with errno set. */

/* What may be other than zeros. Only start and end are filled in. */
GArray *extents_with_data(int fd);
/* What has blocks, also past the end of the file. EOPNOTSUPP if the filesystem does not tell. */
GArray *extents_with_blocks(int fd);

/* Joins it to the last one, if it goes on where that ends. */
void extents_append(GArray *extents, struct extent next);
int64_t extents_total_bytes(const GArray *extents);

static inline const struct extent *extent_at(const GArray *extents, guint index)
{
	return &g_array_index(extents, struct extent, index);
}
