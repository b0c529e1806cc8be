/* Vendors' workloads as plugins. The manifests are made up. */
#include "support/testing.h"

#include "base/each.h"
#include "base/json.h"
#include "manifest/driver/driver.h"
#include "manifest/driver/references.h"

/* clang-format off */
#define OBJECT(version, kind, name, rest) \
	"---\napiVersion: " version "\nkind: " kind "\nmetadata: {name: " name "}\n" rest "\n"
#define WORKLOAD(kind, name, spec) \
	OBJECT("apps/v1", kind, name, \
	       "spec: {template: {metadata: {labels: {a: b, chart: v1}}, spec: {" spec "}}}")
#define CSI_DRIVER(name) OBJECT("storage.k8s.io/v1", "CSIDriver", name, "")
#define MOUNT(volume, path) "{name: " volume ", mountPath: " path "}"
#define HOST_PATH(name, path) "{name: " name ", hostPath: {path: " path "}}"
#define SIDECAR(image, flags) \
	"{name: " image ", image: r.io/" image ":v1, args: [--csi-address=/s/csi.sock, " flags \
		       "], " \
	"volumeMounts: [" MOUNT("s", "/s") "]}"
#define REGISTRAR SIDECAR("csi-node-driver-registrar", "")
#define PROVISIONER SIDECAR("csi-provisioner", "")
#define DRIVER(image, rest) \
	"{name: d, image: " image ", volumeMounts: [" MOUNT("s", "/csi") "], " rest "}"
#define SOCKETS(directory) "volumes: [" HOST_PATH("s", "/var/lib/kubelet/plugins/" directory) "]"
#define NODE(name, image, directory, rest) \
	WORKLOAD("DaemonSet", name, \
		 "containers: [" DRIVER(image, "") ", " REGISTRAR "], " SOCKETS(directory) ", " \
		 rest)
#define CONTROLLER(name, image, sidecars) \
	WORKLOAD("Deployment", name, \
		 "containers: [" sidecars ", " DRIVER(image, "") "], volumes: [{name: s}]")
#define RIGHTS(account, rules) \
	OBJECT("rbac.authorization.k8s.io/v1", "ClusterRole", account, "rules: [" rules "]") \
	OBJECT("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", account, \
	       "roleRef: {kind: ClusterRole, name: " account "}\n" \
	       "subjects: [{kind: ServiceAccount, name: " account "}]")
#define DEVICE_CLASS(name) \
	OBJECT("resource.k8s.io/v1", "DeviceClass", name, \
	       "spec: {selectors: [{cel: {expression: \"device.driver == '" name "'\"}}]}")
#define REGISTERS(name) "{name: " name ", image: i, volumeMounts: [" MOUNT("r", "/r") "]}"
#define REGISTRY HOST_PATH("r", "/var/lib/kubelet/plugins_registry/")
#define PLAIN_NODE NODE("n", "i", "a.io", "")
/* clang-format on */

static struct manifest *load(const char *text)
{
	struct manifest *manifest = manifest_new("default", false);
	manifest_add(manifest, "f", text, strlen(text));
	manifest_drop_repeats(manifest);
	manifest_find_drivers(manifest);
	manifest_sort(manifest);
	assert_no_error((GError *)array_item_or_null(manifest->errors, 0));
	return manifest;
}

/* Each driver as "name[pod/container=serves ...]", or "name!reason". */
static char *outline(const char *text)
{
	struct manifest *manifest = load(text);
	GString *line = g_string_new(NULL);
	ARRAY_FOR_EACH(struct manifest_object, driver, manifest->objects) {
		if (driver->kind != KIND_DRIVER)
			continue;
		const GError *obstacle = driver->demand ?: driver->refusal;
		if (obstacle || driver->skipped) {
			g_string_append_printf(line, "%s%s%s", driver->name,
					       driver->is_optional ? "?" : "!",
					       driver->skipped ?: obstacle->message);
			continue;
		}
		g_string_append_printf(line, "%s[", driver->name);
		size_t i, j;
		json_t *pod, *container;
		json_array_foreach(json_object_get(driver->body, "pods"), i, pod)
			json_array_foreach(json_object_get(pod, "containers"), j, container)
				g_string_append_printf(line, "%s%s/%s=%s", i + j ? " " : "",
						       json_get_string(pod, "name"),
						       json_get_string(container, "name"),
						       json_get_string(container, "serves") ?: "");
		g_string_append_c(line, ']');
	}
	manifest_free(manifest);
	return g_string_free(line, false);
}

