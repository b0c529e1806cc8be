#include "supervisor/supervisor.h"

#include "base/each.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/clock.h"
#include "store/operation.h"
#include "supervisor/pod/container.h"
#include "supervisor/pod/inputs.h"
#include "supervisor/pod/records.h"

/* A manifest changes its secrets and then its pods, which should replace those only once. */
#define REFRESH_DELAY_MS 1000

const struct deployment *supervisor_deployment(const struct supervisor *supervisor,
					       const char *name)
{
	return table_get(supervisor->deployments, name);
}

static const GPtrArray *records_of(const struct deployment *deployment)
{
	return deployment ? deployment->processes : NULL;
}

static struct process *process_of(const struct supervisor *supervisor, const char *id)
{
	return g_hash_table_lookup(supervisor->processes, id);
}

static void process_free(void *data)
{
	struct process *process = data;
	if (process->supervisor->owner->detach)
		process->supervisor->owner->detach(process->owner_state);
	detached_free(process->detached);
	json_decref(process->tried_inputs);
	log_redactor_free(process->redactor);
	instance_dir_clear(&process->instance_dir);
	g_free(process->group);
	g_free(process->id);
	g_free(process->last_exit);
	g_free(process->silence);
	g_strfreev(process->fuse_mounts);
	g_free(process);
}

static void add_process(struct supervisor *supervisor, const char *group, const char *id)
{
	struct process *process = g_new(struct process, 1);
	*process = (struct process){supervisor, g_strdup(group), g_strdup(id)};
	instance_dir_init(&process->instance_dir, supervisor->context->root, id,
			  supervisor->owner->socket_name);
	process->redactor = log_redactor_open(process->instance_dir.digests);
	g_hash_table_insert(supervisor->processes, process->id, process);
	if (supervisor->owner->attach)
		process->owner_state = supervisor->owner->attach(process, supervisor->owner_data);
}

const char *process_group(const struct process *process)
{
	return process->group;
}

const char *process_instance_id(const struct process *process)
{
	return process->id;
}

const char *process_credentials_directory(const struct process *process)
{
	return process->instance_dir.credentials;
}

const char *process_socket(const struct process *process)
{
	return process->instance_dir.socket;
}

bool process_is_running(const struct process *process)
{
	return process->detached;
}

struct readiness process_readiness(const struct process *process, const struct process_spec *spec)
{
	const struct supervisor_owner *owner = process->supervisor->owner;
	if (process_spec_is(spec, ROLE_INIT))
		return (struct readiness){container_is_done(process), .awaited = "it to end"};
	if (process_spec_is(spec, ROLE_NETWORK) || process_spec_is(spec, ROLE_CONTAINER))
		return (struct readiness){process->detached && process->facts.is_up,
					  .awaited = "it to start"};
	return owner->readiness ? owner->readiness(process->owner_state, spec)
				: (struct readiness){.healthy = process_is_running(process)};
}

struct process_view process_view_of(const struct process *process)
{
	const struct supervisor *supervisor = process->supervisor;
	const struct process_rules *rules = &supervisor->owner->rules;
	const struct deployment *deployment = supervisor_deployment(supervisor, process->group);
	const struct process_record *record = deployment_find(deployment, process->id);
	if (!record)
		return (struct process_view){.now_ms = clock_now_ms()};

	struct readiness readiness = process_readiness(process, &record->spec);
	struct process_view view = {
		.record = record,
		.leaving = deployment_is_leaving(deployment, rules, record),
		.needs_registering = readiness.needs_registering,
		.registered = readiness.registered,
		.healthy = readiness.healthy,
		.has_calls = readiness.has_calls,
		.drain_limit_ms = readiness.drain_limit_ms,
		.now_ms = clock_now_ms(),
	};
	ARRAY_FOR_EACH(const struct process_record, other, deployment->processes) {
		const struct process *peer = process_of(supervisor, other->id);
		if (other != record && deployment_must_follow(deployment, rules, record, other))
			view.preceded |=
				peer->facts.state != PROCESS_ABSENT || peer->facts.has_leftovers;
		if (process_records_are_partners(record, other))
			view.partner_lags |=
				other->held || (!process_spec_is_optional(&other->spec) &&
						!process_readiness(peer, &other->spec).healthy);
	}
	if (record->pod_id)
		container_fill_view(process, deployment, &view);
	return view;
}

void supervisor_notify(const struct supervisor *supervisor, const char *name)
{
	operations_notify(supervisor->context, supervisor->owner->noun, name);
}

