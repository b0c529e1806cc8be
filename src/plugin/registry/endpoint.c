#include "plugin/registry/endpoint.h"

#include "base/each.h"
#include "base/error.h"
#include "base/pace.h"
#include "base/text.h"
#include "os/clock.h"
#include "plugin/registry/notifier.h"
#include "rpc/channel.h"

struct endpoints {
	struct daemon_context *context;
	GHashTable *by_key;
	struct workqueue *queue;
	struct notifier *notifier;
	struct broadcast *secrets;
	uint64_t last_epoch;
	bool stopped;

	endpoints_changed_fn *changed;
	void *data;
	plugin_observer_fn *observer;
	void *observer_data;
	plugin_filter_fn *filter;
	void *filter_data;
};

enum csi_halves csi_halves_of(unsigned int types)
{
	return (types & PLUGIN_BIT(PLUGIN_CSI_CONTROLLER) ? CSI_HALF_CONTROLLER : 0) |
	       (types & PLUGIN_BIT(PLUGIN_CSI_NODE) ? CSI_HALF_NODE : 0);
}

unsigned int csi_types_served(const struct csi_info *info)
{
	return (info->serves_controller ? PLUGIN_BIT(PLUGIN_CSI_CONTROLLER) : 0) |
	       (info->serves_node ? PLUGIN_BIT(PLUGIN_CSI_NODE) : 0);
}

static void look_again(void *data)
{
	const struct endpoint *endpoint = data;
	workqueue_add(endpoint->set->queue, endpoint->key);
}

/* Watching lets a dead plugin cost nothing and still be found the moment that it is back. */
static void watch_directory(struct endpoint *endpoint)
{
	if (endpoint->watch < 0) {
		g_autofree char *directory = g_path_get_dirname(endpoint->socket);
		endpoint->watch = notifier_watch(endpoint->set->notifier, directory,
						 IN_CREATE | IN_MOVED_TO | IN_MOVE_SELF, NULL);
	}
	endpoint->health.watched = endpoint->watch >= 0;
}

static void unwatch_directory(struct endpoint *endpoint)
{
	int watch = endpoint->watch;
	endpoint->watch = -1;
	endpoint->health.watched = false;
	if (watch < 0)
		return;
	HASH_FOR_EACH(const struct endpoint, other, endpoint->set->by_key) {
		if (other->watch == watch)
			return;
	}
	notifier_unwatch(endpoint->set->notifier, watch);
}

void endpoint_nudge(struct endpoint *endpoint)
{
	if (health_is_good(&endpoint->health))
		return;
	health_note_sign_of_life(&endpoint->health, clock_now_ms());
	look_again(endpoint);
}

static void on_directory_event(int watch, uint32_t mask, const char *name, void *data)
{
	const struct endpoints *set = data;
	HASH_FOR_EACH(struct endpoint, endpoint, set->by_key) {
		if (endpoint->watch != watch && !(mask & IN_Q_OVERFLOW))
			continue;
		if (mask & (IN_IGNORED | IN_MOVE_SELF))
			unwatch_directory(endpoint);
		if (g_str_has_suffix(endpoint->socket, name))
			endpoint_nudge(endpoint);
	}
}

/* `unhealthy_reason` is the reason if what has just been noted was bad news. */
static void publish(struct endpoint *endpoint, const char *unhealthy_reason)
{
	struct endpoints *set = endpoint->set;
	bool good = health_is_good(&endpoint->health);
	if (set->stopped)
		return;

	if (good && (!endpoint->epoch || (endpoint->renewed && !endpoint->health.due))) {
		if (endpoint->unhealthy_reason)
			events_note(set->context->events, "plugin", endpoint->plugin, "healthy",
				    "%s answers", endpoint->socket);
		endpoint->epoch = ++set->last_epoch;
		endpoint->renewed = false;
		g_clear_pointer(&endpoint->unhealthy_reason, g_free);
		unwatch_directory(endpoint);
	} else if (!good && unhealthy_reason) {
		if (endpoint->epoch && endpoint->health.types)
			events_warn(set->context->events, "plugin", endpoint->plugin, "unhealthy",
				    "%s: %s", endpoint->socket, unhealthy_reason);
		endpoint->epoch = 0;
		text_set(&endpoint->unhealthy_reason, unhealthy_reason);
	}
	endpoint->answers_unhealthy = !good && endpoint->health.described;
	csi_client_only_undo(endpoint->client,
			     endpoint->answers_unhealthy ? endpoint->unhealthy_reason : NULL);
	set->changed(endpoint->plugin, set->data);
	look_again(endpoint);
}

static void on_connection(bool up, const char *reason, void *data)
{
	struct endpoint *endpoint = data;
	/* The same process may be a proxy with a new driver behind it, so ask again. */
	if (up && endpoint->health.connected && !endpoint->work) {
		endpoint->renewed = true;
		endpoint->health.due = endpoint->health.types & PLUGIN_CSI_TYPES;
	}
	health_note_connection(&endpoint->health, up, clock_now_ms());
	publish(endpoint, up ? NULL : reason);
}

