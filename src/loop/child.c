#include "loop/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/each.h"
#include "os/syscalls.h"

struct children {
	struct loop *loop;
	GHashTable *by_tag;
	bool stopped;
};

struct child {
	struct children *children;
	char *tag;
	pid_t pid;
	struct fd_watch *exit_watch;
	struct timer *timer;
	child_done_fn *done; /* NULL once it has been told */
	void *data;
};

struct verdict {
	child_done_fn *done;
	void *data;
	int failure;
};

static void deliver(void *data)
{
	g_autofree struct verdict *verdict = data;
	verdict->done(verdict->failure, verdict->data);
}

static void tell(struct loop *loop, child_done_fn *done, void *data, int failure)
{
	struct verdict verdict = {done, data, failure};
	if (done)
		loop_post(loop, deliver, g_memdup2(&verdict, sizeof(verdict)));
}

static void conclude(struct child *child, int failure)
{
	tell(child->children->loop, child->done, child->data, failure);
	child->done = NULL;
}

static void child_free(void *data)
{
	struct child *child = data;
	fd_watch_free(child->exit_watch);
	timer_free(child->timer);
	g_free(child->tag);
	g_free(child);
}

static void on_exit_seen(void *data)
{
	struct child *child = data;
	int status;
	bool exited = waitpid(child->pid, &status, 0) == child->pid && WIFEXITED(status);
	conclude(child, exited ? WEXITSTATUS(status) : ECANCELED);
	g_hash_table_remove(child->children->by_tag, child->tag);
}

static void on_overdue(void *data)
{
	struct child *child = data;
	kill(child->pid, SIGKILL);
	conclude(child, ETIMEDOUT);
}

static G_NORETURN void be_child(child_job_fn *job, const void *data)
{
	/* A child that is stuck for good must not hold a socket, a lock or a pipe of ours. */
	sys_close_range(0, ~0U);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "berthd-probe");
	_exit(job(data));
}

void child_start(struct children *children, const char *tag, int64_t timeout_ms, child_job_fn *job,
		 child_done_fn *done, void *data)
{
	if (children->stopped || g_hash_table_contains(children->by_tag, tag)) {
		tell(children->loop, done, data, children->stopped ? ECANCELED : ETIMEDOUT);
		return;
	}

	/* A descriptor is set aside first, so that the child can certainly be watched. */
	int spare_fd = sys_pidfd_open(getpid());
	pid_t pid = spare_fd < 0 ? -1 : fork();
	if (pid == 0)
		be_child(job, data);
	int failure = errno;
	if (spare_fd >= 0)
		close(spare_fd);
	int pidfd = pid < 0 ? -1 : sys_pidfd_open(pid);
	if (pidfd < 0) {
		tell(children->loop, done, data, pid < 0 ? failure : errno);
		if (pid > 0)
			kill(pid, SIGKILL);
		return;
	}

	struct child *child = g_new(struct child, 1);
	*child = (struct child){
		.children = children,
		.tag = g_strdup(tag),
		.pid = pid,
		.exit_watch = fd_watch_new(children->loop, pidfd, on_exit_seen, child),
		.timer = timer_new(children->loop, on_overdue, child),
		.done = done,
		.data = data,
	};
	timer_start(child->timer, timeout_ms);
	g_hash_table_insert(children->by_tag, child->tag, child);
}

struct children *children_new(struct loop *loop)
{
	struct children *children = g_new(struct children, 1);
	*children = (struct children){
		loop, g_hash_table_new_full(g_str_hash, g_str_equal, NULL, child_free)};
	return children;
}

void children_stop(struct children *children)
{
	children->stopped = true;
	HASH_FOR_EACH(struct child, child, children->by_tag) {
		kill(child->pid, SIGKILL);
		conclude(child, ECANCELED);
	}
}

void children_free(struct children *children)
{
	if (children)
		g_hash_table_unref(children->by_tag);
	g_free(children);
}
