/* The supervisor keeps processes running, and the registry knows which instances answer. Here a
 * process is ready when its instance is healthy.
 *
 * A CSI driver is told where to listen. It is probed there until it says which halves it serves,
 * and is then registered under the name of its group. When it retires it is deregistered, and is
 * stopped once its calls have ended.
 *
 * A DRA or device plugin registers itself, under a name and a socket of its own choosing. Until its
 * process is matched to a healthy instance (plugin/recognise.h), it is not ready.
 *
 * Calls carry secrets that a driver may print, and its errors may quote those that it was started
 * with. So each side hears of the other's. */
#include "plugin/supervised.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/log.h"
#include "os/socket.h"
#include "plugin/probe.h"
#include "plugin/recognise.h"
#include "supervisor/instance_dir.h"

#define SOCKET_NAME "csi.sock"

struct supervised {
	struct daemon_context *context;
	struct registry *registry;
	struct supervisor *supervisor;
	struct children *children;
	struct subscription *instances;
	struct subscription *secrets;
	GHashTable *processes; /* of struct plugin_process, by ID */
	struct launch_hooks hooks;
};

struct plugin_process {
	struct supervised *supervised;
	struct process *process;
	const char *plugin;

	struct probe *probe;
	unsigned int found_types; /* by the probe */
	char *found_driver;

	/* The name and socket with which a DRA or device plugin registered itself. */
	char *serves_as;
	char *serves_at;
};

static bool check(const char *name, GPtrArray *candidates, bool builtin, void *data, GError **error)
{
	const struct supervised *supervised = data;
	g_autoptr(GPtrArray) specs = g_ptr_array_new();
	ARRAY_FOR_EACH(struct process_record, candidate, candidates)
		g_ptr_array_add(specs, &candidate->spec);
	/* Pods have passed plugin_specs_from_pods. */
	const struct process_spec *first = array_item_or_null(specs, 0);
	if (!plugin_name_check(0, name, error) ||
	    (!(first && first->pod) && !plugin_specs_prepare(specs, error)))
		return false;

	/* berth's own drivers can listen on a path of any length. */
	ARRAY_FOR_EACH(const struct process_record, candidate, builtin ? NULL : candidates) {
		__attribute__((cleanup(instance_dir_clear))) struct instance_dir directory;
		instance_dir_init(&directory, supervised->context->root, candidate->id,
				  SOCKET_NAME);
		if (plugin_spec_is_csi(&candidate->spec) &&
		    strlen(directory.socket) > SOCKET_PATH_MAX_BYTES)
			return error_set(error, ERROR_TOO_LARGE,
					 "a driver could not listen on %s: a socket's path holds "
					 "at most %d bytes; give berthd a shorter root",
					 directory.socket, SOCKET_PATH_MAX_BYTES);
	}
	return true;
}

static void on_changed(const char *name, const struct deployment *deployment, void *data)
{
	static const struct process_rules rules = PLUGIN_PROCESS_RULES;
	const struct supervised *supervised = data;
	bool wanted = false;
	g_auto(GStrv) leaving = NULL;
	ARRAY_FOR_EACH(const struct process_record, record,
		       deployment ? deployment->processes : NULL) {
		wanted = wanted || record->stage != STAGE_RETIRED;
		if (deployment_is_leaving(deployment, &rules, record))
			strv_append(&leaving, record->id);
	}
	registry_expect(supervised->registry, name, wanted ? "is starting" : NULL);
	registry_withhold(supervised->registry, name, leaving);
}

static void on_trial_ends(const char *name, bool is_promoted, void *data)
{
	const struct supervised *supervised = data;
	registry_end_trial(supervised->registry, name, is_promoted);
}

static void *attach(struct process *process, void *data)
{
	struct supervised *supervised = data;
	struct plugin_process *self = g_new(struct plugin_process, 1);
	*self = (struct plugin_process){supervised, process, process_group(process)};
	g_hash_table_insert(supervised->processes, (char *)process_instance_id(process), self);
	return self;
}

static void detach(void *state)
{
	struct plugin_process *self = state;
	g_hash_table_remove(self->supervised->processes, process_instance_id(self->process));
	g_free(self->found_driver);
	g_free(self->serves_as);
	g_free(self->serves_at);
	g_free(self);
}

/* One healthy half is enough: the settings may leave the other out. */
static bool is_healthy_at(const struct registry *registry, const char *name, const char *socket)
{
	for (enum plugin_type type = 0; socket && type < PLUGIN_TYPE_COUNT; type++) {
		const struct plugin_instance *instance = plugin_record_find_socket(
			registry_record(registry, name), PLUGIN_BIT(type), socket);
		if (instance && !registry_unhealthy_reason(registry, name, instance))
			return true;
	}
	return false;
}

