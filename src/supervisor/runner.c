/* Performs the steps that supervision.c names, one at a time for each process.
 *
 * A process is first looked for, since an earlier run of the daemon may have left it, and is
 * started if it is not there. If its owner asks for that, it is probed and registered. Once it is
 * healthy it is promoted, and those that it replaces retire: each is deregistered, drained,
 * terminated, cleaned up after and dropped from the record. One of berth's own programs that is
 * found running from before an upgrade is replaced in that way.
 *
 * One that exits is started again after a pause. One that was to replace another, and exits or
 * takes too long before it is healthy, is abandoned, and the old one stays. */
#include <signal.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "supervisor/pod/container.h"
#include "supervisor/pod/records.h"

static struct events *events_of(const struct process *process)
{
	return process->supervisor->context->events;
}

static const char *noun_of(const struct process *process)
{
	return process->supervisor->owner->noun;
}

static char *with_output(const struct process *process, const char *what)
{
	g_autofree char *output = process_summarise_log(process);
	return *output ? g_strdup_printf("%s; its output: %s", what, output) : g_strdup(what);
}

char *process_spec_title(const struct process_spec *spec)
{
	if (spec->container)
		return g_strdup_printf("container %s/%s", spec->pod->name, spec->container->name);
	return spec->pod ? g_strconcat("network of pod ", spec->pod->name, NULL)
			 : g_strdup("process");
}

char *process_describe_failure(const struct process *process)
{
	if (process->facts.failed)
		return g_strdup(process->last_exit);

	const struct process_spec *spec = &process_view_of(process).record->spec;
	g_autofree char *limit =
		duration_format(supervision_start_timeout_ms(&process->facts, spec));
	const char *silence = process->silence;
	if (spec->pod && !process->facts.is_up)
		silence = spec->container && spec->container->socket
				  ? "nothing listens on its socket"
				  : "Podman has not started it";
	g_autofree char *what = process_spec_is(spec, ROLE_INIT)
					? g_strconcat("did not end within ", limit, NULL)
					: g_strdup_printf("was not healthy within %s (%s)", limit,
							  silence ?: "it has not registered");
	return with_output(process, what);
}

static bool gets_second_chance(struct process *process)
{
	const struct supervisor_owner *owner = process->supervisor->owner;
	const struct process_record *record = process_view_of(process).record;
	const struct process_facts *facts = &process->facts;
	if (!owner->equip_more || facts->terminated_ms || facts->hooked_ms || facts->completed)
		return false;

	g_autofree char *output = process_summarise_log(process);
	/* An optional container has no readiness to fall short of, so it has to end again. */
	bool fails_trial = process_spec_is_optional(&record->spec)
				   ? process->restarts > 0
				   : record->stage == STAGE_TRIAL && !facts->came_up;
	return owner->equip_more(process->owner_state, &record->spec,
				 &(struct process_end){fails_trial, output});
}

static void on_ended(const char *how, void *data)
{
	struct process *process = data;
	g_clear_pointer(&process->detached, detached_free);
	if (process->supervisor->owner->ended)
		process->supervisor->owner->ended(process->owner_state);
	const struct process_spec *spec = &process_view_of(process).record->spec;
	if (spec->pod)
		container_note_absence(process);
	if (process_spec_is(spec, ROLE_INIT) && !process->facts.terminated_ms) {
		process->facts.completed = g_str_equal(how, DETACHED_SUCCESS);
		/* If nobody knows how it ended, it runs again, and has not failed. */
		if (g_str_equal(how, DETACHED_UNKNOWN_END))
			process->facts.terminated_ms = clock_now_ms();
	}
	if (gets_second_chance(process))
		process->facts.terminated_ms = clock_now_ms();
	if (process->facts.terminated_ms || process->facts.hooked_ms || process->facts.completed) {
		events_note(events_of(process), noun_of(process), process->group, "stopped",
			    "instance %s %s", process->id, how);
	} else {
		g_free(process->last_exit);
		process->last_exit = with_output(process, how);
		process->restarts++;
		events_warn(events_of(process), noun_of(process), process->group, "exited",
			    "instance %s %s", process->id, how);
	}
	supervision_note_exit(&process->facts, spec, clock_now_ms());
	supervisor_look_again(process->supervisor, process->group);
}

static bool begin(struct process *process, struct work *work, const char *name)
{
	struct work_step step = {name, .plugin = process->group, .topic = SECRETS_TOPIC};
	if (work_begin(work, &step))
		process->work = work;
	return process->work;
}

void process_end_step(struct process *process, const GError *error)
{
	work_end(g_steal_pointer(&process->work), error);
	supervisor_look_again(process->supervisor, process->group);
}

static void on_stored(bool changed, const GError *error, void *data)
{
	process_end_step(data, error);
}

