#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/clock.h"
#include "supervisor/pod/inputs.h"
#include "supervisor/pod/records.h"

/* The argument of every edit here; each uses a part of it. */
struct order {
	struct supervisor *supervisor;
	char *name;
	char *id;
	deployment_edit_fn *fn;
	GPtrArray *candidates; /* of struct process_record */
	unsigned int flags;
	supervisor_done_fn *done;
	void *data;
};

static void process_record_free(void *record)
{
	schema_free(&process_record_schema, record);
}

static void order_free(void *data)
{
	struct order *order = data;
	g_free(order->name);
	g_free(order->id);
	g_clear_pointer(&order->candidates, g_ptr_array_unref);
	g_free(order);
}

static struct order *order_new(struct supervisor *supervisor, const char *name, struct order order)
{
	order.supervisor = supervisor;
	order.name = g_strdup(name);
	return g_memdup2(&order, sizeof(order));
}

/* `builtin` is the name of a built-in group, or NULL. Its IDs say whose they are. */
static struct process_record *candidate_new(const struct process_spec *spec, const char *builtin)
{
	struct process_record *record = g_new0(struct process_record, 1);
	record->id = builtin ? g_strdup_printf("%s-%06x", builtin, g_random_int() >> 8)
			     : g_strdup_printf("%08x", g_random_int());
	schema_assign(&process_spec_schema, &record->spec, spec);
	return record;
}

static GPtrArray *candidates_new(const GPtrArray *specs, const char *builtin)
{
	GPtrArray *candidates = g_ptr_array_new_with_free_func(process_record_free);
	const struct process_record *last = NULL;
	ARRAY_FOR_EACH(const struct process_spec, spec, specs) {
		struct process_record *record = candidate_new(spec, builtin);
		/* A pod's specs follow each other, and it has the ID of the first. */
		if (spec->pod)
			record->pod_id = g_strdup(
				last && schema_equal(&pod_spec_schema, last->spec.pod, spec->pod)
					? last->pod_id
					: record->id);
		g_ptr_array_add(candidates, record);
		last = record;
	}
	return candidates;
}

static bool are_pods(const GPtrArray *candidates)
{
	const struct process_record *first = array_item_or_null(candidates, 0);
	return first && first->pod_id;
}

/* Replaces the pods that have these IDs by new ones of the same spec. */
static void renew_pods(const struct order *order, struct deployment *deployment, char *const *ids)
{
	g_autoptr(GPtrArray) specs = deployment_kept_specs(deployment);
	g_autoptr(GPtrArray) candidates = candidates_new(specs, NULL);
	deployment_apply_pods(deployment, candidates, ids, order->flags & APPLY_FORCE);
	inputs_note_tried(order->supervisor, deployment);
}

/* Whoever asks anew gets a new attempt at once, and is not told of an earlier failure. */
static void on_asked_anew(bool changed, const GError *error, void *data)
{
	const struct order *order = data;
	struct supervisor *supervisor = order->supervisor;
	const struct deployment *deployment = supervisor_deployment(supervisor, order->name);
	if (!error && deployment) {
		g_hash_table_remove(supervisor->abandoned, order->name);
		ARRAY_FOR_EACH(const struct process_record, record, deployment->processes) {
			struct process *process =
				g_hash_table_lookup(supervisor->processes, record->id);
			process->facts.failed = false;
			process->facts.restart_ms = 0;
			/* Asking again and again must not keep an upgrade from being abandoned. */
			if (strv_length(record->replaces) == 0)
				process->facts.asked_anew_ms = clock_now_ms();
			if (record->held) {
				g_clear_pointer(&process->fuse_mounts, g_strfreev);
				process->facts.mounts_checked_ms = 0;
			}
			workqueue_retry(supervisor->queue, record->id);
		}
		supervisor_look_again(supervisor, order->name);
	}
	if (order->done)
		order->done(changed, error, order->data);
}

void supervisor_allow_start(struct supervisor *supervisor, const char *name, int64_t timeout_ms)
{
	const struct deployment *deployment = supervisor_deployment(supervisor, name);
	if (!deployment_has_pods(deployment))
		return;
	ARRAY_FOR_EACH(const struct process_record, record, deployment->processes) {
		struct process *process = g_hash_table_lookup(supervisor->processes, record->id);
		process->facts.least_start_timeout_ms = timeout_ms;
	}
	supervisor_look_again(supervisor, name);
}