static struct readiness readiness_of(const void *state, const struct process_spec *spec)
{
	const struct plugin_process *self = state;
	const struct registry *registry = self->supervised->registry;
	bool is_csi = plugin_spec_is_csi(spec);
	const char *name = is_csi ? self->plugin : self->serves_as;
	const char *socket = is_csi ? process_socket(self->process) : self->serves_at;
	struct readiness readiness = {
		.needs_registering = is_csi,
		.awaited = is_csi ? "it to answer on $(CSI_ENDPOINT)" : "it to register and answer",
		.serves_as = self->serves_as,
	};
	if (is_csi && spec->pod)
		readiness.awaited = "it to answer on its socket";
	if (!socket)
		return readiness;

	readiness.registered = plugin_record_find_socket(registry_record(registry, name),
							 PLUGIN_CSI_TYPES, socket);
	readiness.healthy = is_healthy_at(registry, name, socket);
	readiness.has_calls = registry_has_calls(registry, name, socket);
	readiness.drain_limit_ms = registry_settings(registry, name)->call_timeout_ms;
	if (readiness.registered)
		readiness.serves_as = self->plugin;
	return readiness;
}

static void on_recognised(const char *id, const char *name, const char *socket, void *data)
{
	struct supervised *supervised = data;
	struct plugin_process *self = g_hash_table_lookup(supervised->processes, id);
	if (!self || !process_is_running(self->process) ||
	    is_healthy_at(supervised->registry, self->serves_as, self->serves_at))
		return;
	text_set(&self->serves_as, name);
	text_set(&self->serves_at, socket);
	registry_note_serves_as(supervised->registry, self->plugin, name);
	supervisor_look_again(supervised->supervisor, self->plugin);
}

static void find_own_instance(void *state, const struct process_spec *spec)
{
	const struct plugin_process *self = state;
	if (plugin_spec_is_csi(spec))
		return;

	struct supervised *supervised = self->supervised;
	g_autofree const char **names = registry_names(supervised->registry);
	STRV_FOR_EACH(name, names) {
		const struct plugin_record *record = registry_record(supervised->registry, name);
		ARRAY_FOR_EACH(const struct plugin_instance, instance,
			       record ? record->instances : NULL) {
			if ((plugin_spec_types(spec) & PLUGIN_BIT(instance->type)) &&
			    !registry_unhealthy_reason(supervised->registry, name, instance))
				recognise_start(supervised->children,
						process_instance_id(self->process), name,
						instance->socket, on_recognised, supervised);
		}
	}
}

static bool equip(void *state, const struct process_spec *spec, struct launch_extras *extras,
		  GError **error)
{
	const struct plugin_process *self = state;
	if (plugin_spec_is_csi(spec) && !spec->pod) {
		const char *socket = process_socket(self->process);
		g_autofree char *endpoint = g_strconcat("unix://", socket, NULL);
		strmap_set(&extras->env, "CSI_ENDPOINT", endpoint);
		strmap_set(&extras->env, "CSI_SOCKET", socket);
	}
	const struct launch_hooks *hooks = &self->supervised->hooks;
	return !hooks->equip || hooks->equip(self->process, spec, extras, hooks->data, error);
}

static bool equip_more(void *state, const struct process_spec *spec, const struct process_end *end)
{
	const struct plugin_process *self = state;
	const struct launch_hooks *hooks = &self->supervised->hooks;
	return hooks->equip_more && hooks->equip_more(self->process, spec, end, hooks->data);
}

static void on_ended(void *state)
{
	struct plugin_process *self = state;
	g_clear_pointer(&self->serves_at, g_free);
}

static char *clean_error(const char *plugin, const char *message, void *data)
{
	const struct supervised *supervised = data;
	g_autofree char *clean = g_strdup(message);
	HASH_FOR_EACH(const struct plugin_process, self, supervised->processes) {
		if (text_equal(self->plugin, plugin) || text_equal(self->serves_as, plugin)) {
			g_autofree char *before = clean;
			clean = process_blank_secrets(self->process, before);
		}
	}
	/* What was blanked may have been a part of a character. */
	return g_utf8_make_valid(clean, -1);
}

static void on_probed(const struct probe_result *result, const GError *error, void *data)
{
	struct plugin_process *self = data;
	const char *silence = result ? result->not_ready : error->message;
	bool found = result && !silence;
	self->probe = NULL;
	self->found_types = found ? result->types : 0;
	text_set(&self->found_driver, found ? result->driver : NULL);
	g_autofree char *clean =
		found ? NULL : clean_error(self->plugin, silence, self->supervised);
	process_end_probe(self->process, clean);
}

static void probe_driver(void *state, const struct process_spec *spec)
{
	struct plugin_process *self = state;
	const struct supervised *supervised = self->supervised;
	int64_t timeout_ms = registry_settings(supervised->registry, self->plugin)->call_timeout_ms;
	self->probe = probe_start(supervised->context->loop, process_socket(self->process),
				  plugin_spec_types(spec), timeout_ms, on_probed, self);
}

