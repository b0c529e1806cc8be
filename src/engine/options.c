#include "engine/options.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

enum option_form {
	OPTION_TEXT,
	OPTION_LIST,   /* separated by commas */
	OPTION_SECRET, /* for every operation */
	OPTION_PREFIX, /* what follows the name is a key of a map */
};

static const struct option {
	const char *name;
	const char *member;
	enum option_form form;
} known[] = {
	{"plugin", "plugin"},
	{"class", "class"},
	{"handle", "handle"},
	{"size", "size"},
	{"maxSize", "maxSize"},
	{"access", "accessMode"},
	{"fsType", "fsType"},
	{"mountOptions", "mountOptions", OPTION_LIST},
	{"secret", "secrets", OPTION_SECRET},
	{"param.", "parameters", OPTION_PREFIX},
	{"context.", "context", OPTION_PREFIX},
	{"fromSnapshot", "fromSnapshot"},
	{"fromVolume", "fromVolume"},
	{"owner", "owner"},
	{"group", "group"},
	{"mode", "mode"},
	{"subPath", "subPath"},
	{"fsGroup", "fsGroup"},
	{"reclaimPolicy", "reclaimPolicy"},
};

static const struct option *find_option(const char *name, GError **error)
{
	g_auto(GStrv) names = NULL;
	for (const struct option *option = known; option < known + G_N_ELEMENTS(known); option++) {
		if (option->form == OPTION_PREFIX ? g_str_has_prefix(name, option->name)
						  : strcmp(name, option->name) == 0)
			return option;
		strv_append(&names, option->name);
	}

	const char *nearest = text_nearest(name, (const char *const *)names);
	if (nearest)
		return error_set(error, ERROR_INVALID,
				 "there is no option \"%s\"; did you mean \"%s\"?", name, nearest);
	return error_set(error, ERROR_INVALID,
			 "there is no option \"%s\"; a parameter for the driver is \"param.%s\"",
			 name, name);
}

/* As for the engines' own volumes: "uid=1,gid=2,size=3G". Podman also keeps its timeout there. */
static bool translate_classic(json_t *body, const char *value, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(value, ",", 0);
	STRV_FOR_EACH(part, parts) {
		g_auto(GStrv) pair = g_strsplit(part, "=", 2);
		const char *member = text_equal(pair[0], "uid")    ? "owner"
				     : text_equal(pair[0], "gid")  ? "group"
				     : text_equal(pair[0], "size") ? "size"
								   : NULL;
		if (member && pair[1])
			json_object_set_new(body, member, json_string(pair[1]));
		else if (pair[0] && strcmp(pair[0], "timeout") != 0)
			return error_set(error, ERROR_INVALID,
					 "option o cannot hold \"%s\"; use mountOptions", pair[0]);
	}
	return true;
}

static json_t *map_in(json_t *body, const char *member)
{
	if (!json_object_get(body, member))
		json_object_set_new(body, member, json_object());
	return json_object_get(body, member);
}

static void set_option(json_t *body, const struct option *option, const char *name, json_t *value)
{
	g_auto(GStrv) items = NULL;
	switch (option->form) {
	case OPTION_TEXT:
		json_object_set(body, option->member, value);
		break;
	case OPTION_LIST:
		items = g_strsplit(json_string_value(value), ",", 0);
		json_object_set_new(body, option->member, json_from_strv(items));
		break;
	case OPTION_SECRET:
		json_object_set(map_in(body, option->member), "default", value);
		break;
	case OPTION_PREFIX:
		json_object_set(map_in(body, option->member), name + strlen(option->name), value);
		break;
	}
}

static bool translate_one(json_t *body, const char *name, json_t *value, GError **error)
{
	if (!json_is_string(value))
		return error_set(error, ERROR_INVALID, "option %s must be a string", name);
	if (strcmp(name, "o") == 0)
		return translate_classic(body, json_string_value(value), error);
	/* Podman repeats the parts of "o" under these names. */
	if (g_strv_contains((const char *const[]){"UID", "GID", "SIZE", NULL}, name))
		return true;

	const struct option *option = find_option(name, error);
	if (option)
		set_option(body, option, name, value);
	return option;
}

json_t *engine_options_translate(const json_t *options, GError **error)
{
	if (options && !json_is_null(options) && !json_is_object(options))
		return error_set(error, ERROR_INVALID, "Opts must be an object");

	json_auto_t *body = json_object();
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)options, name, value)
		if (!translate_one(body, name, value, error))
			return NULL;
	return g_steal_pointer(&body);
}
