/* One volume, the source, is made and written first. The later checks copy it, change it and read
 * it through fresh mounts, so that what they see has come from the backend and not from a cache.
 * A check that fails stops only those that need its result. */
#include "cli/verify/checks.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/commands/backend.h"

#define SOURCE "source"
#define REPEATED "repeated"

/* A backend's listing may lag behind a deletion. */
#define LISTING_TRIES 10
#define LISTING_PAUSE_MS 500

static const json_t *serving_instance(const struct trial *trial, const char *type)
{
	size_t i, j;
	json_t *entry, *instance;
	json_array_foreach(json_object_get(trial->plugin, "types"), i, entry)
		json_array_foreach(json_object_get(entry, "instances"), j, instance)
			if (text_equal(json_get_string(entry, "type"), type) &&
			    json_is_true(json_object_get(instance, "serving")))
				return instance;
	return NULL;
}

static bool instance_can(const json_t *instance, const char *capability)
{
	size_t index;
	json_t *name;
	json_array_foreach(json_object_get(instance, "capabilities"), index, name)
		if (text_equal(json_string_value(name), capability))
			return true;
	return false;
}

bool trial_controller_can(const struct trial *trial, const char *capability)
{
	return instance_can(serving_instance(trial, "csi-controller"), capability);
}

static bool skip(struct trial *trial, const char *reason)
{
	trial->skipped = g_strdup(reason);
	return true;
}

static bool makes_volumes(const struct trial *trial)
{
	return !trial->scratch.given && !trial->scratch.inline_volume;
}

/* Why a check that has the driver copy or change the source cannot be made, or NULL. A controller
 * on another host is simply asked. */
static const char *obstacle(const struct trial *trial, const char *capability)
{
	if (!makes_volumes(trial))
		return "it needs a volume that the driver has made";
	if (capability && serving_instance(trial, "csi-controller") &&
	    !trial_controller_can(trial, capability))
		return "the driver does not offer it";
	return trial->seed ? NULL : "nothing could be written";
}

static bool skip_if_unsupported(struct trial *trial, GError **error)
{
	if (!error_is(*error, ERROR_UNSUPPORTED))
		return false;
	skip(trial, (*error)->message);
	g_clear_error(error);
	return true;
}

static uint32_t new_seed(void)
{
	return g_random_int() | 1;
}

/* Leaves the volume mounted. */
static bool mount_and_check(struct trial *trial, const char *role, uint32_t seed,
			    struct contents *contents, GError **error)
{
	contents->seed = seed;
	return scratch_unmount_all(&trial->scratch, error) &&
	       scratch_mount(&trial->scratch, role, 0, contents, error) &&
	       contents_check(contents, error);
}

static bool check_create(struct trial *trial, GError **error)
{
	if (!makes_volumes(trial))
		return skip(trial, trial->scratch.given ? "the volume was given"
							: "the driver has only inline volumes");
	json_auto_t *volume = scratch_create(&trial->scratch, SOURCE, NULL, error);
	if (!volume)
		return false;

	trial->capacity_bytes =
		json_integer_value(json_object_get(volume, "capacityBytes"))
			?: json_integer_value(json_object_get(trial->scratch.settings, "size"));
	g_autofree char *size = size_format(trial->capacity_bytes);
	trial->found = g_strconcat("a volume of ", size, trial->class ? ", with class " : NULL,
				   json_get_string(trial->class, "name"), NULL);
	return true;
}

static bool check_write(struct trial *trial, GError **error)
{
	if (trial->scratch.inline_volume)
		return skip(trial, "an inline volume keeps nothing");
	if (makes_volumes(trial) && !trial->capacity_bytes)
		return skip(trial, "no volume could be made");

	struct contents contents = {.seed = new_seed()};
	if (!scratch_mount(&trial->scratch, SOURCE, 0, &contents, error) ||
	    !contents_write(&contents, error) || !contents_check(&contents, error))
		return false;
	if (!mount_and_check(trial, SOURCE, contents.seed, &contents, error))
		return error_prefix(error, "after mounting it again");

	trial->seed = contents.seed;
	trial->found = g_strdup("the bytes are the same after mounting it again");
	return true;
}

static bool check_read_only(struct trial *trial, GError **error)
{
	if (!trial->seed && !trial->scratch.inline_volume)
		return skip(trial, "nothing could be written");

	struct contents contents = {.seed = trial->seed};
	if (!scratch_mount(&trial->scratch, SOURCE, SCRATCH_READ_ONLY, &contents, error))
		return false;
	g_autoptr(GDir) listing = trial->seed ? NULL : g_dir_open(contents.path, 0, error);
	if (!(trial->seed ? contents_check(&contents, error) : listing != NULL) ||
	    !contents_check_read_only(&contents, error))
		return false;

	trial->mount_count = scratch_count_mounts(&trial->scratch, SOURCE);
	trial->found = g_strdup("it can be read, and a write is refused");
	return true;
}

