/* Create, Remove, Get, List and Path. */
#include "engine/call.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "catalog/class.h"
#include "engine/options.h"
#include "os/clock.h"

/* From the start of the daemon, how long etcd is given to answer for the first time. */
#define FIRST_READ_MS 3000

static struct catalog *catalog_of(const struct engine_call *call)
{
	return call->setup->service->catalog;
}

/* It borrows its strings. */
static struct creator caller_of(const struct engine_call *call)
{
	return (struct creator){engine_is_podman(call->request) ? "podman" : "docker",
				catalog_of(call)->context->node, http_peer(call->request)->uid};
}

static void create_volume(struct engine_call *call)
{
	g_autoptr(GError) error = NULL;
	json_auto_t *body = engine_options_translate(json_object_get(call->body, "Opts"), &error);
	if (!body)
		return engine_call_fail(call, error);
	const struct volume *existing = catalog_volume(catalog_of(call), call->volume_key);
	if (existing && existing->state == VOLUME_DELETING && json_object_size(body) == 0) {
		error_set(&error, ERROR_CONFLICT, "volume %s is being deleted", call->volume);
		return engine_call_fail(call, error);
	}
	if (existing && json_object_size(body) == 0)
		return engine_call_succeed(call, NULL);
	if (existing && !json_object_get(body, "plugin") && !json_object_get(body, "class"))
		json_object_set_new(body, existing->spec.class ? "class" : "plugin",
				    json_string(existing->spec.class ?: existing->spec.plugin));

	bool has_default_class = class_default(catalog_of(call), CLASS_STORAGE, NULL);
	if (!engine_options_choose_plugin(body, call->volume, has_default_class, &error))
		return engine_call_fail(call, error);

	struct creator caller = caller_of(call);
	struct volume_spec *spec = volume_spec_read(body, DEFAULT_NAMESPACE, &error);
	if (!spec)
		return engine_call_fail(call, error);
	engine_call_await(call,
			  volume_put(call->setup->service, DEFAULT_NAMESPACE, call->volume, spec,
				     &caller, clock_now_ms() + CALL_SLOW_TIMEOUT_MS),
			  NULL);
	schema_free(&volume_spec_schema, spec);
}

/* An engine's own --force never reaches berth. */
static void explain_refusal(const struct engine_call *call, GError **error)
{
	const char *advice = strstr((*error)->message, "add --force to destroy");
	if (!advice)
		return;
	g_autoptr(GError) refusal = g_steal_pointer(error);
	error_set(error, refusal->code, "%.*srun `berth volume delete --force %s`",
		  (int)(advice - refusal->message), refusal->message, call->volume);
}

/* An engine sees every volume, but only its own containers: pruning removes what others need. */
static void remove_volume(struct engine_call *call)
{
	struct creator caller = caller_of(call);
	const struct volume *volume = catalog_volume(catalog_of(call), call->volume_key);
	bool stays = volume && (volume->registered || !volume->created_by ||
				!schema_equal(&creator_schema, volume->created_by, &caller) ||
				volume->spec.reclaim_policy == RECLAIM_RETAIN);
	/* Podman would forget it, and give its next container an empty volume of that name. */
	if (stays && call->podman && process_is_named(call->podman->pid, "podman")) {
		g_autoptr(GError) error = error_new(
			ERROR_CONFLICT,
			"berth keeps volume %s, which Podman did not create or which is to be "
			"retained. To destroy it, run `berth volume delete %s`",
			call->volume, call->volume);
		return engine_call_fail(call, error);
	}
	if (!volume || stays)
		return engine_call_succeed(call, NULL);
	call->explain = explain_refusal;
	engine_call_await(call,
			  volume_remove(call->setup->service, call->volume_key, volume->uid,
					VOLUME_DELETE, clock_now_ms() + CALL_TIMEOUT_MS),
			  NULL);
}

static void begin_change(struct engine_call *call, call_fn *change)
{
	call->pause = engine_pause_begin(known_engines_pauses(call->setup->known), call->podman,
					 call->volume, http_peer(call->request)->pid);
	engine_call_await_catalog(call, clock_now_ms() + CALL_TIMEOUT_MS, change);
}

void engine_create(struct http_request *request, void *setup)
{
	struct engine_call *call = engine_call_new(setup, request, true);
	if (call && peer_is_surveying(call->podman))
		engine_call_answer_survey(call, true);
	else if (call)
		begin_change(call, create_volume);
}

void engine_remove(struct http_request *request, void *setup)
{
	struct engine_call *call = engine_call_new(setup, request, true);
	if (call && peer_is_surveying(call->podman))
		engine_call_answer_survey(call, false);
	else if (call)
		begin_change(call, remove_volume);
}

