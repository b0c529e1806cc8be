#include "volume/controller.h"

#include "base/each.h"
#include "base/strmap.h"
#include "catalog/secret.h"
#include "volume/reach.h"

struct controllers {
	struct catalog *catalog;
	struct registry *registry;
	GPtrArray *queues;
	GHashTable *in_flight;      /* from a plugin's name to its count of calls */
	struct timer *wake_waiting; /* runs while a freed turn may still be unclaimed */
	GHashTable *at_limit;       /* the plugins for whose turn some key may be waiting */
	GHashTable *called;         /* the UIDs of the objects that have a call in flight */
	GPtrArray *subscriptions;
};

struct controller_call {
	struct controllers *controllers;
	struct work *work;
	char *plugin;
	char *node;
	bool as_leader;
	controller_done_fn *done;
	void *data;
	char *uid;
};

static char *turn_topic(const char *plugin)
{
	return g_strconcat("turn:", plugin, NULL);
}

static int calls_in_flight(const struct controllers *controllers, const char *plugin)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(controllers->in_flight, plugin));
}

static void count_call(struct controllers *controllers, const char *plugin, int delta)
{
	g_hash_table_insert(controllers->in_flight, g_strdup(plugin),
			    GINT_TO_POINTER(calls_in_flight(controllers, plugin) + delta));
}

static int64_t free_turns(const struct controllers *controllers, const char *plugin)
{
	return registry_settings(controllers->registry, plugin)->max_controller_calls -
	       calls_in_flight(controllers, plugin);
}

static bool wake_one(struct controllers *controllers, const char *topic)
{
	ARRAY_FOR_EACH(struct workqueue, queue, controllers->queues)
		if (workqueue_wake_one(queue, topic))
			return true;
	return false;
}

/* Wakes as many keys as there are free turns. One that is woken may no longer want its turn, so
 * this comes back until the turns are taken or nobody waits. */
static void wake_waiting(void *data)
{
	struct controllers *controllers = data;
	g_autofree const char **plugins = strmap_keys(controllers->at_limit);
	STRV_FOR_EACH(plugin, plugins) {
		g_autofree char *topic = turn_topic(plugin);
		for (int64_t turns = free_turns(controllers, plugin); turns > 0; turns--) {
			if (!wake_one(controllers, topic)) {
				g_hash_table_remove(controllers->at_limit, plugin);
				break;
			}
			timer_start(controllers->wake_waiting, 0);
		}
	}
}

static void wake(const char *topic, const void *detail, void *data)
{
	struct controllers *controllers = data;
	ARRAY_FOR_EACH(struct workqueue, queue, controllers->queues)
		workqueue_wake(queue, topic);
}

static bool must_not_be_repeated(const struct csi_result *result)
{
	return (result->method == CSI_DELETE_VOLUME || result->method == CSI_DELETE_SNAPSHOT ||
		result->method == CSI_DELETE_GROUP_SNAPSHOT) &&
	       (result->code == RPC_INVALID_ARGUMENT || result->code == RPC_UNIMPLEMENTED);
}

static void on_result(const struct csi_result *result, void *data)
{
	struct controller_call *call = data;
	struct controllers *controllers = call->controllers;
	count_call(controllers, call->plugin, -1);
	if (g_hash_table_contains(controllers->at_limit, call->plugin))
		timer_start(controllers->wake_waiting, 0);
	if (call->as_leader)
		cluster_call_ended(controllers->catalog->cluster, call->plugin,
				   result->outcome != CSI_OUTCOME_UNCERTAIN);

	call->done(work_key(call->work), call->node, result, call->data);
	if (must_not_be_repeated(result))
		work_park(call->work, result->error);
	else
		work_end(call->work, result->error);
	if (call->uid && g_hash_table_remove(controllers->called, call->uid))
		wake(call->uid, NULL, controllers);
	g_free(call->uid);
	g_free(call->node);
	g_free(call->plugin);
	g_free(call);
}

static bool wait_for_turn(struct controllers *controllers, struct work *work, const char *plugin)
{
	g_autofree char *topic = turn_topic(plugin);
	g_autofree char *reason = g_strdup_printf(
		"its turn: plugin %s has %d controller calls in flight, which is its limit", plugin,
		calls_in_flight(controllers, plugin));
	g_hash_table_add(controllers->at_limit, g_strdup(plugin));
	work_wait(work, &(struct work_wait){reason, plugin, topic, .routine = true});
	return false;
}

