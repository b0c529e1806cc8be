#include "copies/plan.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "plugin/types.h"
#include "volume/temporary/plan.h"

/* With the longest purpose, this stays within a name's limit. */
#define STEM_MAX_BYTES 100

enum cut_ability cut_ability_of(const struct volume *volume, const char *driver,
				const struct csi_info *controller)
{
	static const char *const archivers[] = {"nfs.csi.k8s.io", "hostpath.csi.k8s.io", NULL};
	if (text_equal(driver, LOCAL_PLUGIN_NAME))
		return handle_is_host_path(volume->handle) ? CUT_NONE : CUT_CLONE;
	if (controller && !csi_info_supports(controller, CSI_CREATE_SNAPSHOT))
		return CUT_NONE;
	return driver && g_strv_contains(archivers, driver) ? CUT_FILE_BY_FILE : CUT_SNAPSHOT;
}

bool volume_is_idle(const struct volume *volume, const char *node)
{
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (!claim->read_only)
			return false;
	return !volume->reserved_by && volume_admits(volume, node, true, NULL);
}

char *temporary_name(const char *name, const char *purpose, const struct holder_ref *holder)
{
	g_autofree char *seed = g_strconcat(holder->uid, "/", name, NULL);
	g_autofree char *hash = text_sha256(seed);
	return g_strdup_printf("%.*s-%s-%.8s", STEM_MAX_BYTES, name, purpose, hash);
}

/* The NFS and SMB drivers put a volume in the directory that subDir names. Given the same one, they
 * would restore over the source's files, and delete those with the copy. */
void spec_keep_apart(struct volume_spec *spec, const struct volume_spec *source, const char *name)
{
	g_autofree const char **keys = strmap_keys(source->parameters);
	STRV_FOR_EACH(key, keys) {
		const char *own = strmap_get(spec->parameters, key);
		const char *directory = strmap_get(source->parameters, key);
		if (!parameter_fixes_directory(key, directory) ||
		    (own && !g_str_equal(own, directory)))
			continue;
		g_autofree char *trimmed = g_canonicalize_filename(directory, "/");
		g_autofree char *beside = g_strconcat(trimmed + 1, "-", name, NULL);
		strmap_set(&spec->parameters, key, beside);
	}
}

bool spec_for_revert(struct volume_spec *spec, const struct volume *volume,
		     const struct snapshot *snapshot, const char *name, GError **error)
{
	const struct volume *source = &snapshot->source;
	if (!g_str_equal(snapshot->spec.volume, volume->name) &&
	    !g_str_equal(source->uid, volume->uid) && !snapshot_is_registered(snapshot))
		return error_set(error, ERROR_CONFLICT, "snapshot %s is of volume %s, not of %s",
				 snapshot->name, snapshot->spec.volume, volume->name);
	if (!g_str_equal(source->spec.plugin, volume->spec.plugin) ||
	    (!snapshot_is_registered(snapshot) && source->spec.block != volume->spec.block))
		return error_set(
			error, ERROR_CONFLICT,
			"snapshot %s is of other storage than volume %s has now. Restore it "
			"with `berth volume create --from-snapshot`, and rename that",
			snapshot->name, volume->name);

	volume_spec_inherit(spec, &volume->spec);
	/* The class may have changed or gone, and the sub-directory is a fact of the data. */
	g_clear_pointer(&spec->class, g_free);
	g_clear_pointer(&spec->ownership.sub_path, g_free);
	spec->from_snapshot = g_strdup(snapshot->name);
	spec->access_mode = volume->spec.access_mode;
	spec->block = volume->spec.block;
	if (volume->capacity_bytes > (snapshot->size_bytes ?: source->capacity_bytes))
		spec->size_bytes = volume->capacity_bytes;
	spec_keep_apart(spec, &volume->spec, name);
	return true;
}

