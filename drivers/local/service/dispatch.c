#include "drivers/local/service/dispatch.h"

#include "base/error.h"
#include "drivers/local/pool/location.h"
#include "drivers/local/service/service.h"
#include "os/clock.h"
#include "os/log.h"
#include "rpc/server.h"

struct dispatcher {
	struct loop *loop;
	struct pool *pool;
	const char *node;
	struct rpc_server *server;
	/* In step with each other; `routes` ends with a zeroed entry. */
	struct rpc_method routes[CSI_METHOD_COUNT + 1];
	const struct service_method *methods[CSI_METHOD_COUNT];

	GQueue waiting;
	GHashTable *locked[2]; /* for each shelf, the IDs that running calls have */
	GQueue running;
	uint64_t arrivals;
	unsigned int running_long;
	GQueue unheard; /* of struct unheard, the oldest first */
};

/* The failure of a call whose caller had left. */
struct unheard {
	char *subject;
	GError *error;
	int64_t expiry_ms;
};

struct call {
	struct dispatcher *dispatcher;
	const struct service_method *method;
	struct rpc_exchange *exchange;
	const void *request;
	struct service_context context;
	struct service_lock locks[SERVICE_MAX_LOCKS];
	uint64_t arrival;
	const void *reply;
	GError *error;
	bool found_other_pool;
	bool beside_deletion; /* an earlier one was running when it started */
	bool lacked_room;     /* so it runs again, after those */
};

static bool cuts(enum csi_method method)
{
	return method == CSI_CREATE_SNAPSHOT || method == CSI_CREATE_GROUP_SNAPSHOT;
}

static bool deletes(enum csi_method method)
{
	return method == CSI_DELETE_VOLUME || method == CSI_DELETE_SNAPSHOT ||
	       method == CSI_DELETE_GROUP_SNAPSHOT;
}

static enum rpc_code code_for(enum csi_method method, const GError *error)
{
	/* CSI has OUT_OF_RANGE for a size that cannot be had, and a snapshot is given none. */
	if (cuts(method) && error_is(error, ERROR_TOO_LARGE))
		return RPC_RESOURCE_EXHAUSTED;

	static const enum rpc_code codes[] = {
		[ERROR_INVALID] = RPC_INVALID_ARGUMENT, [ERROR_UNSUPPORTED] = RPC_INVALID_ARGUMENT,
		[ERROR_NOT_FOUND] = RPC_NOT_FOUND,      [ERROR_CONFLICT] = RPC_ALREADY_EXISTS,
		[ERROR_BUSY] = RPC_FAILED_PRECONDITION, [ERROR_DENIED] = RPC_PERMISSION_DENIED,
		[ERROR_UNAVAILABLE] = RPC_ABORTED,      [ERROR_TOO_LARGE] = RPC_OUT_OF_RANGE,
		[ERROR_CORRUPT] = RPC_DATA_LOSS,        [ERROR_REFUSED] = RPC_RESOURCE_EXHAUSTED,
	};
	return (error->domain == BERTH_ERROR ? codes[error->code] : RPC_OK) ?: RPC_INTERNAL;
}

static void call_run(void *data)
{
	struct call *call = data;
	call->reply = call->method->run(&call->context, call->request, &call->error);
}

/* Paths under a pool that has left its place lead elsewhere, where every entry would seem to be
 * gone. Only an unpublish uses none of them. */
static void call_run_on_worker(void *data)
{
	struct call *call = data;
	const struct pool *pool = call->context.pool;
	if (pool_is_in_place(pool)) {
		call_run(call);
		pool_take_spare_room(pool);
	} else if (call->method->method == CSI_NODE_UNPUBLISH_VOLUME) {
		call_run(call);
	} else if (location_check(pool->note_path, pool->path, &call->error)) {
		call->found_other_pool = true;
		call->error = error_new(ERROR_UNAVAILABLE,
					"%s has been replaced, so the driver must start again",
					pool->path);
	}
}

static void call_answer(struct call *call)
{
	if (call->reply) {
		rpc_reply(call->exchange, call->reply);
	} else {
		log_warning("call failed", "method", csi_method_name(call->method->method), "id",
			    call->locks[0].id, "error", call->error->message);
		rpc_fail(call->exchange, code_for(call->method->method, call->error), "%s",
			 call->error->message);
	}
	for (size_t i = 0; i < SERVICE_MAX_LOCKS; i++)
		g_free(call->locks[i].id);
	g_clear_error(&call->error);
	wire_free(call->context.wire);
	g_free(call);
}