static void adopt(struct process *process, const struct process_spec *spec)
{
	g_autoptr(GError) error = NULL;
	process_learn_own_secrets(process);
	process->detached = detached_adopt(process->supervisor->context->loop,
					   process->instance_dir.record, on_ended, process, &error);
	if (process->detached) {
		supervision_note_start(&process->facts, clock_now_ms());
		events_note(events_of(process), noun_of(process), process->group, "adopted",
			    "instance %s is process %d", process->id,
			    detached_pid(process->detached));
		if (process_is_outdated(process, spec))
			supervisor_renew(process->supervisor, process->group, process->id);
	} else if (error_is(error, ERROR_NOT_FOUND)) {
		process->facts.state = PROCESS_ABSENT;
		process->facts.has_leftovers =
			g_file_test(process->instance_dir.record, G_FILE_TEST_EXISTS);
		if (spec->pod)
			container_note_absence(process);
		g_clear_error(&error);
	}
	process_end_step(process, error);
}

static void start(struct process *process, const struct process_spec *spec)
{
	g_autoptr(GError) error = NULL;
	process->log_start_bytes = instance_dir_log_size(&process->instance_dir);
	process->detached = process_launch(process, spec, on_ended, &error);
	if (process->detached) {
		supervision_note_start(&process->facts, clock_now_ms());
		events_note(events_of(process), noun_of(process), process->group, "started",
			    "instance %s is process %d", process->id,
			    detached_pid(process->detached));
	} else if (!error_is(error, ERROR_UNAVAILABLE)) {
		g_free(process->last_exit);
		process->last_exit = g_strconcat("could not be started: ", error->message, NULL);
		process->facts.failed = true;
	}
	process_end_step(process, error);
}

void process_end_probe(struct process *process, const char *silence)
{
	process->facts.examined = !silence;
	process->facts.probed_ms = clock_now_ms();
	text_set(&process->silence, silence);
	process_end_step(process, NULL);
}

static void probe(struct process *process, const struct process_spec *spec)
{
	process->supervisor->owner->probe(process->owner_state, spec);
}

static void enter(struct process *process, const struct process_spec *spec)
{
	process->supervisor->owner->enter(process->owner_state);
}

static void leave(struct process *process, const struct process_spec *spec)
{
	process->supervisor->owner->leave(process->owner_state);
}

static void release(struct process *process, const struct process_spec *spec)
{
	process->facts.spares_mounts = false;
	supervisor_edit(process->supervisor, process->group, deployment_release, process->id,
			on_stored, process);
}

static void cancel_helper(struct process *process, const struct process_spec *spec)
{
	container_cancel_helper(process);
	process_end_step(process, NULL);
}

static void end_trial(const struct process *process, bool is_promoted)
{
	const struct supervisor *supervisor = process->supervisor;
	if (supervisor->owner->trial_ends)
		supervisor->owner->trial_ends(process->group, is_promoted, supervisor->owner_data);
}

static void promote(struct process *process, const struct process_spec *spec)
{
	end_trial(process, true);
	supervisor_edit(process->supervisor, process->group, deployment_promote, process->id,
			on_stored, process);
}

static void abandon(struct process *process, const struct process_spec *spec)
{
	g_autofree char *failure = process_describe_failure(process);
	g_autofree char *title = process_spec_title(spec);
	g_autofree char *why = g_strdup_printf("%s %s stays as it was, because its new %s %s",
					       noun_of(process), process->group, title, failure);
	strmap_set(&process->supervisor->abandoned, process->group, why);
	events_warn(events_of(process), noun_of(process), process->group, "upgrade-abandoned",
		    "instance %s did not come up", process->id);
	end_trial(process, false);
	supervisor_edit(process->supervisor, process->group, deployment_abandon, process->id,
			on_stored, process);
}

static void terminate(struct process *process, const struct process_spec *spec)
{
	detached_signal(process->detached, SIGTERM);
	process->facts.terminated_ms = clock_now_ms();
	process_end_step(process, NULL);
}

static void kill_now(struct process *process, const struct process_spec *spec)
{
	detached_signal(process->detached, SIGKILL);
	process->facts.killed = true;
	process_end_step(process, NULL);
}

static void on_cleaned(const char *how, void *data)
{
	struct process *process = data;
	g_clear_pointer(&process->cleaner, detached_free);
	instance_dir_remove_secrets(&process->instance_dir);
	process->facts.has_leftovers = process->facts.has_run = process->facts.completed = false;
	process_end_step(process, NULL);
}

static void clean(struct process *process, const struct process_spec *spec)
{
	if (!spec->image) {
		on_cleaned(NULL, process);
		return;
	}
	g_autoptr(GError) error = NULL;
	process->cleaner = process_launch_cleaner(process, spec, on_cleaned, &error);
	if (!process->cleaner)
		process_end_step(process, error);
}

static void drop(struct process *process, const struct process_spec *spec)
{
	if (spec->pod)
		container_leave_pod(process);
	instance_dir_remove(&process->instance_dir);
	supervisor_edit(process->supervisor, process->group, deployment_drop, process->id,
			on_stored, process);
}

