/* One look at a volume, when volume/leader.h asks for it. The planner is first asked for a write,
 * such as the intent of a call or the outcome of the last one. Only when the record says all that
 * is known does the leader make a call: for each attachment, then for the volume itself, then for
 * an expansion or a modification. The outcome goes to memory, and the next look writes it.
 *
 * A write may conflict, and the volume is then looked at again. A call that fails backs off alone,
 * so the next in that order has its turn. A call of a deposed leader may still land, and its
 * inverse waits until that term is over. A node that does not lead only reaps the claims of fenced
 * nodes, and names itself as the host of a local volume that lacks one. */
#include "volume/watcher.h"

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/class_plan.h"
#include "volume/leader.h"
#include "volume/plan.h"
#include "volume/reach.h"

struct volume_watcher {
	struct catalog *catalog;
	struct registry *registry;
	struct controllers *controllers;
	struct leader *leader;
};

/* One look at one volume. */
struct pass {
	struct volume_watcher *watcher;
	struct work *work;
	const struct volume *volume;
	int64_t unsettled_call_ms; /* until the term of the first unsettled call is over, or 0 */
};

/* The change commits only if they are still fenced. */
static char **guard_fenced_nodes(const struct pass *pass, struct catalog_change *change)
{
	struct cluster *cluster = pass->watcher->catalog->cluster;
	g_auto(GStrv) nodes = volume_holding_nodes(pass->volume);
	char **fenced = NULL;
	STRV_FOR_EACH(node, nodes) {
		if (cluster_node_is_fenced(cluster, node)) {
			cluster_guard_fenced(cluster, node, change->txn);
			strv_append(&fenced, node);
		}
	}
	return fenced;
}

/* Also notes when the first of the others ends. */
static GPtrArray *find_ended_terms(struct pass *pass, const struct leader_term *leader)
{
	const char *plugin = pass->volume->spec.plugin;
	int64_t timeout_ms = registry_settings(pass->watcher->registry, plugin)->call_timeout_ms;
	g_autoptr(GPtrArray) past = volume_past_terms(pass->volume, leader);
	GPtrArray *ended = g_ptr_array_new();
	ARRAY_FOR_EACH(struct leader_term, leader_term, past) {
		int64_t wait_ms = 0;
		if (cluster_term_is_over(pass->watcher->catalog->cluster, plugin,
					 leader_term->leader, leader_term->term, timeout_ms,
					 &wait_ms))
			g_ptr_array_add(ended, leader_term);
		else
			pass->unsettled_call_ms =
				MIN(pass->unsettled_call_ms ?: INT64_MAX, MAX(wait_ms, 1));
	}
	return ended;
}

static bool is_handle_taken(const struct pass *pass, const struct call_report *report)
{
	if (!report || !report->reply.volume.id)
		return false;

	const struct catalog *catalog = pass->watcher->catalog;
	g_autofree char *hash = text_sha256(report->reply.volume.id);
	const char *owner = catalog_handle_owner(catalog, pass->volume->spec.plugin, hash,
						 catalog->context->node);
	if (!owner || g_str_equal(owner, work_key(pass->work)))
		return false;

	/* Hosts may count their disks alike, and a record from 0.1.0 does not name its host yet. */
	const struct volume *other = catalog_volume(catalog, owner);
	g_autoptr(GHashTable) segment =
		reach_own_segment(catalog, pass->watcher->registry, pass->volume->spec.plugin);
	return !other || !csi_topology_is_confined(report->reply.volume.topology, segment) ||
	       !csi_topology_excludes(other->topology, segment);
}

static struct volume_view view_of(const struct pass *pass, const struct leader_term *leader,
				  const struct volume_memory *memory)
{
	const struct registry *registry = pass->watcher->registry;
	const char *plugin = pass->volume->spec.plugin;
	const struct csi_client *client =
		registry_csi(registry, PLUGIN_CSI_CONTROLLER, plugin, NULL);
	return (struct volume_view){
		.leader = leader,
		.controller = client ? csi_client_info(client) : NULL,
		.controller_ready = client != NULL,
		.controller_attaches =
			client && registry_settings(registry, plugin)->attach_required &&
			csi_controller_can(csi_client_info(client), CSI_CONTROLLER_CAN_PUBLISH),
		.host_local = registry_settings(registry, plugin)->host_local,
		.mixed_releases = !tables_accept_format(pass->watcher->catalog->tables, 2),
		.handle_taken = is_handle_taken(pass, memory->report),
	};
}

