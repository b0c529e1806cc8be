#include "drivers/local/copy/extents.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define EXTENTS_PER_CALL 128

GArray *extents_with_data(int fd)
{
	g_autoptr(GArray) extents = g_array_new(false, false, sizeof(struct extent));
	for (struct extent found = {0}; (found.start = lseek(fd, found.end, SEEK_DATA)) >= 0;) {
		found.end = lseek(fd, found.start, SEEK_HOLE);
		if (found.end < 0)
			break;
		g_array_append_val(extents, found);
	}
	return errno == ENXIO ? g_steal_pointer(&extents) : NULL;
}

void extents_append(GArray *extents, struct extent next)
{
	struct extent *last =
		extents->len ? &g_array_index(extents, struct extent, extents->len - 1) : NULL;
	if (last && last->end == next.start && last->unwritten == next.unwritten &&
	    last->shared == next.shared)
		last->end = next.end;
	else
		g_array_append_val(extents, next);
}

GArray *extents_with_blocks(int fd)
{
	g_autoptr(GArray) extents = g_array_new(false, false, sizeof(struct extent));
	g_autofree struct fiemap *map =
		g_malloc0(sizeof(*map) + EXTENTS_PER_CALL * sizeof(struct fiemap_extent));
	for (int64_t from = 0;;) {
		map->fm_start = from;
		map->fm_length = FIEMAP_MAX_OFFSET;
		map->fm_extent_count = EXTENTS_PER_CALL;
		if (ioctl(fd, FS_IOC_FIEMAP, map) < 0) {
			errno = errno == ENOTTY ? EOPNOTSUPP : errno;
			return NULL;
		}
		for (unsigned int i = 0; i < map->fm_mapped_extents; i++) {
			const struct fiemap_extent *found = &map->fm_extents[i];
			struct extent next = {
				.start = MAX((int64_t)found->fe_logical, from),
				.end = (int64_t)(found->fe_logical + found->fe_length),
				.unwritten = found->fe_flags & FIEMAP_EXTENT_UNWRITTEN,
				.shared = found->fe_flags & FIEMAP_EXTENT_SHARED,
			};
			extents_append(extents, next);
			from = next.end;
		}
		if (map->fm_mapped_extents < EXTENTS_PER_CALL)
			return g_steal_pointer(&extents);
	}
}

int64_t extents_total_bytes(const GArray *extents)
{
	int64_t total_bytes = 0;
	for (guint i = 0; i < extents->len; i++)
		total_bytes += extent_at(extents, i)->end - extent_at(extents, i)->start;
	return total_bytes;
}
