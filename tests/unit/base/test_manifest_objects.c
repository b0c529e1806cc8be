#include "support/testing.h"

#include "base/each.h"
#include "base/json.h"
#include "manifest/manifest.h"

#define OBJECT(version, kind, name, rest)                                                          \
	"---\napiVersion: " version "\nkind: " kind "\nmetadata: {name: " name "}\n" rest "\n"
#define SECRET(name, rest) OBJECT("v1", "Secret", name, rest)
#define CLASS(name, rest) OBJECT("storage.k8s.io/v1", "StorageClass", name, rest)
#define PLUGIN(name, spec) OBJECT("berth/v1", "Plugin", name, "spec: {" spec "}")
#define CLAIM(name, spec) OBJECT("v1", "PersistentVolumeClaim", name, "spec: {" spec "}")
#define VOLUME(name, handle, spec)                                                                 \
	OBJECT("v1", "PersistentVolume", name,                                                     \
	       "spec: {csi: {driver: d, volumeHandle: " handle "}, " spec "}")
#define SNAPSHOT(name, volume)                                                                     \
	OBJECT("snapshot.storage.k8s.io/v1", "VolumeSnapshot", name,                               \
	       "spec: {source: {persistentVolumeClaimName: " volume "}}")
#define POD(spec) OBJECT("v1", "Pod", "p", "spec: {" spec "}")
#define REQUEST(size) "resources: {requests: {storage: " size "}}"
#define CAPABILITY(access, attachment)                                                             \
	"capability { access_mode = \"" access "\", attachment_mode = \"" attachment "\" }\n"

static struct manifest *load(const char *text)
{
	struct manifest *manifest = manifest_new("default", false);
	manifest_add(manifest, "f", text, strlen(text));
	manifest_drop_repeats(manifest);
	manifest_sort(manifest);
	return manifest;
}

static struct manifest *load_valid(const char *text)
{
	struct manifest *manifest = load(text);
	assert_no_error((GError *)array_item_or_null(manifest->errors, 0));
	return manifest;
}

/* `body` is JSON with ' for ". */
static void assert_call(const struct manifest_object *object, const char *path, const char *body)
{
	g_autofree char *text = g_strdelimit(g_strdup(body), "'", '"');
	json_auto_t *expected = json_loads(text, 0, NULL);
	assert_string_equal(object->path, path);
	if (!json_equal(object->body, expected))
		fail_msg("got %s\nnot %s", json_print(object->body), text);
}

static void assert_converts(const char *text, const char *path, const char *body)
{
	struct manifest *manifest = load_valid(text);
	assert_call(manifest->objects->pdata[manifest->objects->len - 1], path, body);
	manifest_free(manifest);
}

/* The names in the order of applying: "(a)" if skipped, "a<b>" with a need. */
static void assert_plan(const char *text, const char *expected)
{
	struct manifest *manifest = load_valid(text);
	g_autoptr(GString) plan = g_string_new(NULL);
	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		g_string_append_printf(plan, object->skipped ? " (%s)" : " %s", object->name);
		ARRAY_FOR_EACH(struct manifest_need, need, object->needs)
			g_string_append_printf(plan, "<%s>", need->path);
	}
	assert_string_equal(plan->str + 1, expected);
	manifest_free(manifest);
}

static void assert_mistakes(const char *(*cases)[2], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct manifest *manifest = load(cases[i][0]);
		const GError *error = array_item_or_null(manifest->errors, 0);
		assert_contains(error ? error->message : NULL, cases[i][1]);
		manifest_free(manifest);
	}
}

static void a_secret_is_decoded_and_string_data_wins(void **state)
{
	assert_converts(SECRET("s, namespace: n", "data: {a: YQ==, b: \"Yg\\n==\", c: YQ==, e: }\n"
						  "stringData: {c: 007}"),
			"/v1/namespaces/n/secrets/s",
			"{'data': {'a': 'a', 'b': 'b', 'c': '007', 'e': ''}}");
}

static void a_mistake_in_a_secret_never_quotes_its_value(void **state)
{
	const char *texts[] = {
		SECRET("s", "data: {k: hunter2!}"),
		SECRET("s", "data: {k: hunter22}"),
		SECRET("s", "stringData: {k: *hunter2}"),
		SECRET("s", "stringData: {k: !hunter2 a}"),
		SECRET("s", "stringData: {k: \"hunter2}"),
		"secrets { k = hunter2 }",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct manifest *manifest = load(texts[i]);
		assert_int_equal(manifest->errors->len, 1);
		assert_null(strstr(((GError *)manifest->errors->pdata[0])->message, "hunter"));
		manifest_free(manifest);
	}
}

