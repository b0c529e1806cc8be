#include "volume/controller.h"

#include "base/each.h"
#include "base/strmap.h"
#include "catalog/secret.h"

struct controllers {
	struct catalog *catalog;
	struct registry *registry;
	GPtrArray *queues;
	GHashTable *in_flight; /* from a plugin's name to its count of calls */
	struct timer *usher;   /* runs while a freed turn may still be unclaimed */
	GHashTable *crowded;   /* the plugins for whose turn some key may be waiting */
	GPtrArray *subscriptions;
};

struct call {
	struct controllers *controllers;
	struct work *work;
	char *plugin;
	char *node;
	bool as_leader;
	controller_done_fn *done;
	void *data;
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
static void usher(void *data)
{
	struct controllers *controllers = data;
	g_autofree const char **plugins = strmap_keys(controllers->crowded);
	STRV_FOR_EACH(plugin, plugins) {
		g_autofree char *topic = turn_topic(plugin);
		for (int64_t turns = free_turns(controllers, plugin); turns > 0; turns--) {
			if (!wake_one(controllers, topic)) {
				g_hash_table_remove(controllers->crowded, plugin);
				break;
			}
			timer_start(controllers->usher, 0);
		}
	}
}

static void on_result(const struct csi_result *result, void *data)
{
	struct call *call = data;
	struct controllers *controllers = call->controllers;
	count_call(controllers, call->plugin, -1);
	if (g_hash_table_contains(controllers->crowded, call->plugin))
		timer_start(controllers->usher, 0);
	if (call->as_leader)
		cluster_call_ended(controllers->catalog->cluster, call->plugin,
				   result->outcome != CSI_OUTCOME_UNCERTAIN);

	call->done(work_key(call->work), call->node, result, call->data);
	work_end(call->work, result->error);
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
	g_hash_table_add(controllers->crowded, g_strdup(plugin));
	work_wait(work, &(struct work_wait){reason, plugin, topic, .routine = true});
	return false;
}

bool controller_call(struct controllers *controllers, struct work *work,
		     const struct controller_step *step, controller_done_fn *done, void *data)
{
	g_autoptr(GError) error = NULL;
	struct csi_request request = step->request;
	struct csi_client *client =
		registry_csi(controllers->registry, PLUGIN_CSI_CONTROLLER, step->plugin, &error);
	if (!client ||
	    !secret_values(controllers->catalog, step->secret, &request.secrets, &error)) {
		g_autofree char *reason =
			g_strdup_printf("%s: %s", csi_method_name(request.method), error->message);
		work_wait(work, &(struct work_wait){reason, step->plugin,
						    client ? step->secret : NULL, step->hint});
		return false;
	}
	if (free_turns(controllers, step->plugin) <= 0)
		return wait_for_turn(controllers, work, step->plugin);
	if (!work_begin(work, &(struct work_step){csi_method_name(request.method), step->subject,
						  step->plugin, .hint = step->hint}))
		return false;

	count_call(controllers, step->plugin, 1);
	if (step->as_leader)
		cluster_call_began(controllers->catalog->cluster, step->plugin);
	struct call call = {
		controllers, work, g_strdup(step->plugin), g_strdup(step->node), step->as_leader,
		done,        data};
	csi_call_start(client, &request, on_result, g_memdup2(&call, sizeof(call)));
	return true;
}

static void wake(const char *topic, const void *detail, void *data)
{
	struct controllers *controllers = data;
	ARRAY_FOR_EACH(struct workqueue, queue, controllers->queues)
		workqueue_wake(queue, topic);
}

static void on_plugin(const char *plugin, const void *event, void *data)
{
	struct controllers *controllers = data;
	cluster_offer(
		controllers->catalog->cluster, plugin,
		registry_serving(controllers->registry, PLUGIN_CSI_CONTROLLER, plugin, NULL) &&
			!registry_settings(controllers->registry, plugin)->host_local);
	timer_start(controllers->usher, 0);
	wake(plugin, NULL, controllers);
}

struct controllers *controllers_new(struct catalog *catalog, struct registry *registry)
{
	struct controllers *controllers = g_new(struct controllers, 1);
	*controllers = (struct controllers){
		.catalog = catalog,
		.registry = registry,
		.queues = g_ptr_array_new(),
		.in_flight = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.usher = timer_new(catalog->host->loop, usher, controllers),
		.crowded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.subscriptions = subscriptions_new(),
	};
	g_ptr_array_add(
		controllers->subscriptions,
		registry_subscribe(registry, PLUGIN_CSI_CONTROLLER, on_plugin, controllers));
	g_ptr_array_add(controllers->subscriptions,
			table_subscribe(catalog->secrets, wake, controllers));
	return controllers;
}

void controllers_free(struct controllers *controllers)
{
	if (!controllers)
		return;

	g_ptr_array_unref(controllers->subscriptions);
	g_hash_table_unref(controllers->crowded);
	timer_free(controllers->usher);
	g_hash_table_unref(controllers->in_flight);
	g_ptr_array_unref(controllers->queues);
	g_free(controllers);
}

void controllers_add_queue(struct controllers *controllers, struct workqueue *queue)
{
	g_ptr_array_add(controllers->queues, queue);
}
