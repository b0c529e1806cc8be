#include "cdi/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/text.h"

/* The rest of a longer list is one name, which resolves to nothing. */
#define LIST_MAX_GPUS 1024

static const struct gpu_runtime runtimes[] = {
	{"NVIDIA_VISIBLE_DEVICES", "nvidia.com/gpu", "/var/run/nvidia-container-devices",
	 "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"},
	{"AMD_VISIBLE_DEVICES", "amd.com/gpu", NULL,
	 "amd-ctk cdi generate --output=/etc/cdi/amd.json"},
};

/* Each is followed by a number. Other nodes, such as /dev/kfd, serve all GPUs. */
static const char *const node_stems[] = {"nvidia", "card", "renderD", "accel", "gpu", NULL};

static void add_name(char ***names, const struct gpu_runtime *runtime, const char *id)
{
	g_autofree char *name = g_strconcat(runtime->kind, "=", id, NULL);
	if (*id && !g_str_equal(id, "void") && !g_str_equal(id, "none") &&
	    !strv_contains(*names, name))
		strv_append(names, name);
}

static void take_mounts(char ***names, const struct gpu_runtime *runtime, GPtrArray *mounts)
{
	for (guint i = 0; i < schema_list_length(mounts);) {
		struct cdi_mount *mount = mounts->pdata[i];
		const char *path = mount->container_path ?: "";
		g_autofree char *directory = g_path_get_dirname(path);
		if (!g_str_equal(directory, runtime->mounts_directory)) {
			i++;
			continue;
		}
		add_name(names, runtime, path + strlen(directory) + 1);
		schema_list_remove(&cdi_mount_schema, mounts, mount);
	}
}

char **gpu_take_runtime_request(struct cdi_edits *edits)
{
	char **names = NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		const struct gpu_runtime *runtime = &runtimes[i];
		const char *value = g_environ_getenv(edits->env, runtime->variable) ?: "";
		if (*value && text_equal(value, runtime->mounts_directory)) {
			take_mounts(&names, runtime, edits->mounts);
			continue;
		}
		g_auto(GStrv) ids = g_strsplit(value, ",", LIST_MAX_GPUS);
		for (char **id = ids; *id; id++)
			add_name(&names, runtime, g_strstrip(*id));
	}
	return names;
}

const struct gpu_runtime *gpu_runtime_of_name(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		if (g_str_has_prefix(name, runtimes[i].kind) &&
		    name[strlen(runtimes[i].kind)] == '=')
			return &runtimes[i];
	return NULL;
}

static bool is_gpu_node(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	STRV_FOR_EACH(stem, node_stems)
		if (g_str_has_prefix(name, stem) &&
		    g_ascii_string_to_unsigned(name + strlen(stem), 10, 0, G_MAXUINT, NULL, NULL))
			return true;
	return false;
}

static char **list_gpu_nodes(const struct cdi_edits *edits)
{
	char **paths = NULL;
	ARRAY_FOR_EACH(const struct cdi_device_node, node, edits->device_nodes) {
		const char *given = text_is_empty(node->host_path) ? node->path : node->host_path;
		g_autofree char *real = realpath(given, NULL);
		if (is_gpu_node(real ?: given))
			strv_append(&paths, real ?: given);
	}
	return paths;
}

bool gpu_is_among(const struct cdi_edits *edits)
{
	g_auto(GStrv) paths = list_gpu_nodes(edits);
	return paths;
}

/* Each MIG partition comes with the node of its whole GPU. */
static bool is_partition(const struct cdi_edits *edits)
{
	ARRAY_FOR_EACH(const struct cdi_device_node, node, edits->device_nodes)
		if (strstr(node->path, "/nvidia-caps/"))
			return true;
	return false;
}

char *gpu_find_common_node(const struct cdi_edits *a, const struct cdi_edits *b)
{
	if (is_partition(a) && is_partition(b))
		return NULL;
	g_auto(GStrv) ours = list_gpu_nodes(a);
	g_auto(GStrv) theirs = ours ? list_gpu_nodes(b) : NULL;
	STRV_FOR_EACH(path, ours)
		if (strv_contains(theirs, path))
			return g_strdup(path);
	return NULL;
}
