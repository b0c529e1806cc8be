#include "engine/ask/pauses.h"

#include "base/each.h"
#include "base/text.h"
#include "engine/ask/peer.h"

#define PAUSE_MS 3000

struct pauses {
	struct loop *loop;
	GPtrArray *all;
	pause_over_fn *over;
	void *data;
};

struct engine_pause {
	struct pauses *pauses;
	bool podman;
	char *volume;
	pid_t pid;
	struct timer *timer; /* NULL during the call */
	struct fd_watch *exit;
};

static void pause_free(void *data)
{
	struct engine_pause *pause = data;
	timer_free(pause->timer);
	fd_watch_free(pause->exit);
	g_free(pause->volume);
	g_free(pause);
}

struct pauses *pauses_new(struct loop *loop, pause_over_fn *over, void *data)
{
	struct pauses *pauses = g_new(struct pauses, 1);
	*pauses = (struct pauses){loop, g_ptr_array_new_with_free_func(pause_free), over, data};
	return pauses;
}

void pauses_free(struct pauses *pauses)
{
	g_ptr_array_unref(pauses->all);
	g_free(pauses);
}

struct engine_pause *engine_pause_begin(struct pauses *pauses, bool podman, const char *volume,
					pid_t pid)
{
	struct engine_pause *pause = g_new(struct engine_pause, 1);
	*pause = (struct engine_pause){pauses, podman, g_strdup(volume), pid};
	g_ptr_array_add(pauses->all, pause);
	return pause;
}

static void on_over(void *data)
{
	struct engine_pause *pause = data;
	pause->pauses->over(pause->podman, pause->volume, pause->pauses->data);
	g_ptr_array_remove_fast(pause->pauses->all, pause);
}

/* Docker keeps the name locked until it has finished. */
void engine_pause_end(struct engine_pause *pause)
{
	struct loop *loop = pause->pauses->loop;
	pause->timer = timer_new(loop, on_over, pause);
	timer_start(pause->timer, pause->podman ? PAUSE_MS : 0);
	if (pause->podman)
		pause->exit = process_watch_exit(loop, pause->pid, on_over, pause);
}

bool pauses_cover(const struct pauses *pauses, bool podman, const char *volume)
{
	ARRAY_FOR_EACH(const struct engine_pause, pause, pauses->all)
		if (pause->podman == podman && text_equal(pause->volume, volume))
			return true;
	return false;
}

bool pauses_have_call(const struct pauses *pauses, bool podman, const char *volume)
{
	ARRAY_FOR_EACH(const struct engine_pause, pause, pauses->all)
		if (pause->podman == podman && !pause->timer && text_equal(pause->volume, volume))
			return true;
	return false;
}
