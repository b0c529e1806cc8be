/* Chance, the trace, and tasks in flight. */
#include "world.h"

#include <stdio.h>

/* SplitMix64: the same on every machine and with every GLib. */
int pick(struct world *world, int count)
{
	uint64_t bits = world->random += 0x9e3779b97f4a7c15;
	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return (bits ^ (bits >> 31)) % count;
}

bool chance(struct world *world, int percent)
{
	return pick(world, 100) < percent;
}

void trace_line(const struct world *world, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	g_autofree char *line = g_strdup_vprintf(format, args);
	va_end(args);
	printf("%5d  %s\n", world->tick, line);
}

void breach(struct world *world, int guarantee, const char *format, ...)
{
	if (world->breach)
		return;

	va_list args;
	va_start(args, format);
	g_autofree char *what = g_strdup_vprintf(format, args);
	va_end(args);
	world->breach = g_strdup_printf("guarantee %d: %s", guarantee, what);
	trace(world, "BREACH of %s", world->breach);
}

struct sim_host *host_named(struct world *world, const char *name)
{
	return &world->hosts[name[1] - '0'];
}

int job_of(const char *uid)
{
	return g_ascii_strtoll(uid + 1, NULL, 10);
}

struct task *task_start(struct world *world, struct task draft)
{
	struct task *task = g_memdup2(&draft, sizeof(draft));
	*task->busy = true;
	g_ptr_array_add(world->tasks, task);
	return task;
}

static void run_once(struct world *world, struct task *task, task_fn **fn)
{
	task_fn *chosen = *fn;
	*fn = NULL;
	if (chosen)
		chosen(world, task);
}

void task_advance(struct world *world, struct task *task)
{
	if (task->land && !(task->late && task->finish)) {
		run_once(world, task, &task->land);
	} else if (task->finish) {
		*task->busy = false;
		run_once(world, task, &task->finish);
	}
}

void task_resolve(struct world *world, struct task *task)
{
	/* A call whose sender will be told that it worked has no choice. */
	bool must_land = task->finish && task->outcome == CSI_OUTCOME_DONE;
	if (must_land || chance(world, 70))
		run_once(world, task, &task->land);
	task->land = NULL;
}

void tasks_sweep(struct world *world)
{
	for (guint i = world->tasks->len; i-- > 0;) {
		const struct task *task = world->tasks->pdata[i];
		if (!task->land && !task->finish)
			g_ptr_array_remove_index(world->tasks, i);
	}
}