static void assert_outline(const char *text, const char *expected)
{
	g_autofree char *found = outline(text);
	assert_string_equal(found, expected);
}

static void assert_outline_has(const char *text, const char *part)
{
	g_autofree char *found = outline(text);
	assert_contains(found, part);
}

/* The request for the last driver. */
static json_t *body_of(const char *text)
{
	struct manifest *manifest = load(text);
	const struct manifest_object *driver = manifest->objects->pdata[manifest->objects->len - 1];
	assert_no_error(driver->refusal);
	json_t *body = json_incref(driver->body);
	manifest_free(manifest);
	return body;
}

/* `expected` is JSON with ' for ", and ` for '. */
static void assert_json(const json_t *json, const char *expected)
{
	g_autofree char *text = g_strdelimit(g_strdelimit(g_strdup(expected), "'", '"'), "`", '\'');
	json_auto_t *wanted = json_loads(text, JSON_DECODE_ANY, NULL);
	if (!json_equal(json, wanted))
		fail_msg("got %s\nnot %s", json_print(json), text);
}

static json_t *first(const json_t *object, const char *list)
{
	return json_array_get(json_object_get(object, list), 0);
}

/* clang-format off */
static void the_sidecars_tell_the_halves_whatever_the_kind(void **state)
{
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", PROVISIONER),
		       "a.io[n/d=csi-node c/d=csi-controller]");
	assert_outline(WORKLOAD("StatefulSet", "all", "containers: [" REGISTRAR ", " PROVISIONER
		       ", "
				SIDECAR("livenessprobe", "") ", " DRIVER("i", "") "], "
				SOCKETS("a.io")),
		       "a.io[all/d=csi]");
}

static void a_sidecar_is_known_by_its_command_or_under_a_mirrors_name(void **state)
{
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", SIDECAR("corp-csi-attacher-fips", "")),
		       "a.io[n/d=csi-node c/d=csi-controller]");
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", "{name: x, image: i, "
		       "command: [/csi-resizer], "
					     "volumeMounts: [" MOUNT("s", "/run/csi") "]}"),
		       "a.io[n/d=csi-node c/d=csi-controller]");
	assert_outline(NODE("n", "acme-csi-provisioner", "a.io", ""), "a.io[n/d=csi-node]");
}

#define RENAMED(name, image, flags) \
	"{name: " name ", image: '" image "', args: [--csi-address=/s/csi.sock, " flags "], " \
	"volumeMounts: [" MOUNT("s", "/s") "]}"

static void a_sidecar_is_known_whatever_its_repository_is_called(void **state)
{
	const char *both = "a.io[n/d=csi-node c/d=csi-controller]";
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", RENAMED("x", "r/all:csi-attacher-4", "")),
		       both);
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", RENAMED("provisioner", "r/all", "") ", "
					     RENAMED("csi-liveness-probe", "r/all", "")), both);
	assert_outline(WORKLOAD("DaemonSet", "n", "containers: [" DRIVER("i", "") ", "
				RENAMED("x", "r/all", "--kubelet-registration-path=/p") "], "
				SOCKETS("a.io")), "a.io[n/d=csi-node]");
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", RENAMED("acme-provisioner", "r/all", "")),
		       "a.io[n/d=csi-node]");
}

