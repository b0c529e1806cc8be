#include "mount/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "os/file.h"
#include "os/log.h"
#include "os/mountpoint.h"
#include "os/spare.h"

/* pods/ and the staging directory keep others out; see mounter_prepare_root. */
#define DIRECTORY_MODE 0750

static bool make_parent(const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	return directory_make(parent, DIRECTORY_MODE, error);
}

static bool write_record(const char *root, const struct place *place, GHashTable *record,
			 GError **error)
{
	g_autofree char *path = layout_record_path(root, place);
	json_auto_t *json = json_from_strmap(record);
	g_autofree char *text = json_print(json);
	/* After a restart it is there already, and a full disk must not stop the confirming. */
	g_autofree char *old = file_read(path, RECORD_MAX_BYTES, NULL, NULL);
	return g_strcmp0(old, text) == 0 ||
	       (make_parent(path, error) && file_write(path, text, 0640, FILE_VOLATILE, error));
}

static bool link_block_target(const char *root, const struct place *place, const char *target,
			      GError **error)
{
	g_autofree char *link = layout_link_path(root, place);
	if (!make_parent(link, error))
		return false;
	while (symlink(target, link) < 0 && errno != EEXIST)
		if (!spare_allows_retry(link))
			return error_from_errno(error, "create link %s", link);
	return true;
}

bool disk_prepare(const char *root, const struct place *place, GHashTable *record, GError **error)
{
	g_autofree char *path = layout_path(root, place);
	if (!write_record(root, place, record, error))
		return false;
	if (!place->uid)
		return directory_make(path, DIRECTORY_MODE, error);
	/* The plugin makes the target itself. */
	return !place->block ||
	       (make_parent(path, error) && link_block_target(root, place, path, error));
}

/* Some drivers mount one level below the path that they are given. */
static bool has_mount_inside(const char *directory)
{
	g_auto(GStrv) names = directory_list(directory, NULL);
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		struct mountpoint found;
		if (!mountpoint_look(path, &found, NULL) || found.mounted)
			return true;
	}
	return false;
}

/* A block volume is usually bound, but a device node or a link to one serves as well. */
static bool names_device(const struct place *place, const struct mountpoint *found)
{
	return place->block && (S_ISBLK(found->mode) || S_ISLNK(found->mode));
}

enum fact disk_look(const char *root, const struct place *place)
{
	g_autofree char *path = layout_path(root, place);
	struct mountpoint found;
	if (!mountpoint_look(path, &found, NULL))
		return FACT_UNCERTAIN;
	if (found.mounted || (S_ISDIR(found.mode) && has_mount_inside(path)))
		return FACT_YES;
	return names_device(place, &found) ? FACT_YES : FACT_NO;
}

void disk_remove_device_name(const char *root, const struct place *place)
{
	g_autofree char *path = layout_path(root, place);
	struct mountpoint found;
	if (mountpoint_look(path, &found, NULL) && !found.mounted && names_device(place, &found))
		unlink(path);
}

bool disk_target_is_bare_staging(const char *root, const struct place *target,
				 const struct place *staging)
{
	g_autofree char *target_path = layout_path(root, target);
	g_autofree char *staging_path = layout_path(root, staging);
	struct mountpoint at_target, at_staging;
	return mountpoint_look(staging_path, &at_staging, NULL) && at_staging.exists &&
	       !at_staging.mounted && mountpoint_look(target_path, &at_target, NULL) &&
	       mountpoint_same_file(&at_target, &at_staging);
}

static bool set_aside(const char *root, const struct place *place, const char *path, GError **error)
{
	g_autofree char *name = g_strdup_printf(
		"%s.%" PRId64, place->spec_name ?: place->handle_sha256, g_get_real_time());
	g_autofree char *directory = g_build_filename(root, SET_ASIDE_DIRECTORY, NULL);
	g_autofree char *shelter = g_build_filename(directory, name, NULL);
	if (!directory_make(directory, 0700, error))
		return false;
	if (rename(path, shelter) < 0)
		return error_from_errno(error, "move %s out of the way", path);

	log_warning("found files where a volume should have been mounted, and kept them", "from",
		    path, "to", shelter);
	return true;
}

