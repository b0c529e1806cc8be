#include "cli/commands/volume_flags.h"

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/volume_settings.h"
#include "cli/client/body.h"
#include "cli/run/identity.h"

static json_t *pairs_with_default(char *const *values)
{
	g_autoptr(GHashTable) pairs = NULL;
	STRV_FOR_EACH(value, values) {
		g_auto(GStrv) parts = g_strsplit(value, "=", 2);
		strmap_set(&pairs, parts[1] ? parts[0] : "default", parts[1] ?: parts[0]);
	}
	return json_from_strmap(pairs);
}

/* For a setting whose flag was given. */
static bool set_from_flag(json_t *body, const struct volume_setting *setting, struct cli *cli,
			  GError **error)
{
	const char *member = setting->name, *flag = setting->flag.name;
	if (setting->flag.form == FORM_USER || setting->flag.form == FORM_GROUP) {
		g_autofree char *id = identity_number(cli_text(cli, flag),
						      setting->flag.form == FORM_GROUP, error);
		return id && json_object_set_new(body, member, json_string(id)) == 0;
	}
	if (setting->flag.form == FORM_KEY_IS_OPTIONAL)
		json_object_set_new(body, member, pairs_with_default(cli_texts(cli, flag)));
	else if (setting->type == FIELD_TYPE_MAPS)
		return body_set_topologies(body, member, cli, flag, error);
	else if (setting->type == FIELD_TYPE_MAP)
		body_set_pairs(body, member, cli, flag);
	else if (setting->type == FIELD_TYPE_STRV)
		body_set_texts(body, member, cli, flag);
	else if (setting->type == FIELD_TYPE_BOOL)
		body_set_switch(body, member, cli, flag);
	else if (setting->type == FIELD_TYPE_SIZE || setting->type == FIELD_TYPE_INT)
		body_set_number(body, member, cli, flag);
	else
		body_set_text(body, member, cli, flag);
	return true;
}

json_t *volume_flags_read(struct cli *cli, GError **error)
{
	if (!cli_check_exclusive(cli, "plugin", "class", error) ||
	    !cli_check_exclusive(cli, "from-snapshot", "from-volume", error) ||
	    !cli_check_exclusive(cli, "block", "fs-type", error))
		return NULL;

	json_auto_t *body = json_object();
	VOLUME_SETTINGS_FOR_EACH(setting)
		if (setting->flag.name && cli_has(cli, setting->flag.name) &&
		    !set_from_flag(body, setting, cli, error))
			return NULL;
	return g_steal_pointer(&body);
}

/* Room for a flag for each setting, and for the end. */
#define SETTING(...) {0},
struct flag create_setting_flags[] = {
#include "base/volume_setting_rows.h"
	{0},
};
struct flag register_setting_flags[G_N_ELEMENTS(create_setting_flags)];
struct flag modify_setting_flags[G_N_ELEMENTS(create_setting_flags)];

__attribute__((constructor)) static void list_setting_flags(void)
{
	struct flag *of_create = create_setting_flags, *of_register = register_setting_flags;
	struct flag *of_modify = modify_setting_flags;
	VOLUME_SETTINGS_FOR_EACH(setting) {
		if (!setting->flag.help)
			continue;
		enum field_type type = setting->type;
		struct flag flag = {setting->flag.name, setting->flag.value, setting->flag.help};
		flag.repeats = type == FIELD_TYPE_STRV || type == FIELD_TYPE_MAP ||
			       type == FIELD_TYPE_MAPS;
		if (type == FIELD_TYPE_SIZE)
			flag.type = FLAG_SIZE;
		if (type == FIELD_TYPE_INT)
			flag.type = FLAG_NUMBER;
		if (type == FIELD_TYPE_MAP && setting->flag.form == FORM_OF_ITS_TYPE)
			flag.type = FLAG_PAIR;

		if (setting->flag.commands != FLAG_OF_REGISTER)
			*of_create++ = flag;
		if (setting->flag.commands != FLAG_OF_CREATE)
			*of_register++ = flag;
		if (setting->change == CHANGE_ANY_TIME || setting->change == CHANGE_WHILE_UNUSED)
			*of_modify++ = flag;
	}
}
