/* A spec is checked as it arrives, takes what it leaves open from a class or a source, and is
 * stored. When the same name is asked for again, a creation must match what is stored, and a
 * registration is merged into it. What each step does with each setting is in
 * base/volume_setting_rows.h. The code here walks that table, and names a setting only where its
 * rule needs the rest of the record. */
#include "catalog/spec.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/labels.h"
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
#define SETTING(kind, field, ...) FIELD_##kind field,
static const struct field spec_fields[] = {
#include "base/volume_setting_rows.h"
	FIELD_END,
};
const struct schema volume_spec_schema = {sizeof(struct volume_spec), spec_fields};
#undef SETTING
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
	if (spec->handle ? spec->workload != NULL : spec->read_only)
		return error_set(error, ERROR_INVALID,
				 "readOnly is only for a registered volume, and workload only for "
				 "a new one");
	return (!spec->class || name_check("class", spec->class, error)) &&
	       (!spec->workload || name_check("workload", spec->workload, error)) &&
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
	if (spec->protected && spec->workload)
		return error_set(error, ERROR_INVALID,
				 "a volume that goes with its workload cannot be protected");
	return ownership_check(&spec->ownership, error) && labels_check(spec->labels, error) &&
	       check_origin(spec, error) && volume_spec_check_size(spec, error) &&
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

json_t *volume_spec_shown(const struct volume_spec *spec)
{
	json_t *json = json_object();
	VOLUME_SETTINGS_FOR_EACH(setting) {
		const struct field *field = volume_spec_field(setting);
		if (setting->show == SHOW_ALWAYS ||
		    (setting->show == SHOW_IF_SET && !schema_field_is_zero(field, spec)))
			json_object_set_new(json, setting->name, schema_field_encode(field, spec));
	}
	return json;
}

/* Whether the spec has neither the setting nor any other of its group. An empty list in a request
 * says "none". */
static bool leaves_open(const struct volume_spec *spec, const struct volume_setting *setting)
{
	if (setting->type == FIELD_TYPE_STRV)
		return !G_STRUCT_MEMBER(char **, spec, volume_spec_field(setting)->offset);
	VOLUME_SETTINGS_FOR_EACH(other)
		if ((other == setting ||
		     (setting->group && text_equal(other->group, setting->group))) &&
		    !schema_field_is_zero(volume_spec_field(other), spec))
			return false;
	return true;
}

void volume_spec_inherit(struct volume_spec *spec, const struct volume_spec *from)
{
	struct volume_spec *own = schema_copy(&volume_spec_schema, spec);
	VOLUME_SETTINGS_FOR_EACH(setting) {
		const struct field *field = volume_spec_field(setting);
		if (setting->inherit == INHERIT_NEVER ||
		    (setting->inherit == INHERIT_UNLESS_BLOCK && spec->block))
			continue;
		if (setting->inherit == INHERIT_KEYS || leaves_open(own, setting))
			schema_field_assign(field, spec, from);
		if (setting->inherit == INHERIT_KEYS)
			strmap_set_all(G_STRUCT_MEMBER_P(spec, field->offset),
				       G_STRUCT_MEMBER(GHashTable *, own, field->offset));
	}
	schema_free(&volume_spec_schema, own);
}

struct volume_spec volume_spec_in_force(const struct volume *volume)
{
	struct volume_spec spec = volume->spec;
	if (!spec.reclaim_policy)
		spec.reclaim_policy = volume->registered ? RECLAIM_RETAIN : RECLAIM_DELETE;
	return spec;
}

void volume_spec_fold_read_only(struct volume_spec *spec)
{
	if (spec->read_only)
		spec->access_mode = csi_access_mode_is_multi_node(spec->access_mode)
					    ? CSI_ACCESS_MULTI_NODE_READER_ONLY
					    : CSI_ACCESS_SINGLE_NODE_READER_ONLY;
	spec->read_only = false;
}

bool volume_spec_is_read_only(const struct volume_spec *spec)
{
	return spec->read_only || csi_access_mode_is_read_only(spec->access_mode);
}

bool handle_is_host_path(const char *handle)
{
	return handle && strstr(handle, ":/");
}

const char *volume_spec_secret(const struct volume_spec *spec, enum secret_use use)
{
	return strmap_get(spec->secrets, secret_use_names[use])
		       ?: strmap_get(spec->secrets, secret_use_names[SECRET_DEFAULT]);
}

