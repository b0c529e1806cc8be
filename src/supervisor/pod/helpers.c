/* The commands of the engine that run beside a container's own: the pull of its image, and its
 * preStop hook. Both may take long, so neither is a step, and the planner can cut either short.
 * What they print goes to the container's log.
 *
 * An image that the host lacks is pulled: with each of the pod's pull secrets in turn, and then
 * with Podman's own logins.
 *
 * With PULL_ALWAYS a new container pulls first, and makes do with the host's copy if that fails. It
 * then notes the image's ID and keeps to that. So a reboot needs no registry, and the pod that
 * returns after a failed upgrade does not get the image that failed. */
#include <signal.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "supervisor/pod/container.h"
#include "supervisor/pod/logins.h"

#define PROGRESS_BYTES 100
#define IMAGE_ID_DIGITS 64

static bool start_helper(struct process *process, char *const *words, char *const *more,
			 detached_ended_fn *ended, GError **error)
{
	struct launch_env around = process_launch_env(process);
	struct invocation invocation = invocation_of_engine(&around, words);
	STRV_FOR_EACH(word, more)
		strv_append(&invocation.arguments, word);
	process->helper = process_spawn(process, invocation, NULL, ended, error);
	process->facts.has_helper = process->helper;
	return process->helper;
}

static void end_helper(struct process *process)
{
	g_clear_pointer(&process->helper, detached_free);
	process->facts.has_helper = false;
	file_remove(process->instance_dir.auth, NULL);
}

void container_cancel_helper(struct process *process)
{
	if (process->helper)
		detached_signal(process->helper, SIGKILL);
	process->facts.helper_cancelled = true;
}

/* Whether the secret holds logins, which are then in the instance's file for them. */
static bool write_logins(const struct process *process, const struct process_spec *spec,
			 const char *name)
{
	const struct supervisor *supervisor = process->supervisor;
	g_autofree char *key = name_join(pod_namespace(spec->pod), name);
	g_autoptr(GHashTable) values = NULL;
	if (!supervisor->lookup_secret ||
	    !supervisor->lookup_secret(key, &values, supervisor->lookup_data, NULL))
		return false;
	g_autofree char *text = logins_for_image(values, spec->image);
	return text && file_write(process->instance_dir.auth, text, 0600, FILE_VOLATILE, NULL);
}

static void on_pull_ended(const char *how, void *data);

/* False when every way has been tried. */
static bool start_next_pull(struct process *process, const struct process_spec *spec)
{
	if (spec->container->pull_policy == PULL_NEVER)
		return false;
	size_t secrets = strv_length(spec->pod->image_pull_secrets);
	while (process->pulls < secrets) {
		if (write_logins(process, spec, spec->pod->image_pull_secrets[process->pulls++]))
			return start_helper(process,
					    (char *[]){"pull", "--authfile",
						       process->instance_dir.auth, spec->image,
						       NULL},
					    NULL, on_pull_ended, NULL);
	}
	return process->pulls++ == secrets &&
	       start_helper(process, (char *[]){"pull", spec->image, NULL}, NULL, on_pull_ended,
			    NULL);
}

static void fail_pull(struct process *process, const struct process_spec *spec)
{
	g_autofree char *output = process_summarise_log(process);
	g_free(process->last_exit);
	process->last_exit =
		spec->container->pull_policy == PULL_NEVER
			? g_strdup_printf(
				  "has the imagePullPolicy Never, and Podman lacks its image %s",
				  spec->image)
			: g_strdup_printf("could not pull its image %s: %s", spec->image, output);
	supervision_note_exit(&process->facts, spec, clock_now_ms());
	process->facts.failed = true;
}

static bool is_image_id(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == IMAGE_ID_DIGITS &&
	       !text[IMAGE_ID_DIGITS];
}

char *container_image_id(const struct process *process)
{
	g_autofree char *id = file_read(process->instance_dir.image, IMAGE_ID_DIGITS, NULL, NULL);
	return is_image_id(id) ? g_steal_pointer(&id) : NULL;
}

