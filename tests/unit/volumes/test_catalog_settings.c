/* Walks the table of a volume's settings, and holds each to its policy. A new row needs nothing
 * here. */
#include "support/testing.h"

#include "base/json.h"
#include "base/text.h"
#include "base/volume_settings.h"
#include "catalog/volume.h"

/* One of two different values, neither of them zero. */
static json_t *example(const struct field *field, int which)
{
	const char *word = which == 1 ? "one" : "two";
	switch (field->type) {
	case FIELD_TYPE_STRING:
		return json_string(word);
	case FIELD_TYPE_BOOL:
		return json_boolean(which == 1);
	case FIELD_TYPE_INT:
	case FIELD_TYPE_SIZE:
		return json_integer(which);
	case FIELD_TYPE_DURATION:
		return json_sprintf("%ds", which);
	case FIELD_TYPE_ENUM:
		return json_string(field->names[3 - which]);
	case FIELD_TYPE_STRV:
		return json_pack("[s]", word);
	case FIELD_TYPE_MAPS:
		return json_pack("[{s:s}]", "name", word);
	default:
		return json_pack("{s:s}", "name", word);
	}
}

/* With 0, the setting is left out. */
static struct volume_spec *spec_with(const struct volume_setting *setting, int which,
				     const char *handle)
{
	json_auto_t *json = json_pack("{s:s*}", "handle", handle);
	if (which)
		json_object_set_new(json, setting->name,
				    example(volume_spec_field(setting), which));
	return schema_decode(&volume_spec_schema, json, NULL);
}

static struct volume *volume_with(const struct volume_setting *setting, const char *handle)
{
	struct volume_spec *spec = spec_with(setting, 1, handle);
	struct volume *volume = volume_new("default", "v", "uid", spec);
	volume->spec.plugin = volume->spec.plugin ?: g_strdup("p");
	schema_free(&volume_spec_schema, spec);
	return volume;
}

static bool has(const struct volume_spec *spec, const struct volume_setting *setting, int which)
{
	json_auto_t *json = schema_encode(&volume_spec_schema, spec);
	json_auto_t *value = example(volume_spec_field(setting), which);
	return json_equal(json_object_get(json, setting->name), value);
}

static void expect(const struct volume_setting *setting, const char *what, bool got, bool wanted)
{
	if (got != wanted)
		fail_msg("%s: \"%s\" is %s", setting->name, what, got ? "true" : "false");
}

/* Its second value is the same as leaving it out. */
static bool is_switch(const struct volume_setting *setting)
{
	return setting->type == FIELD_TYPE_BOOL;
}

static bool matches(const struct volume_setting *setting, int which)
{
	g_autoptr(volume_record) volume = volume_with(setting, NULL);
	struct volume_spec *again = spec_with(setting, which, NULL);
	if (!g_str_equal(setting->name, "plugin"))
		again->plugin = g_strdup("p");
	again->access_mode = again->access_mode ?: CSI_ACCESS_SINGLE_NODE_WRITER;

	g_autoptr(GError) error = NULL;
	bool same = volume_matches(volume, again, NULL, &error);
	schema_free(&volume_spec_schema, again);
	if (!same)
		assert_non_null(strstr(error->message, setting->group ?: setting->name));
	return same;
}

static void creating_again_compares_each_setting(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		expect(setting, "another value matches", matches(setting, 2),
		       setting->compare == COMPARE_NEVER ||
			       (is_switch(setting) && setting->compare == COMPARE_IF_GIVEN));
		if (setting->outside_spec)
			continue;
		expect(setting, "the same value matches", matches(setting, 1), true);
		expect(setting, "no value matches", matches(setting, 0),
		       setting->compare != COMPARE_ALWAYS);
	}
}

static bool inherits(const struct volume_setting *setting, int own, bool block)
{
	struct volume_spec *spec = spec_with(setting, own, NULL);
	struct volume_spec *from = spec_with(setting, 1, NULL);
	if (setting->type != FIELD_TYPE_BOOL)
		spec->block = block;
	volume_spec_inherit(spec, from);
	bool took = has(spec, setting, 1);
	schema_free(&volume_spec_schema, spec);
	schema_free(&volume_spec_schema, from);
	return took;
}

