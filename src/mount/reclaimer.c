#include "mount/reclaimer.h"

#include <sys/resource.h>

#include "os/file.h"

#define PAUSE_MS 100
#define MAX_HOLDS 256
/* So that holds take at most an eighth of the process's descriptors. */
#define DESCRIPTORS_PER_HOLD 16

struct reclaimer {
	struct loop *loop;
	struct timer *timer;
	bool stopped;
	unsigned int spare_holds;
	GPtrArray *returned;
	GPtrArray *closing; /* a worker's, or NULL */
};

static void hold_free(void *data)
{
	struct hold *hold = data;
	fd_clear(&hold->mount_point_fd);
	fd_clear(&hold->record_fd);
	g_free(hold);
}

static void close_all(void *data)
{
	const struct reclaimer *reclaimer = data;
	for (guint i = 0; i < reclaimer->closing->len; i++)
		hold_free(reclaimer->closing->pdata[i]);
}

static void on_closed(void *data)
{
	struct reclaimer *reclaimer = data;
	reclaimer->spare_holds += reclaimer->closing->len;
	g_clear_pointer(&reclaimer->closing, g_ptr_array_unref);
	if (reclaimer->returned->len > 0)
		timer_start(reclaimer->timer, PAUSE_MS);
}

static void start_closing(void *data)
{
	struct reclaimer *reclaimer = data;
	if (reclaimer->closing || reclaimer->stopped)
		return;
	reclaimer->closing = reclaimer->returned;
	reclaimer->returned = g_ptr_array_new();
	loop_offload(reclaimer->loop, close_all, on_closed, reclaimer);
}

struct reclaimer *reclaimer_new(struct loop *loop)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	struct reclaimer *reclaimer = g_new(struct reclaimer, 1);
	*reclaimer = (struct reclaimer){
		.loop = loop,
		.timer = timer_new(loop, start_closing, reclaimer),
		.spare_holds = MIN(MAX_HOLDS, limit.rlim_cur / DESCRIPTORS_PER_HOLD),
		.returned = g_ptr_array_new(),
	};
	return reclaimer;
}

void reclaimer_stop(struct reclaimer *reclaimer)
{
	reclaimer->stopped = true;
}

void reclaimer_free(struct reclaimer *reclaimer)
{
	g_assert(!reclaimer->closing);
	g_ptr_array_set_free_func(reclaimer->returned, hold_free);
	g_ptr_array_unref(reclaimer->returned);
	timer_free(reclaimer->timer);
	g_free(reclaimer);
}

struct hold *reclaimer_lend(struct reclaimer *reclaimer)
{
	if (reclaimer->spare_holds == 0)
		return NULL;
	reclaimer->spare_holds--;
	return g_memdup2(&(struct hold){-1, -1}, sizeof(struct hold));
}

void reclaimer_take_back(struct reclaimer *reclaimer, struct hold *hold)
{
	if (!hold)
		return;
	g_ptr_array_add(reclaimer->returned, hold);
	timer_start(reclaimer->timer, reclaimer->spare_holds > 0 ? PAUSE_MS : 0);
}