struct write {
	struct volume_watcher *watcher;
	struct work *work;
};

static void on_written(enum txn_outcome outcome, const GError *error, void *data)
{
	struct write *write = data;
	const char *key = work_key(write->work);
	struct volume_memory *memory = leader_memory(write->watcher->leader, key);
	if (memory && outcome == TXN_COMMITTED)
		volume_memory_trim(memory, catalog_volume(write->watcher->catalog, key));
	txn_end_step(outcome, error, write->work);
	g_free(write);
}

/* The name to record as the volume's driver; NULL if it has one, or this node cannot say. */
static const char *missing_driver(const struct volume_watcher *watcher, const struct volume *volume)
{
	if (volume->driver || volume->ephemeral ||
	    catalog_term(watcher->catalog, volume_leader_scope(volume)) == 0 ||
	    !tables_accept_format(watcher->catalog->tables, 2))
		return NULL;
	return reach_driver(watcher->registry, volume->spec.plugin);
}

/* Fills in what 0.1.0, or a node without the plugin, has left out. Returns whether it did. */
static bool complete(const struct volume_watcher *watcher, struct catalog_change *change,
		     struct volume *volume)
{
	const char *driver = missing_driver(watcher, volume);
	bool lacks_host = reach_lacks_host(watcher->catalog, watcher->registry, volume);
	if (driver)
		volume->driver = g_strdup(driver);
	if (lacks_host)
		volume->host = g_strdup(change->catalog->context->node);
	return driver || lacks_host;
}

/* True if a write is due, whether or not it can start now. */
static bool try_write(struct pass *pass, const struct volume_memory *memory)
{
	struct catalog *catalog = pass->watcher->catalog;
	const char *key = work_key(pass->work);
	struct leader_term leader_term;
	struct catalog_change *change = catalog_change_new(catalog);
	const struct leader_term *leader =
		catalog_change_as_leader(change, volume_leader_scope(pass->volume), &leader_term);
	g_auto(GStrv) fenced_nodes = guard_fenced_nodes(pass, change);
	g_autoptr(GPtrArray) ended_terms = find_ended_terms(pass, leader);
	struct volume_view view = view_of(pass, leader, memory);
	view.fenced_nodes = fenced_nodes;
	view.ended_terms = ended_terms;
	g_autoptr(GHashTable) own_segment =
		memory->report ? reach_own_segment(catalog, pass->watcher->registry,
						   pass->volume->spec.plugin)
			       : NULL;
	view.own_segment = own_segment;

	g_autoptr(volume_record) copy = volume_copy(pass->volume);
	enum volume_write write = volume_plan_write(copy, memory, &view);
	if (write == VOLUME_WRITE_NOTHING && complete(pass->watcher, change, copy))
		write = VOLUME_WRITE_UPDATE;
	if (write != VOLUME_WRITE_NOTHING && leader_begin_write(pass->work)) {
		catalog_change_volume(change, key, write == VOLUME_WRITE_UPDATE ? copy : NULL);
		struct write pending = {pass->watcher, pass->work};
		catalog_change_commit(change, on_written, g_memdup2(&pending, sizeof(pending)));
	} else {
		catalog_change_free(change);
	}
	return write != VOLUME_WRITE_NOTHING;
}

static void on_called(const char *key, const char *node, const struct csi_result *result,
		      void *data)
{
	struct volume_watcher *watcher = data;
	struct volume_memory *memory = leader_memory(watcher->leader, key);
	if (memory)
		volume_memory_note_call(memory, node, result);
}

/* Where a creation asks for the volume: near the node that wanted it. What is preferred must be
 * among what is requisite. The array borrows its items. */
static GPtrArray *ask_for_place(const struct volume *volume, bool strict,
				struct csi_request *request)
{
	GPtrArray *nearby = g_ptr_array_new();
	const GPtrArray *allowed = volume->spec.requisite_topology;
	if (!volume->creator_topology)
		return nearby;
	if (!allowed || strict) {
		g_ptr_array_add(nearby, volume->creator_topology);
		request->requisite_topology = request->preferred_topology = nearby;
		return nearby;
	}

	int here = 0;
	ARRAY_FOR_EACH(GHashTable, place, allowed) {
		g_autoptr(GPtrArray) one = g_ptr_array_new();
		g_ptr_array_add(one, place);
		bool is_here = csi_topology_reaches(volume->creator_topology, one);
		g_ptr_array_insert(nearby, is_here ? here++ : -1, place);
	}
	request->preferred_topology = nearby;
	return nearby;
}