static void only_what_is_left_open_is_inherited(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		expect(setting, "is inherited", inherits(setting, 0, false),
		       setting->inherit != INHERIT_NEVER);
		if (setting->type == FIELD_TYPE_BOOL)
			continue;
		expect(setting, "is inherited by a block volume", inherits(setting, 0, true),
		       setting->inherit == INHERIT_IF_UNSET || setting->inherit == INHERIT_KEYS);
		expect(setting, "is overwritten", inherits(setting, 2, false), false);
	}
}

static bool merge(struct volume *volume, const struct volume_setting *setting, int which,
		  enum spec_scope scope)
{
	struct volume_spec *again = spec_with(setting, which, "handle");
	again->plugin = again->plugin ?: g_strdup(volume->spec.plugin);
	g_autoptr(GError) error = NULL;
	bool merged = volume_merge(volume, again, scope, &error);
	schema_free(&volume_spec_schema, again);
	return merged;
}

static void registering_again_changes_only_what_may_change(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		if (setting->outside_spec)
			continue;
		for (int in_use = 0; in_use <= 1; in_use++) {
			g_autoptr(volume_record) volume = volume_with(setting, "handle");
			if (in_use)
				schema_list_add(&volume->claims, schema_new(&claim_schema));
			bool may = setting->change == CHANGE_ANY_TIME ||
				   (setting->change == CHANGE_WHILE_UNUSED && !in_use) ||
				   (setting->change == CHANGE_UNLESS_PLACED && !volume->topology);
			expect(setting, "may change", merge(volume, setting, 2, SPEC_COMPLETE),
			       may);
			expect(setting, "has changed", !has(&volume->spec, setting, 1),
			       may && !(is_switch(setting) && setting->omitted == OMITTED_STAYS));
		}
	}
}

static void a_command_keeps_what_it_omits_and_a_file_what_it_cannot_say(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		if (setting->outside_spec)
			continue;
		g_autoptr(volume_record) volume = volume_with(setting, "handle");
		merge(volume, setting, 0, SPEC_PARTIAL);
		expect(setting, "outlasts a command", has(&volume->spec, setting, 1), true);
		merge(volume, setting, 0, SPEC_COMPLETE);
		expect(setting, "outlasts a file", has(&volume->spec, setting, 1),
		       setting->omitted == OMITTED_STAYS || setting->change == CHANGE_NEVER);
	}
}

static void the_reply_has_what_is_to_be_shown(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		for (int which = 0; which <= 1; which++) {
			struct volume_spec *spec = spec_with(setting, which, NULL);
			json_auto_t *shown = volume_spec_shown(spec);
			schema_free(&volume_spec_schema, spec);
			expect(setting, "is shown", json_object_get(shown, setting->name),
			       setting->show == SHOW_ALWAYS ||
				       (setting->show == SHOW_IF_SET && which));
		}
	}
}

static void no_two_settings_share_an_option_or_a_flag(void **state)
{
	VOLUME_SETTINGS_FOR_EACH(setting) {
		assert_string_equal(volume_spec_field(setting)->name, setting->name);
		for (const struct volume_setting *other = setting + 1; other->name; other++) {
			assert_false(setting->option && text_equal(setting->option, other->option));
			assert_false(setting->flag.name &&
				     text_equal(setting->flag.name, other->flag.name));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(creating_again_compares_each_setting),
		cmocka_unit_test(only_what_is_left_open_is_inherited),
		cmocka_unit_test(registering_again_changes_only_what_may_change),
		cmocka_unit_test(a_command_keeps_what_it_omits_and_a_file_what_it_cannot_say),
		cmocka_unit_test(the_reply_has_what_is_to_be_shown),
		cmocka_unit_test(no_two_settings_share_an_option_or_a_flag),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
