/* berth apply and berth delete. Applying has two passes: the first asks the daemon only questions,
 * and the second, which makes the changes, starts only if the first found no mistake. */
#include "cli/apply/apply.h"

#include <stdio.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/apply/custom.h"
#include "cli/apply/delete_guard.h"
#include "cli/apply/driver.h"
#include "cli/apply/driverless.h"
#include "cli/apply/files.h"
#include "cli/apply/pod.h"
#include "cli/apply/preview.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"
#include "manifest/driver/driver.h"
#include "manifest/templates.h"

/* Acts on an object, and returns a word for what happened. */
typedef const char *action_fn(struct cli *cli, struct manifest_object *object, GError **error);

static bool check_needs(struct cli *cli, const struct manifest_object *object, GError **error)
{
	ARRAY_FOR_EACH(struct manifest_need, need, object->needs) {
		json_auto_t *found = NULL;
		if (!client_look_up(cli, need->path, &found, error))
			return false;
		if (!found)
			return value_error(need->source, error,
					   "there is no %s, neither in berth nor in these files",
					   need->label);
	}
	return true;
}

static bool is_plugin(const struct manifest_object *object)
{
	return object->kind == KIND_PLUGIN || object->kind == KIND_DRIVER;
}

static bool is_forced(const struct cli *cli, const struct manifest_object *object)
{
	return is_plugin(object) && cli_has(cli, "force");
}

static bool check_body(struct cli *cli, const struct manifest_object *object, GError **error)
{
	g_autofree char *path = g_strconcat(object->path, "?dryRun=true",
					    is_forced(cli, object) ? "&force=true" : "", NULL);
	struct request request = {"PUT", path, object->body};
	json_auto_t *reply = client_call(cli, &request, error);
	if (!reply && request.status)
		manifest_object_locate_error(object, error);
	return reply != NULL;
}

static bool check_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	if (object->refusal) {
		g_propagate_error(error, g_error_copy(object->refusal));
		return false;
	}
	json_auto_t *found = NULL;
	if (manifest_object_has_data(object) && !object->to_match &&
	    !client_look_up(cli, object->path, &found, error))
		return false;
	const char *state = object->state ?: json_get_string(found, "state");
	if (!object->is_satisfied && !delete_guard_check(cli, object, state, error))
		return false;
	return check_needs(cli, object, error) &&
	       (!manifest_object_has_dry_run(object) || check_body(cli, object, error));
}

static bool check_objects(struct cli *cli, struct manifest *manifest, GError **error)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		GError *mistake = NULL;
		if (object->skipped || check_object(cli, object, &mistake))
			continue;
		if (!apply_files_keep_mistake(manifest, mistake, error))
			return false;
	}
	return apply_files_report(manifest, error);
}

static bool change(struct cli *cli, const struct manifest_object *object, const char *method,
		   const char *suffix, const json_t *body, GError **error)
{
	json_auto_t *reply =
		body_send(cli, method, g_strdup(object->path), suffix, body, NULL, error);
	return reply != NULL;
}

static bool bind_volume(struct cli *cli, const struct manifest_object *object, GError **error)
{
	g_autofree char *path = g_strconcat(object->former_path ?: object->path, "/bind", NULL);
	json_auto_t *reply = client_call(
		cli, &(struct request){"POST", path, object->bind_body, .waits = true}, error);
	return reply != NULL;
}

/* They may have come from `berth plugin configure`, and not from an earlier form of the file. */
static void warn_of_reset_settings(const struct manifest_object *object, const json_t *before,
				   const json_t *after)
{
	const char *name;
	json_t *value;
	json_object_foreach(json_object_get(before, "settings"), name, value)
		if (json_is_null(
			    json_object_get(json_object_get(object->body, "settings"), name)) &&
		    !json_equal(value, json_object_get(json_object_get(after, "settings"), name)))
			output_warning("the file does not set %s of plugin %s, so that has its "
				       "default again",
				       name, object->name);
}

