/* Mount, Unmount and Activate: the calls that bear on shares. */
#include "engine/call.h"

#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "os/clock.h"
#include "workload/acquire_checked.h"

#define MOUNT_ID_MAX_BYTES 128
#define STORE_TIMEOUT_MS 5000
/* Docker serves nobody until it has tried each container that has a restart policy. A volume that
 * takes longer is left to restarts.c. */
#define STARTING_TIMEOUT_MS 10000
/* Within Podman's default of five seconds. The release goes on afterwards. */
#define UNMOUNT_TIMEOUT_MS 2000
/* Likewise. */
#define REVIVAL_TIMEOUT_MS 4000

static const char *id_of(const struct engine_call *call)
{
	return json_get_string(call->body, "ID");
}

static bool identify(struct engine_call *call, GError **error)
{
	const char *id = id_of(call);
	if (text_is_empty(id) || strlen(id) > MOUNT_ID_MAX_BYTES)
		return error_set(error, ERROR_INVALID, "volume %s: ID must have from 1 to %d bytes",
				 call->volume, MOUNT_ID_MAX_BYTES);

	g_autofree char *name = share_workload_name(call->volume, mount_id_is_podmans(id),
						    http_peer(call->request)->uid);
	call->share_key = name_join(DEFAULT_NAMESPACE, name);
	return true;
}

static bool is_stored(void *data)
{
	const struct engine_call *call = data;
	return shares_is_stored(call->setup->shares, call->share_key);
}

static void on_mount_stored(struct engine_call *call)
{
	bool met = is_stored(call);
	struct workloads *workloads = call->setup->workloads;
	const struct workload_record *record = workloads_get(workloads, call->share_key);
	if (!met || !record || record->releasing) {
		g_autoptr(GError) error =
			error_new(ERROR_FAILED, "volume %s: %s", call->volume,
				  met ? "it has been released" : "the store is not answering");
		return engine_call_fail(call, error);
	}
	g_autofree char *path = workloads_path(workloads, record, record->volumes->pdata[0]);
	engine_call_succeed(call, json_pack("{so}", "Mountpoint", json_text(path)));
}

static void count_mount(struct engine_call *call)
{
	struct shares *shares = call->setup->shares;
	g_autoptr(GError) error = NULL;
	if (!shares_count_mount(shares, call->share_key, id_of(call),
				peer_starts_container(call->podman), &error))
		return engine_call_fail(call, error);
	int64_t deadline_ms = clock_now_ms() + STORE_TIMEOUT_MS;
	engine_call_await(call, shares_wait(shares, call->share_key, deadline_ms, is_stored, call),
			  on_mount_stored);
}

/* The call does not say whether the container will write. */
static bool is_read_only(const struct volume *volume)
{
	return volume_spec_is_read_only(&volume->spec);
}

struct operation *engine_acquire(const struct engine_setup *setup, const struct volume *volume,
				 const char *key, const char *uid, int64_t deadline_ms,
				 GError **error)
{
	if (volume->spec.block)
		return error_set(error, ERROR_UNSUPPORTED,
				 "%s is a block volume, which a container engine cannot mount",
				 volume->name);

	struct mount_intent intent = {volume->name, is_read_only(volume)};
	g_autoptr(GPtrArray) intents = g_ptr_array_new();
	g_ptr_array_add(intents, &intent);
	struct acquire_request request = {
		.namespace = DEFAULT_NAMESPACE,
		.name = key + strlen(DEFAULT_NAMESPACE "/"),
		.spec = &(struct workload_spec){{HOLDER_ENGINE}, intents},
		.wait = true,
		.deadline_ms = deadline_ms,
		.uid = uid,
	};
	return workload_acquire_checked(setup->workloads, &request, error);
}

/* Whether the engine has certainly finished with every earlier mount of the volume. */
static bool is_idle(const struct shares *shares, const char *key)
{
	const struct share *share = shares_get(shares, key);
	return share && strv_length(share->ids) == 0 && !share->doubtful &&
	       !shares_is_mounting(shares, key);
}

