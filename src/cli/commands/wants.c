#include "cli/commands/wants.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/run/identity.h"

const struct flag wants_flags[] = {
	{"fs-group", "GROUP", "give this group access to every file of the volumes"},
	{"device", "CLASS[:COUNT]",
	 "devices of a class, a DRA driver or a device plugin's resource", .repeats = true},
	{"resource-claim", "CLAIM", "the devices of a ResourceClaim", .repeats = true},
	{0},
};

static void volume_use_free(void *data)
{
	struct volume_use *use = data;
	g_free(use->volume);
	g_free(use->path);
	g_free(use);
}

static bool parse_volume_use(struct volume_use *use, const char *text, GError **error)
{
	g_autofree char *rest = g_strdup(text);
	use->read_only = g_str_has_suffix(rest, ":ro");
	if (use->read_only || g_str_has_suffix(rest, ":rw"))
		rest[strlen(rest) - strlen(":ro")] = '\0';

	g_auto(GStrv) parts = g_strsplit(rest, ":", 3);
	use->volume = g_strdup(parts[0] ?: "");
	if (!name_check("volume", use->volume, error))
		return false;
	if (!parts[1])
		return true;
	if (parts[2])
		return error_set(error, ERROR_INVALID, "only :ro or :rw can follow the path");
	if (*parts[1] != '/')
		return error_set(error, ERROR_INVALID, "the path must start with /");
	if (!g_utf8_validate(parts[1], -1, NULL))
		return error_set(error, ERROR_INVALID, "the path must be UTF-8");

	/* A doubled slash at the start is the one thing that canonicalising keeps. */
	use->path = g_canonicalize_filename(parts[1] + strspn(parts[1], "/"), "/");
	return strcmp(use->path, "/") != 0 ||
	       error_set(error, ERROR_INVALID, "the path cannot be /");
}

static bool parse_copy_use(struct volume_use *use, const char *text, GError **error)
{
	if (!parse_volume_use(use, text + (*text == '@'), error))
		return false;
	if (!use->path || g_str_has_suffix(text, ":rw"))
		return error_set(error, ERROR_INVALID,
				 "a copy is read-only and needs a path, as in %s:/data",
				 use->volume);
	use->copy_of = *text == '@' ? "snapshot" : "volume";
	use->read_only = true;
	return true;
}

static bool check_path_is_free(const GPtrArray *uses, const struct volume_use *use, GError **error)
{
	ARRAY_FOR_EACH(const struct volume_use, other, uses)
		if (other != use && use->path && text_equal(other->path, use->path))
			return error_set(error, ERROR_INVALID, "volume %s is already at that path",
					 other->volume);
	return true;
}

GPtrArray *wants_parse_volumes(struct cli *cli, GError **error)
{
	g_autoptr(GPtrArray) uses = g_ptr_array_new_with_free_func(volume_use_free);
	STRV_FOR_EACH(text, cli_texts(cli, "volume")) {
		struct volume_use *use = g_new0(struct volume_use, 1);
		g_ptr_array_add(uses, use);
		if (!parse_volume_use(use, text, error) || !check_path_is_free(uses, use, error)) {
			cli->exit_status = EXIT_USAGE;
			return error_prefix(error, "-v %s", text);
		}
	}
	STRV_FOR_EACH(text, cli_texts(cli, "snapshot")) {
		struct volume_use *use = g_new0(struct volume_use, 1);
		g_ptr_array_add(uses, use);
		if (!parse_copy_use(use, text, error) || !check_path_is_free(uses, use, error)) {
			cli->exit_status = EXIT_USAGE;
			return error_prefix(error, "--snapshot %s", text);
		}
	}
	return g_steal_pointer(&uses);
}

static json_t *describe_volumes(const GPtrArray *uses, const char *fs_group)
{
	json_t *volumes = json_array();
	json_auto_t *by_name = json_object();
	ARRAY_FOR_EACH(const struct volume_use, use, uses) {
		if (use->copy_of)
			continue;
		json_t *volume = json_object_get(by_name, use->volume);
		if (!volume) {
			volume = json_pack("{ss sb ss* ss*}", "name", use->volume, "readOnly", true,
					   "mountPath", use->path, "fsGroup", fs_group);
			json_object_set(by_name, use->volume, volume);
			json_array_append_new(volumes, volume);
		}
		if (!use->read_only)
			json_object_set_new(volume, "readOnly", json_false());
	}
	return volumes;
}

/* The size of the list if it has none. */
static size_t find_index(const json_t *list, const char *member, const char *name)
{
	size_t index = 0;
	while (index < json_array_size(list) &&
	       !text_equal(json_get_string(json_array_get(list, index), member), name))
		index++;
	return index;
}

static json_t *describe_copies(const GPtrArray *uses)
{
	json_t *copies = json_array();
	ARRAY_FOR_EACH(const struct volume_use, use, uses)
		if (use->copy_of &&
		    find_index(copies, use->copy_of, use->volume) == json_array_size(copies))
			json_array_append_new(copies,
					      json_pack("{ss ss}", use->copy_of, use->volume,
							"mountPath", use->path));
	return copies;
}

const json_t *wants_find(const json_t *body, const json_t *workload, const struct volume_use *use)
{
	const json_t *given = json_object_get(workload, "volumes");
	if (!use->copy_of)
		return json_array_get(given, find_index(given, "name", use->volume));
	return json_array_get(given, json_array_size(json_object_get(body, "volumes")) +
					     find_index(json_object_get(body, "copies"),
							use->copy_of, use->volume));
}

static json_t *describe_devices(struct cli *cli, GError **error)
{
	json_auto_t *devices = json_array();
	STRV_FOR_EACH(text, cli_texts(cli, "device")) {
		g_auto(GStrv) parts = g_strsplit(text, ":", 2);
		int64_t count = 1;
		if (!*parts[0] || (parts[1] && !g_ascii_string_to_signed(parts[1], 10, 1, INT32_MAX,
									 &count, NULL)))
			return usage_error(
				cli, error,
				"--device %s: expected a class and a count of 1 or more, "
				"as in gpu.nvidia.com:2",
				text);
		json_array_append_new(devices, json_pack("{so sI}", "class", json_text(parts[0]),
							 "count", (json_int_t)count));
	}
	return g_steal_pointer(&devices);
}

json_t *wants_describe(struct cli *cli, const GPtrArray *uses, GError **error)
{
	json_auto_t *devices = describe_devices(cli, error);
	if (!devices)
		return NULL;

	g_autofree char *fs_group = NULL;
	if (cli_has(cli, "fs-group") &&
	    !(fs_group = identity_number(cli_text(cli, "fs-group"), true, error)))
		return NULL;

	json_t *body = json_pack("{so}", "volumes", describe_volumes(uses, fs_group));
	if (cli_has(cli, "snapshot"))
		json_object_set_new(body, "copies", describe_copies(uses));
	if (json_array_size(devices) > 0)
		json_object_set(body, "devices", devices);
	if (cli_has(cli, "resource-claim"))
		json_object_set_new(body, "resourceClaims",
				    json_from_strv(cli_texts(cli, "resource-claim")));
	return body;
}