static const char *put_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	if (object->bind_body && !bind_volume(cli, object, error))
		return NULL;
	if (object->is_satisfied)
		return object->former_path || object->is_paired ? "bound" : "unchanged";

	json_auto_t *plugin = NULL;
	if (is_plugin(object) && !client_look_up(cli, object->path, &plugin, error))
		return NULL;

	bool changed;
	g_autofree char *query =
		is_plugin(object)
			? client_plugin_query(cli)
			: g_strdup(manifest_object_has_data(object) ? "?complete=true" : "");
	json_auto_t *reply =
		body_send(cli, "PUT", g_strdup(object->path), query, object->body, &changed, error);
	/* That is the variable which Kubernetes' client library says it misses. */
	if (!reply && object->kind == KIND_DRIVER &&
	    strstr((*error)->message, "KUBERNETES_SERVICE_HOST"))
		output_warning("%s seems to need the Kubernetes API; give its RBAC objects too, or "
			       "`berth plugin configure %s --set kubernetesApi=always`",
			       object->name, object->name);
	if (!reply)
		return NULL;
	warn_of_reset_settings(object, plugin, reply);
	const char *doubt = json_get_string(reply, "lastError");
	if (object->kind == KIND_PERSISTENT_VOLUME && changed && doubt)
		output_warning(
			"the driver does not confirm volume %s, which may work all the same: %s",
			object->name, doubt);
	if (object->expand_to_bytes > 0) {
		json_auto_t *body = json_pack("{s:I}", "size", (json_int_t)object->expand_to_bytes);
		return change(cli, object, "POST", "/expand", body, error) ? "expanded" : NULL;
	}
	return changed || object->former_path ? "applied" : "unchanged";
}

static const char *apply_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	const char *result = put_object(cli, object, error);
	if (!result || !object->modify_body)
		return result;
	return change(cli, object, "POST", "/modify", object->modify_body, error) ? "modified"
										  : NULL;
}

static json_t *with_null_members(json_t *body)
{
	json_t *nulls = json_object(), *member;
	const char *key;
	json_object_foreach(body, key, member)
		json_object_set_new(nulls, key,
				    json_is_object(member) ? with_null_members(member)
							   : json_null());
	return nulls;
}

static const char *reset_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	/* Settings alone make a plugin, which would bring back one that has just been removed. */
	g_autofree char *path = manifest_path(NULL, "plugins", object->name);
	json_auto_t *plugin = NULL;
	if (!client_look_up(cli, path, &plugin, error))
		return NULL;
	if (!plugin)
		return "reset";

	json_auto_t *defaults = with_null_members(object->body);
	return change(cli, object, "PUT", "", defaults, error) ? "reset" : NULL;
}

static const char *delete_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	if (object->removal == REMOVAL_RESET)
		return reset_object(cli, object, error);
	if (manifest_object_has_data(object) && !object->uid)
		return "absent";

	/* With the UID, whatever has taken the name since it was compared is left alone. */
	bool forgets = object->removal == REMOVAL_DEREGISTER;
	g_autofree char *suffix = g_strconcat(forgets ? "/deregister" : "",
					      object->uid ? "?uid=" : "", object->uid, NULL);
	g_autoptr(GError) failure = NULL;
	if (change(cli, object, forgets ? "POST" : "DELETE", suffix, NULL, &failure))
		return forgets ? "deregistered" : "deleted";
	if (error_is(failure, ERROR_NOT_FOUND))
		return "absent";
	g_propagate_error(error, g_steal_pointer(&failure));
	return NULL;
}

static const char *foretell_removal(struct cli *cli, struct manifest_object *object, GError **error)
{
	if (object->removal == REMOVAL_RESET)
		return "would be reset";

	json_auto_t *found = NULL;
	if (!client_look_up(cli, object->path, &found, error))
		return NULL;
	if (object->removal == REMOVAL_DEREGISTER)
		return object->uid ? "would be deregistered" : "absent";

	const char *policy = json_get_string(
		found, object->kind == KIND_SNAPSHOT ? "deletionPolicy" : "reclaimPolicy");
	if (json_get_string(found, "handle") && text_equal(policy, "retain"))
		output_warning("the data of %s would be kept", object->name);
	return found ? "would be deleted" : "absent";
}

static const char *leave_object(struct cli *cli, struct manifest_object *object, GError **error)
{
	return "checked";
}

/* Prints the object's line, and returns its entry in the report, borrowed. */
static json_t *report_object(const struct cli *cli, json_t *report,
			     const struct manifest_object *object, const char *result,
			     const char *reason)
{
	json_t *entry = json_pack("{s:o, s:o, s:o*, s:s, s:o*}", "kind",
				  json_text(object->kind_name), "name", json_text(object->name),
				  "namespace", json_text(manifest_object_namespace(object)),
				  "result", result, "reason", json_text(reason));
	json_array_append_new(json_object_get(report, "objects"), entry);
	g_autofree char *label = manifest_object_label(object);
	if (!cli->json)
		output_line("%s %s%s%s", label, result, reason ? ": " : "", reason ?: "");
	return entry;
}

