#include "cli/apply/driver.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "manifest/driver/references.h"

/* Why the driver's pods are not needed, going by one row of the list of plugins; or NULL. */
static char *find_other_means(const json_t *entry, const char *driver)
{
	const char *name = json_get_string(entry, "name");
	size_t i;
	json_t *instance;
	json_array_foreach(json_object_get(entry, "instances"), i, instance) {
		const char *origin = json_get_string(instance, "origin");
		if (!text_equal(name, driver) &&
		    !text_equal(json_get_string(instance, "driver"), driver))
			continue;
		if (text_equal(origin, "supervised"))
			return g_strdup_printf("plugin %s already runs by `berth plugin run`",
					       name);
		if (text_equal(origin, "added"))
			return g_strdup_printf("plugin %s already runs by `berth plugin add`",
					       name);
		if (json_is_true(json_object_get(instance, "healthy")))
			return g_strdup_printf("plugin %s already runs, and has announced itself",
					       name);
	}
	return NULL;
}

static bool covers(const char *role, const char *half)
{
	return text_equal(role, half) || text_equal(role, "csi");
}

static bool has_half(const json_t *body, const char *half)
{
	size_t i, j;
	json_t *pod, *container;
	json_array_foreach(json_object_get(body, "pods"), i, pod)
		json_array_foreach(json_object_get(pod, "containers"), j, container)
			if (covers(json_get_string(container, "serves"), half))
				return true;
	return false;
}

/* kubectl takes a driver's files one at a time, but here the files are the whole plugin. */
static void check_halves(struct manifest_object *driver, const json_t *plugin, bool deleting)
{
	size_t i;
	json_t *entry;
	json_array_foreach(json_object_get(plugin, "types"), i, entry) {
		const char *half = json_get_string(entry, "type") ?: "";
		if (driver->refusal || !g_str_has_prefix(half, "csi-") ||
		    has_half(driver->body, half))
			continue;
		driver->refusal = error_new(
			ERROR_INVALID,
			"it also runs a %s, which these files lack; give all the driver's files at "
			"once, or %s",
			half,
			deleting ? "use `berth plugin remove`" : "add --force to stop that half");
		manifest_object_locate_error(driver, &driver->refusal);
	}
}

static bool compare(struct cli *cli, struct manifest_object *driver, bool deleting, GError **error)
{
	json_auto_t *plugin = NULL;
	if (!client_look_up(cli, driver->path, &plugin, error))
		return false;
	const json_t *process = json_array_get(json_object_get(plugin, "processes"), 0);
	if (json_get_string(process, "pod")) {
		if (deleting || !cli_has(cli, "force"))
			check_halves(driver, plugin, deleting);
		return true;
	}
	if (process) {
		driver->skipped = g_strdup_printf("plugin %s already runs by `berth plugin run`",
						  driver->name);
		return true;
	}

	/* It may run under a label of the user's. */
	json_auto_t *entries = client_get(cli, "/v1/plugins", error);
	for (size_t i = 0; i < json_array_size(entries) && !driver->skipped; i++)
		driver->skipped = find_other_means(json_array_get(entries, i), driver->name);
	/* Whatever would keep it from being installed, there is nothing to remove. */
	if (deleting)
		g_clear_error(&driver->refusal);
	return entries != NULL;
}

bool drivers_compare(struct cli *cli, struct manifest *manifest, bool deleting, GError **error)
{
	ARRAY_FOR_EACH(struct manifest_object, driver, manifest->objects) {
		if (driver->kind != KIND_DRIVER || driver->skipped)
			continue;
		/* Without parts it stands for a workload of which no plugin can be made. */
		if (driver->parts->len == 0 && deleting)
			driver->skipped = g_strdup("berth installs no driver from it");
		else if (driver->parts->len > 0 && !compare(cli, driver, deleting, error))
			return false;
		if (driver->skipped || !driver->demand || deleting ||
		    cli_has(cli, "install-anyway"))
			continue;
		if (driver->is_optional) {
			driver->skipped = g_strdup(driver->demand->message);
			continue;
		}
		g_clear_error(&driver->refusal);
		driver->refusal = error_new(ERROR_INVALID,
					    "%s; if you know that it works without, add "
					    "--install-anyway",
					    driver->demand->message);
		manifest_object_locate_error(driver, &driver->refusal);
	}
	return true;
}

static struct manifest_object *find_driver(const struct manifest *manifest, const char *name)
{
	ARRAY_FOR_EACH(struct manifest_object, driver, manifest->objects)
		if (driver->kind == KIND_DRIVER && !driver->skipped && !driver->refusal &&
		    g_str_equal(driver->name, name))
			return driver;
	return NULL;
}