static bool same_items(char *const *a, char *const *b)
{
	STRV_FOR_EACH(item, a)
		if (!strv_contains(b, item))
			return false;
	STRV_FOR_EACH(item, b)
		if (!strv_contains(a, item))
			return false;
	return true;
}

static bool topologies_equal(const GPtrArray *a, const GPtrArray *b)
{
	ARRAY_FOR_EACH_AT(GHashTable, segments, segments_index, a)
		if (!strmap_equal(segments, array_item_or_null(b, segments_index)))
			return false;
	return schema_list_length(a) == schema_list_length(b);
}

static bool differs(const struct volume_setting *setting, const struct volume_spec *a,
		    const struct volume_spec *b)
{
	const struct field *field = volume_spec_field(setting);
	if (field->type == FIELD_TYPE_STRV)
		return !same_items(G_STRUCT_MEMBER(char **, a, field->offset),
				   G_STRUCT_MEMBER(char **, b, field->offset));

	json_auto_t *in_a = schema_field_encode(field, a);
	json_auto_t *in_b = schema_field_encode(field, b);
	return in_a != in_b && !json_equal(in_a, in_b);
}

static void list_once(char ***labels, const char *label)
{
	if (!strv_contains(*labels, label))
		strv_append(labels, label);
}

/* A plugin may round a size up, and the volume may have been expanded since, more than once. */
static bool has_had_size(const struct volume *volume, int64_t size_bytes)
{
	int64_t first_bytes = volume->spec.size_bytes ?: volume->capacity_bytes;
	return size_bytes == first_bytes || size_bytes == volume->capacity_bytes ||
	       size_bytes == volume->expansion.size_bytes ||
	       (size_bytes > first_bytes && size_bytes <= volume->capacity_bytes);
}

bool volume_matches(const struct volume *volume, const struct volume_spec *again,
		    char *const *differences, GError **error)
{
	struct volume_spec actual = volume_spec_in_force(volume);
	if (has_had_size(volume, again->size_bytes))
		actual.size_bytes = again->size_bytes;
	if (labels_include(actual.labels, again->labels))
		actual.labels = again->labels;

	g_auto(GStrv) fields = NULL;
	VOLUME_SETTINGS_FOR_EACH(setting) {
		bool counts = setting->compare == COMPARE_ALWAYS ||
			      (setting->compare == COMPARE_IF_GIVEN &&
			       !schema_field_is_zero(volume_spec_field(setting), again));
		if (counts && differs(setting, &actual, again))
			list_once(&fields, setting->group ?: setting->name);
	}
	STRV_FOR_EACH(name, differences)
		list_once(&fields, volume_setting_named(name)->group ?: name);
	if (!fields)
		return true;

	g_autoptr(GString) origin = g_string_new(NULL);
	if (strv_contains(fields, "class") && actual.class)
		g_string_append_printf(origin, "; its class is %s", actual.class);
	if (strv_contains(fields, "plugin"))
		g_string_append_printf(origin, "; its plugin is %s", actual.plugin);
	g_autofree char *list = g_strjoinv(", ", fields);
	return error_set(error, ERROR_CONFLICT, "volume %s already exists, and differs in: %s%s",
			 volume->name, list, origin->str);
}

/* The volume's spec with the fields of `again` in place of its own. */
static struct volume_spec *overlay(const struct volume *volume, const struct volume_spec *again,
				   enum spec_scope scope)
{
	json_auto_t *old = schema_encode(&volume_spec_schema, &volume->spec);
	json_auto_t *json = schema_encode(&volume_spec_schema, again);
	VOLUME_SETTINGS_FOR_EACH(setting) {
		json_t *value = json_object_get(old, setting->name);
		bool stays = scope == SPEC_PARTIAL || setting->omitted == OMITTED_STAYS ||
			     (setting->omitted == OMITTED_STAYS_IF_CREATED && !volume->registered);
		if (setting->outside_spec)
			json_object_del(json, setting->name);
		else if (stays && value && !json_object_get(json, setting->name))
			json_object_set(json, setting->name, value);
	}

