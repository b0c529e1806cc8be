/* Whenever something may have changed, the queue is served from its head. Each ticket gets a turn:
 * its resource claims are drafted from the tables as they are now, and put to the allocator. What
 * is found is taken from the inventory at once, so that no later ticket can get it while the
 * workload's consumer stores it. */
#include "device/allocate/queue.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "device/allocate/binding.h"
#include "device/allocate/queue_plan.h"
#include "device/drivers/streams.h"
#include "device/inventory/validate.h"
#include "os/clock.h"

struct device_queue {
	const struct device_manager *manager;
	GQueue waiting; /* of struct ticket, oldest first */
	bool changed;   /* since it was last served */
	struct workqueue *work;
	GPtrArray *subscriptions;
};

struct ticket {
	struct device_queue *queue;
	const struct device_request *request;
	loop_fn *answered;
	void *data;
	GList link; /* its data is NULL while it is not in the queue */
	struct queue_answer answer;
};

/*
 * Drafting resource claims
 */

static bool is_driver(const struct device_manager *manager, const char *name)
{
	const struct registry *registry = manager->registry;
	if (inventory_has_driver(manager->inventory, name) ||
	    registry_has(registry, PLUGIN_DRA, name))
		return true;
	return registry_knows(registry, name, NULL) && !registry_serves_as(registry, name) &&
	       !registry_has(registry, PLUGIN_CSI_NODE, name) &&
	       !registry_has(registry, PLUGIN_CSI_CONTROLLER, name) &&
	       !g_str_equal(name, LOCAL_PLUGIN_NAME);
}

/* Of several with this extendedResourceName, Kubernetes takes the newest. */
static const struct device_class *class_for_resource(const struct table *classes, const char *name)
{
	const struct device_class *newest = NULL;
	g_autofree const char **class_names = table_keys(classes, NULL);
	STRV_FOR_EACH(class_name, class_names) {
		const struct device_class *class = table_get(classes, class_name);
		if (text_equal(class->spec.extended_resource, name) &&
		    (!newest || class->meta.created_ms > newest->meta.created_ms))
			newest = class;
	}
	return newest;
}

static bool look_up_class(const char *name, struct class_meaning *meaning, void *data,
			  GError **error)
{
	const struct device_manager *manager = data;
	const struct table *classes = collection_table(manager->collections[KIND_DEVICE_CLASS]);
	name = implicit_class_of(name) ?: name;
	*meaning = (struct class_meaning){.class = table_get(classes, name)};
	/* A class may stand in for a device plugin's resource, unless that plugin is here. */
	if (!meaning->class && !registry_has(manager->registry, PLUGIN_DEVICE, name))
		meaning->class = class_for_resource(classes, name);
	if (meaning->class)
		return true;
	meaning->driver = name;
	if (is_driver(manager, name))
		return true;

	g_autofree const char **class_names = table_keys(classes, NULL);
	g_autofree const char **plugin_names = registry_names(manager->registry);
	const char *nearest = registry_serves_as(manager->registry, name) ?: text_nearest(name, class_names) ?: text_nearest(name, plugin_names);
	g_autofree char *hint = nearest && !g_str_equal(nearest, name)
					? g_strdup_printf("; did you mean %s?", nearest)
					: NULL;
	return error_set(error, ERROR_NOT_FOUND,
			 "there is no DeviceClass, DRA driver or device plugin called %s%s", name,
			 hint ?: "");
}

/* A new record: a copy of the resource claim that the reference names, or the one that it
 * generates. */
static struct resource_claim *resource_claim_for(const struct device_manager *manager,
						 const char *namespace,
						 const struct resource_claim_ref *ref,
						 GError **error)
{
	if (!ref->generated) {
		const void *stored = collection_find(manager->collections[KIND_RESOURCE_CLAIM],
						     namespace, ref->resource_claim_name, error);
		if (stored && ((const struct resource_claim *)stored)->generated)
			return error_set(
				error, ERROR_CONFLICT,
				"ResourceClaim %s belongs to the workload that it was made for",
				ref->key);
		return stored ? schema_copy(&resource_claim_schema, stored) : NULL;
	}

	struct resource_claim model = {.spec = ref->spec, .generated = true};
	if (ref->template_name) {
		const struct resource_claim_template *template =
			collection_find(manager->collections[KIND_RESOURCE_CLAIM_TEMPLATE],
					namespace, ref->template_name, error);
		if (!template)
			return NULL;
		model.spec = template->spec.spec;
		model.meta.labels = template->spec.meta.labels;
		model.meta.annotations = template->spec.meta.annotations;
	}
	struct resource_claim *claim = schema_copy(&resource_claim_schema, &model);
	object_meta_init(&claim->meta, namespace, ref->resource_claim_name);
	return claim;
}