#define OTHERS_RESET                                                                               \
	"'verifyMounts': null, 'callTimeout': null, 'halves': null, 'hostLocal': null, "           \
	"'autoFenceAfter': null, 'republishInterval': null, 'kubernetesApi': null, "               \
	"'createMetadata': null, "                                                                 \
	"'snapshotMetadata': null, "                                                               \
	"'defaultFsType': null, 'volumeNamePrefix': null, 'volumeNameUuidLength': null, "          \
	"'snapshotNamePrefix': null, 'snapshotNameUuidLength': null, 'strictTopology': null, "     \
	"'defaultSize': null, 'controllerPublishReadOnly': null"

static void a_plugin_is_one_process_or_several(void **state)
{
	assert_converts(PLUGIN("p, namespace: n", "command: [a, 5], envSecrets: [s, m/t]"),
			"/v1/plugins/p",
			"{'processes': [{'command': ['a', '5'], 'envSecrets': ['n/s', 'm/t']}], "
			"'settings': {'maxControllerCalls': null, " OTHERS_RESET "}}");
	assert_converts(PLUGIN("p", "processes: [{type: csi-node, image: i}], "
				    "settings: {maxControllerCalls: '1'}"),
			"/v1/plugins/p",
			"{'processes': [{'type': 'csi-node', 'image': 'i'}], "
			"'settings': {'maxControllerCalls': 1, " OTHERS_RESET "}}");
}

static void a_csi_driver_resets_the_settings_that_it_leaves_out(void **state)
{
	assert_converts(OBJECT("storage.k8s.io/v1", "CSIDriver", "d",
			       "spec: {attachRequired: false, storageCapacity: true}"),
			"/v1/plugins/d/settings",
			"{'attachRequired': false, 'podInfoOnMount': null, 'fsGroupPolicy': null, "
			"'requiresRepublish': null, 'volumeLifecycleModes': null}");
}

static void a_storage_class_keeps_its_keys_and_multiplies_out_its_topologies(void **state)
{
	assert_converts(
		CLASS("c, annotations: {storageclass.kubernetes.io/is-default-class: true}",
		      "provisioner: d\nreclaimPolicy: Retain\n"
		      "parameters: {v: 4.10, csi.storage.k8s.io/node-stage-secret-name: "
		      "'${pvc.name}'}\n"
		      "allowedTopologies: [{matchLabelExpressions: "
		      "[{key: r, values: [x]}, {key: z, values: [1, 2]}]}]"),
		"/v1/storage-classes/c",
		"{'plugin': 'd', 'reclaimPolicy': 'retain', 'default': true, 'parameters': "
		"{'v': '4.10', 'csi.storage.k8s.io/node-stage-secret-name': '${pvc.name}'}, "
		"'allowedTopologies': [{'r': 'x', 'z': '1'}, {'r': 'x', 'z': '2'}]}");
}

#define ZONES(first, second)                                                                       \
	"{matchLabelExpressions: [{key: z, values: [" first "]}, {key: z, values: [" second "]}]}"
#define ZONED_CLASS(terms) CLASS("c", "provisioner: d\nallowedTopologies: [" terms "]")

static void a_key_that_a_term_has_twice_must_meet_both(void **state)
{
	assert_converts(ZONED_CLASS(ZONES("a, b", "b, c") ", " ZONES("d", "e")),
			"/v1/storage-classes/c",
			"{'plugin': 'd', 'allowedTopologies': [{'z': 'b'}]}");

	/* No topologies at all would mean anywhere. */
	const char *cases[][2] = {
		{ZONED_CLASS(ZONES("d", "e")), "no place"},
		{VOLUME("v", "h",
			"nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: "
			"[{key: kubernetes.io/hostname, operator: In, values: [a]}], matchFields: "
			"[{key: metadata.name, operator: In, values: [b]}]}]}}"),
		 "no place"},
	};
	assert_mistakes(cases, G_N_ELEMENTS(cases));
}

