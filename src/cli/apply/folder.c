#include "cli/apply/folder.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "cli/apply/files.h"
#include "document/document.h"
#include "manifest/driver/driver.h"
#include "manifest/driver/workload.h"
#include "os/file.h"

/* The search of subfolders serves only a message, and the directory may be anybody's home. */
#define SEARCH_MAX_ENTRIES 2000
#define FOLDERS_MAX_SHOWN 4

/* Hidden files are editors' copies, and a kustomization describes the files beside it. */
static bool is_manifest_name(const char *name)
{
	static const char *const suffixes[] = {".yaml", ".yml", ".json", ".hcl", NULL};
	g_autofree char *lower = g_ascii_strdown(name, -1);
	if (*name == '.' || g_str_has_prefix(lower, "kustomization."))
		return false;
	STRV_FOR_EACH(suffix, suffixes)
		if (g_str_has_suffix(lower, suffix))
			return true;
	return false;
}

char **folder_manifests(const char *directory, GError **error)
{
	g_auto(GStrv) names = directory_list(directory, error);
	char **paths = names ? g_new0(char *, 1) : NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		if (is_manifest_name(name) && !g_file_test(path, G_FILE_TEST_IS_DIR))
			strv_append(&paths, path);
	}
	return paths;
}

static bool only_lists_neighbours(const struct value *kustomization)
{
	static const char *const harmless[] = {
		"apiVersion",        "kind",      "metadata", "labels", "commonLabels",
		"commonAnnotations", "resources", NULL};
	ARRAY_FOR_EACH(const struct value, member, kustomization->children)
		if (member->type != VALUE_NULL && !g_strv_contains(harmless, member->key ?: ""))
			return false;
	VALUE_FOR_EACH(resource, kustomization, "resources") {
		const char *name = resource->text ?: "";
		name += g_str_has_prefix(name, "./") ? 2 : 0;
		if (strchr(name, '/') || !is_manifest_name(name))
			return false;
	}
	return true;
}

char *folder_advise_kustomize(const char *directory)
{
	static const char *const names[] = {"kustomization.yaml", "kustomization.yml",
					    "Kustomization", NULL};
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		g_autoptr(GPtrArray) documents = g_file_test(path, G_FILE_TEST_IS_REGULAR)
							 ? document_read(path, DOCUMENT_YAML, NULL)
							 : NULL;
		if (documents && documents->len > 0 && !only_lists_neighbours(documents->pdata[0]))
			return g_strdup_printf("berth does not follow %s; for that, use `kubectl "
					       "kustomize %s | berth apply -f -`",
					       path, directory);
	}
	return NULL;
}

static bool file_has_driver(const char *path)
{
	size_t size_bytes;
	g_autofree char *bytes = g_file_test(path, G_FILE_TEST_IS_REGULAR)
					 ? file_read(path, DOCUMENT_MAX_BYTES, &size_bytes, NULL)
					 : NULL;
	if (!bytes)
		return false;
	g_autoptr(Manifest) manifest = manifest_new("default", false);
	manifest_add(manifest, path, bytes, size_bytes);
	manifest_find_drivers(manifest);
	return manifest_objects_have(manifest->objects, KIND_DRIVER);
}

/* The nearest first. */
static char **find_driver_folders(const char *top)
{
	char **found = NULL;
	g_autoptr(GPtrArray) queue = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(queue, g_strdup(top));
	unsigned int entries = 0;
	for (guint i = 0; i < queue->len && strv_length(found) < FOLDERS_MAX_SHOWN; i++) {
		const char *directory = queue->pdata[i];
		g_auto(GStrv) names = directory_list(directory, NULL);
		STRV_FOR_EACH(name, names) {
			if (++entries > SEARCH_MAX_ENTRIES)
				return found;
			g_autofree char *path = g_build_filename(directory, name, NULL);
			if (*name != '.' && g_file_test(path, G_FILE_TEST_IS_DIR) &&
			    !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
				g_ptr_array_add(queue, g_steal_pointer(&path));
			else if (i > 0 && is_manifest_name(name) &&
				 !strv_contains(found, directory) && file_has_driver(path))
				strv_append(&found, directory);
		}
	}
	return found;
}

char *folder_advise(const char *directory)
{
	char *advice = folder_advise_kustomize(directory);
	g_auto(GStrv) folders = advice ? NULL : find_driver_folders(directory);
	if (!folders)
		return advice;
	g_autofree char *list = g_strjoinv(", ", folders);
	return g_strdup_printf("a driver's pods are in %s; berth reads no subfolders, so give each "
			       "that you want to -f",
			       list);
}