	struct volume_spec *spec = schema_decode(&volume_spec_schema, json, NULL);
	spec->access_mode = spec->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER;
	/* A forgotten --block is refused: a driver might put a filesystem over raw data. */
	spec->block = again->block;
	if (volume->capacity_bytes && has_had_size(volume, spec->size_bytes))
		spec->size_bytes = volume->spec.size_bytes;
	/* Registering neither frees a PersistentVolume nor gives it another claim. */
	const struct persistent_volume *before = volume->spec.persistent_volume;
	struct persistent_volume *after = spec->persistent_volume;
	if (before && after) {
		after->bound = after->bound || before->bound;
		schema_free(&pv_claim_schema, after->claim);
		after->claim = schema_copy(&pv_claim_schema, before->claim);
	}
	return spec;
}

static bool may_change(const struct volume *volume, const struct volume_spec *merged,
		       const struct volume_setting *setting)
{
	switch (setting->change) {
	case CHANGE_NEVER:
		return false;
	case CHANGE_ANY_TIME:
		return true;
	case CHANGE_WHILE_UNUSED:
		return volume->adopted || schema_list_length(volume->claims) == 0;
	case CHANGE_WHILE_UNKNOWN:
		return volume->adopted || volume->capacity_bytes == 0;
	case CHANGE_TO_NONE:
		return volume->adopted || schema_field_is_zero(volume_spec_field(setting), merged);
	case CHANGE_UNLESS_PLACED:
		return !volume->topology || !volume->spec.requisite_topology ||
		       !merged->requisite_topology;
	}
	g_assert_not_reached();
}

static char **list_immutable_changes(const struct volume *volume, const struct volume_spec *again,
				     const struct volume_spec *merged)
{
	char **fields = NULL;
	if (!text_equal(volume->handle, again->handle))
		list_once(&fields, "handle");
	VOLUME_SETTINGS_FOR_EACH(setting) {
		if (!differs(setting, &volume->spec, merged) || may_change(volume, merged, setting))
			continue;
		g_autofree char *label = g_strconcat(
			setting->group ?: setting->name,
			setting->change == CHANGE_WHILE_UNUSED ? " (while it is in use)" : "",
			NULL);
		list_once(&fields, label);
	}
	if (again->max_size_bytes && again->max_size_bytes < volume->capacity_bytes)
		list_once(&fields, "maxSize (a volume never shrinks)");
	/* Where it was the driver that said, the user may only repeat that. */
	if (volume->topology && again->requisite_topology && !volume->spec.requisite_topology &&
	    !topologies_equal(volume->topology, again->requisite_topology))
		list_once(&fields, "topology");
	return fields;
}

/* Now that an adopted volume's settings are known, repeating its attach gives back the publish
 * context that its next stage needs. */
static void attach_again(struct volume *volume)
{
	ARRAY_FOR_EACH(struct attachment, attachment, volume->attachments) {
		if (attachment->state == ATTACHMENT_ATTACHED && !attachment->implicit &&
		    !attachment->publish_context) {
			attachment->state = ATTACHMENT_ATTACHING;
			attachment->leader_term.uncertain = true;
		}
	}
}

bool volume_merge(struct volume *volume, const struct volume_spec *again, enum spec_scope scope,
		  GError **error)
{
	struct volume_spec *merged = overlay(volume, again, scope);
	g_auto(GStrv) fields = list_immutable_changes(volume, again, merged);
	bool loses_topology = volume->spec.requisite_topology && !merged->requisite_topology;
	if (!fields)
		schema_assign(&volume_spec_schema, &volume->spec, merged);
	schema_free(&volume_spec_schema, merged);
	if (fields) {
		g_autofree char *list = g_strjoinv(", ", fields);
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is already registered, and these cannot change: %s",
				 volume->name, list);
	}

	/* The context of a volume that berth created is the driver's word, not the file's. */
	if (again->context || (scope == SPEC_COMPLETE && volume->registered)) {
		strmap_free(volume->context);
		volume->context = strmap_copy(again->context);
	}
	if (loses_topology) {
		ARRAY_FOR_EACH(GHashTable, segments, volume->topology)
			strmap_free(segments);
		g_clear_pointer(&volume->topology, g_ptr_array_unref);
	}
	const GPtrArray *places = volume->topology ? NULL : again->requisite_topology;
	ARRAY_FOR_EACH(GHashTable, segments, places)
		schema_list_add(&volume->topology, strmap_copy(segments));
	volume->capacity_bytes = volume->capacity_bytes ?: again->size_bytes;
	if (volume->adopted)
		attach_again(volume);
	volume->adopted = false;
	return true;
}
