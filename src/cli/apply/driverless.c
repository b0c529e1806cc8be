/* Success would tell the user that a driver is installed. But a CSIDriver or a class may also come
 * ahead of a plugin that the user starts by hand, so it takes a further sign to refuse the files.
 */
#include "cli/apply/driverless.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/apply/folder.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"
#include "manifest/driver/workload.h"

#define RENDER_CHART "render the chart with `helm template`"

/* Objects that some other program turns into manifests. */
static const struct {
	const char *group;
	const char *kind;
	const char *advice;
} packages[] = {
	{"helm.toolkit.fluxcd.io", "HelmRelease", RENDER_CHART},
	{"helm.cattle.io", "HelmChart", RENDER_CHART},
	{"argoproj.io", "Application", "render its source"},
	{"kustomize.config.k8s.io", "Kustomization", "build it with `kubectl kustomize`"},
	{"kustomize.toolkit.fluxcd.io", "Kustomization", "build it with `kubectl kustomize`"},
	{"template.openshift.io", "Template", "fill it in with `oc process --local`"},
	{"operators.coreos.com", "Subscription", "find a manifest that needs no operator"},
};

static bool check_package(const struct manifest_object *object, bool is_all_skipped, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(packages); i++) {
		if (!object->skipped || !object_is(object, packages[i].group, packages[i].kind))
			continue;
		if (is_all_skipped ||
		    g_regex_match_simple("\\b(csi|dra|device-plugin)\\b", object->name, 0, 0))
			return value_error(
				object->source, error,
				"berth installs nothing from this %s; %s, and apply that",
				object->kind_name, packages[i].advice);
	}
	return true;
}

static bool is_running(const json_t *plugins, const char *driver)
{
	size_t i, j;
	json_t *entry, *instance;
	json_array_foreach(plugins, i, entry)
		json_array_foreach(json_object_get(entry, "instances"), j, instance)
			if (text_equal(json_get_string(entry, "name"), driver) ||
			    text_equal(json_get_string(instance, "driver"), driver))
				return true;
	return false;
}

static bool check_csi_drivers(struct cli *cli, const struct manifest *manifest, bool has_rights,
			      GError **error)
{
	json_auto_t *plugins = client_get(cli, "/v1/plugins", error);
	ARRAY_FOR_EACH(const struct manifest_object, object, plugins ? manifest->objects : NULL) {
		if (object->kind != KIND_CSI_DRIVER || is_running(plugins, object->name))
			continue;
		if (has_rights)
			return value_error(
				object->source, error,
				"the files describe the driver %s, but none of its pods; "
				"give all the driver's files at once",
				object->name);
		output_warning("no plugin runs the driver %s yet, and these files install none",
			       object->name);
	}
	return plugins != NULL;
}

bool driverless_check(struct cli *cli, const struct manifest *manifest, char *const *paths,
		      GError **error)
{
	bool has_driver = false, has_rights = false, is_all_skipped = true;
	ARRAY_FOR_EACH(const struct manifest_object, object, manifest->objects) {
		has_driver |=
			object->kind == KIND_DRIVER ||
			(object->kind == KIND_PLUGIN && json_object_get(object->body, "processes"));
		has_rights |= g_str_equal(object->kind_name, "ServiceAccount") ||
			      object_is(object, "rbac.authorization.k8s.io", "ClusterRoleBinding");
		is_all_skipped &= object->skipped != NULL;
	}
	bool has_csi_driver = manifest_objects_have(manifest->objects, KIND_CSI_DRIVER);
	/* An application has rights too, but then also claims. */
	bool seems_a_drivers =
		has_csi_driver || is_all_skipped ||
		(has_rights && !manifest_objects_have(manifest->objects, KIND_VOLUME_CLAIM));
	STRV_FOR_EACH(path, paths) {
		if (g_str_equal(path, "-") || !g_file_test(path, G_FILE_TEST_IS_DIR))
			continue;
		bool refuses = !has_driver && seems_a_drivers;
		g_autofree char *advice =
			refuses ? folder_advise(path) : folder_advise_kustomize(path);
		if (advice && refuses)
			return error_set(error, ERROR_INVALID,
					 "the files directly in %s install no driver: %s", path,
					 advice);
		if (advice)
			output_warning("%s", advice);
	}
	if (has_driver)
		return true;

	ARRAY_FOR_EACH(const struct manifest_object, object, manifest->objects)
		if (!check_package(object, is_all_skipped, error))
			return false;
	return !has_csi_driver || check_csi_drivers(cli, manifest, has_rights, error);
}
