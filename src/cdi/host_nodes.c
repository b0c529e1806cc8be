#include "cdi/host_nodes.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"

/* Adds the node, or each node below it if it is a directory. Links there are not followed. */
static void add_nodes(GPtrArray **nodes, const struct cdi_device_node *node, size_t *visits)
{
	struct stat about;
	if (++*visits > CDI_MAX_HOST_NODES || lstat(node->host_path, &about) < 0)
		return;
	if (S_ISCHR(about.st_mode) || S_ISBLK(about.st_mode))
		schema_list_add(nodes, schema_copy(&cdi_device_node_schema, node));

	g_auto(GStrv) names = S_ISDIR(about.st_mode) ? directory_list(node->host_path, NULL) : NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(node->path, name, NULL);
		g_autofree char *host_path = g_build_filename(node->host_path, name, NULL);
		struct cdi_device_node below = *node;
		below.path = path;
		below.host_path = host_path;
		add_nodes(nodes, &below, visits);
	}
}

bool cdi_resolve_host_nodes(struct cdi_edits *edits, GError **error)
{
	struct cdi_edits given = {.device_nodes = g_steal_pointer(&edits->device_nodes)};
	size_t visits = 0;
	ARRAY_FOR_EACH(const struct cdi_device_node, node, given.device_nodes) {
		g_autofree char *real =
			node->path ? realpath(node->host_path ?: node->path, NULL) : NULL;
		struct cdi_device_node resolved = *node;
		resolved.host_path = real;
		guint before = schema_list_length(edits->device_nodes);
		if (real)
			add_nodes(&edits->device_nodes, &resolved, &visits);
		if (schema_list_length(edits->device_nodes) == before)
			schema_list_add(&edits->device_nodes,
					schema_copy(&cdi_device_node_schema, node));
	}
	schema_clear(&cdi_edits_schema, &given);
	return visits <= CDI_MAX_HOST_NODES ||
	       error_set(error, ERROR_TOO_LARGE,
			 "the devices' directories have more than %d entries", CDI_MAX_HOST_NODES);
}
