/* A replacement is made under a name of its own, as a volume that is being filled, and the volume
 * that it is to replace is reserved. Both marks belong to one holder. Once neither volume has a
 * claim, one transaction clears the marks and changes both names.
 *
 * Until that commits, the end of the holder deletes the new volume and frees the old one. After it
 * there is nothing left to do. So a crash at any point leaves one of the two under the name. */
#include "copies/switch.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "copies/plan.h"
#include "volume/snapshot/request.h"
#include "volume/temporary/holders.h"

#define SPARE_STEM_MAX_BYTES 96

struct request {
	struct job job;
	struct switch_outcome outcome;
	char *name;     /* of the volume, until it is given the outcome's key */
	char *uid;      /* of that volume, once it has been seen */
	char *snapshot; /* of a revert */
	bool deregister;
	bool force;
	bool released;
	int64_t containers_asked_us;
	int64_t engines_asked_us;
};

static void request_free(void *data)
{
	struct request *request = data;
	job_clear(&request->job);
	g_free(request->outcome.key);
	g_free(request->outcome.previous);
	g_free(request->name);
	g_free(request->uid);
	g_free(request->snapshot);
	g_free(request);
}

static bool has_switched(const struct request *request)
{
	const struct volume *volume = catalog_volume(request->job.catalog, request->outcome.key);
	return volume && !volume->filling && text_equal(volume->uid, request->uid);
}

/* The very next command may name the volume to an engine. */
static bool report(struct request *request)
{
	const struct job *job = &request->job;
	const struct volume_service *service = job->service.volumes;
	operation_result(job->operation)->detail = &request->outcome;
	return service->engines_have_met(job->key, &request->engines_asked_us, service->data) ||
	       operation_wait(job->operation, "the container engines to learn of it");
}

static char *choose_spare_name(const struct job *job, const struct volume *old)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *stamp = g_date_time_format(now, "%Y%m%d-%H%M%S");
	g_autofree char *name =
		g_strdup_printf("%.*s-before-%s", SPARE_STEM_MAX_BYTES, old->name, stamp);
	char *spare = g_strdup(name);
	for (unsigned int number = 2; job_volume(job, spare); number++) {
		g_free(spare);
		spare = g_strdup_printf("%s-%u", name, number);
	}
	return spare;
}

static bool replace(struct request *request, struct volume *fresh, GError **error)
{
	struct job *job = &request->job;
	const struct volume *stored = job_find_lasting(job, fresh->filling->replaces, error);
	if (!stored)
		return false;
	if (!holder_ref_equal(stored->reserved_by, &job->holder))
		return error_set(
			error, ERROR_CONFLICT,
			"volume %s may have been written to meanwhile, and was left as it is",
			stored->name);
	if (!job_await_free(job, stored, error))
		return false;

	g_autoptr(volume_record) old = volume_copy(stored);
	g_free(request->outcome.previous);
	request->outcome.previous = choose_spare_name(job, old);
	volumes_switch(fresh, old, request->outcome.previous);

	g_autofree char *fresh_key = name_join(job->namespace, request->name);
	g_autofree char *spare_key = name_join(job->namespace, old->name);
	struct catalog_change *change = catalog_change_new(job->catalog);
	cluster_guard_member(job->catalog->cluster, change->txn);
	catalog_change_rename(change, fresh_key, request->outcome.key, fresh);
	catalog_change_volume(change, spare_key, old);
	return catalog_commit(job->operation, change);
}

static bool finish(struct request *request, GError **error)
{
	struct job *job = &request->job;
	const struct volume *stored = job_volume(job, request->name);
	if (!stored || !stored->filling || stored->state != VOLUME_READY ||
	    !holder_ref_equal(stored->holder, &job->holder))
		return error_set(error, ERROR_CONFLICT, "volume %s was deleted meanwhile",
				 request->name);
	g_autoptr(GError) outside = NULL;
	if (!cluster_is_member(job->catalog->cluster, &outside))
		return job_wait(job, outside->message, error);
	if (!job_await_free(job, stored, error))
		return false;

	text_set(&request->uid, stored->uid);
	g_autoptr(volume_record) fresh = volume_copy(stored);
	if (fresh->filling->replaces && !request->deregister)
		return replace(request, fresh, error);
	volume_finish(fresh);
	g_autofree char *key = name_join(job->namespace, request->name);
	return volume_service_write(job->service.volumes, job->operation, key,
				    request->deregister ? NULL : fresh);
}

/*
 * Committing
 */

static bool advance_commit(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	struct job *job = &request->job;
	if (request->deregister ? request->uid && !job_volume(job, request->name)
				: has_switched(request))
		return report(request);

	/* Some drivers send their data only when the volume is unmounted. */
	if (!request->released) {
		g_autofree char *key = name_join(job->namespace, job->holder.workload);
		struct release_request release = {key, .wait = true, .deadline_ms = WAIT_FOREVER};
		request->released = true;
		job_run_part(job, workload_release(job->service.workloads, &release));
	}
	if (job->part)
		return operation_wait(operation, "the new volume to be unmounted");
	return job_check_part(job, error) && finish(request, error);
}

