/* A loop device keeps no list of changed blocks, but the block layer has a tracepoint for each
 * request that completes. perf_event_open delivers those of our devices to a ring for each CPU, and
 * a thread marks them in a bitmap for each device. All of it ends with the process.
 *
 * Tracing promises no delivery: a ring overflows, a CPU comes online, a BPF program on the same
 * tracepoint swallows events. But the function that has the tracepoint also counts the request's
 * sectors in the device's statistics, right after it. If the reported sectors add up to the counted
 * ones, no report is missing. */
#include "drivers/local/copy/write_watch.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/text.h"
#include "drivers/local/pool/record.h"
#include "os/file.h"
#include "os/syscalls.h"

#define TRACEFS "/sys/kernel/tracing"
#define FORMAT_FILE "events/block/block_rq_complete/format"
#define TEXT_MAX_BYTES 65536
#define RING_BYTES (512 << 10)
#define MAX_PIECES (1 << 24) /* a larger device has larger pieces */
#define START_MAX_TRIES 1000

/* Columns of a device's file "stat". */
#define STAT_WRITTEN_SECTORS 6
#define STAT_DISCARDED_SECTORS 13

struct device {
	dev_t number;
	int64_t piece_bytes;
	size_t word_count;
	uint64_t *changed;         /* a bit for each piece */
	uint64_t reported_sectors; /* on top of what the kernel had counted at the start */
	uint64_t taken_sectors;    /* the same, at the last write_watch_take */
};

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* the data follows it */
};

/* The tracepoint's ID, and where its fields are in a report. */
struct format {
	uint64_t id, device, sector, sector_count;
};

struct write_watch {
	struct format format;
	struct device *devices;
	size_t device_count;
	struct ring *rings;
	size_t ring_count;
	int stop_fd;
	GThread *reader;
	GMutex lock; /* for the rings and the devices */
};

static char *read_attribute(dev_t number, const char *name)
{
	g_autofree char *path =
		g_strdup_printf("/sys/dev/block/%u:%u/%s", major(number), minor(number), name);
	return file_read(path, TEXT_MAX_BYTES, NULL, NULL);
}

/* False if the kernel does not count them. */
static bool count_sectors(dev_t number, uint64_t *sectors)
{
	g_autofree char *counts = read_attribute(number, "queue/iostats");
	g_autofree char *columns = read_attribute(number, "stat");
	*sectors = 0;
	char *rest = columns;
	for (int i = 0; rest && i <= STAT_DISCARDED_SECTORS; i++) {
		uint64_t value = g_ascii_strtoull(rest, &rest, 10);
		*sectors += i == STAT_WRITTEN_SECTORS || i == STAT_DISCARDED_SECTORS ? value : 0;
	}
	return columns && text_equal(counts, "1\n");
}

static uint32_t kernel_number(dev_t number)
{
	return major(number) << 20 | minor(number);
}

/*
 * Reading reports
 */

/* A report may wrap around the end of the ring. */
static void ring_read(const struct ring *ring, uint64_t at, void *to, size_t size_bytes)
{
	const char *data = (const char *)ring->page + getpagesize();
	for (size_t i = 0; i < size_bytes; i++)
		((char *)to)[i] = data[(at + i) % RING_BYTES];
}

static void mark(struct device *device, uint64_t sector, uint32_t sector_count)
{
	uint64_t piece_sectors = device->piece_bytes / SECTOR_BYTES;
	uint64_t mapped_sectors = device->word_count * 64 * piece_sectors;
	/* It has grown. Left uncounted, this write shows as a missing one. */
	if (sector >= mapped_sectors || sector_count > mapped_sectors - sector)
		return;
	for (uint64_t piece = sector / piece_sectors; piece * piece_sectors < sector + sector_count;
	     piece++)
		device->changed[piece / 64] |= UINT64_C(1) << piece % 64;
	device->reported_sectors += sector_count;
}

static void read_report(struct write_watch *watch, const struct ring *ring, uint64_t at)
{
	uint32_t number, sector_count;
	uint64_t sector;
	ring_read(ring, at + watch->format.device, &number, sizeof(number));
	ring_read(ring, at + watch->format.sector, &sector, sizeof(sector));
	ring_read(ring, at + watch->format.sector_count, &sector_count, sizeof(sector_count));
	for (size_t i = 0; i < watch->device_count; i++)
		if (kernel_number(watch->devices[i].number) == number)
			mark(&watch->devices[i], sector, sector_count);
}

