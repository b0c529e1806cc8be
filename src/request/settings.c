#include "request/settings.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "volume/origin.h"
#include "volume/query.h"

struct settings_change {
	const struct volume_service *service;
	struct operation *operation;
	char *key;
	json_t *patch;
	int64_t deadline_ms;
	char *validated_uid; /* of the volume whose new access mode the driver was asked about */
};

static void merge_patch(json_t *target, const json_t *patch)
{
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)patch, name, value) {
		if (json_is_object(value) && !json_is_object(json_object_get(target, name)))
			json_object_set_new(target, name, json_object());
		if (json_is_object(value))
			merge_patch(json_object_get(target, name), value);
		else if (json_is_null(value))
			json_object_del(target, name);
		else
			json_object_set(target, name, value);
	}
}

static bool check_may_change(const struct volume *volume, const struct volume_setting *setting,
			     GError **error)
{
	/* A created volume has the filesystem that it was given, whatever the record says. */
	bool is_fixed = setting->type == FIELD_TYPE_POINTER ||
			(g_str_equal(setting->name, "fsType") && !volume->registered);
	if (is_fixed ||
	    (setting->change != CHANGE_ANY_TIME && setting->change != CHANGE_WHILE_UNUSED))
		return error_set(error, ERROR_CONFLICT, "the %s of volume %s cannot be modified",
				 setting->name, volume->name);
	if (setting->change == CHANGE_ANY_TIME || schema_list_length(volume->claims) == 0)
		return true;

	g_autofree char *holders = volume_describe_claims(volume);
	return error_set(error, ERROR_BUSY,
			 "the %s of volume %s can change only while it is not in use, and it is in "
			 "use by %s",
			 setting->name, volume->name, holders);
}

static bool check_changes(const struct volume *volume, const struct volume_spec *spec,
			  GError **error)
{
	/* One that is being filled is to stay, if that succeeds. */
	if (spec->protected && !volume->spec.protected && volume->holder && !volume->filling)
		return error_set(
			error, ERROR_CONFLICT,
			"volume %s is temporary and goes with workload %s, so it cannot be "
			"protected; to keep its data, copy it",
			volume->name, volume->holder->workload);

	json_auto_t *before = schema_encode(&volume_spec_schema, &volume->spec);
	json_auto_t *after = schema_encode(&volume_spec_schema, spec);
	VOLUME_SETTINGS_FOR_EACH(setting) {
		json_t *old = json_object_get(before, setting->name);
		json_t *new = json_object_get(after, setting->name);
		if (old != new && !json_equal(old, new) &&
		    !check_may_change(volume, setting, error))
			return false;
	}
	return !spec->max_size_bytes || spec->max_size_bytes >= volume->capacity_bytes ||
	       spec->max_size_bytes == volume->spec.max_size_bytes ||
	       error_set(error, ERROR_CONFLICT,
			 "volume %s is larger than that maxSize already, and never shrinks",
			 volume->name);
}

static bool apply_patch(struct volume *volume, const json_t *patch, GError **error)
{
	if (volume->ephemeral)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is part of its workload, and cannot be modified",
				 volume->name);
	if (json_object_get(patch, "handle"))
		return check_may_change(volume, volume_setting_named("handle"), error);

	json_auto_t *stored = schema_encode(&volume_spec_schema, &volume->spec);
	json_auto_t *json = json_deep_copy(stored);
	merge_patch(json, patch);
	/* The rules for a registered volume go by its handle, which the record keeps elsewhere. */
	if (volume->registered)
		json_object_set_new(json, "handle", json_string(volume->handle));
	struct volume_spec *spec = volume_spec_read(json, volume->namespace, error);
	if (!spec)
		return false;

	text_set(&spec->handle, NULL);
	spec->access_mode = spec->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER;
	bool allowed = check_changes(volume, spec, error);
	if (allowed)
		schema_assign(&volume_spec_schema, &volume->spec, spec);
	schema_free(&volume_spec_schema, spec);
	return allowed;
}

static void on_validated(const struct csi_result *result, const GError *error, void *data)
{
	const struct settings_change *change = data;
	g_autoptr(GError) refusal = NULL;
	if (error && !(result && result->code == RPC_UNIMPLEMENTED)) {
		refusal = g_error_copy(error);
		g_prefix_error(&refusal, "the driver did not confirm that access mode: ");
	}
	operation_step_done(false, refusal, change->operation);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct settings_change *change = data;
	const struct volume_service *service = change->service;
	const struct volume *volume = volume_find_ready(service->catalog, change->key, error);
	if (!volume)
		return false;
	g_autoptr(volume_record) changed = volume_copy(volume);
	if (!apply_patch(changed, change->patch, error))
		return false;
	if (schema_equal(&volume_schema, changed, volume))
		return true;

	if (changed->spec.access_mode != volume->spec.access_mode &&
	    !text_equal(change->validated_uid, volume->uid) &&
	    (!volume->host || catalog_term(service->catalog, volume_leader_scope(volume)) != 0) &&
	    registry_has(service->registry, PLUGIN_CSI_CONTROLLER, volume->spec.plugin)) {
		text_set(&change->validated_uid, volume->uid);
		struct query_request query = {CSI_VALIDATE_VOLUME_CAPABILITIES, changed,
					      .deadline_ms = change->deadline_ms};
		query_start(service->queries, &query, on_validated, change);
		return operation_step(operation);
	}

	struct catalog_change *write = catalog_change_new(service->catalog);
	if (json_object_get(change->patch, "secrets") &&
	    !secrets_require(service->catalog, changed->spec.secrets, write->txn, error)) {
		catalog_change_free(write);
		return false;
	}
	catalog_change_volume(write, change->key, changed);
	return catalog_commit(operation, write);
}

static void change_free(void *data)
{
	struct settings_change *change = data;
	json_decref(change->patch);
	g_free(change->validated_uid);
	g_free(change->key);
	g_free(change);
}

/* A misspelt name is an error even if its value is null. */
static bool check_names(json_t *patch, GError **error)
{
	json_auto_t *names = json_copy(patch);
	const char *name;
	json_t *value;
	json_object_foreach(patch, name, value)
		json_object_set_new(names, name, json_null());
	struct volume_spec *empty = schema_decode(&volume_spec_schema, names, error);
	bool known = empty;
	schema_free(&volume_spec_schema, empty);
	return known;
}

struct operation *request_settings(const struct volume_service *service, const char *key,
				   json_t *patch, int64_t deadline_ms, GError **error)
{
	if (!check_names(patch, error))
		return NULL;

	static const struct operation_type type = {.advance = advance, .free = change_free};
	struct settings_change *change = g_new(struct settings_change, 1);
	*change = (struct settings_change){service, NULL, g_strdup(key), json_incref(patch),
					   deadline_ms};
	change->operation =
		catalog_operation(service->catalog, "volume", key, deadline_ms, &type, change);
	return change->operation;
}