static void report_driver(const struct cli *cli, json_t *report,
			  const struct manifest_object *driver, const char *result, bool previews)
{
	g_autofree char *membership = g_strconcat("part of plugin ", driver->name, NULL);
	/* The pod of a skipped optional driver still runs, for its neighbour. */
	bool has_parts = !driver->is_optional || !driver->skipped;
	ARRAY_FOR_EACH(const struct manifest_object, part, has_parts ? driver->parts : NULL)
		report_object(cli, report, part, result, driver->skipped ?: membership);
	json_t *entry = report_object(cli, report, driver, result, driver->skipped);
	if (!previews || driver->skipped)
		return;
	json_auto_t *preview = preview_new(driver->body);
	json_object_update(entry, preview);
	if (!cli->json)
		preview_print(preview);
}

/* Reports each object as it is done, since the next may take minutes. Stops at the first failure:
 * what follows may depend on it. */
static bool act(struct cli *cli, const struct manifest *manifest, action_fn *action, bool backwards,
		GError **error)
{
	const GPtrArray *objects = manifest->objects;
	json_auto_t *report = json_pack("{s:[]}", "objects");
	for (guint i = 0; i < objects->len; i++) {
		struct manifest_object *object =
			objects->pdata[backwards ? objects->len - 1 - i : i];
		const char *result = object->skipped ? "skipped" : action(cli, object, error);
		if (!result) {
			manifest_object_locate_error(object, error);
			return false;
		}
		if (object->kind == KIND_DRIVER)
			report_driver(cli, report, object, result, action == leave_object);
		else
			report_object(cli, report, object, result, object->skipped);
		fflush(stdout);
	}
	if (cli->json)
		output_json(report);
	return true;
}

static void print_notes(const struct manifest *manifest)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects)
		if (!object->skipped)
			STRV_FOR_EACH(note, object->notes)
				output_warning("%s", note);
}

static void skip_kind(struct manifest *manifest, enum manifest_kind kind, const char *reason)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects)
		if (object->kind == kind)
			text_set(&object->skipped, reason);
}

static bool prepare_to_apply(struct cli *cli, struct manifest *manifest, void *data, GError **error)
{
	manifest_find_drivers(manifest);
	return custom_objects_find(cli, manifest, false, error) &&
	       templates_add_claims(manifest, false, error);
}

static bool prepare_to_delete(struct cli *cli, struct manifest *manifest, void *data,
			      GError **error)
{
	manifest_find_drivers(manifest);
	return custom_objects_find(cli, manifest, true, error) &&
	       templates_add_claims(manifest, true, error);
}

static bool apply(struct cli *cli, GError **error)
{
	g_autoptr(Manifest) manifest =
		apply_files_read(cli, cli_texts(cli, "file"), prepare_to_apply, NULL, error);
	if (!manifest || !driverless_check(cli, manifest, cli_texts(cli, "file"), error) ||
	    !drivers_compare(cli, manifest, false, error))
		return false;

	drivers_take_settings(manifest);
	skip_kind(manifest, KIND_POD, "\"berth acquire -f\" takes a Pod");
	bool is_dry = cli_has(cli, "dry-run");
	if (!is_dry && !drivers_find_missing(cli, manifest, manifest->errors, error))
		return false;
	if (!check_objects(cli, manifest, error))
		return false;
	print_notes(manifest);
	if (!is_dry)
		return act(cli, manifest, apply_object, false, error);

	/* People want to see what a driver would run before they give it their credentials. */
	return act(cli, manifest, leave_object, false, error) &&
	       drivers_find_missing(cli, manifest, manifest->errors, error) &&
	       apply_files_report(manifest, error);
}

/* Objects are removed from the last to the first. A driver that is still needed refuses, and its
 * classes should then still be there, so it is put behind them. */
static void put_drivers_behind_classes(GPtrArray *objects)
{
	for (guint i = objects->len; i-- > 0;) {
		for (guint at = i; at + 1 < objects->len; at++) {
			struct manifest_object *driver = objects->pdata[at];
			struct manifest_object *next = objects->pdata[at + 1];
			if (driver->kind != KIND_DRIVER || next->kind > KIND_DEVICE_CLASS)
				break;
			objects->pdata[at] = next;
			objects->pdata[at + 1] = driver;
		}
	}
}

