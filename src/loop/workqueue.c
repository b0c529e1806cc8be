#include "loop/workqueue.h"

#include "base/advice.h"
#include "base/each.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/log.h"

/* Keys run in one turn, so that a flood of them does not keep the loop from its sockets. */
#define KEYS_PER_TURN 16
#define NEVER_DUE INT64_MAX

struct workboard {
	struct loop *loop;
	GPtrArray *queues;
};

struct workqueue {
	struct workboard *board;
	const char *kind;
	work_fn *run;
	void *data;
	bool stopped;
	GHashTable *works;  /* by key */
	GHashTable *topics; /* by name */
	GQueue ready;
	struct timer *drain;
	uint64_t next_serial;
};

struct topic {
	GQueue members;    /* works, oldest first */
	char *line_reason; /* NULL unless they wait in line */
};

enum work_state {
	WORK_IDLE, /* new, or its step has just ended */
	WORK_IN_FLIGHT,
	WORK_BACKING_OFF,
	WORK_WAITING,
};

/* The failures in a row of one step. */
struct setback {
	enum failure_cause cause;
	unsigned int refused_logins; /* in a row */
	GError *error;
	unsigned int count;
	int64_t since_ms;
	int64_t due_ms;
};

struct work {
	struct workqueue *queue;
	char *key;
	char *label;
	uint64_t serial;
	enum work_state state;
	bool answered; /* this run has called work_begin or work_wait */
	int64_t since_ms;

	char *step;
	char *step_id;
	int64_t longest_retry_ms;
	/* By step, so that two steps that fail in turn both back off. NULL until one fails. */
	GHashTable *setbacks;

	char *reason;
	bool routine;
	char *plugin;
	char *hint;
	char *topic;
	char *line; /* the topic whose turn it has been given, until it has run */

	GList ready_link; /* its data is NULL while it is not linked */
	GList topic_link;
	struct timer *timer;
	int64_t timer_due_ms;
};

static void setback_free(void *data)
{
	struct setback *setback = data;
	g_clear_error(&setback->error);
	g_free(setback);
}

static struct setback *current_setback(const struct work *work)
{
	if (!work->setbacks || !work->step_id)
		return NULL;
	return g_hash_table_lookup(work->setbacks, work->step_id);
}

static void topic_free(void *data)
{
	struct topic *topic = data;
	g_free(topic->line_reason);
	g_free(topic);
}

static struct topic *topic_of(const struct work *work)
{
	return work->topic_link.data ? g_hash_table_lookup(work->queue->topics, work->topic) : NULL;
}

static void leave_topic(struct work *work)
{
	if (!work->topic_link.data)
		return;

	GQueue *members = &topic_of(work)->members;
	g_queue_unlink(members, &work->topic_link);
	work->topic_link.data = NULL;
	if (g_queue_is_empty(members))
		g_hash_table_remove(work->queue->topics, work->topic);
}

static void join_topic(struct work *work)
{
	if (!work->topic)
		return;

	struct topic *topic = g_hash_table_lookup(work->queue->topics, work->topic);
	if (!topic) {
		topic = g_new0(struct topic, 1);
		g_hash_table_insert(work->queue->topics, g_strdup(work->topic), topic);
	}
	GQueue *members = &topic->members;
	/* The head of a line comes back after each change, and need not pass all the others. */
	const struct work *oldest = g_queue_peek_head(members);
	GList *older = oldest && oldest->serial < work->serial ? members->tail : NULL;
	while (older && ((struct work *)older->data)->serial > work->serial)
		older = older->prev;
	work->topic_link.data = work;
	g_queue_insert_after_link(members, older, &work->topic_link);
}

static void work_free(void *data)
{
	struct work *work = data;
	g_assert(work->state != WORK_IN_FLIGHT);
	leave_topic(work);
	if (work->ready_link.data)
		g_queue_unlink(&work->queue->ready, &work->ready_link);
	timer_free(work->timer);
	g_clear_pointer(&work->setbacks, g_hash_table_unref);
	g_free(work->key);
	g_free(work->label);
	g_free(work->step);
	g_free(work->step_id);
	g_free(work->reason);
	g_free(work->plugin);
	g_free(work->hint);
	g_free(work->topic);
	g_free(work->line);
	g_free(work);
}