static bool check_classes(const struct device_manager *manager,
			  const struct resource_claim_spec *spec, GError **error)
{
	struct class_meaning meaning;
	ARRAY_FOR_EACH(struct resource_claim_request, request, spec->devices.requests) {
		if (request->exactly &&
		    !look_up_class(request->exactly->class, &meaning, (void *)manager, error))
			return false;
		ARRAY_FOR_EACH(struct alternative, alternative, request->first_available)
			if (!look_up_class(alternative->class, &meaning, (void *)manager, error))
				return false;
	}
	return true;
}

static bool check_uses(const struct pod *pod, const struct resource_claim_ref *ref,
		       const struct resource_claim_spec *spec, GError **error)
{
	ARRAY_FOR_EACH(struct pod_container, container, pod ? pod->containers : NULL)
		ARRAY_FOR_EACH(struct container_resource_claim, use, container->claims)
			if (use->request && text_equal(use->name, ref->name) &&
			    !resource_claim_spec_has_request(spec, use->request))
				return error_set(error, ERROR_INVALID,
						 "container %s uses request %s, which claim %s "
						 "does not have",
						 container->name, use->request, use->name);
	return true;
}

bool device_queue_check(const struct device_queue *queue, const char *namespace,
			const struct device_wants *wants, GError **error)
{
	const struct device_manager *manager = queue->manager;
	g_autoptr(GPtrArray) refs = resource_claim_refs_new(namespace, "", "", wants);
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, refs) {
		struct resource_claim *claim = resource_claim_for(manager, namespace, ref, error);
		bool good = claim && check_uses(wants->pod, ref, &claim->spec, error) &&
			    (claim->allocation || check_classes(manager, &claim->spec, error));
		resource_claim_free(claim);
		if (!good)
			return false;
	}
	return true;
}

static void grant_free(void *data)
{
	struct grant *grant = data;
	resource_claim_free(grant->claim);
	g_free(grant);
}

static bool draft_grants(const struct ticket *ticket, struct request_set *request_set,
			 GPtrArray *grants, GError **error)
{
	const struct device_manager *manager = ticket->queue->manager;
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, ticket->request->refs) {
		if (ref->repeats)
			continue;
		struct resource_claim *claim =
			resource_claim_for(manager, ticket->request->namespace, ref, error);
		if (!claim)
			return false;
		const struct grant grant = {ref,
					    table_revision(manager->resource_claim_table, ref->key),
					    claim, !claim->allocation};
		g_ptr_array_add(grants, g_memdup2(&grant, sizeof(grant)));
		if (ref->generated && grant.revision != 0)
			return error_set(error, ERROR_CONFLICT, "ResourceClaim %s already exists",
					 ref->key);
		if (schema_list_length(claim->reservations) >= RESOURCE_CLAIM_MAX_CONSUMERS)
			return error_set(error, ERROR_BUSY,
					 "a place on ResourceClaim %s, which %d workloads share",
					 ref->key, RESOURCE_CLAIM_MAX_CONSUMERS);
		if (binding_state(claim, clock_wall_ms()) == BINDING_FAILED)
			return error_set(
				error, ERROR_BUSY,
				"ResourceClaim %s to be given back, since its binding failed",
				ref->key);
		if (grant.fresh && !request_set_add(request_set, &claim->spec, error))
			return false;
	}
	return true;
}

/*
 * Serving
 */

/* Any of the three may be NULL. Returns whether that is news. */
static bool set_reason(struct queue_answer *answer, const char *waiting_for,
		       const char *absent_driver, const GError *refusal)
{
	if (text_equal(answer->waiting_for, waiting_for) &&
	    text_equal(answer->absent_driver, absent_driver) && !answer->refusal == !refusal)
		return false;
	text_set(&answer->waiting_for, waiting_for);
	text_set(&answer->absent_driver, absent_driver);
	g_clear_error(&answer->refusal);
	answer->refusal = refusal ? g_error_copy(refusal) : NULL;
	return true;
}

