#include "volume/origin.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/class.h"
#include "catalog/class_plan.h"
#include "plugin/types.h"
#include "volume/reach.h"
#include "volume/snapshot/request.h"

struct source {
	const struct volume *volume; /* NULL if there is no source */
	const char *handle;
	int64_t size_bytes;
	const char *uid;
	bool may_be_block; /* it is a snapshot whose volume berth never had */
};

const struct volume *volume_find_ready(const struct catalog *catalog, const char *key,
				       GError **error)
{
	const struct volume *volume = catalog_find_volume(catalog, key, error);
	if (volume && volume->ephemeral)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is inline in a workload, and can only be mounted",
				 volume->name);
	if (volume && (volume->state != VOLUME_READY || volume->filling))
		return error_set(error, ERROR_CONFLICT, "volume %s is not ready: its state is %s",
				 volume->name, volume_state_name(volume));
	return volume;
}

static char *source_key(const struct volume *volume)
{
	const char *name = volume->spec.from_snapshot ?: volume->spec.from_volume;
	return name ? name_join(volume->namespace, name) : NULL;
}

static bool find_source(const struct catalog *catalog, const struct volume *volume,
			struct source *source, GError **error)
{
	g_autofree char *key = source_key(volume);
	if (!key)
		return true;
	if (volume->spec.from_volume) {
		const struct volume *original = volume_find_ready(catalog, key, error);
		if (original)
			*source = (struct source){original, original->handle,
						  original->capacity_bytes, original->uid};
		return original;
	}

	const struct snapshot *snapshot = snapshot_find(catalog, key, error);
	if (!snapshot)
		return false;
	if (snapshot->state == SNAPSHOT_CREATING)
		return error_set(error, ERROR_UNAVAILABLE, "snapshot %s to be ready",
				 snapshot->name);
	if (snapshot->state != SNAPSHOT_READY)
		return error_set(error, ERROR_CONFLICT,
				 "snapshot %s cannot be used: its state is %s", snapshot->name,
				 snapshot_state_names[snapshot->state]);
	*source = (struct source){&snapshot->source, snapshot->handle,
				  snapshot->size_bytes ?: snapshot->source.capacity_bytes,
				  snapshot->uid, snapshot_is_registered(snapshot)};
	return true;
}

static bool take_class(const struct volume_service *service, struct volume *volume, GError **error)
{
	const char *name = volume->spec.class;
	const struct class *class = class_find(service->catalog, CLASS_STORAGE, name, error);
	if (!class)
		return false;
	if (volume->spec.plugin && !reach_names_plugin_of(service->registry, class->plugin, volume))
		return error_set(error, ERROR_INVALID, "storage class %s is for plugin %s, not %s",
				 name, class->plugin, volume->spec.plugin);

	struct volume_spec settings = {0};
	struct class_user user = {volume->namespace, volume->name, volume->spec.annotations};
	bool ok = class_to_volume_spec(class, user, &settings, error);
	if (ok)
		volume_spec_inherit(&volume->spec, &settings);
	schema_clear(&volume_spec_schema, &settings);
	return ok || error_prefix(error, "storage class %s", name);
}

static bool check_fits_source(const struct catalog *catalog, const struct volume_spec *spec,
			      const struct source *source, GError **error)
{
	const struct volume *original = source->volume;
	if (spec->plugin && !g_str_equal(spec->plugin, original->spec.plugin))
		return error_set(error, ERROR_INVALID,
				 "the source belongs to plugin %s, and plugin %s cannot read it",
				 original->spec.plugin, spec->plugin);
	if (original->host && !g_str_equal(original->host, catalog->context->node))
		return error_set(error, ERROR_CONFLICT,
				 "the source is local to node %s, and this is node %s",
				 original->host, catalog->context->node);
	if (spec->block && !original->spec.block && !source->may_be_block)
		return error_set(
			error, ERROR_INVALID,
			"the source holds a filesystem, so its copy cannot be a block volume");

	/* The plugin may have rounded the source up, and will round the same request up again. */
	g_autofree char *least = size_format(source->size_bytes);
	bool too_small = spec->size_bytes && spec->size_bytes < source->size_bytes &&
			 spec->size_bytes != original->spec.size_bytes;
	if (too_small || (spec->max_size_bytes && spec->max_size_bytes < source->size_bytes))
		return error_set(error, ERROR_INVALID,
				 "the volume cannot be smaller than its source, which has %s",
				 least);
	return true;
}