void supervisor_look_at_all(struct supervisor *supervisor)
{
	HASH_FOR_EACH(const struct process, process, supervisor->processes)
		workqueue_add(supervisor->queue, process->id);
}

void supervisor_look_again(struct supervisor *supervisor, const char *name)
{
	ARRAY_FOR_EACH(const struct process_record, record,
		       records_of(supervisor_deployment(supervisor, name)))
		workqueue_add(supervisor->queue, record->id);
	supervisor_notify(supervisor, name);
}

static void follow_deployment(const char *name, const void *stored, void *data)
{
	struct supervisor *supervisor = data;
	ARRAY_FOR_EACH(const struct process_record, record, records_of(stored)) {
		if (!process_of(supervisor, record->id))
			add_process(supervisor, name, record->id);
	}
	if (!stored)
		g_hash_table_remove(supervisor->abandoned, name);
	if (deployment_has_pods(stored) && !supervisor->stopped)
		timer_start(supervisor->refresh, REFRESH_DELAY_MS);
	if (supervisor->owner->changed)
		supervisor->owner->changed(name, stored, supervisor->owner_data);
	supervisor_look_again(supervisor, name);
}

static void on_deployment_changed(const char *name, const void *detail, void *data)
{
	const struct table_change *change = detail;
	follow_deployment(name, change->after, data);
}

struct supervisor *supervisor_new(struct daemon_context *context, struct tables *tables,
				  const struct supervisor_owner *owner, void *data,
				  const char *cdi_directory, GError **error)
{
	struct table *deployments = table_new(tables, &owner->table, error);
	if (!deployments)
		return NULL;

	struct supervisor *supervisor = g_new(struct supervisor, 1);
	*supervisor = (struct supervisor){context, owner, data};
	supervisor->cdi_directory = g_strdup(cdi_directory);
	supervisor->deployments = deployments;
	supervisor->editor = editor_new(context->loop, deployments, &deployment_schema);
	supervisor->queue = workqueue_new(context->board, owner->noun, supervisor_run, supervisor);
	supervisor->subscription = table_subscribe(deployments, on_deployment_changed, supervisor);
	supervisor->processes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, process_free);
	supervisor->abandoned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	supervisor->refresh = timer_new(context->loop, supervisor_refresh, supervisor);
	table_each(deployments, follow_deployment, supervisor);
	return supervisor;
}

void supervisor_stop(struct supervisor *supervisor)
{
	supervisor->stopped = true;
	timer_stop(supervisor->refresh);
	workqueue_stop(supervisor->queue);
	HASH_FOR_EACH(struct process, process, supervisor->processes) {
		container_cancel_helper(process);
		g_clear_pointer(&process->helper, detached_free);
		if (process->cleaner) {
			g_clear_pointer(&process->cleaner, detached_free);
			work_end(g_steal_pointer(&process->work), NULL);
		}
	}
}

void supervisor_free(struct supervisor *supervisor)
{
	if (!supervisor)
		return;
	subscription_free(supervisor->subscription);
	timer_free(supervisor->refresh);
	workqueue_free(supervisor->queue);
	editor_free(supervisor->editor);
	g_hash_table_unref(supervisor->processes);
	g_hash_table_unref(supervisor->abandoned);
	g_free(supervisor->cdi_directory);
	g_free(supervisor);
}

void supervisor_set_secret_lookup(struct supervisor *supervisor, secret_lookup_fn *secrets,
				  secret_lookup_fn *config_maps, void *data)
{
	supervisor->lookup_secret = secrets;
	supervisor->lookup_config_map = config_maps;
	supervisor->lookup_data = data;
}

void supervisor_set_secret_list(struct supervisor *supervisor, secret_list_fn *fn, void *data)
{
	supervisor->list_secrets = fn;
	supervisor->list_data = data;
}

void supervisor_secrets_changed(struct supervisor *supervisor)
{
	workqueue_wake(supervisor->queue, SECRETS_TOPIC);
	inputs_forget_tried(supervisor);
	if (!supervisor->stopped)
		timer_start(supervisor->refresh, REFRESH_DELAY_MS);
}

static bool spec_needs(const struct process_spec *spec, bool is_secret, const char *key)
{
	if (!spec->container) {
		g_auto(GStrv) keys = process_spec_secret_keys(spec);
		return is_secret && strv_contains(keys, key);
	}
	g_autoptr(GPtrArray) uses = container_uses(spec->pod, spec->container);
	ARRAY_FOR_EACH(const struct pod_use, use, uses) {
		const char *name = is_secret ? use->from->secret : use->from->config_map;
		g_autofree char *used = name ? name_join(pod_namespace(spec->pod), name) : NULL;
		if (!use->from->optional && text_equal(used, key))
			return true;
	}
	return false;
}