bool controller_offers(const struct controllers *controllers, const char *plugin,
		       enum csi_method method)
{
	const struct csi_client *client =
		registry_csi(controllers->registry, PLUGIN_CSI_CONTROLLER, plugin, NULL);
	return client && csi_info_supports(csi_client_info(client), method);
}

bool controller_call(struct controllers *controllers, struct work *work,
		     const struct controller_step *step, controller_done_fn *done, void *data)
{
	g_autoptr(GError) error = NULL;
	struct csi_request request = step->request;
	struct csi_client *client =
		registry_csi(controllers->registry, PLUGIN_CSI_CONTROLLER, step->plugin, &error);
	bool reaches =
		client && (!step->volume || reach_check(controllers->catalog, controllers->registry,
							step->volume, &error));
	if (!reaches ||
	    !secret_values(controllers->catalog, step->secret, &request.secrets, &error)) {
		g_autofree char *reason =
			g_strdup_printf("%s: %s", csi_method_name(request.method), error->message);
		work_wait(work, &(struct work_wait){reason, step->plugin,
						    reaches ? step->secret : NULL, step->hint});
		return false;
	}
	if (step->uid && g_hash_table_contains(controllers->called, step->uid)) {
		work_wait(work, &(struct work_wait){"a call that was made under its former name",
						    step->plugin, step->uid, .routine = true});
		return false;
	}
	if (free_turns(controllers, step->plugin) <= 0)
		return wait_for_turn(controllers, work, step->plugin);
	if (!work_begin(work, &(struct work_step){csi_method_name(request.method), step->subject,
						  step->plugin, .hint = step->hint}))
		return false;

	count_call(controllers, step->plugin, 1);
	if (step->uid)
		g_hash_table_add(controllers->called, g_strdup(step->uid));
	if (step->as_leader)
		cluster_call_began(controllers->catalog->cluster, step->plugin);
	struct controller_call call = {
		controllers, work, g_strdup(step->plugin), g_strdup(step->node), step->as_leader,
		done,        data, g_strdup(step->uid)};
	if (step->volume && step->volume->spec.repeat_calls)
		request.repeat =
			(struct csi_repeat){controllers->catalog->context->events, work_key(work)};
	csi_call_start(client, &request, on_result, g_memdup2(&call, sizeof(call)));
	return true;
}

static void on_plugin(const char *plugin, const void *event, void *data)
{
	struct controllers *controllers = data;
	cluster_offer(
		controllers->catalog->cluster, plugin,
		registry_serving(controllers->registry, PLUGIN_CSI_CONTROLLER, plugin, NULL) &&
			!registry_settings(controllers->registry, plugin)->host_local);
	timer_start(controllers->wake_waiting, 0);
	wake(plugin, NULL, controllers);
}

/* Any request may be waiting for a plugin or a leader that was away. */
static void notify_requests(const char *plugin, const void *detail, void *data)
{
	const struct controllers *controllers = data;
	waiters_notify_all(controllers->catalog->context->waiters);
}

struct controllers *controllers_new(struct catalog *catalog, struct registry *registry)
{
	struct controllers *controllers = g_new(struct controllers, 1);
	*controllers = (struct controllers){
		.catalog = catalog,
		.registry = registry,
		.queues = g_ptr_array_new(),
		.in_flight = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.wake_waiting = timer_new(catalog->context->loop, wake_waiting, controllers),
		.at_limit = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.called = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.subscriptions = subscriptions_new(),
	};
	g_ptr_array_add(
		controllers->subscriptions,
		registry_subscribe(registry, PLUGIN_CSI_CONTROLLER, on_plugin, controllers));
	g_ptr_array_add(controllers->subscriptions,
			table_subscribe(catalog->secrets, wake, controllers));
	g_ptr_array_add(controllers->subscriptions,
			registry_subscribe_instances(registry, notify_requests, controllers));
	g_ptr_array_add(controllers->subscriptions,
			cluster_subscribe(catalog->cluster, notify_requests, controllers));
	return controllers;
}

void controllers_free(struct controllers *controllers)
{
	if (!controllers)
		return;

	g_ptr_array_unref(controllers->subscriptions);
	g_hash_table_unref(controllers->called);
	g_hash_table_unref(controllers->at_limit);
	timer_free(controllers->wake_waiting);
	g_hash_table_unref(controllers->in_flight);
	g_ptr_array_unref(controllers->queues);
	g_free(controllers);
}

struct registry *controllers_registry(const struct controllers *controllers)
{
	return controllers->registry;
}

void controllers_add_queue(struct controllers *controllers, struct workqueue *queue)
{
	g_ptr_array_add(controllers->queues, queue);
}