static void on_inspected(const char *how, void *data)
{
	struct process *process = data;
	end_helper(process);
	g_autofree char *id = instance_dir_read_log(&process->instance_dir, 1, IMAGE_ID_DIGITS + 1);
	process->facts.has_image = g_str_equal(how, DETACHED_SUCCESS);
	if (process->facts.has_image && is_image_id(id))
		file_write(process->instance_dir.image, id, 0600, FILE_VOLATILE, NULL);
	if (!process->facts.has_image && !process->facts.helper_cancelled)
		fail_pull(process, &process_view_of(process).record->spec);
	supervisor_look_again(process->supervisor, process->group);
}

/* The last way to pull has been tried, or one has worked. */
static void end_pull(struct process *process, const struct process_spec *spec, bool pulled)
{
	struct events *events = process->supervisor->context->events;
	const char *noun = process->supervisor->owner->noun;
	if (pulled)
		events_note(events, noun, process->group, "pulled", "image %s", spec->image);
	else
		events_warn(events, noun, process->group, "pull-failed", "image %s", spec->image);

	char *inspect[] = {"image", "inspect", "--format={{.Id}}", spec->image, NULL};
	if (spec->container->pull_policy == PULL_ALWAYS &&
	    start_helper(process, inspect, NULL, on_inspected, NULL))
		return;
	process->facts.has_image = pulled;
	if (!pulled)
		fail_pull(process, spec);
}

static void on_pull_ended(const char *how, void *data)
{
	struct process *process = data;
	const struct process_spec *spec = &process_view_of(process).record->spec;
	bool pulled = g_str_equal(how, DETACHED_SUCCESS);
	end_helper(process);
	if (!process->facts.helper_cancelled && (pulled || !start_next_pull(process, spec)))
		end_pull(process, spec, pulled);
	supervisor_look_again(process->supervisor, process->group);
}

static void on_looked(const char *how, void *data)
{
	struct process *process = data;
	const struct process_spec *spec = &process_view_of(process).record->spec;
	end_helper(process);
	process->facts.has_image = g_str_equal(how, DETACHED_SUCCESS);
	if (!process->facts.has_image && !process->facts.helper_cancelled) {
		file_remove(process->instance_dir.image, NULL);
		if (!start_next_pull(process, spec))
			fail_pull(process, spec);
	}
	supervisor_look_again(process->supervisor, process->group);
}

void container_pull(struct process *process, const struct process_spec *spec)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *id = container_image_id(process);
	process->pulls = 0;
	process->facts.helper_cancelled = false;
	process->log_start_bytes = instance_dir_log_size(&process->instance_dir);
	bool pulls_first = spec->container->pull_policy == PULL_ALWAYS && !id;
	if (directory_make(process->instance_dir.directory, 0700, &error) &&
	    !(pulls_first && start_next_pull(process, spec)))
		start_helper(process, (char *[]){"image", "exists", id ?: spec->image, NULL}, NULL,
			     on_looked, &error);
	process_end_step(process, error);
}

char *container_describe_pull(const struct process *process, const struct process_spec *spec)
{
	if (!process->pulls)
		return g_strdup_printf("Podman to look for the image %s", spec->image);
	g_auto(GStrv) lines = supervisor_log(process->supervisor, process->id, 1);
	g_autofree char *line = text_shorten(lines[0] ?: "starting", PROGRESS_BYTES);
	g_autofree char *clean = text_escape(line);
	return g_strdup_printf("the pull of %s (%s)", spec->image, clean);
}

static void on_hook_ended(const char *how, void *data)
{
	struct process *process = data;
	if (!g_str_equal(how, DETACHED_SUCCESS))
		events_warn(process->supervisor->context->events, process->supervisor->owner->noun,
			    process->group, "hook-failed", "the preStop hook of instance %s %s",
			    process->id, how);
	end_helper(process);
	supervisor_look_again(process->supervisor, process->group);
}

void container_pre_stop(struct process *process, const struct process_spec *spec)
{
	g_autofree char *name = g_strconcat(CONTAINER_PREFIX, process->id, NULL);
	process->facts.hooked_ms = clock_now_ms();
	process->facts.helper_cancelled = false;
	start_helper(process, (char *[]){"exec", name, NULL}, spec->container->pre_stop,
		     on_hook_ended, NULL);
	process_end_step(process, NULL);
}