static bool delete_objects(struct cli *cli, GError **error)
{
	g_autoptr(Manifest) manifest =
		apply_files_read(cli, cli_texts(cli, "file"), prepare_to_delete, NULL, error);
	if (!manifest || !drivers_compare(cli, manifest, true, error) ||
	    (!cli_has(cli, "shared") && !drivers_spare_shared(cli, manifest, error)))
		return false;
	put_drivers_behind_classes(manifest->objects);

	/* A bound claim and its PersistentVolume are one volume, which only the latter removes. */
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		if (object->goes_with_volume)
			text_set(&object->skipped,
				 object->kind == KIND_SNAPSHOT
					 ? "it goes with its VolumeSnapshotContent"
					 : "it goes with its PersistentVolume");
		else if (object->kind == KIND_PERSISTENT_VOLUME && object->former_path)
			text_set(&object->path, object->former_path);
		/* Nothing is expanded, so a larger size is a difference. */
		if (object->expand_to_bytes > 0)
			json_object_set_new(object->body, "size",
					    json_integer(object->expand_to_bytes));
	}
	skip_kind(manifest, KIND_POD, "\"berth release\" ends a Pod's workload");
	return custom_objects_spare_definitions(cli, manifest, error) &&
	       delete_guard_refuse(cli, manifest, error) &&
	       act(cli, manifest, cli_has(cli, "dry-run") ? foretell_removal : delete_object, true,
		   error);
}

json_t *apply_pod(struct cli *cli, const char *file, const char *wanted_name, char **namespace,
		  char **name, GError **error)
{
	struct pod_choice choice = {file, wanted_name};
	g_autoptr(Manifest) manifest =
		apply_files_read(cli, (char *[]){(char *)file, NULL}, pod_choose, &choice, error);
	if (!manifest)
		return NULL;

	struct manifest_object *pod = choice.pod;
	skip_kind(manifest, KIND_CONFIG_MAP, "only a driver reads one");
	if (!check_objects(cli, manifest, error))
		return NULL;
	print_notes(manifest);
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		if (!object->skipped && object != pod && !apply_object(cli, object, error)) {
			manifest_object_locate_error(object, error);
			return NULL;
		}
	}
	if (!pod_note_read_only(cli, pod, error))
		return NULL;
	*namespace = g_strdup(pod->namespace);
	*name = g_strdup(pod->name);
	return json_incref(pod->body);
}

static const struct flag flags[] = {
	{"file", "FILE", "a file, a directory of them, or - for standard input", 'f',
	 .repeats = true, .required = true},
	{"dry-run", NULL, "check the files and change nothing"},
	{0},
};

static const struct flag apply_flags[] = {
	{"force", NULL, "replace a plugin even if FUSE mounts that are in use may die with it"},
	{"install-anyway", NULL, "install a driver that seems to need more of Kubernetes"},
	{0},
};

static const struct flag delete_flags[] = {
	{"shared", NULL, "in a cluster, also delete a driver's classes, secrets and config maps"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "apply",
		.summary = "Make the objects that files describe",
		.description =
			"It takes berth's Plugin, Kubernetes' storage and device objects in YAML "
			"or JSON, and Nomad volume specifications. The manifest of a CSI driver, a "
			"DRA driver or a device plugin installs it, and --dry-run shows what that "
			"would run. It takes CustomResourceDefinitions and their objects too. "
			"Other kinds are named and "
			"skipped. All the files are checked before anything is applied, and "
			"applying them again changes nothing.",
		.example = "berth apply -f storageclass.yaml -f claim.yaml\n"
			   "helm template nfs csi-driver-nfs/csi-driver-nfs | berth apply -f -\n"
			   "kubectl get pv -o yaml | berth apply --dry-run -f -",
		.flags = apply_flags,
		.shared_flags = flags,
		.run = apply,
	},
	{
		.name = "delete",
		.summary = "Remove the objects that files describe",
		.description =
			"A volume that berth created is deleted with its data, unless its reclaim "
			"policy is to retain it. One that the files register is only forgotten. A "
			"driver that they install is removed, unless it is still needed. An "
			"object that is already gone is a success. If \"berth apply\" would refuse "
			"an object as another of the same name, nothing is removed.",
		.example = "berth delete -f claim.yaml",
		.flags = delete_flags,
		.shared_flags = flags,
		.run = delete_objects,
	},
	{0},
};

const struct command_group apply_commands = {"Manifests", commands};
