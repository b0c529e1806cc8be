#include "supervisor/pod/links.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"

/* The paths ALIAS/plugins/NAME that the pod mounts, whole or in part. A driver that mounts only all
 * of `plugins` makes a directory of its own name there. */
static char **own_directories(const char *alias, const char *group, const struct pod_spec *pod)
{
	char **paths = NULL;
	bool mounts_all = false;
	g_autofree char *plugins = g_strconcat(alias, "/plugins/", NULL);
	ARRAY_FOR_EACH(const struct pod_volume, volume, alias && pod ? pod->volumes : NULL) {
		g_autofree char *path = g_canonicalize_filename(volume->host_path ?: "/", "/");
		g_autofree char *with_slash = g_strconcat(path, "/", NULL);
		mounts_all |= g_str_equal(with_slash, plugins);
		if (!g_str_has_prefix(path, plugins))
			continue;
		char *name = path + strlen(plugins);
		*strchrnul(name, '/') = '\0';
		/* That one holds the mounts of all drivers. */
		if (!g_str_equal(name, "kubernetes.io"))
			strv_append(&paths, path);
	}
	g_autofree char *named = g_strconcat(plugins, group, NULL);
	if (!paths && mounts_all && !strchr(group, '/') && !g_str_equal(group, "kubernetes.io"))
		strv_append(&paths, named);
	return paths;
}

static char *target_of(const struct supervisor *supervisor, const char *path)
{
	return g_strconcat(supervisor->context->root, path + strlen(supervisor->owner->root_alias),
			   NULL);
}

/* What is there stays, unless it is a link to nothing, as after a root has been moved. */
static bool make_link(const char *path, const char *target, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	return g_file_test(path, G_FILE_TEST_EXISTS) ||
	       (directory_make(parent, 0755, error) && file_remove(path, error) &&
		(symlink(target, path) == 0 || error_from_errno(error, "make the link %s", path)));
}

void pod_links_make(const struct process *process, const struct pod_spec *pod)
{
	const struct supervisor *supervisor = process->supervisor;
	g_auto(GStrv) paths = own_directories(supervisor->owner->root_alias, process->group, pod);
	g_autofree char *pods = g_strconcat(supervisor->owner->root_alias, "/pods", NULL);
	/* A kubelet of this host may come to run the same driver, and would share its socket. */
	if (!paths || g_file_test(pods, G_FILE_TEST_EXISTS))
		return;
	STRV_FOR_EACH(path, paths) {
		g_autofree char *target = target_of(supervisor, path);
		g_autoptr(GError) error = NULL;
		if (!make_link(path, target, &error))
			events_warn(supervisor->context->events, supervisor->owner->noun,
				    process->group, "link-failed", "%s", error->message);
	}
}

static bool is_needed(const struct supervisor *supervisor, const char *path)
{
	g_autofree const char **names = table_keys(supervisor->deployments, NULL);
	STRV_FOR_EACH(name, names) {
		ARRAY_FOR_EACH(const struct process_record, record,
			       supervisor_deployment(supervisor, name)->processes) {
			g_auto(GStrv) paths = own_directories(supervisor->owner->root_alias, name,
							      record->spec.pod);
			if (record->stage != STAGE_RETIRED && strv_contains(paths, path))
				return true;
		}
	}
	return false;
}

void pod_links_remove(const struct process *process, const struct pod_spec *pod)
{
	const struct supervisor *supervisor = process->supervisor;
	g_auto(GStrv) paths = own_directories(supervisor->owner->root_alias, process->group, pod);
	STRV_FOR_EACH(path, paths) {
		g_autofree char *ours = target_of(supervisor, path);
		g_autofree char *found = g_file_read_link(path, NULL);
		g_autofree char *parent = g_path_get_dirname(path);
		if (text_equal(found, ours) && !is_needed(supervisor, path) && unlink(path) == 0 &&
		    rmdir(parent) == 0)
			rmdir(supervisor->owner->root_alias);
	}
}