static void mount_volume(struct engine_call *call)
{
	g_autoptr(GError) error = NULL;
	const struct volume *volume = identify(call, &error)
					      ? catalog_find_volume(call->setup->service->catalog,
								    call->volume_key, &error)
					      : NULL;
	/* Docker's copy from the image, in a Mount of its own, overwrites the volume's owners. */
	if (volume && is_idle(call->setup->shares, call->share_key))
		workloads_renew_setup(call->setup->workloads, call->share_key);
	struct operation *operation = volume ? engine_acquire(call->setup, volume, call->share_key,
							      NULL, call->deadline_ms, &error)
					     : NULL;
	if (!operation)
		return engine_call_fail(call, error);

	call->mounting = true;
	shares_begin_mount(call->setup->shares, call->share_key);
	engine_call_await(call, operation, count_mount);
}

static bool is_taken(const struct volume *volume)
{
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN)
			return true;
	return false;
}

static void promise_restart(const struct engine_call *call, GError **error)
{
	g_autoptr(GError) cause = g_steal_pointer(error);
	error_set(error, ERROR_TIMEOUT, "%s; " RESTART_PROMISE "%s'", cause->message, call->volume);
}

/* A user who is told that others have the volume does not expect to take it from them later. */
static void explain_failure(const struct engine_call *call, GError **error)
{
	const struct catalog *catalog = call->setup->service->catalog;
	const struct volume *volume = catalog_volume(catalog, call->volume_key);
	const struct workload_record *record =
		workloads_get(call->setup->workloads, call->share_key ?: "");
	bool busy = volume && !(record && volume_claim(volume, record->uid)) && is_taken(volume) &&
		    !volume_admits(volume, catalog->context->node, is_read_only(volume), NULL);
	if (error_is(*error, ERROR_TIMEOUT) && !busy && http_peer(call->request)->uid == geteuid())
		promise_restart(call, error);
}

/* It is asked again now, since a dockerd that has just been found looks as if it were starting. */
static void on_start_limit(void *data)
{
	struct engine_call *call = data;
	const struct engine_setup *setup = call->setup;
	if (call->next == on_mount_stored ||
	    !known_engines_note_docker(setup->known, http_peer(call->request)->pid))
		return;

	bool exists = call->share_key && workloads_get(setup->workloads, call->share_key);
	g_autofree char *step =
		exists ? workloads_describe(setup->workloads, call->share_key) : NULL;
	g_autoptr(GError) error = error_new(
		ERROR_TIMEOUT, "Docker is starting, and cannot wait for %s", step ?: "the volume");
	promise_restart(call, &error);
	operation_cancel(call->operation);
	engine_call_fail(call, error);
}

void engine_mount(struct http_request *request, void *setup)
{
	struct engine_call *call = engine_call_new(setup, request, true);
	if (!call)
		return;

	call->deadline_ms = clock_now_ms() + CALL_SLOW_TIMEOUT_MS;
	call->explain = explain_failure;
	if (!call->podman) {
		call->start_limit = timer_new(call->setup->service->catalog->context->loop,
					      on_start_limit, call);
		timer_start(call->start_limit, STARTING_TIMEOUT_MS);
	}
	/* To learn what becomes of the container. */
	call->pause = engine_pause_begin(known_engines_pauses(call->setup->known), call->podman,
					 NULL, http_peer(request)->pid);
	/* Until then no volume is known, as at a boot that is faster than etcd's. */
	if (table_is_loaded(call->setup->service->catalog->volumes))
		mount_volume(call);
	else
		engine_call_await_catalog(call, call->deadline_ms, mount_volume);
}

static bool is_settled(void *data)
{
	const struct engine_call *call = data;
	return shares_is_settled(call->setup->shares, call->share_key);
}