static void call_abort(struct call *call, const char *reason)
{
	call->error = error_new(ERROR_UNAVAILABLE, "%s", reason);
	call_answer(call);
}

/* Whether a call of that kind, which came before this one, is running. */
static bool follows(const struct call *call, bool (*is_of_kind)(enum csi_method method))
{
	for (const GList *link = call->dispatcher->running.head; link; link = link->next) {
		const struct call *other = link->data;
		if (is_of_kind(other->method->method) && other->arrival < call->arrival)
			return true;
	}
	return false;
}

static bool call_can_start(const struct call *call)
{
	const struct dispatcher *dispatcher = call->dispatcher;
	for (size_t i = 0; i < SERVICE_MAX_LOCKS; i++) {
		const struct service_lock *lock = &call->locks[i];
		if (lock->id && g_hash_table_contains(dispatcher->locked[lock->shelf], lock->id))
			return false;
	}
	if (call->method->method == CSI_LIST_SNAPSHOTS && !call->locks[0].id)
		return !follows(call, cuts);
	if (call->lacked_room && follows(call, deletes))
		return false;
	return call->method->pace != PACE_LONG ||
	       dispatcher->running_long < DISPATCH_MAX_LONG_CALLS;
}

static void call_set_running(struct call *call, bool running)
{
	struct dispatcher *dispatcher = call->dispatcher;
	for (size_t i = 0; i < SERVICE_MAX_LOCKS; i++) {
		const struct service_lock *lock = &call->locks[i];
		if (lock->id && running)
			g_hash_table_add(dispatcher->locked[lock->shelf], lock->id);
		else if (lock->id)
			g_hash_table_remove(dispatcher->locked[lock->shelf], lock->id);
	}
	if (running)
		g_queue_push_tail(&dispatcher->running, call);
	else
		g_queue_remove(&dispatcher->running, call);
	if (call->method->pace == PACE_LONG)
		dispatcher->running_long += running ? 1 : -1;
}

static void unheard_free(void *data)
{
	struct unheard *unheard = data;
	g_free(unheard->subject);
	g_clear_error(&unheard->error);
	g_free(unheard);
}

/* What a call and its retry have in common. */
static char *call_subject(const struct call *call)
{
	GString *subject = g_string_new(csi_method_name(call->method->method));
	for (size_t i = 0; i < SERVICE_MAX_LOCKS; i++)
		g_string_append_printf(subject, "/%s", call->locks[i].id ?: "");
	return g_string_free(subject, false);
}

static void call_keep_error(const struct call *call)
{
	GQueue *queue = &call->dispatcher->unheard;
	if (queue->length == DISPATCH_MAX_UNHEARD)
		unheard_free(g_queue_pop_head(queue));
	struct unheard unheard = {call_subject(call), g_error_copy(call->error),
				  clock_now_ms() + DISPATCH_UNHEARD_LIFE_MS};
	g_queue_push_tail(queue, g_memdup2(&unheard, sizeof(unheard)));
}

/* Whether an earlier call has left its error for this one. */
static bool call_inherit_error(struct call *call)
{
	GQueue *queue = &call->dispatcher->unheard;
	g_autofree char *subject = call_subject(call);
	for (GList *link = queue->head; link; link = link->next) {
		struct unheard *unheard = link->data;
		if (!g_str_equal(unheard->subject, subject))
			continue;
		if (clock_now_ms() < unheard->expiry_ms)
			call->error = g_steal_pointer(&unheard->error);
		g_queue_delete_link(queue, link);
		unheard_free(unheard);
		break;
	}
	return call->error != NULL;
}

static void on_call_done(void *data);

static void call_start(struct call *call)
{
	if (call_inherit_error(call)) {
		call_answer(call);
		return;
	}
	call->beside_deletion = follows(call, deletes);
	call_set_running(call, true);
	loop_offload(call->dispatcher->loop, call_run_on_worker, on_call_done, call);
}

