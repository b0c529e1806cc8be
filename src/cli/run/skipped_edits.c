/* A spec does not say what a hook is for, but where it runs tells most of it. One that runs in the
 * container's namespace fits an image to the driver, and the host needs no fitting. One that runs
 * on the host acts on the device, for instance by loading an FPGA. */
#include "cli/run/skipped_edits.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cdi/index.h"
#include "cli/framework/output.h"

#define CURE                                                                                       \
	"give the device to a container with `berth acquire`, or add --skip-edits to run without"

static bool runs_in_container(const struct cdi_hook *hook)
{
	return g_str_equal(hook->name, "createContainer") ||
	       g_str_equal(hook->name, "startContainer");
}

/* The first hook that is not known to matter only inside an image. */
static const struct cdi_hook *find_unknown_hook(const struct cdi_edits *edits)
{
	ARRAY_FOR_EACH(const struct cdi_hook, hook, edits->hooks)
		if (!g_str_has_suffix(hook->path, "/nvidia-cdi-hook") &&
		    !g_str_has_suffix(hook->path, "/nvidia-ctk") &&
		    !strv_contains(hook->args, "update-ldcache"))
			return hook;
	return NULL;
}

static bool gives_files(const struct cdi_edits *edits)
{
	return schema_list_length(edits->device_nodes) > 0 || schema_list_length(edits->mounts) > 0;
}

static bool refuse_lone_hook(const char *name, const struct cdi_hook *hook, GError **error)
{
	return error_set(error, ERROR_UNSUPPORTED,
			 "%s is nothing but the hook %s, which `berth run` does not run; " CURE,
			 name, hook->path);
}

/* The alias does not show which device a hook came with. A spec that cannot be read is passed
 * over, as one may be for a user who is not root. */
static bool check_each_device(const json_t *workload, GError **error)
{
	g_autofree char *own = g_path_get_dirname(json_get_string(workload, "cdiAliasFile"));
	struct cdi_index *index = cdi_index_load(
		(const char *[]){CDI_STATIC_DIRECTORY, CDI_DYNAMIC_DIRECTORY, own, NULL});
	const json_t *names = json_object_get(workload, "cdiDevices");
	bool usable = true;
	for (size_t i = 0; usable && i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));
		struct cdi_edits *edits =
			cdi_index_resolve(index, (char *[]){(char *)name, NULL}, NULL);
		const struct cdi_hook *hook =
			edits && !gives_files(edits) ? find_unknown_hook(edits) : NULL;
		if (hook && strv_length(edits->env) == 0)
			usable = refuse_lone_hook(name, hook, error);
		else if (hook)
			output_warning("%s gives only variables, and its hook %s is not run", name,
				       hook->path);
		cdi_edits_free(edits);
	}
	cdi_index_free(index);
	return usable;
}

bool skipped_edits_check(const json_t *workload, const struct cdi_edits *edits, GError **error)
{
	const struct cdi_net_device *interface = array_item_or_null(edits->net_devices, 0);
	if (interface)
		return error_set(error, ERROR_UNSUPPORTED,
				 "a device needs the interface %s moved into a network namespace, "
				 "and `berth run` makes none; " CURE,
				 interface->host_interface);
	if (edits->intel_rdt)
		return error_set(error, ERROR_UNSUPPORTED,
				 "a device needs an Intel RDT class, which `berth run` does not "
				 "set; " CURE);
	ARRAY_FOR_EACH(const struct cdi_hook, hook, edits->hooks)
		if (!runs_in_container(hook))
			return error_set(
				error, ERROR_UNSUPPORTED,
				"a device needs the %s hook %s, which `berth run` does not "
				"run; " CURE,
				hook->name, hook->path);

	const struct cdi_hook *unknown = find_unknown_hook(edits);
	/* The alias has one variable of its own. */
	if (unknown && !gives_files(edits) && strv_length(edits->env) <= 1)
		return refuse_lone_hook("the device", unknown, error);
	return !unknown || check_each_device(workload, error);
}