static void take_out(struct ticket *ticket)
{
	if (g_steal_pointer(&ticket->link.data))
		g_queue_unlink(&ticket->queue->waiting, &ticket->link);
	set_reason(&ticket->answer, NULL, NULL, NULL);
}

static bool has_preference(const char *driver, void *data)
{
	const struct device_manager *manager = data;
	return driver_streams_options(manager->driver_streams, driver).has_preference;
}

static void grant_devices(struct ticket *ticket, const struct request_set *request_set,
			  GPtrArray *grants)
{
	const struct device_manager *manager = ticket->queue->manager;
	const struct reservation reservation = {ticket->request->uid, ticket->request->name};
	guint fresh_count = 0;
	ARRAY_FOR_EACH(struct grant, grant, grants) {
		schema_list_add(&grant->claim->reservations,
				schema_copy(&reservation_schema, &reservation));
		if (!grant->fresh)
			continue;
		grant->claim->allocation =
			request_set_allocation(request_set, fresh_count++, manager->boot_id);
		grant->claim->allocation->node = g_strdup(manager->context->node);
		binding_begin(grant->claim->allocation, clock_wall_ms());
		inventory_take(manager->inventory, grant->claim->allocation);
	}
	if (!ticket->request->has_asked)
		ticket->answer.questions = request_set_questions(request_set, has_preference);
	ticket->answer.grants = g_ptr_array_ref(grants);
	take_out(ticket);
}

/* One ticket's turn, and what its steps have left for the later ones. */
struct serving {
	struct ticket *ticket;
	const struct queue_answer *alike; /* to an older ticket that wants the same; or NULL */
	struct queue_turn turn;
	struct request_set *request_set;
	GPtrArray *grants;
	GError *error;
	char *reason;
	const char *absent_driver;
};

/* Returns whether the ticket's answer has changed. */
static bool take_turn(struct serving *serving)
{
	struct ticket *ticket = serving->ticket;
	struct queue_turn *turn = &serving->turn;
	struct request_set *set = serving->request_set;
	for (;;) {
		switch (queue_next_step(turn)) {
		case QUEUE_STEP_DRAFT:
			turn->draft = DRAFT_SOUND;
			draft_grants(ticket, set, serving->grants, &serving->error);
			if (!serving->error)
				break;
			turn->draft =
				error_is(serving->error, ERROR_BUSY) ? DRAFT_FULL : DRAFT_FAULTY;
			serving->reason = g_strconcat(
				turn->draft == DRAFT_FULL ? "" : "its claims to be put right: ",
				serving->error->message, NULL);
			break;
		case QUEUE_STEP_SEARCH:
			turn->now = (struct search_fact){
				true, request_set_solve(set, ticket->request->preferred)};
			break;
		case QUEUE_STEP_HOLD_BACK:
			serving->reason = request_set_explain(set, &serving->absent_driver);
			turn->ever = (struct search_fact){true, request_set_hold_back(set)};
			break;
		case QUEUE_STEP_GRANT:
			grant_devices(ticket, set, serving->grants);
			return true;
		case QUEUE_STEP_WAIT:
			return set_reason(&ticket->answer, serving->reason, serving->absent_driver,
					  NULL);
		case QUEUE_STEP_WAIT_ALIKE:
			g_assert(serving->alike);
			return set_reason(&ticket->answer, serving->alike->waiting_for,
					  serving->alike->absent_driver, serving->alike->refusal);
		case QUEUE_STEP_REFUSE:
			return set_reason(&ticket->answer, serving->reason, NULL, serving->error);
		case QUEUE_STEP_GIVE_UP:
			serving->error = error_new(
				ERROR_TOO_LARGE,
				"the search for devices gave up after %d steps; narrow the "
				"selectors or drop a constraint",
				ALLOCATOR_MAX_STEPS);
			return set_reason(&ticket->answer, serving->error->message, NULL,
					  serving->error);
		}
	}
}