/* One by one: a copy that got a new owner and so lost its sub-directory would seem to be empty. */
static void inherit_ownership(struct ownership *own, const struct ownership *from)
{
	own->owner = own->owner ?: g_strdup(from->owner);
	own->group = own->group ?: g_strdup(from->group);
	own->mode = own->mode ?: g_strdup(from->mode);
	own->sub_path = own->sub_path ?: g_strdup(from->sub_path);
	own->fs_group = own->fs_group ?: g_strdup(from->fs_group);
}

static void take_source(struct volume *volume, const struct source *source)
{
	struct volume_spec *spec = &volume->spec;
	const struct volume_spec *original = &source->volume->spec;
	volume->source_handle = g_strdup(source->handle);
	volume->source_uid = g_strdup(source->uid);
	volume->driver = g_strdup(source->volume->driver);
	spec->size_bytes = MAX(spec->size_bytes, source->size_bytes);
	/* With a class of its own it still holds the source's filesystem and files. */
	inherit_ownership(&spec->ownership, &original->ownership);
	if (spec->class)
		volume_spec_inherit(spec, &(struct volume_spec){.fs_type = original->fs_type});
	else
		volume_spec_inherit(spec, original);
}

/* A host of 0.1.0 derives the name from the UID, and might be the one to make the call. */
static void take_plugin_settings(const struct volume_service *service, struct volume *volume,
				 const struct volume *source)
{
	struct volume_spec *spec = &volume->spec;
	const struct plugin_settings *settings = registry_settings(service->registry, spec->plugin);
	if (tables_accept_format(service->catalog->tables, 2))
		volume->csi_name = plugin_settings_volume_name(settings, volume->uid);
	if (!source && !spec->block && text_is_empty(spec->fs_type) &&
	    !text_is_empty(settings->default_fs_type))
		text_set(&spec->fs_type, settings->default_fs_type);
	/* A copy must not pass for the volume whose parameters it has inherited. */
	parameters_name_volume(
		&spec->parameters, volume,
		settings->create_metadata ||
			(source && !spec->class && volume_is_named_in_parameters(source)));
}

static bool find_plugin(const struct registry *registry, struct volume_spec *spec, GError **error)
{
	const char *plugin =
		spec->plugin ? registry_plugin_for(registry, spec->plugin, error) : NULL;
	if (plugin)
		text_set(&spec->plugin, plugin);
	return plugin || !spec->plugin;
}

bool volume_take_origin(const struct volume_service *service, struct volume *volume, GError **error)
{
	const struct catalog *catalog = service->catalog;
	struct volume_spec *spec = &volume->spec;
	struct source source = {0};
	if (!find_source(catalog, volume, &source, error) ||
	    !find_plugin(service->registry, spec, error))
		return false;
	if (!spec->class && !spec->plugin && !source.volume)
		spec->class = g_strdup(class_default(catalog, CLASS_STORAGE, NULL));
	spec->block = spec->block || (source.volume && source.volume->spec.block);
	struct class_user user = {volume->namespace, volume->name, spec->annotations};
	if (!parameters_take_reserved(spec, user, error) ||
	    (spec->class && !take_class(service, volume, error)))
		return false;
	if (source.volume && reach_names_plugin_of(service->registry, spec->plugin, source.volume))
		text_set(&spec->plugin, source.volume->spec.plugin);
	else if (!find_plugin(service->registry, spec, error))
		return false;
	strmap_free(g_steal_pointer(&spec->annotations));

	if (source.volume && !check_fits_source(catalog, spec, &source, error))
		return false;
	if (source.volume)
		take_source(volume, &source);
	if (!spec->plugin)
		spec->plugin = g_strdup(LOCAL_PLUGIN_NAME);
	if (!volume->registered)
		take_plugin_settings(service, volume, source.volume);
	return true;
}

