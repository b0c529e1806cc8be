#include "copies/job.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "volume/origin.h"
#include "volume/plan.h"
#include "volume/snapshot/request.h"
#include "volume/snapshot/snapshotter.h"
#include "volume/temporary/holders.h"

static void look_again(const char *key, const void *detail, void *data)
{
	const struct job *job = data;
	operations_notify(job->catalog->context, job->kind, job->key);
}

static void on_patience_end(void *data)
{
	struct job *job = data;
	job->out_of_patience = true;
	look_again(NULL, NULL, job);
}

struct operation *job_start(struct job *job, struct copies_service service, const char *kind,
			    const char *key, int64_t deadline_ms, const struct operation_type *type)
{
	struct catalog *catalog = service.volumes->catalog;
	*job = (struct job){
		service,
		catalog,
		g_strndup(key, strcspn(key, "/")),
		.kind = kind,
		.key = g_strdup(key),
		.subscriptions = subscriptions_new(),
	};
	if (deadline_ms == WAIT_FOREVER)
		job->patience = timer_new(catalog->context->loop, on_patience_end, job);
	g_ptr_array_add(job->subscriptions, catalog_subscribe(catalog, look_again, job));
	g_ptr_array_add(job->subscriptions, table_subscribe(catalog->snapshots, look_again, job));
	g_ptr_array_add(job->subscriptions,
			workloads_subscribe(service.workloads, look_again, job));
	return job->operation = catalog_operation(catalog, kind, key, deadline_ms, type, job);
}

bool job_undo(struct operation *operation, void *data)
{
	struct job *job = data;
	if (job->part)
		operation_cancel(g_steal_pointer(&job->part));
	return true;
}

void job_clear(struct job *job)
{
	job_undo(NULL, job);
	if (job->holder.uid)
		holders_drop(job->service.volumes->holders, job->namespace, &job->holder);
	schema_clear(&holder_ref_schema, &job->holder);
	g_ptr_array_unref(job->subscriptions);
	timer_free(job->patience);
	g_clear_error(&job->part_error);
	g_free(job->namespace);
	g_free(job->key);
}

void job_keep(struct job *job, const char *workload, const char *uid)
{
	job->holder = (struct holder_ref){g_strdup(workload),
					  uid ? g_strdup(uid) : g_uuid_string_random(),
					  g_strdup(job->catalog->context->node)};
	holders_keep(job->service.volumes->holders, job->namespace, &job->holder);
}

static void on_part_done(const struct operation_result *result, const GError *error, void *data)
{
	struct job *job = data;
	job->part = NULL;
	job->part_changed = result->changed;
	job->part_error = error ? g_error_copy(error) : NULL;
	look_again(NULL, NULL, job);
}

bool job_run_part(struct job *job, struct operation *part)
{
	job->part = part;
	operation_on_done(part, on_part_done, job);
	return operation_wait(job->operation, "its turn");
}

bool job_check_part(struct job *job, GError **error)
{
	if (!job->part_error)
		return true;
	g_propagate_error(error, g_steal_pointer(&job->part_error));
	return false;
}

bool job_wait(struct job *job, const char *waiting_for, GError **error)
{
	if (job->out_of_patience)
		return error_set(error, ERROR_TIMEOUT, "timed out waiting for %s", waiting_for);
	if (job->patience && !timer_is_running(job->patience))
		timer_start(job->patience, JOB_PATIENCE_MS);
	return operation_wait(job->operation, "%s", waiting_for);
}

const struct volume *job_volume(const struct job *job, const char *name)
{
	g_autofree char *key = name_join(job->namespace, name);
	return catalog_volume(job->catalog, key);
}

const struct volume *job_find_lasting(const struct job *job, const char *name, GError **error)
{
	g_autofree char *key = name_join(job->namespace, name);
	const struct volume *volume = volume_find_ready(job->catalog, key, error);
	if (volume && volume->holder)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is a temporary one of workload %s", name,
				 volume->holder->workload);
	return volume;
}