void device_queue_serve(struct device_queue *queue)
{
	const struct device_manager *manager = queue->manager;
	if (!queue->changed)
		return;
	queue->changed = false;

	g_autoptr(GHashTable) turned_down = g_hash_table_new(g_str_hash, g_str_equal);
	inventory_forget_holds(manager->inventory);
	for (GList *link = queue->waiting.head, *next; link; link = next) {
		next = link->next;
		struct ticket *ticket = link->data;
		const void *alike = g_hash_table_lookup(turned_down, ticket->request->signature);
		struct serving serving = {
			.ticket = ticket,
			.alike = alike,
			.turn.same_as_turned_down = alike != NULL,
			.request_set =
				request_set_new(manager->inventory, look_up_class, (void *)manager),
			.grants = g_ptr_array_new_with_free_func(grant_free),
		};
		if (take_turn(&serving))
			ticket->answered(ticket->data);
		if (!alike && !ticket->answer.grants)
			g_hash_table_insert(turned_down, ticket->request->signature,
					    &ticket->answer);
		request_set_free(serving.request_set);
		g_ptr_array_unref(serving.grants);
		g_clear_error(&serving.error);
		g_free(serving.reason);
	}
}

static void run(struct work *work, void *queue)
{
	device_queue_serve(queue);
}

static void serve_later(struct device_queue *queue)
{
	queue->changed = true;
	if (queue->waiting.head)
		workqueue_add(queue->work, "queue");
}

static void on_change(const char *key, const void *detail, void *queue)
{
	serve_later(queue);
}

struct device_queue *device_queue_new(const struct device_manager *manager)
{
	struct device_queue *queue = g_new(struct device_queue, 1);
	*queue = (struct device_queue){
		.manager = manager,
		.work = workqueue_new(manager->context->board, "device-queue", run, queue),
		.subscriptions = subscriptions_new(),
	};
	GPtrArray *held = queue->subscriptions;
	g_ptr_array_add(held, inventory_subscribe(manager->inventory, on_change, queue));
	/* Slices are heard of through the inventory. */
	for (int kind = 0; kind < DEVICE_KINDS; kind++)
		if (kind != KIND_RESOURCE_SLICE)
			g_ptr_array_add(
				held, table_subscribe(collection_table(manager->collections[kind]),
						      on_change, queue));
	return queue;
}

void device_queue_stop(struct device_queue *queue)
{
	workqueue_stop(queue->work);
}

void device_queue_free(struct device_queue *queue)
{
	if (!queue)
		return;
	g_ptr_array_unref(queue->subscriptions);
	workqueue_free(queue->work);
	g_free(queue);
}

/*
 * Tickets
 */

struct ticket *ticket_new(struct device_queue *queue, const struct device_request *request,
			  loop_fn *answered, void *data)
{
	struct ticket *ticket = g_new(struct ticket, 1);
	*ticket = (struct ticket){queue, request, answered, data};
	return ticket;
}

void ticket_free(struct ticket *ticket)
{
	take_out(ticket);
	g_clear_pointer(&ticket->answer.grants, g_ptr_array_unref);
	g_clear_pointer(&ticket->answer.questions, g_ptr_array_unref);
	g_free(ticket);
}

const struct queue_answer *ticket_answer(const struct ticket *ticket)
{
	return &ticket->answer;
}

void ticket_enter(struct ticket *ticket)
{
	struct device_queue *queue = ticket->queue;
	if (ticket->link.data)
		return;

	GList *older = queue->waiting.tail;
	while (older && queue_goes_before(ticket->request->created_ms,
					  ((struct ticket *)older->data)->request->created_ms))
		older = older->prev;
	ticket->link.data = ticket;
	g_queue_insert_after_link(&queue->waiting, older, &ticket->link);
	queue->changed = true;
}

void ticket_leave(struct ticket *ticket)
{
	if (!ticket->link.data)
		return;
	take_out(ticket);
	serve_later(ticket->queue);
}

void ticket_return_grants(struct ticket *ticket)
{
	struct queue_answer *answer = &ticket->answer;
	ARRAY_FOR_EACH(struct grant, grant, answer->grants)
		if (grant->fresh)
			inventory_give_back(ticket->queue->manager->inventory,
					    grant->claim->allocation);
	g_clear_pointer(&answer->grants, g_ptr_array_unref);
	g_clear_pointer(&answer->questions, g_ptr_array_unref);
	serve_later(ticket->queue);
}
