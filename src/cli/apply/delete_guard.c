#include "cli/apply/delete_guard.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/apply/files.h"
#include "cli/client/client.h"

/* The reply to a dry run. A refusal is ERROR_INVALID, which counts as a mistake in the files. */
static json_t *try_put(struct cli *cli, const struct manifest_object *object, const json_t *body,
		       GError **error)
{
	g_autofree char *path =
		g_strconcat(object->path, "?dryRun=true",
			    manifest_object_has_data(object) ? "&complete=true" : "", NULL);
	json_t *reply = client_call(cli, &(struct request){"PUT", path, body}, error);
	if (error_is(*error, ERROR_CONFLICT) || error_is(*error, ERROR_BUSY))
		(*error)->code = ERROR_INVALID;
	if (error_is(*error, ERROR_INVALID))
		manifest_object_locate_error(object, error);
	return reply;
}

bool delete_guard_check(struct cli *cli, const struct manifest_object *object, const char *state,
			GError **error)
{
	/* One that has failed, or is being deleted, gives way. */
	if (!state || text_equal(state, "failed") || text_equal(state, "deleting"))
		return true;
	json_auto_t *reply = try_put(cli, object, object->body, error);
	return reply != NULL;
}

/* The object's body and, if the files have its class, the plugin that they mean by that. */
static json_t *body_with_plugin(GHashTable *classes, const struct manifest_object *claim)
{
	json_t *body = json_copy(claim->body);
	const char *name = claim->kind == KIND_VOLUME_CLAIM ? json_get_string(body, "class") : NULL;
	const struct manifest_object *class = name ? g_hash_table_lookup(classes, name) : NULL;
	if (class)
		json_object_set(body, "plugin", json_object_get(class->body, "plugin"));
	return body;
}

/* A volume of that name with another handle is not the one that the file registers. */
static bool is_registered_by(const json_t *volume, const struct manifest_object *object)
{
	const char *plugin = json_get_string(object->body, "plugin");
	/* A snapshot does not show its driver, so the daemon compares that. */
	return (object->kind == KIND_SNAPSHOT_CONTENT ||
		text_equal(json_get_string(volume, "plugin"), plugin) ||
		text_equal(json_get_string(volume, "driver"), plugin)) &&
	       json_equal(json_object_get(volume, "handle"),
			  json_object_get(object->body, "handle"));
}

static bool check_removal(struct cli *cli, GHashTable *classes, struct manifest_object *object,
			  GError **error)
{
	if (object->kind == KIND_DRIVER) {
		if (object->refusal)
			g_propagate_error(error, g_error_copy(object->refusal));
		return !object->refusal;
	}
	json_auto_t *found = NULL;
	if (!client_look_up(cli, object->path, &found, error))
		return false;
	if (!found || (object->removal == REMOVAL_DEREGISTER && !is_registered_by(found, object)))
		return true;

	json_auto_t *body = body_with_plugin(classes, object);
	json_auto_t *reply = try_put(cli, object, body, error);
	if (manifest_object_has_data(object))
		object->uid = g_strdup(json_get_string(reply, "uid"));
	return reply != NULL;
}

bool delete_guard_refuse(struct cli *cli, struct manifest *manifest, GError **error)
{
	g_autoptr(GHashTable) classes = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects)
		if (object->kind == KIND_STORAGE_CLASS && object->name && object->body)
			g_hash_table_insert(classes, object->name, object);

	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		/* Applying never refuses the other kinds: it replaces what has their name. */
		bool may_refuse =
			manifest_object_has_data(object) || manifest_object_has_dry_run(object);
		GError *mistake = NULL;
		if (!may_refuse || object->skipped || object->removal == REMOVAL_RESET ||
		    check_removal(cli, classes, object, &mistake))
			continue;
		if (!apply_files_keep_mistake(manifest, mistake, error))
			return false;
	}
	return apply_files_report(manifest, error);
}
