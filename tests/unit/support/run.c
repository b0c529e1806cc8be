#include "support/run.h"

static void do_nothing(void *data)
{
}

void run_briefly(struct loop *loop)
{
	struct timer *timer = timer_new(loop, do_nothing, NULL);
	timer_start(timer, 5);
	loop_turn(loop);
	timer_free(timer);
}
