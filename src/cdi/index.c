#include "cdi/index.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "cdi/folder.h"
#include "cdi/gpu.h"

#define PROBLEMS_MAX_SHOWN 3
#define NAME_MAX_SHOWN_BYTES 400

struct cdi_index {
	char **directories;
	GPtrArray *folders;
};

void cdi_index_refresh(struct cdi_index *index)
{
	ARRAY_FOR_EACH(struct cdi_folder, folder, index->folders)
		cdi_folder_refresh(folder);
}

struct cdi_index *cdi_index_load(const char *const *directories)
{
	struct cdi_index *index = g_new0(struct cdi_index, 1);
	index->directories = g_strdupv((char **)directories);
	index->folders = g_ptr_array_new_with_free_func((GDestroyNotify)cdi_folder_free);
	STRV_FOR_EACH(directory, directories)
		g_ptr_array_add(index->folders, cdi_folder_new(directory));
	ARRAY_FOR_EACH(struct cdi_folder, folder, index->folders)
		cdi_folder_read(folder);
	return index;
}

void cdi_index_free(struct cdi_index *index)
{
	if (!index)
		return;
	g_ptr_array_unref(index->folders);
	g_strfreev(index->directories);
	g_free(index);
}

/* The definition at `place` among those of the last directory that has any; or NULL. */
static const struct cdi_definition *find(const struct cdi_index *index, const char *name,
					 guint place)
{
	const GPtrArray *last = NULL;
	ARRAY_FOR_EACH(struct cdi_folder, folder, index->folders)
		last = cdi_folder_find(folder, name) ?: last;
	return array_item_or_null(last, place);
}

static bool check_names(const struct cdi_index *index, char *const *names, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const struct gpu_runtime *runtime = NULL;
	STRV_FOR_EACH(name, names) {
		const struct cdi_definition *entry = find(index, name, 0);
		const struct cdi_definition *rival = find(index, name, 1);
		if (entry && !rival)
			continue;
		g_autofree char *shown = text_shorten(name, NAME_MAX_SHOWN_BYTES);
		g_string_append_printf(text, "%s%s", text->len > 0 ? ", " : "", shown);
		if (entry && rival)
			g_string_append_printf(text, " (defined by both %s and %s)", entry->path,
					       rival->path);
		else
			runtime = runtime ?: gpu_runtime_of_name(name);
	}
	if (text->len == 0)
		return true;

	g_auto(GStrv) problems = NULL;
	ARRAY_FOR_EACH(struct cdi_folder, folder, index->folders)
		cdi_folder_list_problems(folder, &problems);
	for (size_t i = 0; problems && problems[i] && i < PROBLEMS_MAX_SHOWN; i++)
		g_string_append_printf(text, "; passed over %s", problems[i]);
	if (runtime)
		g_string_append_printf(text,
				       "; to write the spec of the GPUs that %s names, run `%s`",
				       runtime->variable, runtime->generator);
	g_autofree char *directories = g_strjoinv(", ", index->directories);
	return error_set(error, ERROR_NOT_FOUND, "the CDI specs in %s do not resolve %s",
			 directories, text->str);
}

static void set_variable(char ***env, const char *assignment)
{
	size_t name_bytes = strcspn(assignment, "=") + 1;
	for (char **old = *env; old && *old; old++) {
		if (strncmp(*old, assignment, name_bytes) == 0) {
			text_set(old, assignment);
			return;
		}
	}
	strv_append(env, assignment);
}

/* Adds copies of the items. Each replaces an earlier one with the same string at key_offset. */
static void merge_list(const struct schema *schema, size_t key_offset, GPtrArray **list,
		       const GPtrArray *items)
{
	ARRAY_FOR_EACH(void, item, items) {
		const char *key = G_STRUCT_MEMBER(char *, item, key_offset);
		ARRAY_FOR_EACH(void, old, *list) {
			if (g_str_equal(G_STRUCT_MEMBER(char *, old, key_offset), key)) {
				schema_list_remove(schema, *list, old);
				break;
			}
		}
		schema_list_add(list, schema_copy(schema, item));
	}
}

static void add_gid(json_t **gids, json_t *gid)
{
	if (json_integer_value(gid) == 0)
		return;
	for (size_t i = 0; i < json_array_size(*gids); i++)
		if (json_equal(json_array_get(*gids, i), gid))
			return;
	if (!*gids)
		*gids = json_array();
	json_array_append(*gids, gid);
}

void cdi_edits_merge(struct cdi_edits *to, const struct cdi_edits *from)
{
	STRV_FOR_EACH(assignment, from->env)
		set_variable(&to->env, assignment);
	merge_list(&cdi_device_node_schema, offsetof(struct cdi_device_node, path),
		   &to->device_nodes, from->device_nodes);
	merge_list(&cdi_mount_schema, offsetof(struct cdi_mount, container_path), &to->mounts,
		   from->mounts);
	merge_list(&cdi_net_device_schema, offsetof(struct cdi_net_device, host_interface),
		   &to->net_devices, from->net_devices);
	ARRAY_FOR_EACH(struct cdi_hook, hook, from->hooks)
		schema_list_add(&to->hooks, schema_copy(&cdi_hook_schema, hook));
	for (size_t i = 0; i < json_array_size(from->additional_gids); i++)
		add_gid(&to->additional_gids, json_array_get(from->additional_gids, i));
	if (from->intel_rdt) {
		json_decref(to->intel_rdt);
		to->intel_rdt = json_incref(from->intel_rdt);
	}
}

static int mount_depth(const struct cdi_mount *mount)
{
	g_autofree char *path = g_canonicalize_filename(mount->container_path, "/");
	int depth = 0;
	for (const char *at = path; *at; at++)
		depth += *at == '/' && at[1];
	return depth;
}

static int compare_mounts(const void *a, const void *b)
{
	return mount_depth(*(struct cdi_mount *const *)a) -
	       mount_depth(*(struct cdi_mount *const *)b);
}

struct cdi_edits *cdi_index_resolve(const struct cdi_index *index, char *const *names,
				    GError **error)
{
	if (!check_names(index, names, error))
		return NULL;

	struct cdi_edits *edits = g_new0(struct cdi_edits, 1);
	g_autoptr(GHashTable) merged = g_hash_table_new(NULL, NULL);
	STRV_FOR_EACH(name, names) {
		const struct cdi_definition *entry = find(index, name, 0);
		if (g_hash_table_add(merged, (void *)entry->spec))
			cdi_edits_merge(edits, &entry->spec->edits);
		if (g_hash_table_add(merged, (void *)entry->device))
			cdi_edits_merge(edits, &entry->device->edits);
	}
	if (edits->mounts)
		g_ptr_array_sort(edits->mounts, compare_mounts);
	return edits;
}