static void a_persistent_volume_registers_under_its_claims_name(void **state)
{
	assert_converts(
		VOLUME("v, annotations: {volume.kubernetes.io/provisioner-deletion-secret-name: t}",
		       "007, readOnly: true, fsType: xfs, nodeStageSecretRef: {name: s}",
		       "claimRef: {name: c, namespace: n, uid: u}, volumeMode: Block, "
		       "accessModes: [ReadWriteMany, ReadWriteOnce], capacity: {storage: 1Ki}"),
		"/v1/namespaces/n/volumes/c",
		"{'plugin': 'd', 'handle': '007', 'secrets': {'nodeStage': 'n/s', 'provision': "
		"'n/t'}, 'block': true, "
		"'accessMode': 'ReadWriteMany', 'readOnly': true, 'size': 1024, "
		"'persistentVolume': "
		"{'name': 'v', "
		"'accessModes': ['ReadWriteMany', 'ReadWriteOnce'], 'bound': true}}");
}

static void annotations_give_a_volume_its_owner_and_sub_path(void **state)
{
	assert_converts(CLAIM("c, annotations: {berth/mode: 0750, berth/subPath: data, a/b: c}", ),
			"/v1/namespaces/default/volumes/c",
			"{'mode': '0750', 'subPath': 'data', 'annotations': "
			"{'berth/mode': '0750', 'berth/subPath': 'data', 'a/b': 'c'}}");
	const char *cases[][2] = {
		{CLAIM("c, annotations: {berth/subpath: a}", ), "did you mean \"subPath\"?"},
		{CLAIM("c, annotations: {berth/subPath: ../a}", ),
		 "f:4: metadata.annotations.berth/"},
	};
	assert_mistakes(cases, G_N_ELEMENTS(cases));
}

static void objects_come_after_what_they_need(void **state)
{
	assert_plan(
		CLAIM("restored", "dataSource: {kind: VolumeSnapshot, name: snap}")
			SNAPSHOT("snap", "first") CLAIM("first", "storageClassName: class")
				CLASS("class", "provisioner: plugin")
					PLUGIN("plugin", "image: i, envSecrets: [secret, other]")
						SECRET("secret", "stringData: {a: b}")
							SECRET("secret", "data: {a: Yg==}"),
		"secret plugin</v1/namespaces/default/secrets/other> class first snap restored");
}

static void kinds_that_are_not_ours_are_skipped(void **state)
{
	assert_plan(OBJECT("rbac.authorization.k8s.io/v1", "ClusterRole", "a:b", "rules: 1") OBJECT(
			    "v1", "Service", "b", ) OBJECT("storage.k8s.io/v1", "CSINode", "c", )
			    OBJECT("velero.io/v1", "Plugin", "d", )
				    SECRET("e", "type: helm.sh/release.v1")
					    CLASS("f", "provisioner: kubernetes.io/no-provisioner"),
		    "(a:b) (b) (c) (d) (e) (f)");
}

static void the_output_of_kubectl_get_is_taken_as_it_is(void **state)
{
	assert_converts(
		"apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n"
		"- apiVersion: v1\n  kind: PersistentVolumeClaim\n"
		"  metadata: {name: c, uid: u, creationTimestamp: '2026-01-01T00:00:00Z',\n"
		"    finalizers: [a], managedFields: [{fieldsV1: {'f:spec': {}}}]}\n"
		"  spec: {volumeMode: Filesystem, volumeAttributesClassName: '', dataSource: }\n"
		"  status: {phase: Bound}\n",
		"/v1/namespaces/default/volumes/c", "{'block': false}");
}

static void an_old_device_request_is_lifted_into_exactly(void **state)
{
	assert_converts(OBJECT("resource.k8s.io/v1beta1", "ResourceClaimTemplate", "t",
			       "spec: {spec: {devices: {requests: [{name: r, count: 2}]}}}"),
			"/v1/namespaces/default/resource-claim-templates/t",
			"{'metadata': {}, 'spec': {'spec': {'devices': {'requests': "
			"[{'name': 'r', 'exactly': {'count': 2}}]}}}}");
}

static void a_pod_gives_its_volumes_and_devices_but_no_mount_path(void **state)
{
	assert_converts(
		POD("securityContext: {fsGroup: 70}, "
		    "initContainers: [{name: i, volumeMounts: [{name: a, subPath: s, mountPath: "
		    "/x}]}],"
		    "containers: [{name: c, image: x, resources: {claims: [{name: r, request: q}], "
		    "limits: {cpu: 500m, a.test/gpu: 2, a.test/none: 0}}, volumeMounts: "
		    "[{name: a, subPath: s, readOnly: true}, {name: b, readOnly: true}]}], "
		    "resourceClaims: [{name: r, source: {resourceClaimTemplateName: t}}], "
		    "volumes: [{name: a, persistentVolumeClaim: {claimName: db}}, "
		    "{name: e, emptyDir: {}}, {name: b, csi: {driver: d, volumeAttributes: {k: 1}, "
		    "nodePublishSecretRef: {name: s}}}]"),
		"/v1/namespaces/default/workloads/p",
		"{'volumes': [{'name': 'db', 'subPath': 's', 'fsGroup': '70'}, {'name': 'b', "
		"'readOnly': true, 'fsGroup': '70', 'inline': {'plugin': 'd', 'attributes': {'k': "
		"'1'}, "
		"'secret': 's'}}], 'pod': {'resourceClaims': [{'name': 'r', "
		"'resourceClaimTemplateName': 't'}], 'containers': [{'name': 'i'}, {'name': 'c', "
		"'claims': [{'name': 'r', 'request': 'q'}], "
		"'devices': [{'class': 'a.test/gpu', 'count': 2}]}]}}");
}

