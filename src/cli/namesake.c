#include "cli/namesake.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/apply_files.h"
#include "cli/client.h"

/* What makes a volume if there is neither a class nor a source. */
#define FALLBACK_PLUGIN "local"

/* The members of a body that say where the data came from. Replies have them under those names. */
static const char *const origin_members[] = {"class",        "plugin",     "volume",
					     "fromSnapshot", "fromVolume", NULL};

static const char *plugin_of_class(const struct manifest *manifest, const char *class)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects)
		if (object->kind == KIND_STORAGE_CLASS && text_equal(object->name, class))
			return json_get_string(object->body, "plugin");
	return NULL;
}

/* A claim that names no origin gets the default class, if there is one. */
static bool add_default(struct cli *cli, json_t *origin, const json_t *volume, GError **error)
{
	const char *name = json_get_string(volume, "class");
	if (!name)
		return json_object_set_new(origin, "plugin", json_string(FALLBACK_PLUGIN)) == 0;

	g_autofree char *path = manifest_path(NULL, "storage-classes", name);
	json_auto_t *class = NULL;
	if (!client_look_up(cli, path, &class, error))
		return false;
	if (!json_is_true(json_object_get(class, "default")))
		json_object_set_new(origin, "class", json_string("the default one"));
	return true;
}

/* Those of origin_members that the files settle for this object. */
static json_t *origin_of(struct cli *cli, const struct manifest *manifest,
			 const struct manifest_object *object, const json_t *found, GError **error)
{
	json_auto_t *origin = json_object();
	STRV_FOR_EACH(member, origin_members)
		if (json_get_string(object->body, member))
			json_object_set(origin, member, json_object_get(object->body, member));
	if (object->kind != KIND_VOLUME_CLAIM)
		return g_steal_pointer(&origin);

	const char *plugin = plugin_of_class(manifest, json_get_string(origin, "class"));
	if (plugin)
		json_object_set_new(origin, "plugin", json_string(plugin));
	if (json_object_size(origin) == 0 && !add_default(cli, origin, found, error))
		return NULL;
	return g_steal_pointer(&origin);
}

/* NULL if there is none. */
static GError *find_difference(const struct manifest_object *object, const json_t *origin,
			       const json_t *found)
{
	const char *noun = object->kind == KIND_SNAPSHOT ? "snapshot" : "volume";
	STRV_FOR_EACH(member, origin_members) {
		const char *meant = json_get_string(origin, member);
		const char *actual = json_get_string(found, member);
		if (!meant || text_equal(meant, actual))
			continue;
		GError *difference = error_new(ERROR_INVALID,
					       "berth has another %s of this name, whose %s is %s "
					       "and not %s; \"berth %s delete\" destroys that one",
					       noun, member, actual ?: "unset", meant, noun);
		manifest_object_locate_error(object, &difference);
		return difference;
	}
	return NULL;
}

static bool check_object(struct cli *cli, struct manifest *manifest,
			 const struct manifest_object *object, GError **error)
{
	json_auto_t *found = NULL;
	if (!client_look_up(cli, object->path, &found, error))
		return false;
	if (!found)
		return true;

	json_auto_t *origin = origin_of(cli, manifest, object, found, error);
	GError *difference = origin ? find_difference(object, origin, found) : NULL;
	if (difference)
		g_ptr_array_add(manifest->errors, difference);
	return origin != NULL;
}

bool namesakes_refuse(struct cli *cli, struct manifest *manifest, GError **error)
{
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		bool has_data =
			object->kind == KIND_SNAPSHOT || manifest_object_creates_volume(object);
		if (has_data && !object->skipped && !check_object(cli, manifest, object, error))
			return false;
	}
	return apply_files_report(manifest, error);
}