static bool try_call(struct pass *pass, const struct attachment *attachment)
{
	const struct volume *volume = pass->volume;
	enum csi_method method;
	if (!volume_plan_call(volume, attachment, &method))
		return false;

	g_autoptr(GError) use = NULL;
	if ((method == CSI_CONTROLLER_UNPUBLISH_VOLUME || method == CSI_DELETE_VOLUME) &&
	    !catalog_check_undoable(pass->watcher->catalog, volume,
				    attachment ? attachment->node : NULL, &use)) {
		work_wait(pass->work, &(struct work_wait){use->message, volume->spec.plugin});
		return false;
	}

	g_autofree char *name = volume_csi_name(volume);
	struct controller_step step = {
		.plugin = volume->spec.plugin,
		.subject = attachment ? attachment->node : volume->uid,
		.node = attachment ? attachment->node : NULL,
		.hint = attachment ? HINT_SEE_PLUGIN
				"; if the plugin is gone for good, `berth release --force`"
				   : HINT_SEE_PLUGIN "; `berth volume deregister` "
						     "forgets the volume",
		.secret = volume_spec_secret(&volume->spec, attachment ? SECRET_CONTROLLER_PUBLISH
								       : SECRET_PROVISION),
		.as_leader = !volume->host,
		.request = volume_request(volume, method),
		.volume = volume,
		.uid = volume->uid,
	};
	g_autofree char *leftover =
		volume_is_unwanted(volume) && !volume->handle
			? describe_leftover("volume", volume->csi_name, volume->uid)
			: NULL;
	if (leftover) {
		step.hint = leftover;
		/* The deletion does not inherit the creation's back-off. */
		step.subject = name;
	}
	g_autoptr(GHashTable) parameters = parameters_without_reserved(step.request.parameters);
	step.request.parameters = parameters;
	step.request.name = name;
	step.request.node_id = attachment ? attachment->csi_node_id : NULL;
	const struct plugin_settings *settings =
		registry_settings(pass->watcher->registry, volume->spec.plugin);
	if (!settings->controller_publish_read_only && !volume->registered)
		step.request.read_only = false;
	/* A copy takes the size of its source. */
	if (method == CSI_CREATE_VOLUME && !step.request.required_bytes &&
	    !volume->spec.from_snapshot && !volume->spec.from_volume)
		step.request.required_bytes =
			MIN(settings->default_size_bytes, step.request.limit_bytes ?: INT64_MAX);
	g_autoptr(GPtrArray) nearby =
		ask_for_place(volume, settings->strict_topology, &step.request);
	return controller_call(pass->watcher->controllers, pass->work, &step, on_called,
			       pass->watcher);
}

static bool try_change(struct pass *pass, struct volume_memory *memory, enum csi_method method)
{
	const struct volume *volume = pass->volume;
	if (!change_plan_call(volume, method))
		return false;

	bool expand = method == CSI_CONTROLLER_EXPAND_VOLUME;
	struct controller_step step = {
		.plugin = volume->spec.plugin,
		.hint = expand ? HINT_SEE_PLUGIN "; expanding to the present size withdraws the "
						 "request"
			       : HINT_SEE_PLUGIN "; or ask for other parameters",
		.secret = volume_spec_secret(&volume->spec, expand ? SECRET_CONTROLLER_EXPAND
								   : SECRET_CONTROLLER_MODIFY),
		.as_leader = !volume->host,
		.request = volume_request(volume, method),
		.volume = volume,
		.uid = volume->uid,
	};
	step.request.required_bytes = volume->expansion.size_bytes;
	step.request.limit_bytes = 0;
	step.request.mutable_parameters = volume->modification.parameters;
	if (!controller_call(pass->watcher->controllers, pass->work, &step, on_called,
			     pass->watcher))
		return false;
	memory->asked_bytes = volume->expansion.size_bytes;
	memory->asked_parameters = strmap_copy(volume->modification.parameters);
	return true;
}

/* An attach that keeps failing on one node holds up no other. */
static bool try_calls(struct pass *pass, struct volume_memory *memory)
{
	ARRAY_FOR_EACH(struct attachment, attachment, pass->volume->attachments)
		if (try_call(pass, attachment))
			return true;
	return try_call(pass, NULL) || try_change(pass, memory, CSI_CONTROLLER_EXPAND_VOLUME) ||
	       try_change(pass, memory, CSI_CONTROLLER_MODIFY_VOLUME);
}

