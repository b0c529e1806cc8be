#include "engine/search.h"

#include <errno.h>
#include <string.h>

#include "base/each.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mountinfo.h"

/* Drivers, and whoever else is given the host's root, have these under paths of their own. */
static const char *const own_path_parts[] = {
	"/volumes/kubernetes.io~csi/",
	"/plugins/kubernetes.io/csi/",
	NULL,
};

static bool is_copy_of_ours(const struct mount_entry *entry, const GPtrArray *ours)
{
	STRV_FOR_EACH(part, own_path_parts)
		if (strstr(entry->path, part))
			return true;
	if (strstr(entry->path, "/" EXPOSED_NAME "/") &&
	    g_str_has_suffix(entry->path, "/" EXPOSE_VIEW_NAME))
		return true;

	const struct mount_entry *original = mountinfo_find(ours, entry->path);
	return entry->propagates && original && original->device == entry->device;
}

static bool has_volume(const GPtrArray *ours, const GPtrArray *theirs,
		       const struct mount_entry *volume)
{
	ARRAY_FOR_EACH(const struct mount_entry, entry, theirs)
		if (entry->device == volume->device && path_is_within(entry->root, volume->root) &&
		    !is_copy_of_ours(entry, ours))
			return true;
	return false;
}

bool search_namespace(const GPtrArray *ours, const GPtrArray *theirs, const char *path)
{
	const struct mount_entry *volume = mountinfo_find(ours, path);
	return volume && has_volume(ours, theirs, volume);
}

/* A process that has ended has no namespace, even while it is a zombie. */
static bool has_ended(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/mnt", pid);
	char link[1];
	return readlink(path, link, sizeof(link)) < 0 && (errno == ENOENT || errno == ESRCH);
}

static void search_process(const GPtrArray *searches, const GPtrArray *ours, pid_t pid,
			   GHashTable *visited)
{
	/* We may be allowed the table and not the name of the namespace. */
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/mnt", pid);
	g_autofree char *namespace = g_file_read_link(path, NULL);
	if (namespace && g_hash_table_contains(visited, namespace))
		return;

	g_autoptr(GPtrArray) theirs = mountinfo_read(pid, NULL);
	if (!theirs && has_ended(pid))
		return;
	if (theirs && namespace)
		g_hash_table_add(visited, g_steal_pointer(&namespace));

	ARRAY_FOR_EACH(struct search, search, searches) {
		if (search->result == SIGHTING_SEEN)
			continue;
		if (!theirs)
			search->result = SIGHTING_UNKNOWN;
		else if (search_namespace(ours, theirs, search->path))
			*search = (struct search){search->path, SIGHTING_SEEN, pid};
	}
}

void search_containers(const GPtrArray *searches)
{
	g_autoptr(GPtrArray) ours = mountinfo_read(0, NULL);
	g_auto(GStrv) entries = directory_list("/proc", NULL);
	ARRAY_FOR_EACH(struct search, search, searches)
		search->result = entries && mountinfo_find(ours, search->path) ? SIGHTING_NONE
									       : SIGHTING_UNKNOWN;

	g_autoptr(GHashTable) visited =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_hash_table_add(visited, g_file_read_link("/proc/self/ns/mnt", NULL) ?: g_strdup(""));
	STRV_FOR_EACH(entry, entries) {
		int64_t pid;
		if (g_ascii_string_to_signed(entry, 10, 1, INT32_MAX, &pid, NULL))
			search_process(searches, ours, pid, visited);
	}
}