static void start_waiting_calls(struct dispatcher *dispatcher)
{
	for (GList *link = dispatcher->waiting.head, *next;
	     link && dispatcher->running.length < LOOP_MAX_WORKERS; link = next) {
		struct call *call = link->data;
		next = link->next;
		if (rpc_exchange_is_cancelled(call->exchange)) {
			g_queue_delete_link(&dispatcher->waiting, link);
			call_abort(call, "the caller gave up before the call's turn came");
		} else if (call_can_start(call)) {
			g_queue_delete_link(&dispatcher->waiting, link);
			call_start(call);
		}
	}
}

static void on_call_done(void *data)
{
	struct call *call = data;
	struct dispatcher *dispatcher = call->dispatcher;
	call_set_running(call, false);
	if (call->found_other_pool)
		loop_stop(dispatcher->loop);
	bool is_heard = !rpc_exchange_is_cancelled(call->exchange);
	if (is_heard && call->beside_deletion && error_is(call->error, ERROR_TOO_LARGE) &&
	    !call->context.pool->closing) {
		log_info("a call waits for the room that a deletion frees", "method",
			 csi_method_name(call->method->method), "id", call->locks[0].id);
		call->lacked_room = true;
		g_clear_error(&call->error);
		g_queue_push_head(&dispatcher->waiting, call);
	} else {
		if (!is_heard && !call->reply && call->method->pace == PACE_LONG)
			call_keep_error(call);
		call_answer(call);
	}
	start_waiting_calls(dispatcher);
}

static const struct service_method *find_method(const struct dispatcher *dispatcher,
						const char *path)
{
	size_t i = 0;
	while (!g_str_equal(dispatcher->routes[i].path, path))
		i++;
	return dispatcher->methods[i];
}

static void on_request(struct rpc_exchange *exchange, const void *request, void *data)
{
	struct dispatcher *dispatcher = data;
	struct call *call = g_new(struct call, 1);
	*call = (struct call){
		.dispatcher = dispatcher,
		.method = find_method(dispatcher, rpc_exchange_path(exchange)),
		.exchange = exchange,
		.request = request,
		.context = {dispatcher->pool, dispatcher->node, wire_new()},
		.arrival = ++dispatcher->arrivals,
	};
	if (call->method->locks)
		call->method->locks(request, call->locks);

	if (call->method->pace == PACE_AT_ONCE) {
		call_run(call);
		call_answer(call);
	} else if (dispatcher->waiting.length >= DISPATCH_MAX_WAITING) {
		call_abort(call, "too many calls are waiting");
	} else {
		g_queue_push_tail(&dispatcher->waiting, call);
		start_waiting_calls(dispatcher);
	}
}

static void add_routes(struct dispatcher *dispatcher)
{
	const struct service_method *const tables[] = {identity_methods, controller_methods,
						       snapshot_methods, node_methods};
	size_t count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		for (const struct service_method *method = tables[i]; method->run; method++) {
			dispatcher->methods[count] = method;
			dispatcher->routes[count++] = (struct rpc_method){
				csi_method_path(method->method), method->request_type, on_request};
		}
	}
}

struct dispatcher *dispatcher_new(struct loop *loop, int listen_fd, struct pool *pool,
				  const char *node)
{
	struct dispatcher *dispatcher = g_new(struct dispatcher, 1);
	*dispatcher = (struct dispatcher){.loop = loop, .pool = pool, .node = node};
	for (size_t i = 0; i < G_N_ELEMENTS(dispatcher->locked); i++)
		dispatcher->locked[i] = g_hash_table_new(g_str_hash, g_str_equal);
	add_routes(dispatcher);
	dispatcher->server = rpc_server_new(loop, listen_fd, dispatcher->routes, dispatcher);
	return dispatcher;
}

void dispatcher_free(struct dispatcher *dispatcher)
{
	rpc_server_free(dispatcher->server);
	for (struct call *call; (call = g_queue_pop_head(&dispatcher->waiting));)
		call_abort(call, "the driver is stopping");
	loop_settle(dispatcher->loop);
	g_queue_clear_full(&dispatcher->unheard, unheard_free);
	for (size_t i = 0; i < G_N_ELEMENTS(dispatcher->locked); i++)
		g_hash_table_unref(dispatcher->locked[i]);
	g_free(dispatcher);
}
