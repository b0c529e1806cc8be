#include "support/testing.h"

#include "base/json.h"
#include "cdi/index.h"
#include "cdi/name.h"
#include "os/file.h"

#define HEAD "cdiVersion: 1.1.0\nkind: acme.test/gpu\n"
#define DEVICE(edits) "devices:\n- name: a\n  containerEdits: {" edits "}\n"

static struct cdi_spec *parse(const char *text, GError **error)
{
	return cdi_spec_parse("s.yaml", text, strlen(text), error);
}

static void put(const char *directory, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	assert_true(file_write(path, text, 0644, FILE_VOLATILE, NULL));
}

/* The edits as JSON with ' for ", or the error's message. */
static char *resolve(const char *first, const char *second, const char *names)
{
	struct cdi_index *index = cdi_index_load((const char *[]){first, second, NULL});
	g_auto(GStrv) list = g_strsplit(names, " ", -1);
	g_autoptr(GError) error = NULL;
	struct cdi_edits *edits = cdi_index_resolve(index, list, &error);
	cdi_index_free(index);
	if (!edits)
		return g_strdup(error->message);
	json_auto_t *json = schema_encode(&cdi_edits_schema, edits);
	cdi_edits_free(edits);
	return g_strdelimit(json_print(json), "\"", '\'');
}

static void names_follow_the_cdi_syntax(void **state)
{
	assert_true(cdi_kind_check("k8s.gpu.acme.test/claim", NULL));
	const char *bad_kinds[] = {"", "a", "/b", "a/", "1a/b", "a/b/c", "a:/b"};
	for (size_t i = 0; i < G_N_ELEMENTS(bad_kinds); i++)
		assert_false(cdi_kind_check(bad_kinds[i], NULL));
	assert_true(cdi_device_name_check("0:1_a-b.c", NULL));
	const char *bad_names[] = {"", "c-", "c d", "c=d"};
	for (size_t i = 0; i < G_N_ELEMENTS(bad_names); i++)
		assert_false(cdi_device_name_check(bad_names[i], NULL));

	g_autofree char *key = cdi_annotation_key("acme.test", "ns/claim", NULL);
	assert_string_equal(key, "cdi.k8s.io/acme.test_ns_claim");
	g_autofree char *long_id = g_strnfill(60, 'x');
	assert_null(cdi_annotation_key("acme.test", long_id, NULL));
}

static void a_spec_that_engines_reject_is_refused_with_its_line(void **state)
{
	const char *cases[][2] = {
		{HEAD "devices: []", "s.yaml:3: devices: a spec needs at least one device"},
		{HEAD DEVICE(""), "s.yaml:5: devices[0].containerEdits: a device needs"},
		{HEAD DEVICE("envs: [A=1]"), "unknown field; did you mean \"env\"?"},
		{HEAD DEVICE("env: [A]"), "s.yaml:5: devices[0].containerEdits.env[0]: expected"},
		{HEAD DEVICE("mounts: [{hostPath: /a}]"), "mounts[0].containerPath: this field is"},
		{HEAD DEVICE("deviceNodes: [{path: /a, type: x}]"), "type: \"x\" is not one of"},
		{HEAD DEVICE("deviceNodes: [{path: /a, uid: -1}]"), "uid: expected the number"},
		{HEAD DEVICE("hooks: [{hookName: x, path: /a}]"), "hookName: \"x\" is not one of"},
		{HEAD DEVICE("env: [A=1]") "- {name: a, containerEdits: {env: [B=1]}}",
		 "s.yaml:6: devices[1].name: an earlier device"},
		{HEAD DEVICE("intelRdt: {closID: ../a}"), "intelRdt.closID: expected"},
		{HEAD DEVICE("netDevices: [{hostInterfaceName: a, name: x}, {hostInterfaceName: b, "
			     "name: x}]"),
		 "netDevices[1]: an earlier one"},
		{"cdiVersion: 9.0.0\nkind: a/b\n" DEVICE("env: [A=1]"), "s.yaml:1: cdiVersion:"},
		{"cdiVersion: 0.6.0\nkind: a/b\n" DEVICE("additionalGids: [5]"),
		 "of version 0.7.0"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GError *error = NULL;
		assert_null(parse(cases[i][0], &error));
		assert_error(error, ERROR_INVALID, cases[i][1]);
	}
}

static void a_written_spec_declares_the_lowest_version_and_reads_back(void **state)
{
	const char *cases[][2] = {
		{HEAD DEVICE("deviceNodes: [{path: /dev/a, uid: 0}]"), "0.3.0"},
		{HEAD DEVICE("mounts: [{hostPath: a, containerPath: /a, type: tmpfs}]"), "0.4.0"},
		{HEAD DEVICE("deviceNodes: [{path: /dev/a, hostPath: /dev/b}]"), "0.5.0"},
		{HEAD "devices: [{name: 0, containerEdits: {env: [A=1]}}]", "0.5.0"},
		{HEAD "annotations: {a: b}\n" DEVICE("env: [A=1]"), "0.6.0"},
		{"cdiVersion: 1.0.0\nkind: a/b.c\n" DEVICE("env: [A=1]"), "0.6.0"},
		{HEAD DEVICE("additionalGids: [44]"), "0.7.0"},
		{HEAD DEVICE("additionalGIDs: [44], devicenodes: [{Path: /dev/a}]"), "0.7.0"},
		{HEAD DEVICE("netDevices: [{hostInterfaceName: a, name: b}]"), "1.1.0"},
	};
	char *scratch = scratch_new();
	g_autofree char *path = cdi_spec_path(scratch, "acme.test/gpu", "ns/w");
	assert_true(g_str_has_suffix(path, "/acme.test-gpu_ns_w.json"));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cdi_spec *spec = parse(cases[i][0], NULL);
		assert_true(cdi_spec_write(spec, path, NULL));
		struct cdi_spec *again = cdi_spec_read(path, NULL);
		assert_string_equal(again->version, cases[i][1]);
		g_strlcpy(again->version, spec->version, sizeof "0.0.0");
		assert_true(schema_equal(&cdi_spec_schema, spec, again));
		cdi_spec_free(spec);
		cdi_spec_free(again);
	}
	scratch_free(scratch);
}