void volume_hold_source(struct catalog_change *change, const struct volume *volume)
{
	const struct catalog *catalog = change->catalog;
	g_autofree char *key = source_key(volume);
	if (volume->spec.from_volume)
		catalog_change_volume(change, key, catalog_volume(catalog, key));
	else if (key)
		txn_update(change->txn, catalog->snapshots, key,
			   table_get(catalog->snapshots, key));
}

void volume_note_given(struct volume *volume, const struct volume_spec *asked)
{
	json_auto_t *json = schema_encode(&volume_spec_schema, asked);
	/* The size of a copy was raised to that of its source. */
	if (asked->size_bytes != volume->spec.size_bytes)
		json_object_del(json, "size");

	/* An empty list would read as that of a record which has none. */
	strv_append(&volume->given, "name");
	const char *name;
	json_t *value;
	json_object_foreach(json, name, value)
		strv_append(&volume->given, name);
}

/* Whether the name of the volume's source is now that of another snapshot or volume. */
static bool has_lost_source_name(const struct catalog *catalog, const struct volume *volume)
{
	g_autofree char *key = source_key(volume);
	const struct snapshot *snapshot =
		volume->spec.from_snapshot ? table_get(catalog->snapshots, key) : NULL;
	const struct volume *original =
		volume->spec.from_volume ? catalog_volume(catalog, key) : NULL;
	if (!snapshot && !original)
		return false;
	if (volume->source_uid)
		return !g_str_equal(volume->source_uid, snapshot ? snapshot->uid : original->uid);
	return !text_equal(volume->source_handle, snapshot ? snapshot->handle : original->handle);
}

/* Whether the volume has this field from its maker, and not from a class or a source. Of a record
 * that does not say, it is taken to have from those whatever it can. */
static bool was_given(const struct volume *volume, const char *name)
{
	static const char *const of_a_class[] = {"plugin",        "parameters", "fsType",
						 "mountOptions",  "secrets",    "requisiteTopology",
						 "reclaimPolicy", NULL};
	if (volume->given)
		return strv_contains(volume->given, name);
	if (volume->spec.from_snapshot || volume->spec.from_volume)
		return g_str_has_prefix(name, "from");
	return !volume->spec.class || !g_strv_contains(of_a_class, name);
}

/* The fields that the volume was made with, and that a file would not give it. */
static char **list_omitted(const struct catalog *catalog, const struct volume *volume,
			   const struct volume_spec *asked)
{
	const struct volume_spec *spec = &volume->spec;
	json_auto_t *has = schema_encode(&volume_spec_schema, spec);
	json_auto_t *says = schema_encode(&volume_spec_schema, asked);
	bool takes_default = !asked->plugin && !asked->from_snapshot && !asked->from_volume;
	if (takes_default && text_equal(spec->class, class_default(catalog, CLASS_STORAGE, NULL)))
		json_object_del(has, "class");
	/* Without the record's word, these may have come from `volume modify`. */
	if (!volume->given)
		json_object_del(has, "mutableParameters");

	char **omitted = NULL;
	if (volume->registered)
		strv_append(&omitted, "handle");
	const char *name;
	json_t *value;
	json_object_foreach(has, name, value)
		if (!json_object_get(says, name) && !volume_setting_named(name)->file_may_omit &&
		    was_given(volume, name))
			strv_append(&omitted, name);
	return omitted;
}