/* This node's own unsettled call holds up nothing, so its wait has no reason to show. */
static void wait_out_unsettled_calls(struct pass *pass)
{
	g_autofree char *reason = NULL;
	ARRAY_FOR_EACH(struct unsettled_call, unsettled_call, pass->volume->unsettled_calls)
		if (!reason && !text_equal(unsettled_call->leader_term.leader,
					   pass->watcher->catalog->context->node))
			reason = g_strdup_printf("the deadline of a call that the last leader, "
						 "node %s, may still have in flight",
						 unsettled_call->leader_term.leader);
	work_wait(pass->work,
		  &(struct work_wait){
			  reason, pass->volume->spec.plugin, .routine = true,
			  .hint = "if that node is down for certain, `berth node fence`"});
	work_wake_after(pass->work, pass->unsettled_call_ms);
}

static void run(struct work *work, void *data)
{
	struct volume_watcher *watcher = data;
	const char *key = work_key(work);
	struct pass pass = {watcher, work, catalog_volume(watcher->catalog, key)};
	if (!pass.volume) {
		leader_forget(watcher->leader, key);
		return;
	}
	if (!catalog_can_change(watcher->catalog, key, work, TOPIC_CATALOG))
		return;

	int64_t term = catalog_term(watcher->catalog, volume_leader_scope(pass.volume));
	struct volume_memory *memory =
		leader_memory_for(watcher->leader, key, pass.volume->uid, term);
	if (try_write(&pass, memory))
		return;
	volume_memory_trim(memory, pass.volume);
	if (term != 0 && try_calls(&pass, memory))
		return;
	if (pass.unsettled_call_ms && pass.volume->unsettled_calls)
		wait_out_unsettled_calls(&pass);
	if (volume_memory_is_empty(memory))
		leader_forget(watcher->leader, key);
}

static bool concerns_us(const void *record, void *data)
{
	const struct volume_watcher *watcher = data;
	const struct volume *volume = record;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (cluster_node_is_fenced(watcher->catalog->cluster, claim->node))
			return true;
	return catalog_term(watcher->catalog, volume_leader_scope(volume)) != 0 ||
	       reach_lacks_host(watcher->catalog, watcher->registry, volume);
}

static bool is_incomplete(const void *volume, void *data)
{
	const struct volume_watcher *watcher = data;
	return missing_driver(watcher, volume) ||
	       reach_lacks_host(watcher->catalog, watcher->registry, volume);
}

/* For a deletion that was refused. */
static bool is_asked_again(const void *old_record, const void *new_record)
{
	const struct volume *before = old_record, *after = new_record;
	return after->state == VOLUME_DELETING && before->last_failure.refused &&
	       !after->last_failure.refused;
}

static bool uses_secret(const void *record, const char *secret_key)
{
	const struct volume *volume = record;
	HASH_FOR_EACH(char, used, volume->spec.secrets)
		if (g_str_equal(used, secret_key))
			return true;
	return false;
}

static struct leader_scope scope_of(const void *volume)
{
	return volume_leader_scope(volume);
}

static void memory_clear(void *memory)
{
	volume_memory_clear(memory);
}

static const struct leader_kind volume_kind = {
	.name = "volume",
	.scope = scope_of,
	.run = run,
	.concerns_us = concerns_us,
	.may_be_due = is_incomplete,
	.is_asked_again = is_asked_again,
	.uses_secret = uses_secret,
	.memory_size_bytes = sizeof(struct volume_memory),
	.memory_clear = memory_clear,
};

struct volume_watcher *volume_watcher_new(struct catalog *catalog, struct registry *registry,
					  struct controllers *controllers)
{
	struct volume_watcher *watcher = g_new(struct volume_watcher, 1);
	*watcher = (struct volume_watcher){catalog, registry, controllers};
	watcher->leader = leader_new(catalog, controllers, catalog->volumes, &volume_kind, watcher);
	return watcher;
}

void volume_watcher_stop(struct volume_watcher *watcher)
{
	leader_stop(watcher->leader);
}

void volume_watcher_free(struct volume_watcher *watcher)
{
	if (watcher)
		leader_free(watcher->leader);
	g_free(watcher);
}

char *volume_watcher_describe(const struct volume_watcher *watcher, const char *key)
{
	const struct volume *volume = catalog_volume(watcher->catalog, key);
	return volume ? leader_describe(watcher->leader, key, volume, &volume->last_failure) : NULL;
}

unsigned int volume_watcher_load(const struct volume_watcher *watcher)
{
	return leader_load(watcher->leader);
}
