/* Each container of a pod is a supervised process of its own, so it is restarted, adopted and
 * logged alone. This file holds the pod together.
 *
 * The holder of the network starts first, then each init container in turn, then the rest at once.
 * Nothing records that an init container has run: it has if any of the rest has run since the
 * daemon started, or was found running. So it runs again after a reboot, and not after a crash of
 * the daemon or of one container.
 *
 * A manifest chooses where its driver listens, and the next version listens there too. The owner
 * knows each process by its own socket, so that is a link, which exists only while the process runs
 * and something listens behind it. */
#include "supervisor/pod/container.h"

#include <signal.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/address.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/process.h"
#include "os/socket.h"
#include "supervisor/pod/arguments.h"
#include "supervisor/pod/gpus.h"
#include "supervisor/pod/inputs.h"
#include "supervisor/pod/links.h"
#include "supervisor/pod/records.h"
#include "supervisor/pod/volumes.h"

/* One that serves nothing cannot be asked, so it counts as up once it has lasted this long. */
#define SETTLE_MS 500

static const struct deployment *group_of(const struct process *process)
{
	return supervisor_deployment(process->supervisor, process->group);
}

static const struct process_record *record_of(const struct process *process)
{
	return deployment_find(group_of(process), process->id);
}

static struct process *peer_of(const struct process *process, const struct process_record *record)
{
	return g_hash_table_lookup(process->supervisor->processes, record->id);
}

static bool comes_first(const struct process_spec *spec)
{
	return process_spec_is(spec, ROLE_NETWORK) || process_spec_is(spec, ROLE_INIT);
}

bool container_is_done(const struct process *process)
{
	const struct process_record *record = record_of(process);
	ARRAY_FOR_EACH(const struct process_record, other, group_of(process)->processes)
		if (process_records_share_pod(record, other) && !comes_first(&other->spec) &&
		    peer_of(process, other)->facts.has_run)
			return true;
	return process->facts.completed;
}

void container_fill_view(const struct process *process, const struct deployment *deployment,
			 struct process_view *view)
{
	const struct process_record *record = view->record;
	bool is_earlier = true;
	view->may_release = record->held;
	ARRAY_FOR_EACH(const struct process_record, other, deployment->processes) {
		const struct process *peer = peer_of(process, other);
		view->replaces_mounts |= strv_contains(record->replaces, other->id) &&
					 peer->facts.state != PROCESS_ABSENT &&
					 process_spec_serves_mounts(
						 &process->supervisor->owner->rules, &other->spec);
		is_earlier = is_earlier && other != record;
		if (other->held &&
		    (is_earlier || (other->spec.container && !peer->facts.has_image)))
			view->may_release = false;
		if (other == record || !process_records_share_pod(record, other))
			continue;
		/* A call to one container may be served by another. */
		struct readiness readiness = process_readiness(peer, &other->spec);
		view->has_calls |= readiness.has_calls;
		view->drain_limit_ms = MAX(view->drain_limit_ms, readiness.drain_limit_ms);
		view->awaits_pod |= peer->facts.state == PROCESS_UNKNOWN ||
				    (is_earlier && comes_first(&other->spec) && !readiness.healthy);
		view->has_dependents |=
			process_spec_is(&record->spec, ROLE_NETWORK) &&
			(peer->facts.state != PROCESS_ABSENT || peer->facts.has_leftovers);
	}
}