void drivers_take_settings(struct manifest *manifest)
{
	for (guint i = manifest->objects->len; i-- > 0;) {
		struct manifest_object *object = manifest->objects->pdata[i];
		struct manifest_object *driver = object->kind == KIND_CSI_DRIVER
							 ? find_driver(manifest, object->name)
							 : NULL;
		if (!driver)
			continue;
		json_object_update_missing(json_object_get(driver->body, "settings"), object->body);
		STRV_FOR_EACH(note, object->notes)
			strv_append(&driver->notes, note);
		g_ptr_array_insert(driver->parts, 0, object);
		g_ptr_array_add(manifest->parts, g_ptr_array_steal_index(manifest->objects, i));
	}
}

static bool is_shared(enum manifest_kind kind)
{
	return kind == KIND_DEFINITION || kind == KIND_CLUSTER_CUSTOM || kind == KIND_CUSTOM ||
	       kind == KIND_SECRET || kind == KIND_CONFIG_MAP || kind == KIND_STORAGE_CLASS ||
	       kind == KIND_SNAPSHOT_CLASS || kind == KIND_ATTRIBUTES_CLASS;
}

bool drivers_spare_shared(struct cli *cli, struct manifest *manifest, GError **error)
{
	bool has_driver = false;
	ARRAY_FOR_EACH(const struct manifest_object, object, manifest->objects)
		has_driver |= object->kind == KIND_DRIVER && !object->skipped;
	if (!has_driver)
		return true;

	json_auto_t *nodes = client_get(cli, "/v1/nodes", error);
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects)
		if (json_array_size(nodes) > 1 && is_shared(object->kind) && !object->skipped)
			object->skipped = g_strdup("other hosts may run the driver; add --shared "
						   "on the last of them");
	return nodes != NULL;
}

/* Of a Secret or a ConfigMap, as it is sent or as it is shown. */
static json_t *keys_of(const json_t *object)
{
	json_t *keys = json_object(), *key;
	size_t i;
	json_object_update(keys, json_object_get(object, "data"));
	json_object_update(keys, json_object_get(object, "binaryData"));
	json_array_foreach(json_object_get(object, "keys"), i, key)
		json_object_set_new(keys, json_string_value(key), json_null());
	return keys;
}

/* The keys that the object at `path` will have, as those of a JSON object; NULL if there is none.
 */
static bool find_keys(struct cli *cli, const struct manifest *manifest, const char *path,
		      json_t **keys, GError **error)
{
	ARRAY_FOR_EACH(const struct manifest_object, object, manifest->objects) {
		if (!object->skipped && text_equal(object->path, path)) {
			*keys = keys_of(object->body);
			return true;
		}
	}
	json_auto_t *found = NULL;
	if (!client_look_up(cli, path, &found, error))
		return false;
	*keys = found ? keys_of(found) : NULL;
	return true;
}

/* "the key a" or "the keys a, b": those of the list that `present` lacks. NULL for none. */
static char *name_keys(const json_t *list, const json_t *present)
{
	g_auto(GStrv) keys = NULL;
	size_t i;
	json_t *key;
	json_array_foreach(list, i, key)
		if (!json_object_get(present, json_string_value(key)))
			strv_append(&keys, json_string_value(key));
	g_autofree char *joined = keys ? g_strjoinv(", ", keys) : NULL;
	return keys ? g_strdup_printf("the key%s %s", keys[1] ? "s" : "", joined) : NULL;
}

static GError *explain_missing(const json_t *reference, const json_t *present)
{
	const char *kind = json_get_string(reference, "kind");
	const char *namespace = json_get_string(reference, "namespace");
	const char *name = json_get_string(reference, "name");
	g_autofree char *keys = name_keys(json_object_get(reference, "keys"), present);
	if (present)
		return keys ? error_new(ERROR_INVALID, "the %s %s/%s lacks %s", kind, namespace,
					name, keys)
			    : NULL;

	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *files = name_keys(json_object_get(reference, "files"), NULL);
	g_autofree char *command = g_ascii_strdown(kind, -1);
	if (keys || files)
		g_string_append_printf(text, " with %s", keys ?: files);
	if (json_get_string(reference, "mount"))
		g_string_append_printf(text, ", for its files in %s",
				       json_get_string(reference, "mount"));
	return error_new(
		ERROR_INVALID,
		"it needs the %s %s/%s%s; add that to the files, or make it with `berth %s "
		"create -n %s %s`",
		kind, namespace, name, text->str, command, namespace, name);
}

bool drivers_find_missing(struct cli *cli, const struct manifest *manifest, GPtrArray *missing,
			  GError **error)
{
	ARRAY_FOR_EACH(const struct manifest_object, driver, manifest->objects) {
		if (driver->kind != KIND_DRIVER || driver->skipped || driver->refusal)
			continue;
		json_auto_t *references = driver_references(driver->body);
		const char *path;
		json_t *reference;
		json_object_foreach(references, path, reference) {
			json_auto_t *present = NULL;
			if (!find_keys(cli, manifest, path, &present, error))
				return false;
			GError *mistake = explain_missing(reference, present);
			if (!mistake)
				continue;
			manifest_object_locate_error(driver, &mistake);
			g_ptr_array_add(missing, mistake);
		}
	}
	return true;
}