static bool follow_driver(struct job *job, const struct volume *volume,
			  const struct last_failure *failure, const char *step, GError **error)
{
	enum copy_outlook outlook = copy_outlook_of(failure);
	if (outlook == COPY_HOPELESS)
		return error_set(error, ERROR_REFUSED, "plugin %s: %s", volume->spec.plugin,
				 failure->error);

	if (outlook != COPY_AT_WORK || !volume_has_controller(job->service.volumes, volume))
		return job_wait(job, step ?: "the plugin", error);
	if (job->patience)
		timer_stop(job->patience);
	job->out_of_patience = false;
	return operation_wait(job->operation, "%s", step ?: "the plugin");
}

bool job_make_volume(struct job *job, const char *name, const struct volume_spec *spec,
		     const struct filling *filling, GError **error)
{
	const struct volume_service *service = job->service.volumes;
	const struct volume *volume = job_volume(job, name);
	bool is_ours = volume && holder_ref_equal(volume->holder, &job->holder);
	if (is_ours && volume->state == VOLUME_READY && !job->part)
		return true;
	if (!job_check_part(job, error))
		return false;
	if (!job->part)
		job_run_part(job, volume_put_held(service, job->namespace, name, spec, &job->holder,
						  filling, WAIT_FOREVER));
	if (!is_ours) {
		g_autofree char *text =
			volume ? g_strdup_printf("the unfinished volume %s to go", name)
			       : g_strdup_printf("a plugin that can make volume %s", name);
		return job_wait(job, text, error);
	}

	g_autofree char *key = name_join(job->namespace, name);
	g_autofree char *step = volume_watcher_describe(service->watcher, key);
	return follow_driver(job, volume, &volume->last_failure, step, error);
}

bool job_make_snapshot(struct job *job, const char *name, const char *volume, GError **error)
{
	const struct volume_service *service = job->service.volumes;
	g_autofree char *key = name_join(job->namespace, name);
	const struct snapshot *snapshot = snapshot_find(job->catalog, key, NULL);
	bool is_ours = snapshot && holder_ref_equal(snapshot->spec.holder, &job->holder);
	if (is_ours && snapshot->state == SNAPSHOT_READY && !job->part)
		return true;
	if (!job_check_part(job, error))
		return false;
	if (!job->part)
		job_run_part(job, snapshot_put(service, job->namespace, name,
					       &(struct snapshot_spec){(char *)volume,
								       .holder = &job->holder},
					       SPEC_PARTIAL, WAIT_FOREVER));
	if (!is_ours)
		return job_wait(job, "a plugin that can take the snapshot", error);

	g_autofree char *step = snapshotter_describe(service->snapshotter, key);
	return follow_driver(job, &snapshot->source, &snapshot->last_failure, step, error);
}

bool job_reserve(struct job *job, const struct volume *volume, GError **error)
{
	if (holder_ref_equal(volume->reserved_by, &job->holder))
		return true;
	g_autoptr(GError) outside = NULL;
	if (!cluster_is_member(job->catalog->cluster, &outside))
		return job_wait(job, outside->message, error);
	if (volume->reserved_by) {
		g_autofree char *text = g_strdup_printf(
			"volume %s, which %s on node %s is copying or replacing", volume->name,
			volume->reserved_by->workload, volume->reserved_by->node);
		return job_wait(job, text, error);
	}

	struct volume reserved = *volume;
	reserved.reserved_by = &job->holder;
	g_autofree char *key = name_join(job->namespace, volume->name);
	return volume_service_write(job->service.volumes, job->operation, key, &reserved);
}

bool job_await_free(struct job *job, const struct volume *volume, GError **error)
{
	/* Asking also has an engine give up a volume that none of its containers uses. */
	const struct volume_service *service = job->service.volumes;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN)
			service->claim_is_ending(claim, service->data);
	if (schema_list_length(volume->claims) > 0) {
		g_autofree char *users = volume_describe_claims(volume);
		g_autofree char *text =
			g_strdup_printf("volume %s, which is in use by %s", volume->name, users);
		return job_wait(job, text, error);
	}

	g_autoptr(GError) use = NULL;
	return catalog_check_undoable(job->catalog, volume, NULL, &use) ||
	       job_wait(job, use->message, error);
}