static struct pod_place place_of(const struct process *process, const char *host_ip)
{
	return (struct pod_place){record_of(process)->pod_id, process->supervisor->context->node,
				  host_ip, g_get_num_processors(),
				  (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
}

static char *pod_directory_of(const struct process *process)
{
	return instance_dir_of_pod(process->supervisor->context->root, record_of(process)->pod_id);
}

static bool link_socket(const struct process *process, const struct process_spec *spec)
{
	const struct pod_socket *socket = spec->container->socket;
	struct launch_env around = process_launch_env(process);
	g_autofree char *pod_directory = pod_directory_of(process);
	struct volume_context context = {spec, &around, .pod_directory = pod_directory};
	g_autofree char *top = volume_source(&context, pod_find_volume(spec->pod, socket->volume));
	g_autofree char *path = g_build_filename(top, socket->path, NULL);
	return socket_listener_pid(path) &&
	       (symlink(path, process->instance_dir.socket) == 0 || errno == EEXIST);
}

void container_look(struct process *process, const struct process_spec *spec)
{
	struct process_facts *facts = &process->facts;
	if (!process->detached || facts->is_up || process_spec_is(spec, ROLE_INIT))
		return;
	g_autofree char *text = file_read(process->instance_dir.pid, 32, NULL, NULL);
	pid_t pid = text ? (pid_t)g_ascii_strtoll(text, NULL, 10) : 0;
	if (pid <= 0 || kill(pid, 0) < 0)
		return;

	int64_t now_ms = clock_now_ms();
	facts->created_ms = facts->created_ms ?: now_ms;
	if (spec->container && spec->container->socket)
		facts->is_up = link_socket(process, spec);
	else
		facts->is_up = !process_spec_is(spec, ROLE_CONTAINER) ||
			       now_ms - facts->created_ms >= SETTLE_MS;
	if (facts->is_up)
		supervisor_look_again(process->supervisor, process->group);
}

void container_note_absence(struct process *process)
{
	/* It may have been what listens on another's socket. A new link has that tried at once. */
	const struct process_record *record = record_of(process);
	ARRAY_FOR_EACH(const struct process_record, other, group_of(process)->processes) {
		if (!process_records_share_pod(record, other) || !other->spec.container ||
		    !other->spec.container->socket)
			continue;
		struct process *peer = peer_of(process, other);
		file_remove(peer->instance_dir.socket, NULL);
		peer->facts.is_up = false;
	}
}

static const char *find_network(const struct process *process)
{
	const struct process_record *record = record_of(process);
	ARRAY_FOR_EACH(const struct process_record, other, group_of(process)->processes)
		if (other != record && process_records_share_pod(record, other) &&
		    process_spec_is(&other->spec, ROLE_NETWORK))
			return other->id;
	return NULL;
}

#define SCHEMA_TYPE struct launch_env
static const struct schema mounts_schema = SCHEMA({
	FIELD_LIST("mounts", extra_mounts, &image_mount_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

bool container_prepare(struct process *process, const struct launch_env *around,
		       struct invocation *invocation, GError **error)
{
	const struct process_spec *spec = &record_of(process)->spec;
	const struct instance_dir *directory = &process->instance_dir;
	json_auto_t *inputs = inputs_load(process);
	if (!inputs && (!(inputs = inputs_read(process->supervisor, spec, error)) ||
			!inputs_store(process, inputs, error)))
		return false;
	g_autofree char *program = program_find(POD_PROGRAM, error);
	if (!program || !file_remove(directory->pid, error) ||
	    !directory_make(directory->files, 0755, error))
		return false;

	g_autofree char *host_ip = host_address();
	g_autofree char *pod_directory = pod_directory_of(process);
	struct pod_place place = place_of(process, host_ip);
	struct volume_context context = {spec,          around,           &place,
					 pod_directory, directory->files, inputs};
	struct pod_variables variables = {0};
	if (spec->container)
		variables = pod_variables_of(spec->pod, spec->container, &place, inputs);
	struct launch_env whole = *around;
	whole.extra_mounts = NULL;
	ARRAY_FOR_EACH(const struct image_mount, mount, around->extra_mounts)
		schema_list_add(&whole.extra_mounts, schema_copy(&image_mount_schema, mount));
	g_autofree char *image_id = container_image_id(process);
	g_auto(GStrv) gpus = container_gpu_names(&variables);
	struct container_launch launch = {&whole,
					  &variables,
					  find_network(process),
					  program,
					  directory->pid,
					  directory->files,
					  image_id,
					  gpus};
	pod_links_make(process, spec->pod);
	bool prepared = (!spec->container ||
			 volumes_prepare(&context, &variables, &whole.extra_mounts, error)) &&
			container_invocation(spec, &launch, invocation, error);
	struct launch_env owned = {.extra_mounts = whole.extra_mounts};
	schema_clear(&mounts_schema, &owned);
	pod_variables_clear(&variables);
	return prepared;
}

void container_update_files(struct process *process)
{
	const struct process_spec *spec = &record_of(process)->spec;
	json_auto_t *kept = process->detached && spec->container ? inputs_load(process) : NULL;
	json_auto_t *present = kept ? inputs_read(process->supervisor, spec, NULL) : NULL;
	if (!present || json_equal(present, kept))
		return;

	g_autofree char *host_ip = host_address();
	struct pod_place place = place_of(process, host_ip);
	struct volume_context context = {spec, .place = &place,
					 .files_directory = process->instance_dir.files,
					 .inputs = present};
	process_learn_own_secrets(process);
	if (volumes_update_files(&context, kept, NULL))
		inputs_store(process, present, NULL);
}

void container_leave_pod(const struct process *process)
{
	const struct process_record *record = record_of(process);
	ARRAY_FOR_EACH(const struct process_record, other, group_of(process)->processes) {
		const struct process_facts *facts = &peer_of(process, other)->facts;
		if (process_records_share_pod(record, other) &&
		    (facts->state != PROCESS_ABSENT || facts->has_leftovers))
			return;
	}
	g_autofree char *directory = pod_directory_of(process);
	instance_dir_remove_tree(directory);
	pod_links_remove(process, record->spec.pod);
}
