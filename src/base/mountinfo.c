#include "base/mountinfo.h"

#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/file.h"

#define MOUNTINFO_MAX_BYTES (256 << 20)

enum {
	COLUMN_ID,
	COLUMN_PARENT,
	COLUMN_DEVICE,
	COLUMN_ROOT,
	COLUMN_PATH,
	COLUMN_OPTIONS,
	COLUMN_TAGS
};

void mount_entry_free(struct mount_entry *entry)
{
	if (!entry)
		return;
	g_free(entry->root);
	g_free(entry->path);
	g_free(entry);
}

bool mount_entry_propagates(const struct mount_entry *entry)
{
	return entry->peer_group || entry->master_group;
}

/* The tags end at a lone hyphen. What follows it, such as the source, can say anything. */
static int read_tag(const char *tags, const char *prefix)
{
	for (const char *tag = tags; *tag && *tag != '-'; tag += strspn(tag, " ")) {
		if (g_str_has_prefix(tag, prefix))
			return strtol(tag + strlen(prefix), NULL, 10);
		tag += strcspn(tag, " ");
	}
	return 0;
}

struct mount_entry *mount_entry_parse(const char *line)
{
	g_auto(GStrv) columns = g_strsplit(line, " ", COLUMN_TAGS + 1);
	if (g_strv_length(columns) <= COLUMN_TAGS)
		return NULL;

	struct mount_entry *entry = g_new0(struct mount_entry, 1);
	entry->id = strtol(columns[COLUMN_ID], NULL, 10);
	entry->parent_id = strtol(columns[COLUMN_PARENT], NULL, 10);
	entry->device = device_number_parse(columns[COLUMN_DEVICE]);
	/* The kernel writes spaces and backslashes in octal, as C does. */
	entry->root = g_strcompress(columns[COLUMN_ROOT]);
	entry->path = g_strcompress(columns[COLUMN_PATH]);
	entry->peer_group = read_tag(columns[COLUMN_TAGS], "shared:");
	entry->master_group = read_tag(columns[COLUMN_TAGS], "master:");
	const char *hyphen = strstr(columns[COLUMN_TAGS], "- ");
	entry->is_fuse = hyphen && g_str_has_prefix(hyphen, "- fuse");
	return entry;
}

GPtrArray *mountinfo_parse(const char *text)
{
	GPtrArray *mounts = g_ptr_array_new_with_free_func((GDestroyNotify)mount_entry_free);
	g_auto(GStrv) lines = g_strsplit_set(text, "\n", 0);
	STRV_FOR_EACH(line, lines) {
		struct mount_entry *entry = mount_entry_parse(line);
		if (entry)
			g_ptr_array_add(mounts, entry);
	}
	return mounts;
}

GPtrArray *mountinfo_read(pid_t pid, GError **error)
{
	g_autofree char *path =
		pid ? g_strdup_printf("/proc/%d/mountinfo", pid) : g_strdup("/proc/self/mountinfo");
	g_autofree char *text = file_read(path, MOUNTINFO_MAX_BYTES, NULL, error);
	return text ? mountinfo_parse(text) : NULL;
}

const struct mount_entry *mountinfo_find(const GPtrArray *mounts, const char *path)
{
	const struct mount_entry *found = NULL;
	ARRAY_FOR_EACH(const struct mount_entry, entry, mounts)
		if (strcmp(entry->path, path) == 0)
			found = entry;
	return found;
}

bool path_is_within(const char *path, const char *directory)
{
	size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
	return strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]);
}