/* health.h paces the attempts, so to the queue no check fails. */
static void end_check(struct endpoint *endpoint, const char *unhealthy_reason)
{
	work_end(g_steal_pointer(&endpoint->work), NULL);
	publish(endpoint, unhealthy_reason);
}

static void on_described(const GError *error, const char *not_ready, void *data)
{
	struct endpoint *endpoint = data;
	enum check_outcome outcome = error       ? CHECK_FAILED
				     : not_ready ? CHECK_NOT_READY
						 : CHECK_PASSED;
	health_note_description(&endpoint->health, outcome, clock_now_ms());
	end_check(endpoint, not_ready ?: error ? error->message : NULL);
}

static void on_probed(const struct csi_result *result, void *data)
{
	struct endpoint *endpoint = data;
	const char *not_ready = csi_probe_failure(result);
	/* A driver that hangs takes no undo call either, and a forced release must not wait for it.
	 */
	enum check_outcome outcome = !not_ready                              ? CHECK_PASSED
				     : result->code == RPC_DEADLINE_EXCEEDED ? CHECK_FAILED
									     : CHECK_NOT_READY;
	health_note_probe(&endpoint->health, outcome, clock_now_ms());
	end_check(endpoint, not_ready);
}

static void on_call(const char *method, enum rpc_code code, int64_t duration_us, void *data)
{
	const struct endpoint *endpoint = data;
	const struct endpoints *set = endpoint->set;
	if (set->observer)
		set->observer(endpoint->plugin, method, rpc_code_name(code), duration_us,
			      set->observer_data);
}

static void on_secrets(char *const *values, void *data)
{
	const struct endpoint *endpoint = data;
	broadcast_send(endpoint->set->secrets, endpoint->plugin, values);
}

static char *filter_message(const char *message, void *data)
{
	const struct endpoint *endpoint = data;
	const struct endpoints *set = endpoint->set;
	return set->filter ? set->filter(endpoint->plugin, message, set->filter_data)
			   : g_strdup(message);
}

static void on_idle(void *data)
{
	const struct endpoint *endpoint = data;
	if (!endpoint->health.types)
		look_again(data);
}

static void begin_check(struct endpoint *endpoint, struct work *work, const char *name)
{
	work_begin(work, &(struct work_step){name, .plugin = endpoint->plugin});
	endpoint->work = work;
}

static void begin_attempt(struct endpoint *endpoint)
{
	endpoint->health.due = false;
	endpoint->health.checked_ms = clock_now_ms();
	/* A first attempt that works needs no watch. Otherwise watch before trying, so that a
	 * socket made in between is not missed. */
	if (endpoint->unhealthy_reason)
		watch_directory(endpoint);
}

static void wait_for_return(struct endpoint *endpoint, struct work *work, int64_t delay_ms)
{
	g_autofree char *reason =
		g_strdup_printf("it to answer (%s)", endpoint->unhealthy_reason ?: "connecting");
	g_autofree char *hint = g_strdup_printf(
		endpoint->supervised ? "see `berth plugin logs %s`"
				     : "start the driver, or drop it with `berth plugin remove %s`",
		endpoint->plugin);
	work_wait(work, &(struct work_wait){reason, endpoint->plugin, .hint = hint,
					    .routine = endpoint->health.spare});
	work_wake_after(work, delay_ms);
}

static void disconnect(struct endpoint *endpoint)
{
	g_clear_pointer(&endpoint->client, csi_client_free);
	g_clear_pointer(&endpoint->channel, rpc_channel_free);
	endpoint->health.connected = false;
	endpoint->answers_unhealthy = false;
	endpoint->epoch = 0;
}

static void endpoint_free(void *data)
{
	struct endpoint *endpoint = data;
	disconnect(endpoint);
	timer_free(endpoint->next_probe);
	g_free(endpoint->key);
	g_free(endpoint->plugin);
	g_free(endpoint->socket);
	g_free(endpoint->unhealthy_reason);
	g_free(endpoint);
}

static void close_endpoint(struct endpoint *endpoint)
{
	struct endpoints *set = endpoint->set;
	g_autofree char *plugin = g_strdup(endpoint->plugin);
	unwatch_directory(endpoint);
	g_hash_table_remove(set->by_key, endpoint->key);
	set->changed(plugin, set->data);
}

bool endpoint_has_calls(const struct endpoint *endpoint)
{
	return endpoint->client && (csi_client_calls_in_flight(endpoint->client) > 0 ||
				    rpc_channel_unary_calls(endpoint->channel) > 0);
}