bool volume_matches_request(const struct volume_service *service, const struct volume *volume,
			    const struct volume_spec *asked, enum spec_scope scope, GError **error)
{
	const struct catalog *catalog = service->catalog;
	const struct volume_spec *spec = &volume->spec;
	const char *source = spec->from_snapshot ?: spec->from_volume;
	if (source && text_equal(source, asked->from_snapshot ?: asked->from_volume) &&
	    has_lost_source_name(catalog, volume))
		return error_set(error, ERROR_CONFLICT,
				 "volume %s already exists, and was made from an earlier %s named "
				 "%s; to get the present one's data, delete the volume first",
				 volume->name, spec->from_snapshot ? "snapshot" : "volume", source);

	struct volume_spec *again = schema_copy(&volume_spec_schema, asked);
	if (reach_names_plugin_of(service->registry, again->plugin, volume))
		text_set(&again->plugin, spec->plugin);
	if (source) {
		inherit_ownership(&again->ownership, &spec->ownership);
		again->block = again->block || spec->block;
		if (again->size_bytes < spec->size_bytes && !was_given(volume, "size"))
			again->size_bytes = 0;
	}
	if (source || (spec->class && (asked->class || !asked->plugin)))
		volume_spec_inherit(again, spec);
	again->plugin = again->plugin ?: g_strdup(LOCAL_PLUGIN_NAME);
	again->access_mode = again->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER;
	/* A file raises its limit along with the size that it expands to. */
	if (scope == SPEC_COMPLETE && again->max_size_bytes >= volume->capacity_bytes)
		again->max_size_bytes = 0;

	const char *usual_type =
		registry_settings(service->registry, spec->plugin)->default_fs_type;
	if (!again->fs_type && (volume->given ? !volume->registered && !was_given(volume, "fsType")
					      : text_equal(spec->fs_type, usual_type)))
		again->fs_type = g_strdup(spec->fs_type);
	parameters_name_as_before(&again->parameters, volume);
	g_auto(GStrv) omitted =
		scope == SPEC_COMPLETE ? list_omitted(catalog, volume, asked) : NULL;
	bool matches = volume_matches(volume, again, omitted, error);
	schema_free(&volume_spec_schema, again);
	return matches;
}

struct search {
	const char *handle;
	const char *plugin;
	bool snapshot;
	const char *found; /* a key */
	const char *failed;
};

static void find_copy(const char *key, const void *record, void *data)
{
	const struct volume *volume = record;
	struct search *search = data;
	if (!volume->handle && search->snapshot == !!volume->spec.from_snapshot &&
	    g_str_equal(volume->spec.plugin, search->plugin))
		search->found = key;
}

static void find_cut(const char *key, const void *record, void *data)
{
	const struct snapshot *snapshot = record;
	struct search *search = data;
	if (!g_str_equal(snapshot->source.spec.plugin, search->plugin))
		return;
	if (snapshot->state == SNAPSHOT_CREATING)
		search->found = key;
	else if (snapshot_is_unwanted(snapshot) && !snapshot->handle)
		search->failed = key;
}

static bool check_no_copy(const struct catalog *catalog, struct search search, GError **error)
{
	table_index_each(catalog->copies_by_source, search.handle, find_copy, &search);
	return !search.found ||
	       error_set(error, ERROR_BUSY, "volume %s is still being made from it", search.found);
}

bool volume_check_not_a_source(const struct catalog *catalog, const struct volume *volume,
			       GError **error)
{
	struct search search = {volume->handle, volume->spec.plugin};
	table_index_each(catalog->cuts_by_source, search.handle, find_cut, &search);
	if (search.found)
		return error_set(
			error, ERROR_BUSY,
			"snapshot %s of volume %s is not finished; wait for it, or delete it",
			search.found, volume->name);
	if (!check_no_copy(catalog, search, error))
		return error_prefix(error, "volume %s cannot be deleted", volume->name);
	return !search.failed ||
	       error_set(error, ERROR_UNAVAILABLE,
			 "the plugin to say whether it has cut the failed snapshot %s; `berth "
			 "snapshot deregister` writes that off",
			 search.failed);
}

bool snapshot_check_not_a_source(const struct catalog *catalog, const struct snapshot *snapshot,
				 GError **error)
{
	return check_no_copy(catalog,
			     (struct search){snapshot->handle, snapshot->source.spec.plugin, true},
			     error) ||
	       error_prefix(error, "snapshot %s cannot be deleted", snapshot->name);
}