static void on_registry_stored(bool changed, const GError *error, void *process)
{
	process_end_step(process, error);
}

static void enter_registry(void *state)
{
	const struct plugin_process *self = state;
	struct plugin_instance instance = {
		.id = (char *)process_instance_id(self->process),
		.socket = (char *)process_socket(self->process),
		.origin = INSTANCE_SUPERVISED,
		.driver = self->found_driver,
	};
	registry_register(self->supervised->registry, self->plugin, self->found_types, &instance,
			  on_registry_stored, self->process);
}

static void leave_registry(void *state)
{
	const struct plugin_process *self = state;
	registry_deregister(self->supervised->registry, self->plugin, PLUGIN_CSI_TYPES,
			    process_instance_id(self->process), on_registry_stored, self->process);
}

static const struct supervisor_owner owner = {
	.noun = "plugin",
	.table = {"supervised", &deployment_schema, .version = 1},
	.socket_name = SOCKET_NAME,
	.root_alias = KUBELET_ROOT,
	.rules = PLUGIN_PROCESS_RULES,
	.check = check,
	.changed = on_changed,
	.trial_ends = on_trial_ends,
	.attach = attach,
	.detach = detach,
	.readiness = readiness_of,
	.unready = find_own_instance,
	.equip = equip,
	.ended = on_ended,
	.equip_more = equip_more,
	.probe = probe_driver,
	.enter = enter_registry,
	.leave = leave_registry,
};

static void on_instances_changed(const char *name, const void *detail, void *data)
{
	const struct supervised *supervised = data;
	supervisor_look_again(supervised->supervisor, name);
	/* Any process that registers itself may be the one behind this name. */
	if (registry_has(supervised->registry, PLUGIN_DRA, name) ||
	    registry_has(supervised->registry, PLUGIN_DEVICE, name))
		supervisor_look_at_all(supervised->supervisor);
}

static void on_secrets_sent(const char *name, const void *values, void *data)
{
	const struct supervised *supervised = data;
	supervisor_learn_secrets(supervised->supervisor, name, values);
}

struct supervised *supervised_new(struct daemon_context *context, struct tables *tables,
				  struct registry *registry, const char *cdi_directory,
				  GError **error)
{
	struct supervised *supervised = g_new(struct supervised, 1);
	*supervised = (struct supervised){
		.context = context,
		.registry = registry,
		.children = children_new(context->loop),
		.processes = g_hash_table_new(g_str_hash, g_str_equal),
	};
	supervised->supervisor =
		supervisor_new(context, tables, &owner, supervised, cdi_directory, error);
	if (!supervised->supervisor) {
		supervised_free(supervised);
		return NULL;
	}
	supervised->instances =
		registry_subscribe_instances(registry, on_instances_changed, supervised);
	supervised->secrets = registry_subscribe_secrets(registry, on_secrets_sent, supervised);
	registry_set_filter(registry, clean_error, supervised);
	return supervised;
}

void supervised_stop(struct supervised *supervised)
{
	supervisor_stop(supervised->supervisor);
	children_stop(supervised->children);
	HASH_FOR_EACH(struct plugin_process, self, supervised->processes)
		probe_cancel(self->probe);
}

void supervised_free(struct supervised *supervised)
{
	if (!supervised)
		return;
	subscription_free(supervised->instances);
	subscription_free(supervised->secrets);
	registry_set_filter(supervised->registry, NULL, NULL);
	supervisor_free(supervised->supervisor);
	children_free(supervised->children);
	g_hash_table_unref(supervised->processes);
	g_free(supervised);
}

struct supervisor *supervised_supervisor(const struct supervised *supervised)
{
	return supervised->supervisor;
}

struct builtin {
	struct supervised *supervised;
	char *name;
};

static void on_builtin_stored(bool changed, const GError *error, void *data)
{
	g_autofree struct builtin *builtin = data;
	g_autofree char *name = builtin->name;
	if (!supervisor_deployment(builtin->supervised->supervisor, name))
		registry_expect(builtin->supervised->registry, name, NULL);
	if (error)
		log_error("the built-in driver cannot be started", "plugin", name, "error",
			  error->message);
}

void supervised_run_builtin(struct supervised *supervised, const char *name,
			    const struct process_spec *spec)
{
	/* A request may ask for it before its record is stored. */
	registry_expect(supervised->registry, name, "is starting");
	g_autoptr(GPtrArray) specs = g_ptr_array_new();
	g_ptr_array_add(specs, (void *)spec);
	struct builtin builtin = {supervised, g_strdup(name)};
	supervisor_apply(supervised->supervisor, name, specs, APPLY_BUILTIN | APPLY_EXCLUSIVE,
			 on_builtin_stored, g_memdup2(&builtin, sizeof(builtin)));
}

void supervised_set_launch_hooks(struct supervised *supervised, const struct launch_hooks *hooks)
{
	supervised->hooks = *hooks;
}