/* The daemon tells of each call that it has repeated in an event of the volume. */
static bool judge_repeats(struct trial *trial, int64_t after_sequence, GError **error)
{
	struct scratch *scratch = &trial->scratch;
	g_autofree char *name = scratch_name(scratch, REPEATED);
	g_autofree char *key =
		g_strjoin("/", scratch->cli->namespace, scratch->given ?: name, NULL);
	json_auto_t *events = client_get(scratch->cli, "/v1/events", error);
	if (!events)
		return false;

	g_auto(GStrv) methods = NULL;
	size_t index;
	json_t *event;
	json_array_foreach(events, index, event) {
		const char *reason = json_get_string(event, "reason");
		const char *message = json_get_string(event, "message");
		if (json_integer_value(json_object_get(event, "sequence")) <= after_sequence ||
		    !g_str_has_prefix(json_get_string(event, "object"), key))
			continue;
		if (text_equal(reason, "repeat-failed"))
			return error_set(error, ERROR_FAILED, "when it was repeated, %s", message);
		if (text_equal(reason, "repeated") && !strv_contains(methods, message))
			strv_append(&methods, message);
	}
	if (!methods)
		return error_set(error, ERROR_FAILED,
				 "berthd's events have gone by too quickly; try again");
	trial->found =
		g_strdup_printf("%zu kinds of call were each made twice", strv_length(methods));
	return true;
}

static bool check_repeat(struct trial *trial, GError **error)
{
	struct scratch *scratch = &trial->scratch;
	if (!trial->seed && !trial->mount_count)
		return skip(trial, "no volume could be used");
	json_auto_t *events = client_get(scratch->cli, "/v1/events", error);
	if (!events)
		return false;
	const json_t *latest = json_array_get(events, json_array_size(events) - 1);

	size_t kept = json_array_size(scratch->made);
	if (makes_volumes(trial)) {
		json_auto_t *volume = scratch_create(
			scratch, REPEATED, json_pack("{s:b}", "repeatCalls", true), error);
		if (!volume)
			return false;
	}

	struct contents contents;
	if (!scratch_mount(scratch, REPEATED,
			   SCRATCH_REPEAT_CALLS | (trial->seed ? 0 : SCRATCH_READ_ONLY), &contents,
			   error))
		return false;
	if (scratch_count_mounts(scratch, REPEATED) > MAX(trial->mount_count, 1))
		return error_set(error, ERROR_FAILED,
				 "when it was repeated, NodePublishVolume made a second mount");
	return scratch_unmount_all(scratch, error) && scratch_delete(scratch, kept, error) &&
	       judge_repeats(trial, json_integer_value(json_object_get(latest, "sequence")), error);
}

/* A class may name one directory of a server for all its volumes. */
static bool check_separate(struct trial *trial, GError **error)
{
	struct scratch *scratch = &trial->scratch;
	if (obstacle(trial, NULL))
		return skip(trial, obstacle(trial, NULL));

	size_t kept = json_array_size(scratch->made);
	struct contents contents = {.seed = trial->seed};
	json_auto_t *volume = scratch_create(scratch, "second", NULL, error);
	if (!volume || !scratch_mount(scratch, "second", 0, &contents, error))
		return false;
	if (contents_check(&contents, NULL))
		return error_set(error, ERROR_FAILED,
				 "a new volume has the data of the first, so volumes that are made "
				 "with these parameters would overwrite each other's");
	trial->found = g_strdup("a second volume does not have the data of the first");
	return scratch_unmount_all(scratch, error) && scratch_delete(scratch, kept, error);
}

/* As a backup does, it takes the snapshot while the volume is in use. */
static bool check_snapshot(struct trial *trial, GError **error)
{
	struct scratch *scratch = &trial->scratch;
	if (obstacle(trial, "CREATE_DELETE_SNAPSHOT"))
		return skip(trial, obstacle(trial, "CREATE_DELETE_SNAPSHOT"));

	struct contents contents;
	if (!mount_and_check(trial, SOURCE, trial->seed, &contents, error))
		return false;
	json_auto_t *snapshot = scratch_snapshot(scratch, "snapshot", SOURCE, error);
	if (!snapshot)
		return skip_if_unsupported(trial, error);

	uint32_t seed_then = trial->seed;
	trial->seed = 0;
	contents.seed = new_seed();
	if (!contents_write(&contents, error))
		return error_prefix(error, "after the snapshot");
	trial->seed = contents.seed;

	json_auto_t *restored = scratch_create(scratch, "restored",
					       json_pack("{s:O,s:I}", "fromSnapshot",
							 json_object_get(snapshot, "name"), "size",
							 (json_int_t)trial->capacity_bytes),
					       error);
	if (!restored || !mount_and_check(trial, "restored", seed_then, &contents, error))
		return error_prefix(error, "restore");
	if (!mount_and_check(trial, SOURCE, trial->seed, &contents, error))
		return error_prefix(error, "the source, after the restore");
	trial->found = g_strdup("a restored volume has the bytes of that moment");
	return true;
}