static bool check_builtin(const struct order *order, const struct deployment *deployment,
			  GError **error)
{
	if (deployment && deployment->builtin)
		return error_set(error, ERROR_CONFLICT,
				 "%s %s is built in, and berthd looks after it",
				 order->supervisor->owner->noun, deployment->name);
	return true;
}

static bool check_candidates(const struct order *order, GError **error)
{
	const struct supervisor *supervisor = order->supervisor;
	if (supervisor->owner->check &&
	    !supervisor->owner->check(order->name, order->candidates, order->flags & APPLY_BUILTIN,
				      supervisor->owner_data, error))
		return false;
	ARRAY_FOR_EACH(const struct process_record, candidate, order->candidates) {
		if (!supervisor_check_launch(supervisor, &candidate->spec, error))
			return false;
	}
	return true;
}

/* A built-in group outlives a store that is lost, and keeps a second from using its data. A
 * process with its ID adopts it. */
static void take_survivors_id(const struct order *order)
{
	struct process_record *candidate = order->candidates->pdata[0];
	g_autofree char *prefix = g_strconcat(order->name, "-", NULL);
	g_auto(GStrv) ids = instance_dir_list(order->supervisor->context->root);
	STRV_FOR_EACH(id, ids)
		if (g_str_has_prefix(id, prefix))
			text_set(&candidate->id, id);
}

static bool apply_specs(void **slot, void *argument, GError **error)
{
	const struct order *order = argument;
	const char *noun = order->supervisor->owner->noun;
	bool builtin = order->flags & APPLY_BUILTIN;
	if ((!builtin && !check_builtin(order, *slot, error)) || !check_candidates(order, error))
		return false;

	if (*slot && deployment_has_pods(*slot) != are_pods(order->candidates))
		return error_set(
			error, ERROR_CONFLICT,
			"%s %s %s from a manifest; remove it first, with `berth %s remove %s`",
			noun, order->name,
			deployment_has_pods(*slot) ? "was installed" : "was not installed", noun,
			order->name);
	if (!*slot && builtin)
		take_survivors_id(order);
	if (!*slot)
		*slot = g_new0(struct deployment, 1);
	struct deployment *deployment = *slot;
	text_set(&deployment->name, order->name);
	deployment->builtin = builtin;
	if (!are_pods(order->candidates)) {
		deployment_apply(deployment, &order->supervisor->owner->rules, order->candidates,
				 order->flags & APPLY_EXCLUSIVE);
		return true;
	}
	g_auto(GStrv) stale = inputs_find_stale_pods(order->supervisor, order->name, true);
	deployment_apply_pods(deployment, order->candidates, stale, order->flags & APPLY_FORCE);
	inputs_note_tried(order->supervisor, deployment);
	return true;
}

void supervisor_apply(struct supervisor *supervisor, const char *name, const GPtrArray *specs,
		      unsigned int flags, supervisor_done_fn *done, void *data)
{
	struct order *order = order_new(supervisor, name,
					(struct order){.flags = flags, .done = done, .data = data});
	order->candidates = candidates_new(specs, flags & APPLY_BUILTIN ? name : NULL);
	editor_submit(supervisor->editor, name,
		      &(struct edit){apply_specs, order, order_free, on_asked_anew, order});
}

static bool apply_restart(void **slot, void *argument, GError **error)
{
	const struct order *order = argument;
	if (!*slot)
		return error_set(error, ERROR_NOT_FOUND, "berthd does not run %s %s",
				 order->supervisor->owner->noun, order->name);

	const struct deployment *stored = supervisor_deployment(order->supervisor, order->name);
	if (deployment_has_pods(stored)) {
		g_auto(GStrv) all = NULL;
		ARRAY_FOR_EACH(const struct process_record, record, stored->processes)
			strv_append(&all, record->pod_id);
		renew_pods(order, *slot, all);
		return true;
	}
	ARRAY_FOR_EACH(const struct process_record, record, stored->processes) {
		if (record->stage != STAGE_ACTIVE ||
		    (order->id &&
		     !(g_str_equal(record->id, order->id) && deployment_keeps(*slot, order->id))))
			continue;
		struct process_record *candidate =
			candidate_new(&record->spec, stored->builtin ? stored->name : NULL);
		deployment_renew(*slot, &order->supervisor->owner->rules, candidate);
		process_record_free(candidate);
	}
	return true;
}