static bool remove_or_set_aside(const char *root, const struct place *place, const char *path,
				GError **error)
{
	struct mountpoint found;
	if (!mountpoint_look(path, &found, error))
		return false;
	if (!found.exists)
		return true;
	if (S_ISREG(found.mode) && found.size_bytes > 0 && !found.mounted)
		return set_aside(root, place, path, error);

	g_autoptr(GError) failure = NULL;
	if (file_remove(path, &failure))
		return true;
	if (errno == ENOTEMPTY && !has_mount_inside(path))
		return set_aside(root, place, path, error);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

bool disk_clear_bare_target(const char *root, const struct place *place, GError **error)
{
	g_autofree char *path = layout_path(root, place);
	return disk_look(root, place) != FACT_NO || remove_or_set_aside(root, place, path, error);
}

void disk_prune(const char *root, const char *directory)
{
	g_autofree char *pods = g_build_filename(root, LAYOUT_PODS "/", NULL);
	g_autofree char *path = g_strdup(directory);
	while (g_str_has_prefix(path, pods) && (rmdir(path) == 0 || errno == ENOENT))
		*strrchr(path, '/') = '\0';
}

/* Removes the record and the directory that holds it. */
static bool remove_record(const char *root, const struct place *place, GError **error)
{
	g_autofree char *path = layout_record_path(root, place);
	g_autofree char *directory = g_path_get_dirname(path);
	return file_remove_written(path, error) &&
	       remove_or_set_aside(root, place, directory, error);
}

static bool exists(const char *path)
{
	struct mountpoint found;
	return !mountpoint_look(path, &found, NULL) || found.exists;
}

/* The targets and the staging of a block volume share one record, which goes with the last. */
static bool tidy_block(const char *root, const struct place *place, GError **error)
{
	g_autofree char *devices = g_build_filename(root, LAYOUT_CSI, LAYOUT_BLOCK, NULL);
	g_autofree char *targets = g_build_filename(devices, "publish", place->spec_name, NULL);
	g_autofree char *staging = g_build_filename(devices, "staging", place->spec_name, NULL);
	g_autofree char *own = g_build_filename(devices, place->spec_name, NULL);
	if (place->uid) {
		g_autofree char *link = layout_link_path(root, place);
		if (!file_remove(link, error))
			return false;
		disk_prune(root, link);
	}
	rmdir(targets);
	if (exists(targets) || exists(staging))
		return true;
	if (!remove_record(root, place, error))
		return false;
	rmdir(own);
	return true;
}

void disk_hold(const char *root, const struct place *place, struct hold *hold)
{
	if (!hold)
		return;

	g_autofree char *record = layout_record_path(root, place);
	hold->record_fd = open(record, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	/* A plugin removes its own targets. */
	if (!place->uid) {
		g_autofree char *path = layout_path(root, place);
		hold->mount_point_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	}
}

bool disk_tidy(const char *root, const struct place *place, GError **error)
{
	g_autofree char *path = layout_path(root, place);
	if (!remove_or_set_aside(root, place, path, error))
		return false;
	if (place->block)
		return tidy_block(root, place, error);
	if (!remove_record(root, place, error))
		return false;
	disk_prune(root, path);
	return true;
}

GHashTable *disk_read_record(const char *root, const struct place *place)
{
	g_autofree char *path = layout_record_path(root, place);
	size_t size_bytes;
	g_autofree char *text = file_read(path, RECORD_MAX_BYTES, &size_bytes, NULL);
	json_auto_t *json = text ? json_parse(text, size_bytes, NULL) : NULL;

	GHashTable *record = NULL;
	const char *key;
	json_t *value;
	json_object_foreach(json, key, value)
		if (json_is_string(value))
			strmap_set(&record, key, json_string_value(value));
	return record;
}