static void read_rings(struct write_watch *watch)
{
	for (size_t i = 0; i < watch->ring_count; i++) {
		const struct ring *ring = &watch->rings[i];
		uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
		struct perf_event_header header;
		for (uint64_t at = ring->page->data_tail; at < head; at += header.size) {
			ring_read(ring, at, &header, sizeof(header));
			/* Between the header and the report is the report's length. */
			if (header.type == PERF_RECORD_SAMPLE)
				read_report(watch, ring, at + sizeof(header) + sizeof(uint32_t));
		}
		__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	}
}

static void *read_until_stopped(void *data)
{
	struct write_watch *watch = data;
	g_autofree struct pollfd *fds = g_new(struct pollfd, watch->ring_count + 1);
	fds[0] = (struct pollfd){watch->stop_fd, POLLIN};
	for (size_t i = 0; i < watch->ring_count; i++)
		fds[i + 1] = (struct pollfd){watch->rings[i].fd, POLLIN};
	while (TEMP_FAILURE_RETRY(poll(fds, watch->ring_count + 1, -1)) > 0 && !fds[0].revents) {
		g_mutex_lock(&watch->lock);
		read_rings(watch);
		g_mutex_unlock(&watch->lock);
	}
	return NULL;
}

GArray *write_watch_take(struct write_watch *watch, size_t index)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
	read_rings(watch);
	struct device *device = &watch->devices[index];
	device->taken_sectors = device->reported_sectors;

	GArray *extents = g_array_new(false, false, sizeof(struct extent));
	for (size_t i = 0; i < device->word_count; i++)
		for (uint64_t *word = &device->changed[i]; *word; *word &= *word - 1) {
			int64_t start =
				((int64_t)i * 64 + __builtin_ctzll(*word)) * device->piece_bytes;
			extents_append(extents,
				       (struct extent){start, start + device->piece_bytes});
		}
	return extents;
}

bool write_watch_has_told_all(struct write_watch *watch, size_t index)
{
	const struct device *device = &watch->devices[index];
	uint64_t counted;
	return count_sectors(device->number, &counted) && counted == device->taken_sectors;
}

/*
 * Starting
 */

/* The mount is attached nowhere, for a host or a container that has none. */
static int open_tracefs(void)
{
	if (access(TRACEFS "/" FORMAT_FILE, R_OK) == 0)
		return open(TRACEFS, O_PATH | O_CLOEXEC);
	g_autofd int context = sys_fsopen("tracefs", FSOPEN_CLOEXEC);
	return context >= 0 && sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
		       ? sys_fsmount(context, FSMOUNT_CLOEXEC, 0)
		       : -1;
}

static bool number_after(const char *text, const char *label, uint64_t *number)
{
	const char *found = strstr(text, label);
	*number = found ? g_ascii_strtoull(found + strlen(label), NULL, 10) : 0;
	return found;
}