static void edits_are_merged_in_order_with_the_common_ones_once(void **state)
{
	char *scratch = scratch_new();
	put(scratch, "a.yaml",
	    HEAD "containerEdits: {env: [V=all, VV=1], hooks: [{hookName: poststop, path: /h}]}\n"
		 "devices:\n"
		 "- name: a\n"
		 "  containerEdits:\n"
		 "    env: [V=a]\n"
		 "    additionalGids: [0, 44]\n"
		 "    deviceNodes: [{path: /dev/x, major: 1}]\n"
		 "    mounts: [{hostPath: /1, containerPath: /p/q}]\n"
		 "- name: b\n"
		 "  containerEdits:\n"
		 "    additionalGids: [44]\n"
		 "    deviceNodes: [{path: /dev/x, major: 2}]\n"
		 "    mounts: [{hostPath: /2, containerPath: /p}]\n");
	g_autofree char *edits = resolve(scratch, NULL, "acme.test/gpu=a acme.test/gpu=b");
	assert_string_equal(edits,
			    "{'env':['V=a','VV=1'],'deviceNodes':[{'path':'/dev/x','major':2}],"
			    "'mounts':[{'hostPath':'/2','containerPath':'/p'},"
			    "{'hostPath':'/1','containerPath':'/p/q'}],"
			    "'hooks':[{'hookName':'poststop','path':'/h'}],'additionalGids':[44]}");
	scratch_free(scratch);
}

static void a_later_directory_wins_and_a_clash_within_one_is_explained(void **state)
{
	char *early = scratch_new(), *late = scratch_new();
	put(early, "1.yaml", HEAD DEVICE("env: [V=1]"));
	put(early, "2.yaml", HEAD DEVICE("env: [V=2]"));
	put(early, "broken.json", "{");
	put(late, "3.yaml", HEAD DEVICE("env: [V=3]"));
	put(late, "4.yaml.tmp", HEAD DEVICE("env: [V=4]"));

	g_autofree char *edits = resolve(early, late, "acme.test/gpu=a");
	assert_string_equal(edits, "{'env':['V=3']}");
	g_autofree char *message = resolve(late, early, "acme.test/gpu=z acme.test/gpu=a");
	assert_contains(message,
			"do not resolve acme.test/gpu=z, acme.test/gpu=a (defined by both");
	assert_contains(message, "broken.json:1: malformed JSON");
	scratch_free(early);
	scratch_free(late);
}

static void a_refresh_sees_changed_and_removed_files(void **state)
{
	char *scratch = scratch_new();
	char *names[] = {"acme.test/gpu=a", NULL};
	put(scratch, "a.yaml", HEAD DEVICE("env: [V=1]"));
	struct cdi_index *index = cdi_index_load((const char *[]){scratch, scratch, NULL});

	put(scratch, "a.yaml", HEAD DEVICE("env: [V=2]"));
	cdi_index_refresh(index);
	struct cdi_edits *edits = cdi_index_resolve(index, names, NULL);
	assert_string_equal(edits->env[0], "V=2");
	cdi_edits_free(edits);

	scratch_free(scratch);
	cdi_index_refresh(index);
	assert_null(cdi_index_resolve(index, names, NULL));
	cdi_index_free(index);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_follow_the_cdi_syntax),
		cmocka_unit_test(a_spec_that_engines_reject_is_refused_with_its_line),
		cmocka_unit_test(a_written_spec_declares_the_lowest_version_and_reads_back),
		cmocka_unit_test(edits_are_merged_in_order_with_the_common_ones_once),
		cmocka_unit_test(a_later_directory_wins_and_a_clash_within_one_is_explained),
		cmocka_unit_test(a_refresh_sees_changed_and_removed_files),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
