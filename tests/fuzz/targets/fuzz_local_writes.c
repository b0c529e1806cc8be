/* The input as reports of the block layer's tracepoint, in a ring that wraps around among them. No
 * write may be counted without being among the changed extents: a snapshot would lack it. */
#include "drivers/local/copy/write_watch.c" /* NOLINT(bugprone-suspicious-include) */

#include "fuzz.h"

#define INPUT_MAX_BYTES 4096
#define WORD_COUNT 4

struct report {
	uint64_t sector;
	uint32_t device;
	uint32_t sector_count;
};

static void ring_write(const struct ring *ring, const void *from, size_t size_bytes)
{
	char *data = (char *)ring->page + getpagesize();
	for (size_t i = 0; i < size_bytes; i++)
		memcpy(data + ring->page->data_head++ % RING_BYTES, (const char *)from + i, 1);
}

static bool is_among(const GArray *extents, const struct report *report)
{
	for (guint i = 0; i < extents->len; i++) {
		uint64_t start = extent_at(extents, i)->start / SECTOR_BYTES;
		uint64_t end = extent_at(extents, i)->end / SECTOR_BYTES;
		if (start <= report->sector && report->sector < end &&
		    report->sector_count <= end - report->sector)
			return true;
	}
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	size_t count = MIN(size_bytes, INPUT_MAX_BYTES) / sizeof(struct report);
	g_autofree struct report *reports = g_memdup2(data, count * sizeof(struct report));
	g_autofree struct perf_event_mmap_page *page = g_malloc0(getpagesize() + RING_BYTES);
	page->data_head = page->data_tail = RING_BYTES - size_bytes / 2 % RING_BYTES;
	struct ring ring = {-1, page};
	for (size_t i = 0; i < count; i++) {
		const uint32_t length = sizeof(struct report);
		const struct perf_event_header header = {
			PERF_RECORD_SAMPLE, .size = sizeof(header) + sizeof(length) + length};
		ring_write(&ring, &header, sizeof(header));
		ring_write(&ring, &length, sizeof(length));
		ring_write(&ring, &reports[i], length);
	}

	struct device device = {makedev(0, 1), WRITE_WATCH_MIN_PIECE_BYTES, WORD_COUNT,
				(uint64_t[WORD_COUNT]){0}};
	struct write_watch watch = {{0, offsetof(struct report, device),
				     offsetof(struct report, sector),
				     offsetof(struct report, sector_count)},
				    &device,
				    1,
				    &ring,
				    1};
	g_autoptr(GArray) extents = write_watch_take(&watch, 0);

	uint64_t covered_sectors = 0;
	for (size_t i = 0; i < count; i++)
		if (reports[i].device == 1 && is_among(extents, &reports[i]))
			covered_sectors += reports[i].sector_count;
	g_assert_cmpuint(device.taken_sectors, ==, covered_sectors);
	return 0;
}