#define POD_WITH_SUB_PATH(expression)                                                              \
	POD("containers: [{name: c, volumeMounts: [{name: a, subPathExpr: '" expression "'}], "    \
	    "env: [{name: P, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, "                 \
	    "{name: D, value: 'logs/$(P)'}]}], "                                                   \
	    "volumes: [{name: a, persistentVolumeClaim: {claimName: db}}]")

static void a_sub_path_is_made_of_the_variables_that_the_file_settles(void **state)
{
	assert_converts(POD_WITH_SUB_PATH("./$(D)/"), "/v1/namespaces/default/workloads/p",
			"{'volumes': [{'name': 'db', 'subPath': 'logs/p'}], "
			"'pod': {'containers': [{'name': 'c'}]}}");
}

static void a_nomad_volume_is_the_same_in_hcl_and_json(void **state)
{
	const char *texts[] = {
		"id = \"v\"\nplugin_id = \"p\"\ncapacity_min = \"1KB\"\nsecrets { a = 1 "
		"}\n" CAPABILITY("multi-node-reader-only", "file-system")
			CAPABILITY("single-node-writer",
				   "file-system") "topology_request { required { topology { "
						  "segments { z = \"a\" } } } }",
		"{\"id\": \"v\", \"plugin_id\": \"p\", \"capacity_min\": 1000, \"external_id\": "
		"\"\","
		"\"secrets\": [{\"a\": \"1\"}], \"capability\": [{\"access_mode\": "
		"\"single-node-writer\", \"attachment_mode\": \"file-system\"}], "
		"\"topology_request\": "
		"[{\"required\": {\"topology\": [{\"segments\": [{\"z\": \"a\"}]}]}}]}",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct manifest *manifest = load_valid(texts[i]);
		assert_call(manifest->objects->pdata[0], "/v1/namespaces/default/secrets/v-secrets",
			    "{'data': {'a': '1'}}");
		assert_call(manifest->objects->pdata[1], "/v1/namespaces/default/volumes/v",
			    "{'plugin': 'p', 'size': 1000, 'accessMode': 'single-node-writer', "
			    "'block': false, 'secrets': {'default': 'v-secrets'}, "
			    "'requisiteTopology': [{'z': 'a'}]}");
		manifest_free(manifest);
	}
}

static void a_misspelling_gets_its_line_and_the_nearest_name(void **state)
{
	const char *cases[][2] = {
		{CLASS("c", "provisioner: d\nreclaimPolcy: Retain"),
		 "f:6: reclaimPolcy: unknown field; did you mean \"reclaimPolicy\"?"},
		{CLASS("c", "provisioner: d\nparameters:\n  csi.storage.k8s.io/fsType: xfs"),
		 "f:7: parameters.csi.storage.k8s.io/fsType: unknown key; did you mean "
		 "\"csi.storage.k8s.io/fstype\"?"},
		{SECRET("s, namspace: n", ), "f:4: metadata.namspace: unknown field; did you mean"},
		{OBJECT("storage.k8s.io/v1", "Storageclass", "c", ),
		 "f:3: kind: unknown kind; did you mean \"StorageClass\"?"},
		{OBJECT("v1", "StorageClass", "c", ), "f:2: apiVersion: a StorageClass has the"},
		{OBJECT("storage.k8.io/v1", "StorageClass", "c", ),
		 "f:2: apiVersion: a StorageClass"},
		{OBJECT("v1", "\uff33\uff45\uff43", "s", ),
		 "f:3: kind: the name of a kind has only"},
		{"apiversion: v1\nkind: Secret", "f:1: apiversion: unknown field; did you mean"},
		{"apiVersion: v1\nkind: List\nitem: []", "f:3: item: unknown field; did you mean"},
		{POD("containers: [{name: c, volumeMount: []}]"), "did you mean \"volumeMounts\"?"},
		{"id = \"v\"\nplugin = \"p\"",
		 "f:2: plugin: unknown field; did you mean \"plugin_id\""},
	};
	assert_mistakes(cases, G_N_ELEMENTS(cases));
}