static bool check_clone(struct trial *trial, GError **error)
{
	if (obstacle(trial, "CLONE_VOLUME"))
		return skip(trial, obstacle(trial, "CLONE_VOLUME"));

	g_autofree char *source = scratch_name(&trial->scratch, SOURCE);
	json_auto_t *clone = scratch_create(&trial->scratch, "clone",
					    json_pack("{s:s,s:I}", "fromVolume", source, "size",
						      (json_int_t)trial->capacity_bytes),
					    error);
	if (!clone)
		return skip_if_unsupported(trial, error);

	struct contents contents;
	if (!mount_and_check(trial, "clone", trial->seed, &contents, error))
		return false;
	contents.seed = new_seed();
	if (!contents_write(&contents, error))
		return false;
	if (!mount_and_check(trial, SOURCE, trial->seed, &contents, error))
		return error_prefix(error, "the source, after a write to its clone");
	trial->found = g_strdup("it has the same bytes, and changes apart from its source");
	return true;
}

static bool check_expand(struct trial *trial, GError **error)
{
	bool node_expands = instance_can(serving_instance(trial, "csi-node"), "EXPAND_VOLUME");
	const char *reason = obstacle(trial, node_expands ? NULL : "EXPAND_VOLUME");
	if (!reason && json_is_false(json_object_get(trial->class, "allowExpansion")))
		reason = "the class does not allow it";
	if (reason)
		return skip(trial, reason);

	/* Some backends, such as LVM, do not expand a volume that has a snapshot. */
	struct contents contents;
	if (!scratch_unmount_all(&trial->scratch, error) ||
	    !scratch_delete(&trial->scratch, 1, error) ||
	    !mount_and_check(trial, SOURCE, trial->seed, &contents, error))
		return false;
	int64_t room_bytes = contents_room_bytes(&contents);
	if (!scratch_unmount_all(&trial->scratch, error))
		return false;
	json_auto_t *volume =
		scratch_expand(&trial->scratch, SOURCE, 2 * trial->capacity_bytes, error);
	if (!volume)
		return skip_if_unsupported(trial, error);
	if (!mount_and_check(trial, SOURCE, trial->seed, &contents, error))
		return false;

	/* A share shows the room of its whole server. */
	bool is_sized = room_bytes > 0 && room_bytes < 2 * trial->capacity_bytes;
	/* The mount does not wait for a second attempt, which some drivers need. */
	json_auto_t *now = NULL;
	if (is_sized && contents_room_bytes(&contents) <= room_bytes &&
	    !(now = scratch_finish_expansion(&trial->scratch, SOURCE, 2 * trial->capacity_bytes,
					     error)))
		return false;
	g_autofree char *before = size_format(room_bytes);
	g_autofree char *after = size_format(contents_room_bytes(&contents));
	if (is_sized && contents_room_bytes(&contents) <= room_bytes)
		return error_set(error, ERROR_FAILED,
				 "the volume was expanded, but still has %s: %s", after,
				 json_get_string(json_object_get(now, "expansion"), "lastError")
					 ?: "see berthd's log");
	trial->found =
		is_sized ? g_strdup_printf("from %s to %s, with the same bytes", before, after)
			 : g_strdup("the bytes are the same; the size is not enforced");
	return true;
}

static bool check_unlisted(struct trial *trial, GError **error)
{
	json_auto_t *listing = backend_list_volumes(trial->scratch.cli,
						    json_get_string(trial->plugin, "name"), error);
	size_t i, j;
	json_t *volume, *handle;
	json_array_foreach(listing, i, volume)
		json_array_foreach(trial->scratch.handles, j, handle)
			if (json_equal(json_object_get(volume, "handle"), handle))
				return error_set(error, ERROR_CONFLICT,
						 "the driver still lists %s, which it has deleted",
						 json_string_value(handle));
	return listing || error_prefix(error, "list the backend's volumes");
}

static bool remove_files(struct trial *trial, GError **error)
{
	struct contents contents;
	return !trial->seed || (scratch_mount(&trial->scratch, SOURCE, 0, &contents, error) &&
				(contents.block || contents_remove(&contents, error)));
}

static bool check_delete(struct trial *trial, GError **error)
{
	struct scratch *scratch = &trial->scratch;
	/* Some drivers delete a volume and leave its files. */
	if (!remove_files(trial, scratch->given ? error : NULL) && scratch->given)
		return false;
	if (!scratch_unmount_all(scratch, error) || !scratch_delete(scratch, 0, error))
		return false;
	if (json_array_size(scratch->handles) == 0)
		return skip(trial, "no volume was made");

	bool lists = trial_controller_can(trial, "LIST_VOLUMES");
	for (int tries = 1; lists && !check_unlisted(trial, error); tries++) {
		if (tries == LISTING_TRIES || !error_is(*error, ERROR_CONFLICT))
			return false;
		g_clear_error(error);
		g_usleep(LISTING_PAUSE_MS * 1000);
	}
	trial->found = g_strdup(lists ? "the backend lists none of the volumes"
				      : "the driver says that all is deleted");
	return true;
}

const struct check checks[] = {
	{"create", check_create},       {"write", check_write},
	{"read-only", check_read_only}, {"repeat", check_repeat},
	{"separate", check_separate},   {"snapshot", check_snapshot},
	{"clone", check_clone},         {"expand", check_expand},
	{"delete", check_delete},       {0},
};
