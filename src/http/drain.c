#include "http/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define DRAIN_MS 2000
/* The oldest makes room for the newest. */
#define MAX_DRAINS 8

struct drain {
	GQueue *drains;
	struct fd_watch *watch;
	struct timer *timer;
};

static void drain_end(void *data)
{
	struct drain *drain = data;
	g_queue_remove(drain->drains, drain);
	fd_watch_free(drain->watch);
	timer_free(drain->timer);
	g_free(drain);
}

static void discard(void *data)
{
	struct drain *drain = data;
	char bytes[64 << 10];
	ssize_t size_bytes = read(fd_watch_fd(drain->watch), bytes, sizeof(bytes));
	if (size_bytes == 0 || (size_bytes < 0 && errno != EAGAIN))
		drain_end(drain);
}

void drain_start(struct loop *loop, GQueue *drains, int fd)
{
	if (drains->length == MAX_DRAINS)
		drain_end(g_queue_peek_head(drains));
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return;

	struct drain *drain = g_new(struct drain, 1);
	*drain = (struct drain){drains, fd_watch_new(loop, copy, discard, drain),
				timer_new(loop, drain_end, drain)};
	timer_start(drain->timer, DRAIN_MS);
	g_queue_push_tail(drains, drain);
}

void drains_clear(GQueue *drains)
{
	while (drains->head)
		drain_end(drains->head->data);
}