static void what_cannot_work_is_refused_with_its_reason(void **state)
{
	const char *cases[][2] = {
		{CLAIM("c", REQUEST("10 gigs")),
		 "f:5: spec.resources.requests.storage: \"10 gigs\""},
		{SECRET("s", "data: {k: YW-Jj}"), "f:5: data.k: this is not base64"},
		{CLAIM("../c", ), "f:4: metadata.name: "},
		{CLAIM("c", "accessModes: [RWO]"), "\"RWO\" is not one of: ReadWriteOnce"},
		{CLASS("c", ), "f:2: the field \"provisioner\" is required"},
		{PLUGIN("p", "command: driver --flag"), "expected a list of arguments"},
		{PLUGIN("p", "image: i, processes: []"), "the fields of a process go inside it"},
		{OBJECT("v1", "PersistentVolume", "v", "spec: {rbd: {image: i}}"),
		 "spec.rbd: not supported: berth takes csi, nfs, hostPath and local"},
		{OBJECT("v1", "PersistentVolume", "v", "spec: {hostPath: {path: /a/../b}}"),
		 "spec.hostPath.path: expected an absolute path"},
		{OBJECT("v1", "PersistentVolume", "v",
			"spec: {local: {path: /a}, hostPath: {path: /a}}"),
		 "exactly one of the sources"},
		{CLAIM("c", REQUEST("1")) CLAIM("c", REQUEST("2")),
		 "f:7: PersistentVolumeClaim c: it clashes with PersistentVolumeClaim c at f:2"},
		{CLAIM("c", "dataSource: {kind: VolumeSnapshot, name: s}") SNAPSHOT("s", "c"),
		 "volume c in turn needs this object"},
		{POD("containers: [{name: c, resources: {claims: [{name: r}]}}]"),
		 "claims[0].name: nothing in spec.resourceClaims has this name"},
		{"id = \"v\"\nplugin_id = \"p\"", "f:1: a volume needs a capability block"},
		{"just some text", "f:1: expected an object with an apiVersion and a kind"},
	};
	assert_mistakes(cases, G_N_ELEMENTS(cases));
}

static void too_many_objects_are_refused(void **state)
{
	g_autoptr(GString) text = g_string_new(NULL);
	for (int i = 0; i < MANIFEST_MAX_OBJECTS; i++)
		g_string_append(text, "{\"apiVersion\": \"a/v1\", \"kind\": \"A\"}\n");
	manifest_free(load_valid(text->str));
	g_string_append(text, "{\"apiVersion\": \"a/v1\", \"kind\": \"A\"}\n");
	assert_mistakes((const char *[][2]){{text->str, "f:5001: more than the limit of 5000"}}, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_secret_is_decoded_and_string_data_wins),
		cmocka_unit_test(a_mistake_in_a_secret_never_quotes_its_value),
		cmocka_unit_test(a_plugin_is_one_process_or_several),
		cmocka_unit_test(a_csi_driver_resets_the_settings_that_it_leaves_out),
		cmocka_unit_test(a_storage_class_keeps_its_keys_and_multiplies_out_its_topologies),
		cmocka_unit_test(a_key_that_a_term_has_twice_must_meet_both),
		cmocka_unit_test(a_persistent_volume_registers_under_its_claims_name),
		cmocka_unit_test(annotations_give_a_volume_its_owner_and_sub_path),
		cmocka_unit_test(objects_come_after_what_they_need),
		cmocka_unit_test(kinds_that_are_not_ours_are_skipped),
		cmocka_unit_test(the_output_of_kubectl_get_is_taken_as_it_is),
		cmocka_unit_test(an_old_device_request_is_lifted_into_exactly),
		cmocka_unit_test(a_pod_gives_its_volumes_and_devices_but_no_mount_path),
		cmocka_unit_test(a_sub_path_is_made_of_the_variables_that_the_file_settles),
		cmocka_unit_test(a_nomad_volume_is_the_same_in_hcl_and_json),
		cmocka_unit_test(a_misspelling_gets_its_line_and_the_nearest_name),
		cmocka_unit_test(what_cannot_work_is_refused_with_its_reason),
		cmocka_unit_test(too_many_objects_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