static void run(struct work *work, void *data)
{
	const struct endpoints *set = data;
	struct endpoint *endpoint = g_hash_table_lookup(set->by_key, work_key(work));
	if (!endpoint)
		return;

	endpoint->health.busy = endpoint_has_calls(endpoint);
	int64_t delay_ms = 0;
	switch (health_next_step(&endpoint->health, clock_now_ms(), &delay_ms)) {
	case HEALTH_STEP_NONE:
		break;
	case HEALTH_STEP_REST:
		timer_start(endpoint->next_probe, delay_ms);
		break;
	case HEALTH_STEP_WAIT:
		wait_for_return(endpoint, work, delay_ms);
		break;
	case HEALTH_STEP_CONNECT:
		begin_attempt(endpoint);
		rpc_channel_connect_now(endpoint->channel);
		wait_for_return(endpoint, work, 0);
		break;
	case HEALTH_STEP_DESCRIBE:
		begin_attempt(endpoint);
		begin_check(endpoint, work, "Describe");
		csi_client_describe(endpoint->client, csi_halves_of(endpoint->health.types),
				    ENDPOINT_CHECK_TIMEOUT_MS, on_described, endpoint);
		break;
	case HEALTH_STEP_PROBE:
		begin_check(endpoint, work, "Probe");
		csi_call_start(endpoint->client,
			       &(struct csi_request){.method = CSI_PROBE,
						     .timeout_ms = ENDPOINT_CHECK_TIMEOUT_MS},
			       on_probed, endpoint);
		break;
	case HEALTH_STEP_DRAIN:
		work_wait(work, &(struct work_wait){"its last calls to end", endpoint->plugin,
						    .routine = true});
		work_wake_after(work, PACE_DRAIN_MS);
		break;
	case HEALTH_STEP_CLOSE:
		close_endpoint(endpoint);
		break;
	}
}

static char *key_of(const char *plugin, const char *socket)
{
	return g_strconcat(plugin, " at ", socket, NULL);
}

static struct endpoint *open_endpoint(struct endpoints *set, const char *plugin, const char *socket)
{
	struct loop *loop = set->context->loop;
	struct endpoint *endpoint = g_new(struct endpoint, 1);
	*endpoint = (struct endpoint){
		.set = set,
		.key = key_of(plugin, socket),
		.plugin = g_strdup(plugin),
		.socket = g_strdup(socket),
		.channel = rpc_channel_new(loop,
					   &(struct rpc_channel_options){.path = socket,
									 .on_state = on_connection,
									 .on_call = on_call,
									 .filter = filter_message,
									 .data = endpoint}),
		.next_probe = timer_new(loop, look_again, endpoint),
		.watch = -1,
	};
	endpoint->client = csi_client_new(loop, endpoint->channel);
	csi_client_set_idle_hook(endpoint->client, on_idle, endpoint);
	csi_client_set_secrets_hook(endpoint->client, on_secrets, endpoint);
	g_hash_table_insert(set->by_key, endpoint->key, endpoint);
	return endpoint;
}

struct endpoint *endpoints_find(const struct endpoints *set, const char *plugin, const char *socket)
{
	g_autofree char *key = key_of(plugin, socket);
	return g_hash_table_lookup(set->by_key, key);
}

void endpoints_want(struct endpoints *set, const char *plugin, const char *socket,
		    unsigned int types, int64_t call_timeout_ms, bool supervised)
{
	struct endpoint *endpoint = endpoints_find(set, plugin, socket);
	if (set->stopped || (!endpoint && !types))
		return;
	if (!endpoint)
		endpoint = open_endpoint(set, plugin, socket);

	endpoint->supervised = supervised;
	csi_client_set_timeout(endpoint->client, call_timeout_ms);
	if (types & ~endpoint->health.types)
		health_note_sign_of_life(&endpoint->health, clock_now_ms());
	endpoint->health.types = types;
	look_again(endpoint);
}

void endpoint_set_spare(struct endpoint *endpoint, bool spare)
{
	if (endpoint->health.spare != spare)
		look_again(endpoint);
	endpoint->health.spare = spare;
}

struct endpoints *endpoints_new(struct daemon_context *context, endpoints_changed_fn *changed,
				void *data, GError **error)
{
	g_autofree struct endpoints *set = g_new(struct endpoints, 1);
	*set = (struct endpoints){context, .changed = changed, .data = data};
	set->notifier = notifier_new(context->loop, on_directory_event, set, error);
	if (!set->notifier)
		return NULL;
	set->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, endpoint_free);
	set->secrets = broadcast_new();
	set->queue = workqueue_new(context->board, "plugin", run, set);
	return g_steal_pointer(&set);
}

void endpoints_stop(struct endpoints *set)
{
	set->stopped = true;
	workqueue_stop(set->queue);
	HASH_FOR_EACH(struct endpoint, endpoint, set->by_key)
		disconnect(endpoint);
}

void endpoints_free(struct endpoints *set)
{
	if (!set)
		return;
	workqueue_free(set->queue);
	g_hash_table_unref(set->by_key);
	notifier_free(set->notifier);
	broadcast_free(set->secrets);
	g_free(set);
}

void endpoints_observe(struct endpoints *set, plugin_observer_fn *fn, void *data)
{
	set->observer = fn;
	set->observer_data = data;
}

struct subscription *endpoints_subscribe_secrets(struct endpoints *set, broadcast_fn *fn,
						 void *data)
{
	return broadcast_subscribe(set->secrets, fn, data);
}

void endpoints_set_filter(struct endpoints *set, plugin_filter_fn *fn, void *data)
{
	set->filter = fn;
	set->filter_data = data;
}
