#include "view/space.h"

#include "base/units.h"

const char *const space_scope_names[] = {"volume", "disk", "share", NULL};

/* A driver does not say what it has measured. A filesystem is somewhat smaller than its volume, so
 * a total that is far from the volume's size is that of something else. */
static enum space_scope scope_of(const struct volume *volume, const struct space_facts *facts)
{
	double ratio = volume->capacity_bytes
			       ? (double)facts->bytes.total / (double)volume->capacity_bytes
			       : 0;
	if (facts->own_filesystem || (ratio >= 0.5 && ratio <= 1.1))
		return SPACE_OF_VOLUME;
	return facts->built_in ? SPACE_OF_DISK : SPACE_OF_SHARE;
}

/* CSI lets a driver leave out what is available, which then reads as 0. */
static int64_t available_of(const struct csi_usage *usage, bool built_in)
{
	bool left_out = !built_in && usage->available == 0 && usage->used < usage->total / 2;
	return left_out ? usage->total - MAX(usage->used, 0) : MAX(usage->available, 0);
}

static int percent_of(int64_t used, int64_t available)
{
	double taken = (double)MAX(used, 0), whole = taken + (double)available;
	return whole > 0 ? 100 - (int)(100 * (double)available / whole) : 100;
}

struct space space_of(const struct volume *volume, const struct space_facts *facts)
{
	const struct csi_usage *bytes = &facts->bytes, *inodes = &facts->inodes;
	struct space space = {.used_percent = -1, .inodes_percent = -1};
	/* Nobody but its user knows what a block device holds. */
	if (bytes->total <= 0 || volume->spec.block)
		return space;

	space.measured_ms = facts->measured_ms;
	space.scope = scope_of(volume, facts);
	space.total_bytes = bytes->total;
	space.used_bytes = MAX(bytes->used, 0);
	space.available_bytes = available_of(bytes, facts->built_in);
	bool of_disk = space.scope == SPACE_OF_DISK;
	space.used_percent =
		percent_of(of_disk ? bytes->total - space.available_bytes : bytes->used,
			   space.available_bytes);
	if (inodes->total > 0) {
		int64_t available = available_of(inodes, facts->built_in);
		space.inodes_percent =
			percent_of(of_disk ? inodes->total - available : inodes->used, available);
	}
	return space;
}

int space_percent(const struct space *space)
{
	return MAX(space->used_percent, space->inodes_percent);
}

bool space_is_over(const struct space *space, int percent)
{
	return !space->is_outdated && space_percent(space) >= percent;
}

char *space_describe(const struct space *space)
{
	static const char *const subjects[] = {"", "the host's disk is ", "the whole share is "};
	if (space->inodes_percent > space->used_percent)
		return g_strdup_printf("%s%d%% full of files, counting inodes",
				       subjects[space->scope], space->inodes_percent);
	g_autofree char *left = size_format(space->available_bytes);
	return g_strdup_printf("%s%d%% full, %s left", subjects[space->scope], space->used_percent,
			       space->available_bytes ? left : "nothing");
}
