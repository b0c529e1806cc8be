/* The command sees the host's own files, so most of a CDI spec is already true. A directory is
 * covered by a stand-in only where an entry must be added, changed or hidden.
 *
 * All sources are taken first, as the host has them. Then siblings are hidden, and the mounts and
 * the nodes are applied, in that order as in a container. */
#include "cli/run/devices.h"

#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/run/device_mounts.h"
#include "cli/run/device_nodes.h"
#include "cli/run/skipped_edits.h"

static void apply_to_process(const struct cdi_edits *edits, struct identity *identity)
{
	STRV_FOR_EACH(assignment, edits->env) {
		g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);
		g_setenv(parts[0], parts[1], true);
	}
	for (size_t i = 0; i < json_array_size(edits->additional_gids); i++) {
		gid_t gid = (gid_t)json_integer_value(json_array_get(edits->additional_gids, i));
		g_array_append_val(identity->groups, gid);
	}
}

static bool apply(const struct cdi_edits *edits, struct identity *identity, GError **error)
{
	g_autoptr(GPtrArray) nodes = device_nodes_find(edits, identity, error);
	g_autoptr(GPtrArray) mounts = nodes ? device_mounts_find(edits, error) : NULL;
	if (!mounts)
		return false;

	apply_to_process(edits, identity);
	struct stand_ins *stand_ins = stand_ins_new();
	bool applied = device_nodes_hide_siblings(nodes, stand_ins, error) &&
		       device_mounts_apply(mounts, stand_ins, error) &&
		       device_nodes_place(nodes, stand_ins, error) &&
		       device_mounts_link_libraries(mounts, edits, error) &&
		       stand_ins_seal(stand_ins, error);
	stand_ins_free(stand_ins);
	return applied;
}

bool run_devices_apply(const json_t *workload, bool may_skip_edits, struct identity *identity,
		       GError **error)
{
	/* The alias has a copy of all that the workload's CDI names resolved to. */
	const char *path = json_get_string(workload, "cdiAliasFile");
	if (!path)
		return true;
	struct cdi_spec *alias = cdi_spec_read(path, error);
	if (!alias)
		return false;

	g_autofree char *directory = getcwd(NULL, 0);
	const struct cdi_edits *edits = &((struct cdi_device *)alias->devices->pdata[0])->edits;
	bool applied = (may_skip_edits || skipped_edits_check(workload, edits, error)) &&
		       apply(edits, identity, error);
	cdi_spec_free(alias);
	if (applied && directory && chdir(directory) < 0 && errno != EACCES)
		return error_from_errno(error, "with the devices in place, enter %s", directory);
	return applied || error_prefix(error, "hand over the devices");
}
