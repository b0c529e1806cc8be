#include "cdi/index.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define PROBLEMS_MAX_SHOWN 3
#define NAME_MAX_SHOWN_BYTES 400

/* File times are coarse, so a file that is this fresh could change again and keep its stamp. */
#define STAMP_SETTLES_MS 2000

struct spec_file {
	char *path;
	struct stat stamp;
	bool settled;
	struct cdi_spec *spec;
};

struct entry {
	const struct spec_file *file;
	const struct cdi_device *device;
	size_t directory;              /* its place in the list */
	const struct spec_file *rival; /* in that directory, defining the device too; or NULL */
};

struct cdi_index {
	char **directories;
	GHashTable *files;   /* by path */
	GHashTable *entries; /* by "vendor/class=name" */
	char **problems;
};

static void spec_file_free(void *data)
{
	struct spec_file *file = data;
	if (!file)
		return;
	cdi_spec_free(file->spec);
	g_free(file->path);
	g_free(file);
}

static void add_entries(struct cdi_index *index, const struct spec_file *file, size_t directory)
{
	ARRAY_FOR_EACH(struct cdi_device, device, file->spec->devices) {
		char *name = g_strconcat(file->spec->kind, "=", device->name, NULL);
		const struct entry *earlier = g_hash_table_lookup(index->entries, name);
		struct entry *entry = g_new0(struct entry, 1);
		*entry = (struct entry){file, device, directory};
		if (earlier && earlier->directory == directory)
			entry->rival = earlier->file;
		g_hash_table_replace(index->entries, name, entry);
	}
}

static bool is_current(const struct spec_file *file, const struct stat *now)
{
	return file->settled && file->stamp.st_dev == now->st_dev &&
	       file->stamp.st_ino == now->st_ino &&
	       file->stamp.st_ctim.tv_sec == now->st_ctim.tv_sec &&
	       file->stamp.st_ctim.tv_nsec == now->st_ctim.tv_nsec;
}

/* Takes the file out of `known` if it has not changed. NULL with no error if it is no spec. */
static struct spec_file *load_file(const char *path, GHashTable *known, GError **error)
{
	struct stat stamp;
	/* Opening a FIFO would block for good. */
	if (!(g_str_has_suffix(path, ".json") || g_str_has_suffix(path, ".yaml")) ||
	    stat(path, &stamp) < 0 || !S_ISREG(stamp.st_mode))
		return NULL;

	struct spec_file *file = g_hash_table_lookup(known, path);
	if (file && is_current(file, &stamp)) {
		g_hash_table_steal(known, path);
		return file;
	}
	bool settled = clock_wall_ms() - stamp.st_ctim.tv_sec * 1000 > STAMP_SETTLES_MS;
	struct cdi_spec *spec = cdi_spec_read(path, error);
	if (!spec)
		return NULL;
	file = g_new0(struct spec_file, 1);
	*file = (struct spec_file){g_strdup(path), stamp, settled, spec};
	return file;
}

static void load_directory(struct cdi_index *index, size_t directory, GHashTable *known)
{
	g_autoptr(GError) list_error = NULL;
	g_auto(GStrv) names = directory_list(index->directories[directory], &list_error);
	if (list_error)
		strv_append(&index->problems, list_error->message);

	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(index->directories[directory], name, NULL);
		g_autoptr(GError) error = NULL;
		/* It is there already if its directory is listed twice. */
		struct spec_file *file =
			g_hash_table_lookup(index->files, path) ?: load_file(path, known, &error);
		if (error && !error_is(error, ERROR_NOT_FOUND))
			strv_append(&index->problems, error->message);
		if (!file)
			continue;
		if (!g_hash_table_contains(index->files, path))
			g_hash_table_insert(index->files, file->path, file);
		add_entries(index, file, directory);
	}
}

static GHashTable *file_table_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, spec_file_free);
}

void cdi_index_refresh(struct cdi_index *index)
{
	g_autoptr(GHashTable) known = index->files;
	index->files = file_table_new();
	g_hash_table_remove_all(index->entries);
	g_clear_pointer(&index->problems, g_strfreev);
	for (size_t i = 0; index->directories[i]; i++)
		load_directory(index, i, known);
}

struct cdi_index *cdi_index_load(const char *const *directories)
{
	struct cdi_index *index = g_new0(struct cdi_index, 1);
	index->directories = g_strdupv((char **)directories);
	index->files = file_table_new();
	index->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	cdi_index_refresh(index);
	return index;
}

void cdi_index_free(struct cdi_index *index)
{
	if (!index)
		return;
	g_hash_table_unref(index->entries);
	g_hash_table_unref(index->files);
	g_strfreev(index->directories);
	g_strfreev(index->problems);
	g_free(index);
}

static bool check_names(const struct cdi_index *index, char *const *names, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	STRV_FOR_EACH(name, names) {
		const struct entry *entry = g_hash_table_lookup(index->entries, name);
		if (entry && !entry->rival)
			continue;
		g_autofree char *shown = text_shorten(name, NAME_MAX_SHOWN_BYTES);
		g_string_append_printf(text, "%s%s", text->len > 0 ? ", " : "", shown);
		if (entry)
			g_string_append_printf(text, " (defined by both %s and %s)",
					       entry->rival->path, entry->file->path);
	}
	if (text->len == 0)
		return true;

	for (size_t i = 0; i < MIN(strv_length(index->problems), PROBLEMS_MAX_SHOWN); i++)
		g_string_append_printf(text, "; passed over %s", index->problems[i]);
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

static void merge_edits(struct cdi_edits *to, const struct cdi_edits *from)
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
		const struct entry *entry = g_hash_table_lookup(index->entries, name);
		if (g_hash_table_add(merged, (void *)entry->file->spec))
			merge_edits(edits, &entry->file->spec->edits);
		if (g_hash_table_add(merged, (void *)entry->device))
			merge_edits(edits, &entry->device->edits);
	}
	if (edits->mounts)
		g_ptr_array_sort(edits->mounts, compare_mounts);
	return edits;
}