static bool read_format(struct format *format, GError **error)
{
	g_autofd int tracefs = open_tracefs();
	g_autofd int fd = tracefs < 0 ? -1 : openat(tracefs, FORMAT_FILE, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(error, "open tracefs's " FORMAT_FILE);
	g_autofree char *text = fd_read_all(fd, FORMAT_FILE, TEXT_MAX_BYTES, NULL, error);
	if (!text)
		return false;
	return (number_after(text, "\nID: ", &format->id) &&
		number_after(text, ":dev_t dev;\toffset:", &format->device) &&
		number_after(text, ":sector_t sector;\toffset:", &format->sector) &&
		number_after(text, ":unsigned int nr_sector;\toffset:", &format->sector_count)) ||
	       error_set(error, ERROR_UNSUPPORTED, "tracefs's " FORMAT_FILE " has other fields");
}

/* Of these devices, whatever has sectors and is no read. */
static char *make_filter(const struct write_watch *watch)
{
	GString *filter = g_string_new("(");
	for (size_t i = 0; i < watch->device_count; i++)
		g_string_append_printf(filter, "%sdev == %u", i ? " || " : "",
				       kernel_number(watch->devices[i].number));
	g_string_append(filter, ") && nr_sector != 0 && !(rwbs ~ \"R*\")");
	return g_string_free(filter, false);
}

static bool open_rings(struct write_watch *watch, GError **error)
{
	struct perf_event_attr wanted = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(wanted),
		.config = watch->format.id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.disabled = true,
		.watermark = true,
		.wakeup_watermark = RING_BYTES / 16,
	};
	g_autofree char *filter = make_filter(watch);
	int cpu_count = get_nprocs_conf();
	watch->rings = g_new0(struct ring, cpu_count);
	watch->ring_count = 0;
	for (int cpu = 0; cpu < cpu_count; cpu++) {
		g_autofd int fd = (int)syscall(SYS_perf_event_open, &wanted, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC);
		if (fd < 0 && errno == ENODEV) /* it is offline */
			continue;
		void *page = fd < 0 ? MAP_FAILED
				    : mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE,
					   MAP_SHARED, fd, 0);
		if (page == MAP_FAILED)
			return error_from_errno(error, "trace writes with perf_event_open");
		struct ring *ring = &watch->rings[watch->ring_count++];
		*ring = (struct ring){g_steal_fd(&fd), page};
		if (ioctl(ring->fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0 ||
		    ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
			return error_from_errno(error, "trace the writes of a loop device");
	}
	return true;
}

static struct device device_make(dev_t number)
{
	g_autofree char *sectors = read_attribute(number, "size");
	int64_t size_bytes = g_ascii_strtoll(sectors ?: "0", NULL, 10) * SECTOR_BYTES;
	struct device device = {number, WRITE_WATCH_MIN_PIECE_BYTES};
	while (size_bytes / device.piece_bytes > MAX_PIECES)
		device.piece_bytes *= 2;
	device.word_count = size_bytes / device.piece_bytes / 64 + 1;
	device.changed = g_new0(uint64_t, device.word_count);
	return device;
}

/* A write that was both reported and in the first count could later hide a missing report. So the
 * count must stand still while the reports so far are read. */
static bool start_counting(struct write_watch *watch, struct device *device, GError **error)
{
	uint64_t before, after;
	for (int i = 0; i < START_MAX_TRIES && count_sectors(device->number, &before); i++) {
		read_rings(watch);
		if (count_sectors(device->number, &after) && after == before) {
			device->reported_sectors = device->taken_sectors = after;
			return true;
		}
	}
	return error_set(error, ERROR_UNSUPPORTED,
			 "the statistics of device %u:%u are turned off, or never stand still",
			 major(device->number), minor(device->number));
}

static bool start(struct write_watch *watch, GError **error)
{
	if (watch->stop_fd < 0)
		return error_from_errno(error, "make an eventfd");
	if (!read_format(&watch->format, error) || !open_rings(watch, error))
		return false;
	for (size_t i = 0; i < watch->device_count; i++)
		if (!start_counting(watch, &watch->devices[i], error))
			return false;
	watch->reader = g_thread_new("writes", read_until_stopped, watch);
	return true;
}

struct write_watch *write_watch_new(const dev_t *numbers, size_t count, GError **error)
{
	struct write_watch *watch = g_new0(struct write_watch, 1);
	g_mutex_init(&watch->lock);
	watch->devices = g_new(struct device, count);
	watch->device_count = count;
	for (size_t i = 0; i < count; i++)
		watch->devices[i] = device_make(numbers[i]);
	watch->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (!start(watch, error))
		g_clear_pointer(&watch, write_watch_free);
	return watch;
}

void write_watch_free(struct write_watch *watch)
{
	if (!watch)
		return;
	if (watch->reader) {
		eventfd_write(watch->stop_fd, 1);
		g_thread_join(watch->reader);
	}
	for (size_t i = 0; i < watch->ring_count; i++) {
		munmap(watch->rings[i].page, getpagesize() + RING_BYTES);
		fd_clear(&watch->rings[i].fd);
	}
	for (size_t i = 0; i < watch->device_count; i++)
		g_free(watch->devices[i].changed);
	fd_clear(&watch->stop_fd);
	g_mutex_clear(&watch->lock);
	g_free(watch->rings);
	g_free(watch->devices);
	g_free(watch);
}
