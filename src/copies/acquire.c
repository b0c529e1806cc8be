/* A workload's volumes are fixed when it is stored, so the copies come first. They belong to the
 * UID that the workload is about to get, which the job keeps alive until then. For each:
 *
 *	an idle volume		is reserved, and the workload gets the volume itself
 *	a busy one		is cloned on the built-in driver, and else cut and restored
 *	a snapshot		is restored
 *
 * The names of what is made follow from that UID. So a client that asks again, having lost the
 * reply, is given the same workload. If the daemon died before it stored the workload, the next one
 * deletes what there is, and the request starts afresh. */
#include "copies/acquire.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/class.h"
#include "copies/plan.h"
#include "csi/client.h"
#include "plugin/types.h"
#include "volume/origin.h"
#include "volume/reach.h"
#include "volume/snapshot/request.h"
#include "workload/acquire_checked.h"

#define SCHEMA_TYPE struct copy_want
static const struct schema copy_want_schema = SCHEMA({
	FIELD_STRING("volume", volume),
	FIELD_STRING("snapshot", snapshot),
	FIELD_STRING("mountPath", mount_path),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct fill_want
static const struct schema fill_want_schema = SCHEMA({
	FIELD_STRING("name", name),
	FIELD_STRING("replaces", replaces),
	FIELD_JSON("spec", spec),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct copy_wants
const struct schema copy_wants_schema = SCHEMA({
	FIELD_LIST("copies", copies, &copy_want_schema),
	FIELD_POINTER("fill", fill, &fill_want_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct acquire {
	struct job job;
	struct acquire_request request; /* its names are the job's */
	struct workload_spec spec;      /* it gains the other volumes at the end */
	struct copy_wants wants;
	struct volume_spec *fill_spec;

	/* The wants by name, so that two requests never each reserve what the other waits for. */
	GPtrArray *order;
	guint made;           /* how many of those are done */
	enum cut_ability cut; /* how the next is being cut; CUT_NONE until that is decided */
	bool has_snapshot;
	bool acquiring;
};

static void acquire_free(void *data)
{
	struct acquire *acquire = data;
	job_clear(&acquire->job);
	g_ptr_array_unref(acquire->order);
	schema_free(&volume_spec_schema, acquire->fill_spec);
	schema_clear(&copy_wants_schema, &acquire->wants);
	schema_clear(&workload_spec_schema, &acquire->spec);
	g_free(acquire);
}

static const char *source_name(const struct copy_want *want)
{
	return want->volume ?: want->snapshot;
}

static char *copy_name(const struct job *job, const struct copy_want *want)
{
	return temporary_name(source_name(want), want->volume ? "copy" : "restore", &job->holder);
}

static char *fill_name(const struct job *job, const struct fill_want *want)
{
	return want->name ? g_strdup(want->name)
			  : temporary_name(want->replaces, "new", &job->holder);
}

static const char *driver_of(struct copies_service service, const struct volume *volume)
{
	return volume->driver ?: reach_driver(service.volumes->registry, volume->spec.plugin);
}

static enum cut_ability find_ability(struct copies_service service, const struct volume *volume)
{
	g_autoptr(GError) absence = NULL;
	if (!volume_check_controller(service.volumes, volume, &absence) &&
	    error_is(absence, ERROR_UNSUPPORTED))
		return CUT_NONE;
	const struct csi_client *controller = registry_csi(
		service.volumes->registry, PLUGIN_CSI_CONTROLLER, volume->spec.plugin, NULL);
	return cut_ability_of(volume, driver_of(service, volume),
			      controller ? csi_client_info(controller) : NULL);
}

bool copies_check_consistent(struct copies_service service, const struct volume *volume,
			     GError **error)
{
	enum cut_ability ability = find_ability(service, volume);
	if (ability >= CUT_SNAPSHOT)
		return true;
	g_autofree char *users = volume_describe_claims(volume);
	return error_set(error, ERROR_BUSY,
			 "volume %s is in use by %s, and plugin %s %s. Stop its users, and it is "
			 "read directly; or `berth volume move` it to storage that has snapshots",
			 volume->name, *users ? users : "this workload", volume->spec.plugin,
			 ability == CUT_NONE ? "cannot take a snapshot of it"
					     : "copies it file by file, which would not show one "
					       "instant");
}

/*
 * Copies
 */

/* A reservation must not be held while the workload queues for something else. */
static bool await_own_volumes(struct acquire *acquire, GError **error)
{
	struct job *job = &acquire->job;
	ARRAY_FOR_EACH(struct mount_intent, intent, acquire->spec.volumes) {
		if (intent->inline_volume)
			continue;
		g_autofree char *key = name_join(job->namespace, intent->name);
		const struct volume *volume = catalog_find_volume(job->catalog, key, error);
		if (!volume)
			return false;
		g_autoptr(GError) busy = NULL;
		if (!volume_admits(volume, job->holder.node, intent->read_only, &busy) &&
		    error_is(busy, ERROR_BUSY))
			return operation_wait(job->operation, "%s", busy->message);
	}
	return true;
}

static bool is_own_volume(const struct acquire *acquire, const char *name)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, acquire->spec.volumes)
		if (!intent->inline_volume && g_str_equal(intent->name, name))
			return true;
	return false;
}

static bool will_be_idle(const struct job *job, const struct volume *volume)
{
	const struct volume_service *service = job->service.volumes;
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN && !(volume->reserved_by && claim->read_only) &&
		    !service->claim_is_ending(claim, service->data))
			return false;
	return true;
}

/* True once the volume is reserved, or acquire->cut says how it is to be copied. */
static bool choose_way(struct acquire *acquire, const struct volume *volume, GError **error)
{
	struct job *job = &acquire->job;
	if (holder_ref_equal(volume->reserved_by, &job->holder))
		return true;
	g_autoptr(GError) obstacle = NULL;
	if (!volume_admits(volume, job->holder.node, true, &obstacle) &&
	    !error_is(obstacle, ERROR_BUSY)) {
		g_propagate_error(error, g_steal_pointer(&obstacle));
		return false;
	}

	bool is_own = is_own_volume(acquire, volume->name);
	if (!is_own && volume_is_idle(volume, job->holder.node))
		return job_reserve(job, volume, error);
	if (!is_own && find_ability(job->service, volume) < CUT_SNAPSHOT &&
	    will_be_idle(job, volume))
		return volume->reserved_by
			       ? job_reserve(job, volume, error)
			       : job_wait(job, obstacle ? obstacle->message : "its writers to go",
					  error);
	if (!copies_check_consistent(job->service, volume, error))
		return false;
	acquire->cut = find_ability(job->service, volume);
	return true;
}

/* `spec` says what it is made from. */
static bool make_temporary(struct job *job, const char *name, const struct volume *source,
			   struct volume_spec spec, GError **error)
{
	if (text_equal(driver_of(job->service, source), LOCAL_PLUGIN_NAME))
		strmap_set(&spec.parameters, "provisioning", "thin");
	spec_keep_apart(&spec, &source->spec, name);
	bool made = job_make_volume(job, name, &spec, NULL, error);
	strmap_free(spec.parameters);
	return made;
}

static bool restore(struct job *job, const char *name, const char *snapshot_name, GError **error)
{
	g_autofree char *key = name_join(job->namespace, snapshot_name);
	const struct snapshot *snapshot = snapshot_find(job->catalog, key, error);
	return snapshot &&
	       make_temporary(job, name, &snapshot->source,
			      (struct volume_spec){.from_snapshot = snapshot->name}, error);
}

static bool make_copy(struct acquire *acquire, const struct copy_want *want, GError **error)
{
	struct job *job = &acquire->job;
	g_autofree char *name = copy_name(job, want);
	if (want->snapshot || acquire->has_snapshot)
		return restore(job, name, want->snapshot ?: name, error);

	g_autofree char *key = name_join(job->namespace, want->volume);
	const struct volume *volume = volume_find_ready(job->catalog, key, error);
	if (!volume || (acquire->cut == CUT_NONE && !choose_way(acquire, volume, error)))
		return false;
	if (acquire->cut == CUT_NONE)
		return true;
	if (acquire->cut == CUT_CLONE)
		return make_temporary(job, name, volume,
				      (struct volume_spec){.from_volume = volume->name}, error);
	acquire->has_snapshot = job_make_snapshot(job, name, volume->name, error);
	return acquire->has_snapshot && restore(job, name, name, error);
}

static bool make_copies(struct acquire *acquire, GError **error)
{
	for (; acquire->made < acquire->order->len; acquire->made++) {
		const struct copy_want *want = acquire->order->pdata[acquire->made];
		bool was_cutting = acquire->cut != CUT_NONE;
		if (make_copy(acquire, want, error)) {
			acquire->cut = CUT_NONE;
			acquire->has_snapshot = false;
		} else if (was_cutting && error_is(*error, ERROR_REFUSED)) {
			return error_prefix(error,
					    "volume %s is in use, and no copy of it could be made. "
					    "Stop its users, and it is read directly",
					    want->volume);
		} else {
			return false;
		}
	}
	return true;
}

/*
 * A volume to fill
 */

static bool plan_replacement(struct job *job, const struct fill_want *want, const char *name,
			     struct volume_spec *spec, GError **error)
{
	const struct volume *old = job_find_lasting(job, want->replaces, error);
	if (!old)
		return false;
	if (old->host && !g_str_equal(old->host, job->holder.node))
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is local to node %s, so only that node can move it",
				 old->name, old->host);
	/* Creating the volume would find this too, but only once the user has stopped its users. */
	if (spec->class && !class_find(job->catalog, CLASS_STORAGE, spec->class, error))
		return false;
	bool same_plugin = spec->plugin &&
			   reach_names_plugin_of(job->service.volumes->registry, spec->plugin, old);
	return spec_for_move(spec, old, same_plugin, name, error) &&
	       volume_spec_check(spec, job->namespace, error) && job_reserve(job, old, error) &&
	       job_await_free(job, old, error);
}

static bool make_fill(struct acquire *acquire, GError **error)
{
	struct job *job = &acquire->job;
	const struct fill_want *want = acquire->wants.fill;
	g_autofree char *name = fill_name(job, want);
	struct volume_spec *spec = schema_copy(&volume_spec_schema, acquire->fill_spec);
	bool made = !want->replaces || plan_replacement(job, want, name, spec, error);

	struct filling filling = {want->replaces,
				  spec->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER};
	if (csi_access_mode_is_read_only(filling.access_mode))
		spec->access_mode = CSI_ACCESS_SINGLE_NODE_WRITER;
	made = made && job_make_volume(job, name, spec, &filling, error);
	schema_free(&volume_spec_schema, spec);
	return made;
}

/*
 * The workload
 */

static void add_intent(struct workload_spec *spec, const char *name, bool read_only,
		       const char *mount_path)
{
	struct mount_intent intent = {(char *)name, read_only, (char *)mount_path,
				      .for_copy = read_only};
	schema_list_add(&spec->volumes, schema_copy(&mount_intent_schema, &intent));
}

static void add_intents(struct acquire *acquire)
{
	const struct job *job = &acquire->job;
	ARRAY_FOR_EACH(struct copy_want, want, acquire->wants.copies) {
		const struct volume *volume = want->volume ? job_volume(job, want->volume) : NULL;
		g_autofree char *name = copy_name(job, want);
		add_intent(&acquire->spec,
			   volume && holder_ref_equal(volume->reserved_by, &job->holder)
				   ? volume->name
				   : name,
			   true, want->mount_path);
	}

	const struct fill_want *fill = acquire->wants.fill;
	g_autofree char *name = fill ? fill_name(job, fill) : NULL;
	if (fill && fill->replaces)
		add_intent(&acquire->spec, fill->replaces, true, NULL);
	if (fill)
		add_intent(&acquire->spec, name, false, NULL);
}

static bool begin_acquiring(struct acquire *acquire, GError **error)
{
	struct job *job = &acquire->job;
	add_intents(acquire);
	acquire->acquiring = true;
	acquire->request.namespace = job->namespace;
	acquire->request.name = job->holder.workload;
	acquire->request.uid = job->holder.uid;
	struct operation *part =
		workload_spec_check(&acquire->spec, error)
			? workload_acquire_checked(job->service.workloads, &acquire->request, error)
			: NULL;
	return part && job_run_part(job, part);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct acquire *acquire = data;
	struct job *job = &acquire->job;
	const struct workload_record *record = workloads_get(job->service.workloads, job->key);
	if (acquire->acquiring && job->part) {
		g_autofree char *step =
			record ? workloads_describe(job->service.workloads, job->key) : NULL;
		/* `berth run` queues for as long as it takes. */
		return acquire->spec.holder.type == HOLDER_RUN
			       ? operation_wait(operation, "%s", step ?: "its turn")
			       : job_wait(job, step ?: "its turn", error);
	}
	if (acquire->acquiring) {
		operation_result(operation)->changed = job->part_changed;
		return job_check_part(job, error) &&
		       (record ||
			error_set(error, ERROR_CONFLICT,
				  "workload %s was released before it was ready", job->key));
	}

	if (!job->holder.uid && record && record->releasing)
		return job_wait(job, "the release of the workload that has this name", error);
	if (!job->holder.uid) {
		job_keep(job, strchr(job->key, '/') + 1, record ? record->uid : NULL);
		if (record)
			return begin_acquiring(acquire, error);
	}
	bool has_begun = acquire->made > 0 || job->part || operation_result(operation)->changed;
	return (has_begun || await_own_volumes(acquire, error)) && make_copies(acquire, error) &&
	       (!acquire->wants.fill || make_fill(acquire, error)) &&
	       begin_acquiring(acquire, error);
}

static bool check_copies(const GPtrArray *copies, GError **error)
{
	if (schema_list_length(copies) > WORKLOAD_MAX_VOLUMES)
		return error_set(error, ERROR_TOO_LARGE, "a workload has at most %d volumes",
				 WORKLOAD_MAX_VOLUMES);
	ARRAY_FOR_EACH_AT(struct copy_want, want, index, copies) {
		if (!want->volume == !want->snapshot)
			return error_set(error, ERROR_INVALID,
					 "copies[%u]: give either volume or snapshot", index);
		if (!name_check(want->volume ? "volume" : "snapshot", source_name(want), error))
			return false;
		ARRAY_FOR_EACH(struct copy_want, other, copies)
			if (other != want && text_equal(other->volume, want->volume) &&
			    text_equal(other->snapshot, want->snapshot))
				return error_set(error, ERROR_INVALID,
						 "a copy of %s is asked for twice",
						 source_name(want));
	}
	return true;
}

static struct volume_spec *read_fill(const struct fill_want *fill, const char *namespace,
				     GError **error)
{
	if (!fill->name == !fill->replaces)
		return error_set(error, ERROR_INVALID, "fill: give either name or replaces");
	if (!name_check("volume", fill->name ?: fill->replaces, error))
		return NULL;

	json_auto_t *body = fill->spec ? json_deep_copy(fill->spec) : json_object();
	struct volume_spec *spec = volume_spec_read(body, namespace, error);
	if (!spec || !(spec->handle || spec->from_snapshot || spec->from_volume || spec->workload))
		return spec;
	schema_free(&volume_spec_schema, spec);
	return error_set(
		error, ERROR_INVALID,
		"a volume that is to be filled takes no handle, workload, snapshot or volume "
		"to start from");
}

static int compare_sources(const void *a, const void *b)
{
	return strcmp(source_name(*(struct copy_want *const *)a),
		      source_name(*(struct copy_want *const *)b));
}

struct operation *copies_acquire(struct copies_service service,
				 const struct acquire_request *request,
				 const struct copy_wants *wants, GError **error)
{
	static const struct operation_type type = {advance, job_undo, acquire_free};
	struct volume_spec *fill_spec = NULL;
	if (!check_copies(wants->copies, error) ||
	    (wants->fill && !(fill_spec = read_fill(wants->fill, request->namespace, error))))
		return NULL;

	struct acquire *acquire = g_new0(struct acquire, 1);
	schema_assign(&workload_spec_schema, &acquire->spec, request->spec);
	schema_assign(&copy_wants_schema, &acquire->wants, wants);
	acquire->fill_spec = fill_spec;
	acquire->request = (struct acquire_request){.spec = &acquire->spec,
						    .peer = request->peer,
						    .wait = request->wait,
						    .deadline_ms = WAIT_FOREVER};
	acquire->order = g_ptr_array_new();
	ARRAY_FOR_EACH(struct copy_want, want, acquire->wants.copies)
		g_ptr_array_add(acquire->order, want);
	g_ptr_array_sort(acquire->order, compare_sources);

	g_autofree char *key = name_join(request->namespace, request->name);
	return job_start(&acquire->job, service, "workload", key, request->deadline_ms, &type);
}
