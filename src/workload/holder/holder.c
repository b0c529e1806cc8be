#include "workload/holder/holder.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "os/process_name.h"
#include "workload/holder/mount_holder.h"
#include "workload/setup/volume_setup.h"

/* A client in a container would name one of its processes, and we would watch one of ours. */
static bool check_pid_namespace(pid_t peer, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/pid", peer);
	struct stat ours, theirs;
	if (peer > 0 && (stat("/proc/self/ns/pid", &ours) < 0 || stat(path, &theirs) < 0 ||
			 ours.st_ino == theirs.st_ino))
		return true;
	return error_set(
		error, ERROR_UNSUPPORTED,
		"a process ID means nothing to berthd from another PID namespace; use a TTL, "
		"or release the workload yourself");
}

bool holder_identify(struct workloads *workloads, const struct holder_spec *spec, pid_t peer,
		     struct holder *holder, GError **error)
{
	*holder = (struct holder){spec->type, spec->ttl_ms};
	switch (spec->type) {
	case HOLDER_PROCESS:
		return check_pid_namespace(peer, error) &&
		       process_identify(spec->pid, &holder->process, error);
	case HOLDER_RUN:
		holder->process.pid = peer;
		holder->namespace = g_new0(struct namespace_id, 1);
		return namespaces_watch(workloads->namespaces, peer, holder->namespace, error);
	case HOLDER_ENGINE:
	case HOLDER_BIND:
		return (holder->process.boot_id = boot_id_read(error));
	default:
		return true;
	}
}

char *holder_known_as(const char *workload, const struct workload_spec *spec, pid_t peer)
{
	const struct holder_spec *holder = &spec->holder;
	/* An engine does not say which container it mounts for. Its workload is named after the
	 * volume, as in docker-db, which people would take for a container's name. */
	if (holder->type == HOLDER_ENGINE)
		return g_strdup(g_str_has_prefix(workload, "podman") ? "a Podman container"
								     : "a Docker container");
	if (holder->type == HOLDER_PROCESS || (holder->type == HOLDER_RUN && peer > 0))
		return process_name(holder->type == HOLDER_RUN ? peer : (pid_t)holder->pid,
				    holder->command);
	if (holder->type != HOLDER_BIND)
		return NULL;

	const struct mount_intent *first = spec->volumes->pdata[0];
	g_autofree char *text = g_strconcat("mount ", first->mount_path, NULL);
	return text_shorten_middle(text, PROCESS_NAME_MAX_BYTES);
}

void holder_note_end(struct workload *workload)
{
	g_clear_pointer(&workload->holder_exit, fd_watch_free);
	workload->holder = HOLDER_ENDED;
	volume_setup_interrupt(workload);
	workqueue_add(workload->workloads->queue, workload->key);
}

static void on_process_ended(void *workload)
{
	holder_note_end(workload);
}

void holder_on_namespace_ended(const char *key, void *workloads)
{
	struct workload *workload = workload_find(workloads, key);
	if (workload)
		holder_note_end(workload);
}

static void on_ttl(void *data)
{
	struct workload *workload = data;
	/* Whoever is still waiting for it has had no chance to renew it. */
	if (workload->acquirers > 0)
		holder_renew(workload);
	else
		holder_note_end(workload);
}

void holder_renew(struct workload *workload)
{
	if (workload->ttl)
		timer_start_while_responsive(workload->ttl,
					     workload_record(workload)->holder.ttl_ms);
}

static enum holder_state watch_process(struct workload *workload, const struct holder *holder,
				       GError **error)
{
	g_autoptr(GError) failure = NULL;
	int pidfd = process_open(&holder->process, &failure);
	if (pidfd >= 0) {
		workload->holder_exit = fd_watch_new(workload->workloads->context->loop, pidfd,
						     on_process_ended, workload);
		return HOLDER_ALIVE;
	}
	if (error_is(failure, ERROR_NOT_FOUND))
		return HOLDER_ENDED;
	g_propagate_error(error, g_steal_pointer(&failure));
	return HOLDER_UNKNOWN;
}

static enum holder_state watch_namespace(struct workload *workload, const struct holder *holder,
					 GError **error)
{
	struct namespaces *namespaces = workload->workloads->namespaces;
	struct namespace_id *id = schema_copy(&namespace_id_schema, holder->namespace);
	if (namespaces_follow(namespaces, workload->key, id))
		schema_assign(&namespace_id_schema, workload_edit(workload)->holder.namespace, id);
	schema_free(&namespace_id_schema, id);

	enum namespace_state state = namespaces_state(namespaces, workload->key);
	if (state != NAMESPACE_UNKNOWN)
		return state == NAMESPACE_ALIVE ? HOLDER_ALIVE : HOLDER_ENDED;
	error_set(error, ERROR_FAILED,
		  "cannot tell whether its command has ended: berth-keeper was lost while berthd "
		  "was down");
	return HOLDER_UNKNOWN;
}

static enum holder_state watch_boot(const struct holder *holder, GError **error)
{
	g_autofree char *boot_id = boot_id_read(error);
	if (!boot_id)
		return HOLDER_UNKNOWN;
	return text_equal(boot_id, holder->process.boot_id) ? HOLDER_ALIVE : HOLDER_ENDED;
}

static enum holder_state watch_binds(struct workload *workload, const struct holder *holder,
				     GError **error)
{
	enum holder_state state = watch_boot(holder, error);
	if (state == HOLDER_ALIVE)
		mount_holders_watch(workload);
	return state;
}

static enum holder_state watch(struct workload *workload, GError **error)
{
	const struct holder *holder = &workload_record(workload)->holder;
	switch (holder->type) {
	case HOLDER_PROCESS:
		return watch_process(workload, holder, error);
	case HOLDER_RUN:
		return watch_namespace(workload, holder, error);
	case HOLDER_ENGINE:
		return watch_boot(holder, error);
	case HOLDER_BIND:
		return watch_binds(workload, holder, error);
	case HOLDER_TTL:
		workload->ttl = timer_new(workload->workloads->context->loop, on_ttl, workload);
		holder_renew(workload);
		return HOLDER_ALIVE;
	default:
		return HOLDER_ALIVE;
	}
}

bool holder_watch(struct workload *workload, GError **error)
{
	if (workload->holder == HOLDER_UNKNOWN)
		workload->holder = watch(workload, error);
	return workload->holder != HOLDER_UNKNOWN;
}

void holder_unwatch(struct workload *workload)
{
	g_clear_pointer(&workload->holder_exit, fd_watch_free);
	g_clear_pointer(&workload->ttl, timer_free);
	mount_holders_unwatch(workload);
	namespaces_forget(workload->workloads->namespaces, workload->key);
}

bool holder_catch_up(struct workload *workload)
{
	if (workload->holder_exit && pidfd_has_ended(fd_watch_fd(workload->holder_exit)))
		holder_note_end(workload);
	if (workload_record(workload)->holder.type == HOLDER_RUN)
		namespaces_catch_up(workload->workloads->namespaces);
	return mount_holders_catch_up(workload);
}

const char *holder_describe_end(const struct holder *holder)
{
	switch (holder->type) {
	case HOLDER_PROCESS:
		return "its process has ended";
	case HOLDER_RUN:
		return "its command has ended";
	case HOLDER_TTL:
		return "its TTL ran out";
	case HOLDER_BIND:
		return "its bind has gone";
	default:
		return "the host has rebooted";
	}
}