static const struct volume *find_filled(struct copies_service service, const char *workload_key,
					GError **error)
{
	const struct catalog *catalog = service.volumes->catalog;
	const struct workload_record *record = workloads_get(service.workloads, workload_key);
	if (!record || record->releasing)
		return error_set(error, ERROR_NOT_FOUND,
				 "workload %s has ended, and what it was filling is deleted",
				 workload_key);
	if (!catalog_is_current(catalog, error))
		return NULL;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = name_join(record->namespace, intent->name);
		const struct volume *volume = catalog_volume(catalog, key);
		if (volume && volume->filling && g_str_equal(volume->holder->uid, record->uid))
			return volume;
	}
	return error_set(error, ERROR_CONFLICT, "workload %s is filling no volume", record->name);
}

bool copies_note_empty(struct copies_service service, const char *workload_key, GError **error)
{
	const struct volume *volume = find_filled(service, workload_key, error);
	return volume && holders_note_empty(service.volumes->holders, volume, error);
}

struct operation *copies_commit(struct copies_service service, const char *workload_key,
				bool deregister, int64_t deadline_ms, GError **error)
{
	static const struct operation_type type = {advance_commit, job_undo, request_free};
	const struct volume *volume = find_filled(service, workload_key, error);
	if (!volume)
		return NULL;

	const struct workload_record *record = workloads_get(service.workloads, workload_key);
	struct request *request = g_new0(struct request, 1);
	request->outcome.key =
		name_join(volume->namespace, volume->filling->replaces ?: volume->name);
	request->name = g_strdup(volume->name);
	request->deregister = deregister;
	job_start(&request->job, service, "volume", request->outcome.key, deadline_ms, &type);
	job_keep(&request->job, record->name, record->uid);
	return request->job.operation;
}

/*
 * Reverting
 */

static bool restore(struct request *request, const struct volume *volume, GError **error)
{
	struct job *job = &request->job;
	g_autofree char *key = name_join(job->namespace, request->snapshot);
	const struct snapshot *snapshot = snapshot_find(job->catalog, key, error);
	struct volume_spec spec = {0};
	struct filling filling = {volume->name, volume->spec.access_mode};
	bool made = snapshot && spec_for_revert(&spec, volume, snapshot, request->name, error) &&
		    job_reserve(job, volume, error) &&
		    (job_volume(job, request->name) || job_await_free(job, volume, error)) &&
		    job_make_volume(job, request->name, &spec, &filling, error);
	schema_clear(&volume_spec_schema, &spec);
	return made;
}

static bool advance_revert(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	if (has_switched(request))
		return report(request);
	const struct volume *volume =
		job_find_lasting(&request->job, strchr(request->outcome.key, '/') + 1, error);
	return volume && (request->uid || restore(request, volume, error)) &&
	       finish(request, error);
}

struct operation *copies_revert(struct copies_service service, const char *key,
				const char *snapshot, int64_t deadline_ms)
{
	static const struct operation_type type = {advance_revert, job_undo, request_free};
	struct request *request = g_new0(struct request, 1);
	request->outcome.key = g_strdup(key);
	request->snapshot = g_strdup(snapshot);
	job_start(&request->job, service, "volume", key, deadline_ms, &type);
	job_keep(&request->job, "a revert", NULL);
	request->name = temporary_name(strchr(key, '/') + 1, "new", &request->job.holder);
	return request->job.operation;
}

/*
 * Renaming
 */

/* An engine would give a container that it starts later a new, empty volume. */
static bool check_no_container(struct request *request, GError **error)
{
	const struct job *job = &request->job;
	const struct volume_service *service = job->service.volumes;
	g_autoptr(GError) use = NULL;
	if (request->force || service->check_no_container(job->key, &request->containers_asked_us,
							  service->data, &use))
		return true;
	if (!use)
		return operation_wait(job->operation,
				      "the container engines to list their containers");
	const char *advice = strstr(use->message, ", or add --force");
	return error_set(error, ERROR_CONFLICT, "%.*s, or add --force",
			 advice ? (int)(advice - use->message) : -1, use->message);
}

static bool advance_rename(struct operation *operation, void *data, GError **error)
{
	struct request *request = data;
	struct job *job = &request->job;
	if (has_switched(request))
		return report(request);

	const char *name = strchr(request->outcome.key, '/') + 1;
	const struct volume *volume = job_find_lasting(job, request->name, error);
	if (!volume)
		return false;
	if (job_volume(job, name))
		return error_set(error, ERROR_CONFLICT, "volume %s already exists", name);
	if (!job_await_free(job, volume, error))
		return false;
	if (volume->reserved_by)
		return job_reserve(job, volume, error);
	if (!check_no_container(request, error))
		return false;

	text_set(&request->uid, volume->uid);
	struct volume renamed = *volume;
	renamed.name = (char *)name;
	renamed.replaced = false;
	struct catalog_change *change = catalog_change_new(job->catalog);
	catalog_change_rename(change, job->key, request->outcome.key, &renamed);
	return catalog_commit(operation, change);
}

struct operation *copies_rename(struct copies_service service, const char *key, const char *name,
				bool force, int64_t deadline_ms)
{
	static const struct operation_type type = {advance_rename, job_undo, request_free};
	struct request *request = g_new0(struct request, 1);
	job_start(&request->job, service, "volume", key, deadline_ms, &type);
	job_keep(&request->job, "a rename", NULL);
	request->outcome.key = name_join(request->job.namespace, name);
	request->name = g_strdup(strchr(key, '/') + 1);
	request->force = force;
	return request->job.operation;
}