static const char *find_user(const struct supervisor *supervisor, bool is_secret, const char *key)
{
	HASH_FOR_EACH(const struct process, process, supervisor->processes) {
		const struct process_record *record = deployment_find(
			supervisor_deployment(supervisor, process->group), process->id);
		if (record && record->stage != STAGE_RETIRED &&
		    spec_needs(&record->spec, is_secret, key))
			return process->group;
	}
	return NULL;
}

const char *supervisor_secret_user(const struct supervisor *supervisor, const char *key)
{
	return find_user(supervisor, true, key);
}

const char *supervisor_config_map_user(const struct supervisor *supervisor, const char *key)
{
	return find_user(supervisor, false, key);
}

struct process_report supervisor_report(const struct supervisor *supervisor, const char *id)
{
	const struct process *process = process_of(supervisor, id);
	const struct process_record *record = process_view_of(process).record;
	struct readiness readiness =
		record ? process_readiness(process, &record->spec) : (struct readiness){0};
	return (struct process_report){
		.healthy = readiness.healthy,
		.pid = process->detached ? detached_pid(process->detached) : 0,
		.restarts = process->restarts,
		.last_exit = process->last_exit,
		.serves_as = readiness.serves_as,
	};
}

/* The group, and in a pod the container too. */
static char *subject_of(const struct process *process)
{
	const struct process_record *record = process_view_of(process).record;
	g_autofree char *title =
		record && record->pod_id ? process_spec_title(&record->spec) : NULL;
	return g_strconcat(process->supervisor->owner->noun, " ", process->group,
			   title ? ": " : NULL, title, NULL);
}

/* A trial that has something to fall back on is abandoned instead. */
static char *describe_failure(const struct process *process, const struct process_view *view)
{
	const char *noun = process->supervisor->owner->noun;
	if (view->record && view->record->held && !view->record->forced && process->fuse_mounts)
		return g_strdup_printf(
			"%s %s keeps its old pods while a volume is in use through "
			"FUSE; berthd replaces them once its workloads are released, "
			"or now with `berth %s restart %s --force`",
			noun, process->group, noun, process->group);
	if (!view->record || view->leaving || view->healthy ||
	    process_spec_is_optional(&view->record->spec) ||
	    strv_length(view->record->replaces) > 0 ||
	    (!process->facts.failed &&
	     !supervision_is_overdue(&process->facts, &view->record->spec, view->now_ms)))
		return NULL;
	g_autofree char *failure = process_describe_failure(process);
	g_autofree char *subject = subject_of(process);
	return g_strdup_printf("%s %s (berthd keeps trying until `berth %s remove %s`)", subject,
			       failure, noun, process->group);
}

static char *describe_work(const struct process *process)
{
	struct work_report report;
	workqueue_report(process->supervisor->queue, process->id, &report);
	g_autofree char *work = work_report_describe(&report);
	g_autofree char *subject = subject_of(process);
	return g_strdup_printf("%s: %s", subject, work ?: "its next step");
}

enum supervision_progress supervisor_progress(const struct supervisor *supervisor, const char *name,
					      char **why)
{
	const struct process *unsettled = NULL;
	bool retiring = false;
	ARRAY_FOR_EACH(const struct process_record, record,
		       records_of(supervisor_deployment(supervisor, name))) {
		const struct process *process = process_of(supervisor, record->id);
		struct process_view view = process_view_of(process);
		*why = describe_failure(process, &view);
		if (*why)
			return SUPERVISION_FAILED;
		bool is_fine = view.healthy || (process_spec_is_optional(&record->spec) &&
						(process->facts.has_run || process->facts.failed));
		/* Of a pod, name the container that the others are waiting for. */
		bool only_waits = record->pod_id && !process->helper &&
				  (is_fine || view.awaits_pod || record->held);
		if ((record->stage != STAGE_ACTIVE || (!view.leaving && !is_fine)) &&
		    !(unsettled && (only_waits || unsettled->helper)))
			unsettled = process;
		retiring = retiring || record->stage != STAGE_ACTIVE;
	}

	*why = retiring ? NULL : g_strdup(strmap_get(supervisor->abandoned, name));
	if (*why)
		return SUPERVISION_FAILED;
	*why = unsettled ? describe_work(unsettled) : NULL;
	return unsettled ? SUPERVISION_WORKING : SUPERVISION_SETTLED;
}