static void flags_are_read_through_a_shell(void **state)
{
	json_auto_t *body = body_of(PLAIN_NODE CONTROLLER("c", "i",
		"{name: p, image: csi-provisioner, command: [/bin/sh, -ec], args: [\"sleep 1; "
		"exec /p --csi-address \\\"${DIR}/x.sock\\\" \\\\\\n --timeout=$T; true\"], "
		"env: [{name: DIR, value: /s}, {name: T, value: 9m}], "
		"volumeMounts: [" MOUNT("s", "/s") "]}"));
	assert_json(json_object_get(json_object_get(body, "settings"), "callTimeout"), "'9m'");
	const json_t *controller = json_array_get(json_object_get(body, "pods"), 1);
	assert_json(json_object_get(first(controller, "containers"), "socket"),
		    "{'volume': 's', 'path': 'x.sock'}");
}

static void kubelets_directory_is_known_wherever_a_distribution_has_it(void **state)
{
	static const char *const cases[][2] = {
		{"/var/vcap/data/kubelet", "/var/lib/kubelet"},
		{"/var/lib/rancher/k3s/agent/kubelet/pods/", "/var/lib/kubelet/pods"},
		{"/kubelet/lib/kubelet/plugins/kubelet", "/var/lib/kubelet/plugins/kubelet"},
		{"/var/snap/microk8s/common/var/lib/kubelet/x", "/var/lib/kubelet/x"},
		{"/opt/bin/kubelet", "/opt/bin/kubelet"},
		{"/etc/kubernetes/kubelet", "/etc/kubernetes/kubelet"},
		{"/srv/kubelet/notes", "/srv/kubelet/notes"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strdup_printf(CSI_DRIVER("a.io") WORKLOAD("DaemonSet",
			"n", "containers: [" DRIVER("i", "") ", " REGISTRAR "], "
			"volumes: [" HOST_PATH("s", "%s") "]"), cases[i][0]);
		json_auto_t *body = body_of(text);
		assert_string_equal(json_get_string(first(first(body, "pods"), "volumes"),
						    "hostPath"), cases[i][1]);
	}
}

static void helms_report_of_a_pull_is_passed_over(void **state)
{
	assert_outline("Pulled: r.io/chart:1\nDigest: sha256:00\n" PLAIN_NODE, "a.io[n/d=csi-node]");
}

static void the_socket_is_followed_through_variables_and_mounts(void **state)
{
	json_auto_t *body = body_of(WORKLOAD("DaemonSet", "n",
		"containers: [{name: metrics, image: i, volumeMounts: [" MOUNT("s", "/m") "]}, "
		DRIVER("i", "securityContext: {privileged: true}") ", "
		"{name: r, image: csi-node-driver-registrar@sha256:00, args: [-csi-address, $(B)], "
		"env: [{name: A, value: /x/y}, {name: B, value: 'unix://$(A)/z.sock'}], "
		"volumeMounts: [{name: s, mountPath: /x/y/, subPath: in}, " MOUNT("o", "/x") "]}], "
		SOCKETS("a.io")));
	const json_t *containers = json_object_get(first(body, "pods"), "containers");
	assert_json(json_object_get(json_array_get(containers, 1), "socket"),
		    "{'volume': 's', 'path': 'in/z.sock'}");
}

static void sidecars_in_a_pod_of_their_own_lend_their_half(void **state)
{
	const char *alone = WORKLOAD("StatefulSet", "p", "containers: [" PROVISIONER "], "
				     SOCKETS("a.io"));
	g_autofree char *both = g_strconcat(alone, PLAIN_NODE, NULL);
	assert_outline(both, "a.io[n/d=csi]");
	assert_outline_has(alone, "give all the driver's files at once");
}

static void one_workload_is_chosen_for_each_half(void **state)
{
	assert_outline(NODE("windows", "i", "a.io", "nodeSelector: {kubernetes.io/os: windows}")
		       NODE("special", "i", "a.io", "nodeSelector: {pool: big}")
		       NODE("vax", "i", "a.io", "affinity: {nodeAffinity: {"
			    "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["
			    "{matchExpressions: [{key: kubernetes.io/arch, operator: In, "
			    "values: [vax]}]}"
			    "]}}}")
		       PLAIN_NODE PLAIN_NODE
		       CONTROLLER("snap", "i", SIDECAR("csi-snapshotter", ""))
		       CONTROLLER("c", "i", PROVISIONER),
		       "a.io[n/d=csi-node c/d=csi-controller]");
}

static void workloads_are_grouped_under_the_drivers_own_name(void **state)
{
	assert_outline(CSI_DRIVER("real.io") NODE("n", "i", "short", "")
		       CONTROLLER("c", "other", PROVISIONER),
		       "real.io[n/d=csi-node c/d=csi-controller]");
	assert_outline(CSI_DRIVER("a.io") CSI_DRIVER("b.io")
		       CONTROLLER("cb", "b:1", PROVISIONER) CONTROLLER("ca", "a:1", PROVISIONER)
		       NODE("na", "a:2", "a.io", "") NODE("nb", "b:2", "b.io", ""),
		       "b.io[cb/d=csi-controller nb/d=csi-node]a.io[ca/d=csi-controller "
		       "na/d=csi-node]");
	assert_outline(WORKLOAD("DaemonSet", "n", "containers: [" REGISTRAR ", "
				DRIVER("i", "args: [--drivername=flag.io]") "], " SOCKETS("short")),
		       "flag.io[n/d=csi-node]");
	assert_outline_has(CONTROLLER("c", "i", PROVISIONER), "cannot tell which driver");
}

static void a_deployment_that_reports_on_a_dra_drivers_claims_helps_it(void **state)
{
#define WATCHER(name, account, driver) \
	WORKLOAD("Deployment", name, "serviceAccountName: " account ", containers: [{name: c, " \
		 "image: i, args: [--driver-name=" driver "]}]")
	assert_outline(WORKLOAD("DaemonSet", "n", "containers: [" REGISTERS("p") "], volumes: ["
				REGISTRY "]")
		       DEVICE_CLASS("a.io")
		       RIGHTS("writer", "{resources: [resourceclaims/status], verbs: [update]}")
		       WATCHER("binder", "writer", "a.io")
		       WATCHER("webhook", "nobody", "a.io")
		       WATCHER("stranger", "writer", "b.a.io"),
		       "a.io[binder/c= n/p=dra]");
}

static void only_a_daemon_set_that_shares_a_directory_of_the_drivers_helps_it(void **state)
{
#define SHARER(kind, name, path) \
	WORKLOAD(kind, name, "containers: [" DRIVER("h", "") "], volumes: [" HOST_PATH("s", \
		       path) "]")
	assert_outline(WORKLOAD("DaemonSet", "n", "containers: [" REGISTRAR ", {name: d, image: i, "
				"volumeMounts: [" MOUNT("s", "/s") ", " MOUNT("m", "/m") ", "
				MOUNT("dev", "/dev") "]}], volumes: [" HOST_PATH("m",
				"/run/mounter") ", "
				HOST_PATH("dev", "/dev") ", "
				HOST_PATH("s", "/var/lib/kubelet/plugins/a.io") "]")
		       SHARER("DaemonSet", "mounter", "/run/mounter/")
		       SHARER("DaemonSet", "agent", "/dev")
		       SHARER("StatefulSet", "tester", "/run/mounter"),
		       "a.io[mounter/d= n/d=csi-node]");
}

static void the_sidecars_flags_become_settings(void **state)
{
	json_auto_t *body = body_of(PLAIN_NODE CONTROLLER("c", "i",
		SIDECAR("csi-provisioner", "--extra-create-metadata, --default-fstype=xfs, "
			"-timeout, 5m, --volume-name-prefix=v, --volume-name-uuid-length=16, "
			"--enable-capacity, --strict-topology=false, --node-deployment=true, --worker-threads=7, "
			"--controller-publish-readonly") ", "
		SIDECAR("csi-snapshotter", "--timeout=30s, --snapshot-name-prefix=s, "
			"--snapshot-name-uuid-length=-1, --worker-threads=50") ", "
		SIDECAR("livenessprobe", "--timeout=1h")));
	assert_json(json_object_get(body, "settings"),
		    "{'createMetadata': true, 'defaultFsType': 'xfs', 'callTimeout': '5m', "
		    "'volumeNamePrefix': 'v', 'volumeNameUuidLength': 16, "
		    "'snapshotNamePrefix': 's', 'snapshotMetadata': null, "
		    "'snapshotNameUuidLength': null, 'strictTopology': null, 'hostLocal': true, "
		    "'defaultSize': '1Gi', "
		    "'maxControllerCalls': 7, 'controllerPublishReadOnly': true}");

	json_auto_t *brief = body_of(PLAIN_NODE CONTROLLER("c", "i",
							   SIDECAR("csi-attacher",
							   "--timeout=15s")));
	assert_json(json_object_get(json_object_get(brief, "settings"), "callTimeout"), "'2m'");
	assert_json(json_object_get(json_object_get(brief, "settings"),
				    "controllerPublishReadOnly"), "false");
	assert_outline(PLAIN_NODE CONTROLLER("c", "i", SIDECAR("csi-attacher", "--timeout=$(T)")),
		       "a.io[n/d=csi-node c/d=csi-controller]");
}

static void a_plugin_in_the_files_wins_over_the_vendor(void **state)
{
	json_auto_t *body = body_of(
		OBJECT("berth/v1", "Plugin", "a.io", "spec: {settings: {maxControllerCalls: 1}}")
		PLAIN_NODE CONTROLLER("c", "i", SIDECAR("csi-attacher",
		"--worker-threads=9, --timeout=3m")));
	const json_t *settings = json_object_get(body, "settings");
	assert_json(json_object_get(settings, "maxControllerCalls"), "1");
	assert_json(json_object_get(settings, "callTimeout"), "'3m'");
	assert_outline(OBJECT("berth/v1", "Plugin", "a.io", "spec: {image: i}") PLAIN_NODE,
		       "a.io!a Plugin in these files runs the driver");
}

static const char full_pod[] = WORKLOAD("DaemonSet", "n",
	"hostNetwork: true, hostPID: true, hostIPC: false, serviceAccount: sa, tolerations: [{}], "
	"terminationGracePeriodSeconds: 5, imagePullSecrets: [{name: login}], "
		       "somethingFromNextYear: 1, "
	"hostAliases: [{ip: 10.0.0.1, hostnames: [nas]}], "
	"securityContext: {runAsUser: 7, runAsGroup: 8, fsGroup: 0, supplementalGroups: [5]}, "
	"initContainers: [{name: setup, image: busybox, command: [sh]}, "
	"  {name: proxy, image: 'localhost/p', restartPolicy: Always}], "
	"containers: [" REGISTRAR ", {name: d, image: acme/d:1, args: ['--t=$(T)', 5, ''], "
	"  livenessProbe: {httpGet: {port: 1}}, resources: {limits: {cpu: 1500m}}, "
	"  lifecycle: {preStop: {exec: {command: [bye]}}}, "
	"  securityContext: {runAsUser: 0, privileged: true, readOnlyRootFilesystem: true, "
	"    allowPrivilegeEscalation: false, capabilities: {add: [SYS_ADMIN], drop: []}}, "
	"  envFrom: [{configMapRef: {name: all}, prefix: P}], "
	"  env: [{name: T, valueFrom: {secretKeyRef: {name: login, key: token}}}, {name: E, "
		       "value: ''}, "
	"    {name: O, valueFrom: {secretKeyRef: {name: extra, key: k, optional: true}}}, "
	"    {name: L, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['a']\"}}}, "
	"    {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}, "
	"    {name: M, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Ki}}}], "
	"  volumeMounts: [{name: s, mountPath: /csi/, mountPropagation: Bidirectional}, "
	"    {name: c, mountPath: /bin/t, subPath: t, readOnly: true}, " MOUNT("t", "/t") ", "
	     MOUNT("p", "/p") "]}], "
	"volumes: [{name: s, hostPath: {path: /var/lib/k0s/kubelet/plugins/a.io/, "
		       "type: Directory}}, "
	"  {name: c, configMap: {name: tools, defaultMode: 0755, items: [{key: k, path: t, "
		       "mode: 256}]}}, "
	"  {name: t, projected: {sources: [{serviceAccountToken: {path: t}}]}}, "
	"  {name: p, projected: {sources: [{secret: {name: files}}, "
	"    {downwardAPI: {items: [{path: n, fieldRef: {fieldPath: metadata.name}}]}}]}}, "
	"  {name: unused, nfs: {}}]");

static void a_pod_is_translated_field_by_field(void **state)
{
	json_auto_t *body = body_of(full_pod);
	assert_json(first(body, "pods"),
		"{'name': 'n', 'namespace': 'default', 'hostNetwork': true, 'hostPID': true, "
		"'serviceAccountName': 'sa', 'terminationGracePeriod': '5s', 'labels': {'a': 'b'}, "
		"'imagePullSecrets': ['login'], 'hostAliases': ['nas:10.0.0.1'], 'fsGroup': '0', "
		"'supplementalGroups': ['5'], "
		"'initContainers': [{'name': 'setup', 'image': 'docker.io/library/busybox', "
		"  'command': ['sh'], 'user': '7', 'group': '8'}], "
		"'containers': [{'name': 'proxy', 'image': 'localhost/p', 'user': '7', "
		"'group': '8'}, "
		"  {'name': 'd', 'image': 'docker.io/acme/d:1', 'args': ['--t=$(T)', '5', ''], "
		"  'preStop': ['bye'], 'user': '0', 'group': '8', 'privileged': true, "
		"  'readOnlyRoot': true, 'noNewPrivileges': true, "
		"'addCapabilities': ['SYS_ADMIN'], "
		"  'envFrom': [{'configMap': 'all', 'prefix': 'P'}], "
		"  'env': [{'name': 'T', 'secret': 'login', 'key': 'token'}, {'name': 'E'}, "
		"    {'name': 'O', 'secret': 'extra', 'key': 'k', 'optional': true}, "
		"    {'name': 'L', 'field': 'metadata.labels[`a`]'}, {'name': 'C', 'value': '2'}, "
		"    {'name': 'M', 'field': 'limits.memory', 'divisor': 1024}], "
		"  'mounts': [{'volume': 's', 'path': '/csi', 'propagation': 'Bidirectional'}, "
		"    {'volume': 'c', 'path': '/bin/t', 'subPath': 't', 'readOnly': true}, "
		"    {'volume': 't', 'path': '/t'}, {'volume': 'p', 'path': '/p'}], "
		"  'serves': 'csi-node', 'socket': {'volume': 's', 'path': 'csi.sock'}}], "
		"'volumes': [{'name': 's', 'hostPath': '/var/lib/kubelet/plugins/a.io', "
		"'type': 'Directory'}, "
		"  {'name': 'c', 'defaultMode': '0755', 'files': [{'configMap': 'tools', "
		"    'items': [{'key': 'k', 'path': 't', 'mode': '0400'}]}]}, "
		"  {'name': 't', 'emptyDir': true}, "
		"  {'name': 'p', 'files': [{'secret': 'files'}, "
		"    {'items': [{'path': 'n', 'field': 'metadata.name'}]}]}]}");
}

static void what_a_pod_cannot_start_without_is_listed_with_its_keys(void **state)
{
	json_auto_t *body = body_of(full_pod);
	json_auto_t *references = driver_references(body);
	json_auto_t *keys = json_object();
	const char *path;
	json_t *reference;
	json_object_foreach(references, path, reference)
		json_object_set(keys, path + strlen("/v1/namespaces/default/"),
				json_object_get(reference, "keys"));
	assert_json(keys, "{'configmaps/all': [], 'secrets/login': ['token'], "
			  "'configmaps/tools': ['k'], 'secrets/files': []}");
}

static void a_pod_that_cannot_be_translated_is_refused_at_its_place(void **state)
{
	assert_outline_has(NODE("n", "i", "a.io", "hostNetwerk: true"),
			   "f:5: spec.template.spec.hostNetwerk: unknown field; did you mean");
	assert_outline_has(WORKLOAD("DaemonSet", "n", "containers: [" REGISTRAR ", " DRIVER("i",
		       "") "], "
				    "volumes: [{name: s, persistentVolumeClaim: {}}]")
				    CSI_DRIVER("a.io"),
			   "persistentVolumeClaim: not supported");
	assert_outline_has(WORKLOAD("DaemonSet", "n", "containers: [" REGISTRAR ", " DRIVER("i",
		       "") "]")
			   CSI_DRIVER("a.io"), "cannot find the driver's socket");
	assert_outline_has(PLAIN_NODE CONTROLLER("c", "i", SIDECAR("csi-attacher",
		       "--timeout=soon")),
			   "--timeout: ");
	assert_outline_has(NODE("n", "'${IMAGE}'", "a.io", ""), "is not the name of an image");
	assert_outline_has(NODE("n", "'r.io/i:'", "a.io", ""), "is not the name of an image");
}

static void device_drivers_show_by_where_they_register(void **state)
{
	assert_outline(DEVICE_CLASS("fpga.io")
		       WORKLOAD("DaemonSet", "k", "containers: [" REGISTERS("p") "], volumes: ["
		       REGISTRY "]"),
		       "fpga.io[k/p=dra]");
	assert_outline(WORKLOAD("DaemonSet", "k", "containers: [" REGISTERS("p") "], volumes: ["
				HOST_PATH("r", "/var/lib/kubelet/device-plugins") "]"),
		       "k[k/p=device]");
	assert_outline(WORKLOAD("DaemonSet", "logs", "containers: [" REGISTERS("p") "], volumes: ["
				HOST_PATH("r", "/var/lib/kubelet") "]"), "");
}

static void a_device_driver_that_cannot_work_does_not_hold_up_its_neighbour(void **state)
{
	g_autofree char *found = outline(
		DEVICE_CLASS("fpga.io") DEVICE_CLASS("link.io")
		WORKLOAD("DaemonSet", "k", "containers: [" REGISTERS("fpgas") ", "
		REGISTERS("links") "], "
			 "volumes: [" REGISTRY "]")
		WORKLOAD("Deployment", "c", "serviceAccountName: c, containers: [{name: link, "
		"image: i}]")
		RIGHTS("c", "{resources: [daemonsets], verbs: [create]}"));
	assert_contains(found, "fpga.io[k/fpgas=dra]link.io?it needs pods that are made at run "
		       "time");
}

static void a_driver_that_needs_more_of_kubernetes_is_refused_with_the_reason(void **state)
{
	assert_outline_has(PLAIN_NODE RIGHTS("default", "{resources: [pods], verbs: [create]}"),
			   "a.io!it needs pods that are made at run time");
	assert_outline(PLAIN_NODE RIGHTS("other", "{resources: [pods], verbs: [create]}")
		       RIGHTS("default", "{resources: [pods], verbs: [get]}"),
		       "a.io[n/d=csi-node]");
	assert_outline_has(PLAIN_NODE OBJECT("admissionregistration.k8s.io/v1",
					     "MutatingWebhookConfiguration", "w",
					     "webhooks: [{rules: [{resources: [pods]}]}]"),
			   "a.io!it needs the webhook w");
	assert_outline_has(WORKLOAD("DaemonSet", "k", "containers: [{name: p, image: i, "
		       "volumeMounts: ["
				    MOUNT("r", "/r") ", " MOUNT("n", "/n") "]}], "
				    "volumes: [" REGISTRY ", " HOST_PATH("n", "/var/run/nri") "]"),
			   "k!it needs NRI");
}

static void a_drivers_manifest_never_comes_to_nothing_in_silence(void **state)
{
#define APPLICATION WORKLOAD("Deployment", "op", "containers: [{name: a, image: i}]")
	assert_outline(APPLICATION CSI_DRIVER("a.io"), "");
	assert_outline(APPLICATION RIGHTS("default", "{resources: [daemonsets], verbs: ['*']}"),
		       "");
	assert_outline_has(WORKLOAD("Deployment", "op", "containers: [{image: acme-csi-operator}]")
			   RIGHTS("default", "{resources: ['*'], verbs: ['*']}"),
			   "Deployment op: it is an operator");
	assert_outline_has(APPLICATION
			   RIGHTS("default", "{resources: [daemonsets, csidrivers], verbs: ['*']}"),
			   "Deployment op: it is an operator");
	assert_outline_has(NODE("n", "i", "a.io", "nodeSelector: {kubernetes.io/os: windows}"),
			   "the files have no other pod of a driver");
	assert_outline_has(CSI_DRIVER("a.io") WORKLOAD("DaemonSet", "n", "containers: [{name: d, "
			   "volumeMounts: [{name: m, mountPropagation: Bidirectional}]}]"),
			   "it looks like a driver");
}

static void a_driver_that_registers_itself_is_found_by_its_own_address(void **state)
{
	assert_outline(CSI_DRIVER("a.io") WORKLOAD("DaemonSet", "n",
		"containers: [{name: d, image: i, args: ['--listen=unix:///k/plugins/a/s'], "
		"volumeMounts: "
		"[{name: k, mountPath: /k, mountPropagation: Bidirectional}]}], "
		"volumes: [" HOST_PATH("k", "/var/lib/kubelet") "]"), "a.io[n/d=csi-node]");
}
/* clang-format on */

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_sidecars_tell_the_halves_whatever_the_kind),
		cmocka_unit_test(a_sidecar_is_known_by_its_command_or_under_a_mirrors_name),
		cmocka_unit_test(a_sidecar_is_known_whatever_its_repository_is_called),
		cmocka_unit_test(flags_are_read_through_a_shell),
		cmocka_unit_test(kubelets_directory_is_known_wherever_a_distribution_has_it),
		cmocka_unit_test(helms_report_of_a_pull_is_passed_over),
		cmocka_unit_test(the_socket_is_followed_through_variables_and_mounts),
		cmocka_unit_test(sidecars_in_a_pod_of_their_own_lend_their_half),
		cmocka_unit_test(one_workload_is_chosen_for_each_half),
		cmocka_unit_test(workloads_are_grouped_under_the_drivers_own_name),
		cmocka_unit_test(a_deployment_that_reports_on_a_dra_drivers_claims_helps_it),
		cmocka_unit_test(only_a_daemon_set_that_shares_a_directory_of_the_drivers_helps_it),
		cmocka_unit_test(the_sidecars_flags_become_settings),
		cmocka_unit_test(a_plugin_in_the_files_wins_over_the_vendor),
		cmocka_unit_test(a_pod_is_translated_field_by_field),
		cmocka_unit_test(what_a_pod_cannot_start_without_is_listed_with_its_keys),
		cmocka_unit_test(a_pod_that_cannot_be_translated_is_refused_at_its_place),
		cmocka_unit_test(device_drivers_show_by_where_they_register),
		cmocka_unit_test(a_device_driver_that_cannot_work_does_not_hold_up_its_neighbour),
		cmocka_unit_test(a_driver_that_needs_more_of_kubernetes_is_refused_with_the_reason),
		cmocka_unit_test(a_drivers_manifest_never_comes_to_nothing_in_silence),
		cmocka_unit_test(a_driver_that_registers_itself_is_found_by_its_own_address),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