static const struct {
	const char *name;
	void (*perform)(struct process *process, const struct process_spec *spec);
} actions[] = {
	[SUPERVISE_ADOPT] = {"Adopt", adopt},
	[SUPERVISE_PULL] = {"Pull", container_pull},
	[SUPERVISE_RELEASE] = {"Release", release},
	[SUPERVISE_START] = {"Start", start},
	[SUPERVISE_PROBE] = {"Describe", probe},
	[SUPERVISE_REGISTER] = {"Register", enter},
	[SUPERVISE_PROMOTE] = {"Promote", promote},
	[SUPERVISE_ABANDON] = {"Abandon", abandon},
	[SUPERVISE_DEREGISTER] = {"Deregister", leave},
	[SUPERVISE_CHECK_MOUNTS] = {"CheckMounts", process_check_mounts},
	[SUPERVISE_PRE_STOP] = {"PreStop", container_pre_stop},
	[SUPERVISE_CANCEL_HELPER] = {"Cancel", cancel_helper},
	[SUPERVISE_TERMINATE] = {"Stop", terminate},
	[SUPERVISE_KILL] = {"Kill", kill_now},
	[SUPERVISE_CLEAN] = {"Clean", clean},
	[SUPERVISE_DROP] = {"Drop", drop},
};

static char *describe_wait(const struct process *process, const struct process_spec *spec,
			   enum supervision_step step)
{
	switch (step) {
	case SUPERVISE_AWAIT_PREDECESSOR:
		return g_strdup("the process that it replaces to stop");
	case SUPERVISE_AWAIT_PULL:
		return container_describe_pull(process, spec);
	case SUPERVISE_AWAIT_POD:
		return g_strdup("the containers that come before it");
	case SUPERVISE_AWAIT_OLD_MOUNTS:
		return g_strdup_printf(
			"the release of the FUSE mounts that the old pods may serve; "
			"`berth %s restart %s --force` replaces them now",
			noun_of(process), process->group);
	case SUPERVISE_AWAIT_RESTART:
		return g_strconcat("its restart, after it ", process->last_exit, NULL);
	case SUPERVISE_AWAIT_DRAIN:
		return g_strdup("the calls of the old process to end");
	case SUPERVISE_AWAIT_MOUNTS:
		return g_strdup_printf("the release of the FUSE mounts that the old process may "
				       "serve; `berth %s remove %s --instance %s` stops it now",
				       noun_of(process), process->group, process->id);
	case SUPERVISE_AWAIT_EXIT:
		return g_strdup("the old process to exit");
	default:
		break;
	}
	struct readiness readiness = process_readiness(process, spec);
	const char *awaited = readiness.awaited ?: "it to be ready";
	if (spec->container && spec->container->socket && !process->facts.is_up)
		return g_strconcat("it to listen on ", spec->container->socket->path, NULL);
	if (!readiness.needs_registering)
		return g_strdup(awaited);
	return g_strdup_printf("%s (%s)", awaited, process->silence ?: "not healthy yet");
}

static void await(const struct process *process, struct work *work, const struct process_view *view,
		  struct supervision_plan plan)
{
	g_autofree char *reason = describe_wait(process, &view->record->spec, plan.step);
	g_autofree char *hint =
		g_strdup_printf("see `berth %s logs %s`", noun_of(process), process->group);
	work_wait(work, &(struct work_wait){reason, process->group, .hint = hint,
					    .routine = plan.step == SUPERVISE_AWAIT_DRAIN ||
						       plan.step == SUPERVISE_AWAIT_POD});
	if (plan.until_ms)
		work_wake_after(work, plan.until_ms - view->now_ms);
}

void supervisor_run(struct work *work, void *data)
{
	struct supervisor *supervisor = data;
	struct process *process = g_hash_table_lookup(supervisor->processes, work_key(work));
	if (!process)
		return;
	struct process_view view = process_view_of(process);
	if (!view.record) {
		g_hash_table_remove(supervisor->processes, work_key(work));
		return;
	}

	const struct process_spec *spec = &view.record->spec;
	if (spec->pod) {
		container_look(process, spec);
		view = process_view_of(process);
	}
	if (process->detached && !view.healthy && supervisor->owner->unready)
		supervisor->owner->unready(process->owner_state, spec);
	g_autofree char *label = g_strdup_printf("%s instance %s", process->group, process->id);
	work_set_label(work, label);
	supervisor_notify(supervisor, process->group);

	supervision_note_view(&process->facts, &view);
	struct supervision_plan plan = supervision_next(&process->facts, &view);
	if (plan.step >= G_N_ELEMENTS(actions))
		await(process, work, &view, plan);
	else if (plan.step != SUPERVISE_NONE && begin(process, work, actions[plan.step].name))
		actions[plan.step].perform(process, spec);
}