static void make_ready(void *data)
{
	struct work *work = data;
	struct workqueue *queue = work->queue;
	if (work->state == WORK_IN_FLIGHT || work->ready_link.data || queue->stopped)
		return;

	work->ready_link.data = work;
	g_queue_push_tail_link(&queue->ready, &work->ready_link);
	if (queue->ready.length == 1)
		timer_start(queue->drain, 0);
}

static void pass_turn_on(struct work *work)
{
	g_autofree char *line = g_steal_pointer(&work->line);
	if (line && !(work->topic_link.data && g_str_equal(work->topic, line)))
		workqueue_advance_line(work->queue, line);
}

static void run_work(struct work *work)
{
	struct workqueue *queue = work->queue;
	leave_topic(work);
	if (work->timer)
		timer_stop(work->timer);

	work->answered = false;
	log_debug("pass", queue->kind, work->label ?: work->key);
	queue->run(work, queue->data);
	pass_turn_on(work);
	if (work->answered)
		return;
	work->state = WORK_IDLE;
	if (!work->ready_link.data)
		g_hash_table_remove(queue->works, work->key);
}

static void drain(void *data)
{
	struct workqueue *queue = data;
	for (int i = 0; i < KEYS_PER_TURN && !queue->stopped && queue->ready.head; i++) {
		struct work *work = g_steal_pointer(&g_queue_pop_head_link(&queue->ready)->data);
		/* Its own runner may have added it before it began a step. */
		if (work->state != WORK_IN_FLIGHT)
			run_work(work);
	}
	if (queue->ready.head && !queue->stopped)
		timer_start(queue->drain, 0);
}

struct workqueue *workqueue_new(struct workboard *board, const char *kind, work_fn *run, void *data)
{
	struct workqueue *queue = g_new(struct workqueue, 1);
	*queue = (struct workqueue){
		.board = board,
		.kind = kind,
		.run = run,
		.data = data,
		.works = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, work_free),
		.topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, topic_free),
		.drain = timer_new(board->loop, drain, queue),
	};
	g_ptr_array_add(board->queues, queue);
	return queue;
}

void workqueue_stop(struct workqueue *queue)
{
	queue->stopped = true;
}

void workqueue_free(struct workqueue *queue)
{
	if (!queue)
		return;

	g_ptr_array_remove(queue->board->queues, queue);
	g_hash_table_unref(queue->works);
	g_hash_table_unref(queue->topics);
	timer_free(queue->drain);
	g_free(queue);
}

static struct work *work_for(struct workqueue *queue, const char *key)
{
	struct work *work = g_hash_table_lookup(queue->works, key);
	if (work)
		return work;

	work = g_new0(struct work, 1);
	work->queue = queue;
	work->key = g_strdup(key);
	work->serial = queue->next_serial++;
	work->since_ms = clock_now_ms();
	g_hash_table_insert(queue->works, work->key, work);
	return work;
}

void workqueue_add(struct workqueue *queue, const char *key)
{
	make_ready(work_for(queue, key));
}

static void retry(struct work *work)
{
	HASH_FOR_EACH(struct setback, setback, work->setbacks)
		setback->due_ms = 0;
	leave_topic(work);
	make_ready(work);
}

void workqueue_retry(struct workqueue *queue, const char *key)
{
	retry(work_for(queue, key));
}

static struct work *oldest_on(const struct workqueue *queue, const char *name)
{
	struct topic *topic = g_hash_table_lookup(queue->topics, name);
	return topic ? g_queue_peek_head(&topic->members) : NULL;
}

bool workqueue_has_waiters(const struct workqueue *queue, const char *topic)
{
	return oldest_on(queue, topic) != NULL;
}

bool workqueue_wake_one(struct workqueue *queue, const char *topic)
{
	struct work *oldest = oldest_on(queue, topic);
	if (oldest)
		retry(oldest);
	return oldest != NULL;
}

void workqueue_advance_line(struct workqueue *queue, const char *topic)
{
	struct work *oldest = oldest_on(queue, topic);
	if (!oldest)
		return;
	/* It can still have the turn of another line, if that came while it ran. */
	g_autofree char *other = g_steal_pointer(&oldest->line);
	oldest->line = g_strdup(topic);
	retry(oldest);
	if (other)
		workqueue_advance_line(queue, other);
}

void workqueue_wake(struct workqueue *queue, const char *topic)
{
	while (workqueue_wake_one(queue, topic))
		continue;
}

