/* Running, replacing, restarting and configuring a plugin: look at the mounts, store the change,
 * and wait for the supervisor to settle or to give up on a new process.
 *
 * A driver's FUSE servers end with its process, and their mounts with them. So a change that would
 * stop that process under a workload needs `force`. The mount table is read on a worker. */
#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/mountinfo.h"
#include "plugin/request/request.h"
#include "supervisor/pod/records.h"

#define SCHEMA_TYPE struct plugin_declaration
const struct schema plugin_declaration_schema = SCHEMA({
	FIELD_LIST("processes", processes, &process_spec_schema),
	FIELD_LIST("pods", pods, &pod_spec_schema),
	FIELD_JSON("settings", settings),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct change {
	const struct plugin_service *service;
	char *name;
	struct plugin_declaration *declaration; /* NULL for a restart */
	struct plugin_change_options options;
	struct operation *operation;
	bool checked_mounts;
	bool stored;

	/* The worker's. */
	GPtrArray *mounts;
	GError *error;
};

static void change_free(void *data)
{
	struct change *request = data;
	schema_free(&plugin_declaration_schema, request->declaration);
	g_free(request->name);
	g_free(request);
}

static unsigned int apply_flags(const struct change *request)
{
	return (request->options.exclusive ? APPLY_EXCLUSIVE : 0) |
	       (request->options.force ? APPLY_FORCE : 0);
}

static bool only_configures(const struct change *request)
{
	return request->declaration && !request->declaration->processes;
}

static void read_mounts(void *data)
{
	struct change *request = data;
	request->mounts = mountinfo_read(0, &request->error);
}

static bool check_no_fuse(const struct change *request, const GPtrArray *mounts, GError **error)
{
	const struct plugin_service *service = request->service;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts) {
		const char *volume = mount->is_fuse ? service->volume_at(request->name, mount->path,
									 service->data)
						    : NULL;
		if (volume)
			return error_set(error, ERROR_BUSY,
					 "volume %s is in use through FUSE, and its mount may die "
					 "with the process of plugin %s that this would stop; "
					 "release its workloads first, or give --force",
					 volume, request->name);
	}
	return true;
}

static void on_mounts_read(void *data)
{
	struct change *request = data;
	const struct plugin_service *service = request->service;
	g_autoptr(GPtrArray) mounts = g_steal_pointer(&request->mounts);
	g_autoptr(GError) error = g_steal_pointer(&request->error);
	if (mounts && check_no_fuse(request, mounts, &error))
		supervisor_protect_mounts(service->supervisor, request->name, true);
	operation_step_done(false, error, request->operation);
}

/* Whether it has begun a step. */
static bool check_mounts(struct change *request)
{
	struct supervisor *supervisor = request->service->supervisor;
	const GPtrArray *specs = request->declaration ? request->declaration->processes : NULL;
	if (request->options.force && !request->options.dry_run)
		supervisor_protect_mounts(supervisor, request->name, false);
	if (request->options.force || only_configures(request) ||
	    !supervisor_would_stop_mounts(supervisor, request->name, specs, apply_flags(request)))
		return false;
	loop_offload(request->service->context->loop, read_mounts, on_mounts_read, request);
	return true;
}

static bool has_trial(const struct deployment *deployment)
{
	ARRAY_FOR_EACH(const struct process_record, record,
		       deployment ? deployment->processes : NULL)
		if (record->stage == STAGE_TRIAL)
			return true;
	return false;
}

/* The settings are queued before the new process can be, so it never serves without them. If it
 * does not come up, the old one gets its own back. */
static void on_applied(bool changed, const GError *error, void *data)
{
	const struct change *request = data;
	const struct plugin_service *service = request->service;
	const json_t *settings = request->declaration->settings;
	operation_result(request->operation)->changed |= changed;
	if (error) {
		operation_step_done(changed, error, request->operation);
		return;
	}
	bool is_tried = has_trial(supervisor_deployment(service->supervisor, request->name));
	/* A request for what already runs calls off an upgrade that was under way. */
	if (changed && !is_tried)
		registry_end_trial(service->registry, request->name, false);
	if (!settings)
		operation_step_done(changed, NULL, request->operation);
	else if (is_tried)
		registry_try_settings(service->registry, request->name, settings,
				      operation_step_done, request->operation);
	else
		registry_configure(service->registry, request->name, settings, operation_step_done,
				   request->operation);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct change *request = data;
	const struct plugin_service *service = request->service;
	const struct plugin_declaration *declaration = request->declaration;
	if (!request->checked_mounts) {
		request->checked_mounts = true;
		if (check_mounts(request))
			return operation_step(operation);
	}
	if (request->options.dry_run)
		return true;

	if (!request->stored) {
		request->stored = true;
		if (!declaration)
			supervisor_restart(service->supervisor, request->name, apply_flags(request),
					   operation_step_done, operation);
		else if (declaration->processes)
			supervisor_apply(service->supervisor, request->name, declaration->processes,
					 apply_flags(request), on_applied, request);
		else
			registry_configure(service->registry, request->name, declaration->settings,
					   operation_step_done, operation);
		return operation_step(operation);
	}
	if (request->options.start_timeout_ms)
		supervisor_allow_start(service->supervisor, request->name,
				       request->options.start_timeout_ms);
	request->options.start_timeout_ms = 0;
	if (only_configures(request) || operation_is_hurried(operation))
		return true;

	g_autofree char *why = NULL;
	enum supervision_progress progress =
		supervisor_progress(service->supervisor, request->name, &why);
	if (progress == SUPERVISION_WORKING)
		return operation_wait(operation, "%s; berthd carries on", why);
	return progress == SUPERVISION_SETTLED || error_set(error, ERROR_FAILED, "%s", why);
}

static struct operation *start(const struct plugin_service *service, const char *name,
			       struct plugin_declaration *declaration,
			       const struct plugin_change_options *options)
{
	static const struct operation_type type = {
		.advance = advance, .free = change_free, .needs_no_catalog = true};
	struct change *request = g_new(struct change, 1);
	*request = (struct change){service, g_strdup(name), declaration, *options};
	request->operation = operation_start(service->context, NULL, "plugin", name,
					     options->deadline_ms, &type, request);
	return request->operation;
}

/* How this driver runs already, if not from pods, completing "it ...". NULL if it does not. */
static char *describe_other_run(const struct plugin_service *service, const char *name)
{
	const struct deployment *deployment = supervisor_deployment(service->supervisor, name);
	if (deployment_has_pods(deployment))
		return NULL;
	if (deployment)
		return g_strdup(deployment->builtin ? "is built in"
						    : "already runs by `berth plugin run`");

	g_autofree const char **labels = registry_names(service->registry);
	STRV_FOR_EACH(label, labels) {
		const struct plugin_record *record = registry_record(service->registry, label);
		bool is_same = g_str_equal(label, name);
		deployment = supervisor_deployment(service->supervisor, label);
		if (deployment_has_pods(deployment) || (deployment && deployment->builtin))
			continue;
		if (deployment && text_equal(registry_serves_as(service->registry, label), name))
			return g_strconcat("already runs by `berth plugin run`, as ", label, NULL);
		ARRAY_FOR_EACH(const struct plugin_instance, instance,
			       record ? record->instances : NULL) {
			if ((is_same || text_equal(instance->driver, name)) &&
			    (instance->origin == INSTANCE_ADDED ||
			     instance->origin == INSTANCE_SUPERVISED))
				return g_strdup_printf(
					"already runs by `berth plugin %s`%s%s",
					instance->origin == INSTANCE_ADDED ? "add" : "run",
					is_same ? "" : ", as ", is_same ? "" : label);
			if (is_same &&
			    !registry_unhealthy_reason(service->registry, label, instance))
				return g_strdup("already runs, and has registered itself");
		}
	}
	return NULL;
}

/* Leaves the processes that the declaration comes to. */
static bool prepare_processes(const struct plugin_service *service, const char *name,
			      struct plugin_declaration *declaration, GError **error)
{
	if (!declaration->pods)
		return (declaration->settings && !declaration->processes) ||
		       plugin_specs_prepare(declaration->processes, error);
	if (declaration->processes)
		return error_set(error, ERROR_INVALID, "give processes or pods, not both");
	g_autofree char *other = describe_other_run(service, name);
	if (other)
		return error_set(error, ERROR_CONFLICT, "plugin %s %s", name, other);
	return plugin_specs_from_pods(declaration->pods, &declaration->processes, error);
}

struct operation *plugin_declare(const struct plugin_service *service, const char *name,
				 struct plugin_declaration *declaration,
				 const struct plugin_change_options *options, GError **error)
{
	if (plugin_name_check(PLUGIN_CSI_TYPES, name, error) &&
	    plugin_settings_check(declaration->settings, error) &&
	    prepare_processes(service, name, declaration, error))
		return start(service, name, declaration, options);
	schema_free(&plugin_declaration_schema, declaration);
	return NULL;
}

struct operation *plugin_restart(const struct plugin_service *service, const char *name,
				 const struct plugin_change_options *options)
{
	return start(service, name, NULL, options);
}
