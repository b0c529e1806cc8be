#include "catalog/spec.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/volume.h"
#include "csi/call.h"

const char *const secret_use_names[] = {
	[SECRET_DEFAULT] = "default",
	[SECRET_PROVISION] = "provision",
	[SECRET_CONTROLLER_PUBLISH] = "controllerPublish",
	[SECRET_NODE_STAGE] = "nodeStage",
	[SECRET_NODE_PUBLISH] = "nodePublish",
	[SECRET_CONTROLLER_EXPAND] = "controllerExpand",
	[SECRET_NODE_EXPAND] = "nodeExpand",
	[SECRET_CONTROLLER_MODIFY] = "controllerModify",
	NULL,
};

const char *const reclaim_policy_names[] = {"", "delete", "retain", NULL};

#define SCHEMA_TYPE struct volume_spec
const struct schema volume_spec_schema = SCHEMA({
	FIELD_STRING("plugin", plugin),
	FIELD_STRING("class", class),
	FIELD_STRING("handle", handle),
	FIELD_SIZE("size", size_bytes),
	FIELD_SIZE("maxSize", max_size_bytes),
	FIELD_ENUM("accessMode", access_mode, csi_access_mode_names),
	FIELD_BOOL("block", block),
	FIELD_STRING("fsType", fs_type),
	FIELD_STRV("mountOptions", mount_options),
	OWNERSHIP_FIELDS(ownership),
	FIELD_MAP("parameters", parameters),
	FIELD_MAP("mutableParameters", mutable_parameters),
	FIELD_MAP("context", context),
	FIELD_MAP("annotations", annotations),
	FIELD_MAP("secrets", secrets),
	FIELD_MAPS("requisiteTopology", requisite_topology),
	FIELD_MAPS("preferredTopology", preferred_topology),
	FIELD_STRING("fromSnapshot", from_snapshot),
	FIELD_STRING("fromVolume", from_volume),
	FIELD_ENUM("reclaimPolicy", reclaim_policy, reclaim_policy_names),
	FIELD_JSON("persistentVolume", persistent_volume),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool qualify_secrets(GHashTable **secrets, const char *namespace, GError **error)
{
	g_autoptr(GHashTable) given = g_steal_pointer(secrets);
	g_autofree const char **uses = strmap_keys(given);
	STRV_FOR_EACH(use, uses) {
		unsigned int known;
		if (!schema_parse_enum(secret_use_names, use, &known, error))
			return error_prefix(error, "secrets");
		g_autofree char *key =
			name_qualify("secret", strmap_get(given, use), namespace, error);
		if (!key)
			return false;
		strmap_set(secrets, use, key);
	}
	return true;
}

bool volume_spec_check_size(const struct volume_spec *spec, GError **error)
{
	json_auto_t *json = schema_encode(&volume_spec_schema, spec);
	if (json_dumpb(json, NULL, 0, JSON_COMPACT) > VOLUME_SPEC_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "the volume's settings take more than the limit of %d bytes",
				 VOLUME_SPEC_MAX_BYTES);
	return true;
}

static bool check_origin(const struct volume_spec *spec, GError **error)
{
	if (!!spec->handle + !!spec->from_snapshot + !!spec->from_volume > 1)
		return error_set(error, ERROR_INVALID,
				 "give at most one of handle, fromSnapshot and fromVolume");
	return (!spec->class || name_check("class", spec->class, error)) &&
	       (!spec->from_snapshot || name_check("snapshot", spec->from_snapshot, error)) &&
	       (!spec->from_volume || name_check("volume", spec->from_volume, error));
}

bool volume_spec_check(struct volume_spec *spec, const char *namespace, GError **error)
{
	if (spec->plugin && !name_check("plugin", spec->plugin, error))
		return false;
	if (spec->handle && (!*spec->handle || strlen(spec->handle) > CSI_MAX_ID_BYTES))
		return error_set(error, ERROR_INVALID, "a handle has from 1 to %d bytes",
				 CSI_MAX_ID_BYTES);
	if (spec->handle && !spec->plugin)
		return error_set(error, ERROR_INVALID,
				 "name the plugin that the handle belongs to");
	if (!spec->handle && spec->context)
		return error_set(error, ERROR_INVALID,
				 "only a registered volume takes a context; a new one gets its "
				 "context from the plugin");
	if (spec->max_size_bytes && spec->max_size_bytes < spec->size_bytes)
		return error_set(error, ERROR_INVALID, "maxSize is less than size");
	if (spec->block && (!text_is_empty(spec->fs_type) || strv_length(spec->mount_options)))
		return error_set(error, ERROR_INVALID,
				 "a block volume has no filesystem type and no mount options");
	if (spec->block && !ownership_is_empty(&spec->ownership))
		return error_set(error, ERROR_INVALID,
				 "a block volume has no owner, mode or sub-directory");
	return ownership_check(&spec->ownership, error) && check_origin(spec, error) &&
	       volume_spec_check_size(spec, error) &&
	       qualify_secrets(&spec->secrets, namespace, error);
}

/* Kubernetes' spellings of an access mode become CSI's. */
static bool respell_access_mode(json_t *body, GError **error)
{
	const char *name = json_get_string(body, "accessMode");
	enum csi_access_mode mode;
	if (!name)
		return true;
	if (!csi_access_mode_parse(name, &mode, error))
		return false;
	json_object_set_new(body, "accessMode", json_string(csi_access_mode_names[mode]));
	return true;
}

struct volume_spec *volume_spec_read(json_t *body, const char *namespace, GError **error)
{
	struct volume_spec *spec = respell_access_mode(body, error)
					   ? schema_decode(&volume_spec_schema, body, error)
					   : NULL;
	if (spec && !volume_spec_check(spec, namespace, error))
		schema_free(&volume_spec_schema, g_steal_pointer(&spec));
	return spec;
}

static void inherit_map(GHashTable **map, GHashTable *from)
{
	g_autoptr(GHashTable) own = g_steal_pointer(map);
	*map = strmap_copy(from);
	strmap_set_all(map, own);
}

static void inherit_topology(GPtrArray **list, const GPtrArray *from)
{
	ARRAY_FOR_EACH(GHashTable, segments, from)
		schema_list_add(list, strmap_copy(segments));
}

void volume_spec_inherit(struct volume_spec *spec, const struct volume_spec *from)
{
	spec->plugin = spec->plugin ?: g_strdup(from->plugin);
	spec->class = spec->class ?: g_strdup(from->class);
	spec->reclaim_policy = spec->reclaim_policy ?: from->reclaim_policy;
	inherit_map(&spec->parameters, from->parameters);
	inherit_map(&spec->mutable_parameters, from->mutable_parameters);
	inherit_map(&spec->secrets, from->secrets);
	if (!spec->block && text_is_empty(spec->fs_type))
		text_set(&spec->fs_type, from->fs_type);
	if (!spec->block && !spec->mount_options)
		spec->mount_options = g_strdupv(from->mount_options);
	if (ownership_is_empty(&spec->ownership))
		schema_assign(&ownership_schema, &spec->ownership, &from->ownership);
	if (!spec->requisite_topology && !spec->preferred_topology) {
		inherit_topology(&spec->requisite_topology, from->requisite_topology);
		inherit_topology(&spec->preferred_topology, from->preferred_topology);
	}
}

bool volume_spec_is_bound(const struct volume_spec *spec)
{
	return json_is_true(json_object_get(spec->persistent_volume, "bound"));
}

void volume_spec_mark_bound(struct volume_spec *spec)
{
	json_auto_t *shared = spec->persistent_volume;
	spec->persistent_volume = json_is_object(shared) ? json_copy(shared) : json_object();
	json_object_set_new(spec->persistent_volume, "bound", json_true());
}

const char *volume_spec_secret(const struct volume_spec *spec, enum secret_use use)
{
	return strmap_get(spec->secrets, secret_use_names[use])
		       ?: strmap_get(spec->secrets, secret_use_names[SECRET_DEFAULT]);
}

static bool options_equal(char *const *a, char *const *b)
{
	STRV_FOR_EACH(option, a)
		if (!strv_contains(b, option))
			return false;
	STRV_FOR_EACH(option, b)
		if (!strv_contains(a, option))
			return false;
	return true;
}

static bool topologies_equal(const GPtrArray *a, const GPtrArray *b)
{
	ARRAY_FOR_EACH(GHashTable, segments, a)
		if (!strmap_equal(segments, array_item_or_null(b, segments_index)))
			return false;
	return schema_list_length(a) == schema_list_length(b);
}

static bool same_topology_request(const struct volume_spec *a, const struct volume_spec *b)
{
	return topologies_equal(a->requisite_topology, b->requisite_topology) &&
	       topologies_equal(a->preferred_topology, b->preferred_topology);
}

static bool ownership_differs(const struct volume_spec *spec, const struct volume_spec *again)
{
	return !ownership_is_empty(&again->ownership) &&
	       !schema_equal(&ownership_schema, &spec->ownership, &again->ownership);
}

static void list_if(GString *fields, bool differs, const char *field)
{
	if (differs)
		g_string_append_printf(fields, "%s%s", fields->len ? ", " : "", field);
}

bool volume_matches(const struct volume *volume, const struct volume_spec *again, GError **error)
{
	const struct volume_spec *spec = &volume->spec;
	g_autoptr(GString) fields = g_string_new(NULL);
	list_if(fields, !text_equal(spec->plugin, again->plugin), "plugin");
	list_if(fields,
		again->size_bytes && again->size_bytes != spec->size_bytes &&
			again->size_bytes != volume->capacity_bytes &&
			again->size_bytes != volume->expansion.size_bytes,
		"size");
	list_if(fields, again->class && !text_equal(spec->class, again->class), "class");
	list_if(fields,
		again->from_snapshot && !text_equal(spec->from_snapshot, again->from_snapshot),
		"fromSnapshot");
	list_if(fields, again->from_volume && !text_equal(spec->from_volume, again->from_volume),
		"fromVolume");
	list_if(fields, again->max_size_bytes && again->max_size_bytes < volume->capacity_bytes,
		"maxSize");
	list_if(fields, spec->access_mode != again->access_mode, "accessMode");
	list_if(fields, spec->block != again->block, "block");
	list_if(fields, !text_equal(spec->fs_type, again->fs_type), "fsType");
	list_if(fields, !options_equal(spec->mount_options, again->mount_options), "mountOptions");
	list_if(fields, !strmap_equal(spec->parameters, again->parameters), "parameters");
	list_if(fields,
		again->mutable_parameters &&
			!strmap_equal(spec->mutable_parameters, again->mutable_parameters),
		"mutableParameters");
	list_if(fields, again->secrets && !strmap_equal(spec->secrets, again->secrets), "secrets");
	list_if(fields, ownership_differs(spec, again), "ownership");
	list_if(fields, !same_topology_request(spec, again), "topology");
	return fields->len == 0 ||
	       error_set(error, ERROR_CONFLICT, "volume %s already exists, and differs in: %s",
			 volume->name, fields->str);
}

static void list_immutable_changes(GString *fields, const struct volume *volume,
				   const struct volume_spec *again)
{
	const struct volume_spec *spec = &volume->spec;
	list_if(fields, !text_equal(spec->plugin, again->plugin), "plugin");
	list_if(fields, !text_equal(volume->handle, again->handle), "handle");
	/* A forgotten --block must not lead a driver to put a filesystem over raw data. */
	list_if(fields, spec->block != again->block, "block");
	list_if(fields,
		again->parameters && !volume->adopted &&
			!strmap_equal(spec->parameters, again->parameters),
		"parameters");
	list_if(fields,
		volume->topology && (again->requisite_topology || again->preferred_topology) &&
			!same_topology_request(spec, again),
		"topology");
	list_if(fields, again->max_size_bytes && again->max_size_bytes < volume->capacity_bytes,
		"maxSize (a volume never shrinks)");

	/* An adopted volume's settings were guesses, so there is nothing to keep to. */
	if (schema_list_length(volume->claims) == 0 || volume->adopted)
		return;
	list_if(fields, again->access_mode && again->access_mode != spec->access_mode,
		"accessMode (while it is in use)");
	list_if(fields, ownership_differs(spec, again), "ownership (while it is in use)");
	list_if(fields, !text_equal(spec->fs_type, again->fs_type), "fsType (while it is in use)");
	list_if(fields, !options_equal(spec->mount_options, again->mount_options),
		"mountOptions (while it is in use)");
}

static void replace_if_given(GHashTable **map, GHashTable *given)
{
	if (given) {
		strmap_free(*map);
		*map = strmap_copy(given);
	}
}

/* Now that an adopted volume's settings are known, repeating its attach gives back the publish
 * context that its next stage needs. */
static void attach_again(struct volume *volume)
{
	ARRAY_FOR_EACH(struct attachment, attachment, volume->attachments) {
		if (attachment->state == ATTACHMENT_ATTACHED && !attachment->implicit &&
		    !attachment->publish_context) {
			attachment->state = ATTACHMENT_ATTACHING;
			attachment->custody.uncertain = true;
		}
	}
}

bool volume_merge(struct volume *volume, const struct volume_spec *again, GError **error)
{
	g_autoptr(GString) fields = g_string_new(NULL);
	list_immutable_changes(fields, volume, again);
	if (fields->len > 0)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is already registered, and these cannot change: %s",
				 volume->name, fields->str);

	struct volume_spec *spec = &volume->spec;
	spec->access_mode = again->access_mode ?: spec->access_mode;
	spec->reclaim_policy = again->reclaim_policy ?: spec->reclaim_policy;
	text_set(&spec->fs_type, again->fs_type);
	g_strfreev(spec->mount_options);
	spec->mount_options = g_strdupv(again->mount_options);
	if (again->persistent_volume) {
		bool bound = volume_spec_is_bound(spec);
		json_decref(spec->persistent_volume);
		spec->persistent_volume = json_incref(again->persistent_volume);
		if (bound)
			volume_spec_mark_bound(spec);
	}
	if (!ownership_is_empty(&again->ownership))
		schema_assign(&ownership_schema, &spec->ownership, &again->ownership);
	replace_if_given(&spec->parameters, again->parameters);
	replace_if_given(&spec->secrets, again->secrets);
	replace_if_given(&volume->context, again->context);
	if (!volume->topology && !spec->requisite_topology) {
		ARRAY_FOR_EACH(GHashTable, segments, again->requisite_topology) {
			schema_list_add(&spec->requisite_topology, strmap_copy(segments));
			schema_list_add(&volume->topology, strmap_copy(segments));
		}
	}
	volume->capacity_bytes = volume->capacity_bytes ?: again->size_bytes;
	if (volume->adopted)
		attach_again(volume);
	volume->adopted = false;
	return true;
}