void workqueue_drop(struct workqueue *queue, const char *key)
{
	struct work *work = g_hash_table_lookup(queue->works, key);
	if (!work || work->state == WORK_IN_FLIGHT)
		return;
	pass_turn_on(work);
	g_hash_table_remove(queue->works, key);
}

unsigned int workqueue_length(const struct workqueue *queue)
{
	return g_hash_table_size(queue->works);
}

const char *work_key(const struct work *work)
{
	return work->key;
}

void work_set_label(struct work *work, const char *label)
{
	text_set(&work->label, label);
}

void work_wake_after(struct work *work, int64_t delay_ms)
{
	int64_t due_ms = clock_now_ms() + delay_ms;
	if (!work->timer)
		work->timer = timer_new(work->queue->board->loop, make_ready, work);
	if (!timer_is_running(work->timer) || due_ms < work->timer_due_ms) {
		work->timer_due_ms = due_ms;
		timer_start(work->timer, delay_ms);
	}
}

static void fit_hint(struct work *work, enum failure_cause cause)
{
	const char *advice = failure_advice(cause);
	if (!advice || !work->hint || !g_str_has_prefix(work->hint, HINT_SEE_PLUGIN))
		return;

	g_autofree char *general = work->hint;
	work->hint = g_strconcat(advice, general + strlen(HINT_SEE_PLUGIN), NULL);
}

static void answer(struct work *work, const char *plugin, const char *topic, const char *hint)
{
	leave_topic(work);
	work->answered = true;
	text_set(&work->plugin, plugin);
	text_set(&work->topic, topic ?: plugin);
	text_set(&work->hint, hint);
}

static bool is_held_back(const struct work *work)
{
	return work->answered && work->state == WORK_BACKING_OFF;
}

bool work_begin(struct work *work, const struct work_step *step)
{
	g_assert(work->state != WORK_IN_FLIGHT);
	g_autofree char *step_id = g_strconcat(step->name, " ", step->subject, NULL);
	const struct setback *setback =
		work->setbacks ? g_hash_table_lookup(work->setbacks, step_id) : NULL;
	int64_t now_ms = clock_now_ms();
	bool due = !setback || setback->due_ms <= now_ms;
	if (!due && is_held_back(work) && current_setback(work)->due_ms <= setback->due_ms)
		return false;

	answer(work, step->plugin, step->topic, step->hint);
	fit_hint(work, setback ? setback->cause : CAUSE_UNKNOWN);
	text_set(&work->step, step->name);
	text_set(&work->step_id, step_id);
	work->longest_retry_ms = step->longest_retry_ms ?: WORK_LONGEST_RETRY_MS;
	work->since_ms = now_ms;
	work->state = due ? WORK_IN_FLIGHT : WORK_BACKING_OFF;
	log_debug(due ? "step begins" : "step backs off", work->queue->kind,
		  work->label ?: work->key, "step", step->name, "subject", step->subject);
	if (!due)
		join_topic(work);
	if (!due && setback->due_ms != NEVER_DUE)
		work_wake_after(work, setback->due_ms - now_ms);
	return due;
}

static void record_failure(struct work *work, const GError *error)
{
	struct setback *setback = current_setback(work);
	if (!setback) {
		if (!work->setbacks)
			work->setbacks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							       setback_free);
		setback = g_new0(struct setback, 1);
		setback->since_ms = work->since_ms;
		g_hash_table_insert(work->setbacks, g_strdup(work->step_id), setback);
	}
	if (!work->queue->stopped &&
	    (!setback->error || !g_str_equal(setback->error->message, error->message)))
		log_warning("step failed", work->queue->kind, work->label ?: work->key, "step",
			    work->step, "plugin", work->plugin, "error", error->message);
	g_clear_error(&setback->error);
	setback->error = g_error_copy(error);

	int64_t delay_ms = (int64_t)WORK_FIRST_RETRY_MS << MIN(setback->count, 20);
	delay_ms = MIN(delay_ms, work->longest_retry_ms);
	setback->cause = failure_cause_of(error->message);
	fit_hint(work, setback->cause);
	setback->refused_logins =
		setback->cause == CAUSE_CREDENTIALS ? setback->refused_logins + 1 : 0;
	if (setback->refused_logins >= 2)
		delay_ms = MIN((int64_t)WORK_CREDENTIALS_RETRY_MS
				       << MIN(setback->refused_logins - 2, 10),
			       WORK_LONGEST_CREDENTIALS_RETRY_MS);
	setback->due_ms = clock_now_ms() + delay_ms;
	setback->count++;
}