/* Where the caller's engine, or failing that the other, has the volume; "" if neither does. */
static json_t *find_mountpoint(const struct engine_call *call, const char *volume)
{
	struct workloads *workloads = call->setup->workloads;
	bool podman = engine_is_podman(call->request);
	for (int attempt = 0; attempt < 2; attempt++, podman = !podman) {
		g_autofree char *name =
			share_workload_name(volume, podman, http_peer(call->request)->uid);
		g_autofree char *key = name_join(DEFAULT_NAMESPACE, name);
		if (!shares_is_counted(call->setup->shares, key))
			continue;
		const struct workload_record *record = workloads_get(workloads, key);
		g_autofree char *path =
			workloads_path(workloads, record, record->volumes->pdata[0]);
		return json_text(path);
	}
	return json_string("");
}

static void show_name(struct engine_call *call)
{
	engine_call_succeed(call, json_pack("{s{ss so}}", "Volume", "Name", call->volume,
					    "Mountpoint", find_mountpoint(call, call->volume)));
}

static void show_volume(struct engine_call *call)
{
	g_autoptr(GError) error = NULL;
	const struct volume *volume =
		catalog_find_volume(catalog_of(call), call->volume_key, &error);
	/* One record of a volume that has gone would fail Podman's whole list. */
	bool lists = peer_runs_volume_command(call->podman, "ls") ||
		     peer_runs_volume_command(call->podman, "list") ||
		     (peer_is_surveying(call->podman) &&
		      !peer_runs_volume_command(call->podman, "create"));
	if (!volume && lists)
		return show_name(call);
	if (!volume)
		return engine_call_fail(call, error);

	g_autofree char *created = clock_format(volume->created_ms);
	json_t *status =
		json_pack("{ss ss* sI ss ss}", "plugin", volume->spec.plugin, "handle",
			  volume->handle, "capacityBytes", (json_int_t)volume->capacity_bytes,
			  "accessMode", csi_access_mode_names[volume->spec.access_mode], "state",
			  volume_state_name(volume));
	engine_call_succeed(call, json_pack("{s{ss so ss so}}", "Volume", "Name", volume->name,
					    "Mountpoint", find_mountpoint(call, volume->name),
					    "CreatedAt", created, "Status", status));
}

static void show_path(struct engine_call *call)
{
	g_autoptr(GError) error = NULL;
	if (table_is_loaded(catalog_of(call)->volumes) &&
	    !catalog_find_volume(catalog_of(call), call->volume_key, &error))
		return engine_call_fail(call, error);
	engine_call_succeed(call,
			    json_pack("{so}", "Mountpoint", find_mountpoint(call, call->volume)));
}

static void show_all(struct engine_call *call)
{
	json_t *volumes = json_array();
	g_autofree const char **keys = table_keys(catalog_of(call)->volumes, DEFAULT_NAMESPACE "/");
	STRV_FOR_EACH(key, keys) {
		const char *name = catalog_volume(catalog_of(call), key)->name;
		json_array_append_new(volumes, json_pack("{ss so}", "Name", name, "Mountpoint",
							 find_mountpoint(call, name)));
	}
	engine_call_succeed(call, json_pack("{so}", "Volumes", volumes));
}

static void show_remembered_volume(struct engine_call *call)
{
	if (json_object_get(known_engines_last_volumes(call->setup->known), call->volume))
		return show_name(call);
	g_autoptr(GError) error =
		error_new(ERROR_NOT_FOUND, "there was no volume %s when berthd last reached etcd",
			  call->volume);
	engine_call_fail(call, error);
}

static void show_all_remembered(struct engine_call *call)
{
	json_t *volumes = json_array(), *value;
	const char *name;
	json_object_foreach((json_t *)known_engines_last_volumes(call->setup->known), name, value)
		json_array_append_new(volumes, json_pack("{ss so}", "Name", name, "Mountpoint",
							 find_mountpoint(call, name)));
	engine_call_succeed(call, json_pack("{so}", "Volumes", volumes));
}

/* An engine takes any error here for "no such volume", and forgets it. But Docker also asks about
 * each new volume of its own, and waits. So until the catalog has been read, the answer comes from
 * the names that it last had. Only if there are none, or etcd is likely to answer in a moment, does
 * the engine wait. */
static void begin_showing(struct engine_call *call, call_fn *show, call_fn *show_remembered)
{
	if (!call)
		return;
	if (table_is_loaded(catalog_of(call)->volumes))
		return show(call);
	if (!known_engines_last_volumes(call->setup->known))
		return engine_call_await_catalog(call, WAIT_FOREVER, show);

	call->fallback = show_remembered;
	int64_t patience_ms = call->setup->started_ms + FIRST_READ_MS;
	if (clock_now_ms() < patience_ms)
		engine_call_await_catalog(call, patience_ms, show);
	else
		show_remembered(call);
}

void engine_get(struct http_request *request, void *setup)
{
	begin_showing(engine_call_new(setup, request, true), show_volume, show_remembered_volume);
}

void engine_path(struct http_request *request, void *setup)
{
	begin_showing(engine_call_new(setup, request, true), show_path, show_path);
}

void engine_list(struct http_request *request, void *setup)
{
	begin_showing(engine_call_new(setup, request, false), show_all, show_all_remembered);
}
