#include "schedule/host_files.h"

#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "libexec/backup/order.h"
#include "os/file.h"

#define ALLOWED_SUFFIX ".allowed"
#define DIGEST_BYTES 64

static char *path_of(const char *root, const struct schedule *schedule, const char *suffix)
{
	return g_strconcat(root, "/" SCHEDULES_FOLDER "/", schedule->namespace, "@", schedule->name,
			   suffix, NULL);
}

static char *digest_of(const struct schedule *schedule)
{
	json_auto_t *json =
		json_pack("[s,s?,s?]", schedule->uid, schedule->spec.before, schedule->spec.after);
	g_autofree char *text = json_print(json);
	return text_sha256(text);
}

/* On a lone host too, which may join a cluster later. */
bool host_allow_commands(const struct catalog *catalog, const struct schedule *schedule,
			 GError **error)
{
	g_autofree char *path = path_of(catalog->context->root, schedule, ALLOWED_SUFFIX);
	if (!schedule->spec.before && !schedule->spec.after)
		return file_remove(path, error);
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *digest = digest_of(schedule);
	return directory_make(folder, 0700, error) &&
	       file_write(path, digest, 0600, FILE_DURABLE, error);
}

bool host_check_commands(const struct catalog *catalog, const struct schedule *schedule,
			 GError **error)
{
	g_autofree char *path = path_of(catalog->context->root, schedule, ALLOWED_SUFFIX);
	g_autofree char *allowed = file_read(path, DIGEST_BYTES, NULL, NULL);
	g_autofree char *digest = digest_of(schedule);
	return !cluster_is_shared(catalog->cluster) || text_equal(allowed, digest) ||
	       error_set(error, ERROR_DENIED,
			 "node %s runs only commands that were given to it; repeat `berth schedule "
			 "create` there",
			 catalog->context->node);
}

char *host_owed_file(const struct schedule *schedule)
{
	g_autofree char *path = path_of("", schedule, OWED_SUFFIX);
	return g_path_get_basename(path);
}

static bool has_contents(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && status.st_size > 0;
}

char **host_list_owed_files(const char *root)
{
	g_autofree char *folder = g_build_filename(root, SCHEDULES_FOLDER, NULL);
	g_auto(GStrv) names = directory_list(folder, NULL);
	char **owed = NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		if (g_str_has_suffix(name, OWED_SUFFIX) && has_contents(path))
			strv_append(&owed, name);
	}
	return owed;
}

void host_forget_schedule(const char *root, const struct schedule *schedule)
{
	g_autofree char *allowed = path_of(root, schedule, ALLOWED_SUFFIX);
	g_autofree char *owed = path_of(root, schedule, OWED_SUFFIX);
	file_remove_written(allowed, NULL);
	if (!has_contents(owed))
		file_remove(owed, NULL);
}