bool spec_for_move(struct volume_spec *spec, const struct volume *volume, bool same_plugin,
		   const char *name, GError **error)
{
	const struct volume_spec *old = &volume->spec;
	if (spec->block && !old->block)
		return error_set(error, ERROR_INVALID,
				 "volume %s holds a filesystem, and cannot become a block volume",
				 volume->name);
	if (old->block && spec->size_bytes && spec->size_bytes < volume->capacity_bytes)
		return error_set(error, ERROR_INVALID, "a block volume cannot become smaller");

	struct volume_spec kept = same_plugin && !spec->class ? *old : (struct volume_spec){0};
	kept.class = kept.plugin = NULL;
	kept.ownership = (struct ownership){0};
	kept.reclaim_policy =
		old->reclaim_policy == RECLAIM_RETAIN ? RECLAIM_RETAIN : RECLAIM_UNSET;
	spec->block = old->block;
	volume_spec_inherit(spec, &kept);
	spec_keep_apart(spec, &kept, name);

	struct ownership *own = &spec->ownership;
	own->owner = own->owner ?: g_strdup(old->ownership.owner);
	own->group = own->group ?: g_strdup(old->ownership.group);
	own->mode = own->mode ?: g_strdup(old->ownership.mode);
	own->sub_path = own->sub_path ?: g_strdup(old->ownership.sub_path);
	own->fs_group = own->fs_group ?: g_strdup(old->ownership.fs_group);

	g_autoptr(GHashTable) labels = g_steal_pointer(&spec->labels);
	spec->labels = strmap_copy(old->labels);
	strmap_set_all(&spec->labels, labels);
	spec->protected = spec->protected || old->protected;
	spec->size_bytes = spec->size_bytes ?: volume->capacity_bytes;
	if (!spec->access_mode) {
		spec->access_mode = old->access_mode;
		spec->read_only = old->read_only;
		volume_spec_fold_read_only(spec);
	}
	return true;
}

void volume_finish(struct volume *volume)
{
	volume->spec.access_mode = volume->filling->access_mode;
	schema_free(&filling_schema, g_steal_pointer(&volume->filling));
	schema_free(&holder_ref_schema, g_steal_pointer(&volume->holder));
}

/* So that the command or the file that made the volume still finds it unchanged. */
static void take_origin(struct volume *fresh, const struct volume *old)
{
	g_strfreev(fresh->given);
	fresh->given = g_strdupv(old->given);
	text_set(&fresh->source_handle, old->source_handle);
	text_set(&fresh->source_uid, old->source_uid);
	if (old->first_spec)
		fresh->first_spec = schema_copy(&volume_spec_schema, old->first_spec);
}

static void take_all_settings(struct volume *fresh, const struct volume *old)
{
	char *sub_path = g_steal_pointer(&fresh->spec.ownership.sub_path);
	schema_assign(&volume_spec_schema, &fresh->spec, &old->spec);
	g_free(fresh->spec.ownership.sub_path);
	fresh->spec.ownership.sub_path = sub_path;
	volume_spec_fold_read_only(&fresh->spec);
	if (old->registered)
		fresh->spec.reclaim_policy = volume_spec_in_force(old).reclaim_policy;
}

void volumes_switch(struct volume *fresh, struct volume *old, const char *spare_name)
{
	bool is_revert = fresh->spec.from_snapshot;
	volume_finish(fresh);
	take_origin(fresh, old);
	if (is_revert) {
		take_all_settings(fresh, old);
	} else {
		fresh->first_spec =
			fresh->first_spec ?: schema_copy(&volume_spec_schema, &old->spec);
		text_set(&fresh->spec.workload, old->spec.workload);
		fresh->spec.persistent_volume = g_steal_pointer(&old->spec.persistent_volume);
	}
	text_set(&fresh->name, old->name);
	fresh->spec.protected = fresh->spec.protected || old->spec.protected;
	fresh->created_by = g_steal_pointer(&old->created_by);
	fresh->workload_node = g_steal_pointer(&old->workload_node);

	/* Nothing but the user is to choose it, bind it or delete it from now on. */
	text_set(&old->name, spare_name);
	old->replaced = true;
	schema_free(&holder_ref_schema, g_steal_pointer(&old->reserved_by));
	schema_free(&persistent_volume_schema, g_steal_pointer(&old->spec.persistent_volume));
	g_clear_pointer(&old->spec.workload, g_free);
	g_clear_pointer(&old->spec.labels, strmap_free);
}