/* It never fails for a volume or an ID that is unknown: Podman would keep its count for good. */
void engine_unmount(struct http_request *request, void *setup)
{
	struct engine_call *call = engine_call_new(setup, request, true);
	if (!call)
		return;

	/* `podman volume rm` unmounts before it asks whether it may remove. */
	if (peer_is_surveying(call->podman))
		return engine_call_answer_survey(call, false);

	g_autoptr(GError) error = NULL;
	if (!identify(call, &error))
		return engine_call_fail(call, error);

	struct shares *shares = call->setup->shares;
	shares_count_unmount(shares, call->share_key, id_of(call));
	int64_t deadline_ms = clock_now_ms() + UNMOUNT_TIMEOUT_MS;
	engine_call_await(call, shares_wait(shares, call->share_key, deadline_ms, is_settled, call),
			  NULL);
}

struct revival {
	struct shares *shares;
	char *key;
};

static void on_revival_done(const struct operation_result *result, const GError *error, void *data)
{
	struct revival *revival = data;
	if (!error)
		shares_note_revived(revival->shares, revival->key);
	shares_end_mount(revival->shares, revival->key, false);
	g_free(revival->key);
	g_free(revival);
}

/* Podman may not want this volume at all, so it does not queue for one that others have. */
static void revive(const struct engine_setup *setup, const char *key)
{
	const struct catalog *catalog = setup->service->catalog;
	const struct share *share = shares_get(setup->shares, key);
	g_autofree char *volume_key = name_join(DEFAULT_NAMESPACE, share->volume);
	const struct volume *volume = catalog_volume(catalog, volume_key);
	if (!volume || (!volume_claim(volume, share->uid) &&
			!volume_admits(volume, catalog->context->node, is_read_only(volume), NULL)))
		return;

	struct operation *operation = engine_acquire(setup, volume, key, share->uid,
						     clock_now_ms() + CALL_SLOW_TIMEOUT_MS, NULL);
	if (!operation)
		return;
	struct revival *revival = g_new(struct revival, 1);
	*revival = (struct revival){setup->shares, g_strdup(key)};
	shares_begin_mount(setup->shares, key);
	operation_on_done(operation, on_revival_done, revival);
}

static bool is_revived(void *data)
{
	const struct engine_call *call = data;
	return !shares_is_mounting(call->setup->shares, call->share_key);
}

static void await_revivals(struct engine_call *call)
{
	bool in_time = clock_now_ms() < call->deadline_ms;
	STRV_FOR_EACH(key, in_time ? call->revived : NULL) {
		text_set(&call->share_key, key);
		if (is_revived(call))
			continue;
		engine_call_await(
			call,
			shares_wait(call->setup->shares, key, call->deadline_ms, is_revived, call),
			await_revivals);
		return;
	}
	engine_call_succeed(call, json_pack("{s[s]}", "Implements", "VolumeDriver"));
}

/* Docker asks once in its life, and Podman once in each of its many processes. */
void engine_activate(struct http_request *request, void *setup)
{
	struct engine_call *call = engine_call_new(setup, request, false);
	uid_t user = http_peer(request)->uid;
	if (!call->podman) {
		shares_note_docker_started(call->setup->shares, user);
	} else if (!peer_is_surveying(call->podman)) {
		struct known_engines *known = call->setup->known;
		known_engines_note_podman(known, call->podman);
		call->revived = shares_note_podman_started(call->setup->shares, user);
		/* It may start or end a container on a volume that is mounted, with no other call.
		 */
		if (shares_has_podman(call->setup->shares, user))
			call->pause = engine_pause_begin(known_engines_pauses(known), true, NULL,
							 call->podman->pid);
	}

	STRV_FOR_EACH(key, call->revived)
		revive(setup, key);
	call->deadline_ms = clock_now_ms() + REVIVAL_TIMEOUT_MS;
	await_revivals(call);
}
