#include "cli/verify/scratch.h"

#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "base/json.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "os/clock.h"
#include "os/mountinfo.h"

/* What is not gone by then goes in the background. */
#define END_TIMEOUT_MS 3000
#define EXPANSION_PAUSE_MS 200

static json_t *call(struct scratch *scratch, const char *method, const char *path,
		    const char *suffix, json_t *body, GError **error)
{
	json_auto_t *owned = body;
	g_autofree char *target = g_strconcat(path, suffix, NULL);
	return client_call(
		scratch->cli,
		&(struct request){method, target, owned, .waits = true, .progress_path = path},
		error);
}

char *scratch_name(const struct scratch *scratch, const char *role)
{
	return g_strjoin("-", scratch->owner, role, NULL);
}

static char *path_of(const struct scratch *scratch, const char *collection, const char *role)
{
	g_autofree char *name = scratch_name(scratch, role);
	return client_path(scratch->cli, collection, name, NULL);
}

static json_t *workload_of_this_process(void)
{
	return json_pack("{s:{s:s,s:i}}", "holder", "type", "process", "pid", getpid());
}

bool scratch_begin(struct scratch *scratch, GError **error)
{
	scratch->owner = g_strdup_printf("verify-%08x", g_random_int());
	scratch->made = json_array();
	scratch->handles = json_array();
	scratch->mounts = json_object();
	g_autofree char *path = path_of(scratch, "workloads", NULL);
	json_auto_t *owner = call(scratch, "PUT", path, "", workload_of_this_process(), error);
	return owner;
}

void scratch_end(struct scratch *scratch)
{
	if (scratch->owner) {
		g_autofree char *path = path_of(scratch, "workloads", NULL);
		json_decref(client_call(scratch->cli,
					&(struct request){"DELETE", path, .waits = true,
							  .timeout_ms = END_TIMEOUT_MS},
					NULL));
	}
	g_free(scratch->owner);
	json_decref(scratch->settings);
	json_decref(scratch->snapshot_class);
	json_decref(scratch->inline_volume);
	json_decref(scratch->made);
	json_decref(scratch->handles);
	json_decref(scratch->mounts);
}

/* What fails to be made may exist all the same. */
static json_t *put(struct scratch *scratch, const char *collection, const char *role, json_t *body,
		   GError **error)
{
	g_autofree char *path = path_of(scratch, collection, role);
	json_object_set_new(body, "holder", json_string(scratch->owner));
	json_array_append_new(scratch->made, json_string(path));
	return call(scratch, "PUT", path, "", body, error);
}

json_t *scratch_create(struct scratch *scratch, const char *role, json_t *more, GError **error)
{
	json_t *body = json_copy(scratch->settings);
	json_object_update_new(body, more ?: json_object());
	json_t *volume = put(scratch, "volumes", role, body, error);
	if (volume)
		json_array_append(scratch->handles, json_object_get(volume, "handle"));
	return volume;
}

json_t *scratch_snapshot(struct scratch *scratch, const char *role, const char *source_role,
			 GError **error)
{
	g_autofree char *source = scratch_name(scratch, source_role);
	json_t *body = json_pack("{s:s,s:s*}", "volume", source, "class",
				 json_get_string(scratch->snapshot_class, "name"));
	return put(scratch, "snapshots", role, body, error);
}

json_t *scratch_expand(struct scratch *scratch, const char *role, int64_t size_bytes,
		       GError **error)
{
	g_autofree char *path = path_of(scratch, "volumes", role);
	return call(scratch, "POST", path, "/expand",
		    json_pack("{s:I}", "size", (json_int_t)size_bytes), error);
}

json_t *scratch_finish_expansion(struct scratch *scratch, const char *role, int64_t size_bytes,
				 GError **error)
{
	g_autofree char *path = path_of(scratch, "volumes", role);
	g_autofree char *target = g_strconcat(path, "/expand?wait=false", NULL);
	json_auto_t *body = json_pack("{s:I}", "size", (json_int_t)size_bytes);
	int64_t deadline_ms = clock_now_ms() + client_timeout_ms(scratch->cli);
	json_t *volume = client_call(scratch->cli, &(struct request){"POST", target, body}, error);
	for (;;) {
		const json_t *expansion = json_object_get(volume, "expansion");
		if (!expansion || json_get_string(expansion, "lastError") ||
		    clock_now_ms() >= deadline_ms)
			return volume;
		json_decref(volume);
		g_usleep(EXPANSION_PAUSE_MS * 1000);
		volume = client_get(scratch->cli, path, error);
	}
}

json_t *scratch_inspect(struct scratch *scratch, const char *role, GError **error)
{
	g_autofree char *path = path_of(scratch, "volumes", role);
	return client_get(scratch->cli, path, error);
}

bool scratch_mount(struct scratch *scratch, const char *role, unsigned int flags,
		   struct contents *contents, GError **error)
{
	g_autofree char *name = scratch_name(scratch, role);
	json_t *body = workload_of_this_process();
	json_object_set_new(body, "volumes",
			    json_pack("[{s:s,s:b,s:b,s:O*}]", "name", scratch->given ?: name,
				      "readOnly", flags & SCRATCH_READ_ONLY, "repeatCalls",
				      flags & SCRATCH_REPEAT_CALLS, "inline",
				      scratch->inline_volume));
	/* A mount that fails is given back in the background, and must be waited for too. */
	json_object_set_new(scratch->mounts, role, json_null());
	g_autofree char *path = path_of(scratch, "workloads", role);
	json_auto_t *workload = call(scratch, "PUT", path, "", body, error);
	if (!workload)
		return false;

	json_object_set(scratch->mounts, role, workload);
	const json_t *volume = json_array_get(json_object_get(workload, "volumes"), 0);
	contents->path = json_get_string(volume, "path");
	contents->block = json_is_true(json_object_get(volume, "block"));
	return g_file_test(contents->path, G_FILE_TEST_EXISTS) ||
	       error_from_errno(error, "reach %s as user %u", contents->path, geteuid());
}

unsigned int scratch_count_mounts(const struct scratch *scratch, const char *role)
{
	const json_t *workload = json_object_get(scratch->mounts, role);
	const json_t *volume = json_array_get(json_object_get(workload, "volumes"), 0);
	g_autoptr(GPtrArray) mounts = mountinfo_read(0, NULL);
	unsigned int count = 0;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts)
		count += g_str_equal(mount->path, json_get_string(volume, "path"));
	return count;
}

bool scratch_unmount_all(struct scratch *scratch, GError **error)
{
	for (void *next; (next = json_object_iter(scratch->mounts));) {
		g_autofree char *role = g_strdup(json_object_iter_key(next));
		g_autofree char *path = path_of(scratch, "workloads", role);
		json_object_del(scratch->mounts, role);
		json_auto_t *reply = call(scratch, "DELETE", path, "", NULL, error);
		if (!reply)
			return error_prefix(error, "unmount");
	}
	return true;
}

bool scratch_delete(struct scratch *scratch, size_t kept, GError **error)
{
	for (size_t count; (count = json_array_size(scratch->made)) > kept;) {
		g_autofree char *path =
			g_strdup(json_string_value(json_array_get(scratch->made, count - 1)));
		json_array_remove(scratch->made, count - 1);
		g_autoptr(GError) failure = NULL;
		json_auto_t *reply = call(scratch, "DELETE", path, "?force=true", NULL, &failure);
		if (!reply && !error_is(failure, ERROR_NOT_FOUND))
			return error_set(error, ERROR_FAILED, "delete %s: %s",
					 strrchr(path, '/') + 1, failure->message);
	}
	return true;
}