void supervisor_restart(struct supervisor *supervisor, const char *name, unsigned int flags,
			supervisor_done_fn *done, void *data)
{
	struct order *order = order_new(supervisor, name,
					(struct order){.flags = flags, .done = done, .data = data});
	editor_submit(supervisor->editor, name,
		      &(struct edit){apply_restart, order, order_free, on_asked_anew, order});
}

static bool apply_refresh(void **slot, void *argument, GError **error)
{
	const struct order *order = argument;
	g_auto(GStrv) stale = inputs_find_stale_pods(order->supervisor, order->name, false);
	if (stale)
		renew_pods(order, *slot, stale);
	return true;
}

static void on_refreshed(bool changed, const GError *error, void *data)
{
	const struct order *order = data;
	if (!changed)
		return;
	events_note(order->supervisor->context->events, order->supervisor->owner->noun, order->name,
		    "refreshing", "a secret or a config map that its pods use has changed");
	on_asked_anew(changed, error, data);
}

void supervisor_refresh(void *data)
{
	struct supervisor *supervisor = data;
	g_autofree const char **names = table_keys(supervisor->deployments, NULL);
	STRV_FOR_EACH(name, names) {
		if (!deployment_has_pods(supervisor_deployment(supervisor, name)))
			continue;
		struct order *order = order_new(supervisor, name, (struct order){0});
		editor_submit(
			supervisor->editor, name,
			&(struct edit){apply_refresh, order, order_free, on_refreshed, order});
	}
}

void supervisor_renew(struct supervisor *supervisor, const char *name, const char *id)
{
	struct order *order = order_new(supervisor, name, (struct order){.id = g_strdup(id)});
	editor_submit(supervisor->editor, name,
		      &(struct edit){apply_restart, order, order_free, on_asked_anew, order});
}

bool supervisor_would_stop_mounts(const struct supervisor *supervisor, const char *name,
				  const GPtrArray *specs, unsigned int flags)
{
	const struct deployment *before = supervisor_deployment(supervisor, name);
	/* A built-in group serves no mount itself, whatever its directories are on. */
	if (!before || before->builtin)
		return false;

	struct deployment *after = specs ? schema_copy(&deployment_schema, before) : NULL;
	g_autoptr(GPtrArray) candidates = candidates_new(specs, NULL);
	if (after && are_pods(candidates))
		deployment_apply_pods(after, candidates, NULL, false);
	else if (after)
		deployment_apply(after, &supervisor->owner->rules, candidates,
				 flags & APPLY_EXCLUSIVE);
	bool stops = false;
	ARRAY_FOR_EACH(const struct process_record, record, before->processes) {
		const struct process *process =
			g_hash_table_lookup(supervisor->processes, record->id);
		stops |= process_spec_serves_mounts(&supervisor->owner->rules, &record->spec) &&
			 process->facts.state != PROCESS_ABSENT &&
			 deployment_keeps(before, record->id) &&
			 !deployment_keeps(after, record->id);
	}
	schema_free(&deployment_schema, after);
	return stops;
}

static bool apply_remove(void **slot, void *argument, GError **error)
{
	const struct order *order = argument;
	if (!check_builtin(order, *slot, error))
		return false;
	if (*slot)
		deployment_retire(*slot, order->id);
	return true;
}

void supervisor_remove(struct supervisor *supervisor, const char *name, const char *id,
		       supervisor_done_fn *done, void *data)
{
	supervisor_protect_mounts(supervisor, name, false);
	struct order *order = order_new(supervisor, name, (struct order){.id = g_strdup(id)});
	editor_submit(supervisor->editor, name,
		      &(struct edit){apply_remove, order, order_free, done, data});
}

static bool apply_function(void **slot, void *argument, GError **error)
{
	const struct order *order = argument;
	struct deployment *deployment = *slot;
	if (!deployment)
		return true;
	order->fn(deployment, order->id);
	if (schema_list_length(deployment->processes) == 0)
		schema_free(&deployment_schema, g_steal_pointer(slot));
	return true;
}

void supervisor_edit(struct supervisor *supervisor, const char *name, deployment_edit_fn *fn,
		     const char *id, supervisor_done_fn *done, void *data)
{
	struct order *order =
		order_new(supervisor, name, (struct order){.id = g_strdup(id), .fn = fn});
	editor_submit(supervisor->editor, name,
		      &(struct edit){apply_function, order, order_free, done, data});
}