void work_end(struct work *work, const GError *error)
{
	g_assert(work->state == WORK_IN_FLIGHT);
	log_debug("step ends", work->queue->kind, work->label ?: work->key, "step", work->step,
		  "error", error ? error->message : NULL);
	if (error)
		record_failure(work, error);
	else if (work->setbacks)
		g_hash_table_remove(work->setbacks, work->step_id);
	work->state = error ? WORK_BACKING_OFF : WORK_IDLE;
	make_ready(work);
}

void work_park(struct work *work, const GError *error)
{
	work_end(work, error);
	current_setback(work)->due_ms = NEVER_DUE;
}

void work_wait(struct work *work, const struct work_wait *wait)
{
	g_assert(work->state != WORK_IN_FLIGHT);
	if (is_held_back(work))
		return;
	if (work->state != WORK_WAITING || work->routine != wait->routine)
		work->since_ms = clock_now_ms();
	log_debug("waits", work->queue->kind, work->label ?: work->key, "for", wait->reason);
	answer(work, wait->plugin, wait->topic, wait->hint);
	fit_hint(work, failure_cause_of(wait->reason));
	text_set(&work->reason, wait->reason);
	work->routine = wait->routine;
	work->state = WORK_WAITING;
	join_topic(work);
	if (wait->in_line)
		text_set(&topic_of(work)->line_reason, wait->reason);
}

static struct work_report report_of(const struct work *work, int64_t now_ms)
{
	struct work_report report = {
		.kind = work->queue->kind,
		.object = work->label ?: work->key,
		.plugin = work->plugin,
		.hint = work->hint,
		.since_ms = work->since_ms,
	};
	bool overdue = now_ms - work->since_ms >= WORK_STALL_MS;
	if (work->state == WORK_WAITING) {
		const struct topic *topic = topic_of(work);
		report.waiting_for =
			topic && topic->line_reason ? topic->line_reason : work->reason;
		report.stalled = overdue && !work->routine;
	} else if (work->state != WORK_IDLE) {
		const struct setback *setback = current_setback(work);
		report.step = work->step;
		report.stalled = overdue || setback;
		report.hint = report.stalled ? work->hint : NULL;
		if (setback) {
			report.last_error = setback->error;
			report.failures = setback->count;
			report.since_ms = setback->since_ms;
			if (work->state == WORK_BACKING_OFF && setback->due_ms != NEVER_DUE)
				report.next_retry_ms = MAX(setback->due_ms, now_ms);
		}
	}
	return report;
}

bool workqueue_report(const struct workqueue *queue, const char *key, struct work_report *report)
{
	const struct work *work = g_hash_table_lookup(queue->works, key);
	*report = work ? report_of(work, clock_now_ms()) : (struct work_report){0};
	return work != NULL;
}

char *work_report_describe(const struct work_report *report)
{
	if (!report->step)
		return g_strdup(report->waiting_for);

	GString *line = g_string_new(report->step);
	if (report->plugin)
		g_string_append_printf(line, " of plugin %s", report->plugin);
	if (report->last_error)
		g_string_append_printf(line, " (last error: %s)", report->last_error->message);
	return g_string_free(line, false);
}

struct workboard *workboard_new(struct loop *loop)
{
	struct workboard *board = g_new(struct workboard, 1);
	*board = (struct workboard){loop, g_ptr_array_new()};
	return board;
}

void workboard_free(struct workboard *board)
{
	if (board)
		g_ptr_array_unref(board->queues);
	g_free(board);
}

void workboard_report(struct workboard *board,
		      void (*fn)(const struct work_report *report, void *data), void *data)
{
	int64_t now_ms = clock_now_ms();
	ARRAY_FOR_EACH(struct workqueue, queue, board->queues) {
		HASH_FOR_EACH(struct work, work, queue->works) {
			struct work_report report = report_of(work, now_ms);
			/* Between two steps it is no more settled than during one. */
			if (work->state == WORK_IDLE)
				report.waiting_for = "its turn";
			if (report.step || report.waiting_for)
				fn(&report, data);
		}
	}
}

unsigned int workboard_retry(struct workboard *board)
{
	unsigned int count = 0;
	ARRAY_FOR_EACH(struct workqueue, queue, board->queues) {
		count += workqueue_length(queue);
		HASH_FOR_EACH(struct work, work, queue->works)
			retry(work);
	}
	return count;
}
