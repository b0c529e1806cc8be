#include "kube/kinds/builtin.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "kube/kinds/events.h"
#include "object/custom/structure.h"
#include "object/served/collections.h"

#define APPS "apps/v1"
#define ADMISSION "admissionregistration.k8s.io/v1"
#define NETWORKING "networking.k8s.io/v1"
#define RBAC "rbac.authorization.k8s.io/v1"
#define STORAGE "storage.k8s.io/v1"

struct builtins {
	json_t *lease_schema;
};

static const struct object_kind empty_kinds[] = {
	{"Endpoints", "v1", "endpoints", true, .short_name = "ep"},
	{"LimitRange", "v1", "limitranges", true},
	{"PodTemplate", "v1", "podtemplates", true},
	{"ReplicationController", "v1", "replicationcontrollers", true},
	{"ResourceQuota", "v1", "resourcequotas", true},
	{"Service", "v1", "services", true, .short_name = "svc"},
	{"ServiceAccount", "v1", "serviceaccounts", true, .short_name = "sa"},
	{"ControllerRevision", APPS, "controllerrevisions", true},
	{"DaemonSet", APPS, "daemonsets", true, .short_name = "ds"},
	{"Deployment", APPS, "deployments", true, .short_name = "deploy"},
	{"ReplicaSet", APPS, "replicasets", true, .short_name = "rs"},
	{"StatefulSet", APPS, "statefulsets", true, .short_name = "sts"},
	{"CronJob", "batch/v1", "cronjobs", true},
	{"Job", "batch/v1", "jobs", true},
	{"HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", true},
	{"PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", true},
	{"MutatingWebhookConfiguration", ADMISSION, "mutatingwebhookconfigurations"},
	{"ValidatingAdmissionPolicy", ADMISSION, "validatingadmissionpolicies"},
	{"ValidatingAdmissionPolicyBinding", ADMISSION, "validatingadmissionpolicybindings"},
	{"ValidatingWebhookConfiguration", ADMISSION, "validatingwebhookconfigurations"},
	{"APIService", "apiregistration.k8s.io/v1", "apiservices"},
	{"CertificateSigningRequest", "certificates.k8s.io/v1", "certificatesigningrequests"},
	{"EndpointSlice", "discovery.k8s.io/v1", "endpointslices", true},
	{"FlowSchema", "flowcontrol.apiserver.k8s.io/v1", "flowschemas"},
	{"PriorityLevelConfiguration", "flowcontrol.apiserver.k8s.io/v1",
	 "prioritylevelconfigurations"},
	{"Ingress", NETWORKING, "ingresses", true},
	{"IngressClass", NETWORKING, "ingressclasses"},
	{"IPAddress", NETWORKING, "ipaddresses"},
	{"NetworkPolicy", NETWORKING, "networkpolicies", true},
	{"ServiceCIDR", NETWORKING, "servicecidrs"},
	{"RuntimeClass", "node.k8s.io/v1", "runtimeclasses"},
	{"ClusterRole", RBAC, "clusterroles"},
	{"ClusterRoleBinding", RBAC, "clusterrolebindings"},
	{"Role", RBAC, "roles", true},
	{"RoleBinding", RBAC, "rolebindings", true},
	{"PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"},
	{"CSIStorageCapacity", STORAGE, "csistoragecapacities", true},
};

static const struct object_kind namespace_kind = {"Namespace", "v1", "namespaces",
						  .short_name = "ns"};
static const struct object_kind lease_kind = {"Lease", "coordination.k8s.io/v1", "leases", true,
					      .verbs = OBJECT_CREATE | OBJECT_REPLACE |
						       OBJECT_DELETE};

static const char lease_schema_text[] =
	"{'properties': {'spec': {'type': 'object', 'default': {}, 'properties': {"
	" 'holderIdentity': {'type': 'string'},"
	" 'leaseDurationSeconds': {'type': 'integer', 'minimum': 1, 'maximum': 2147483647},"
	" 'acquireTime': {'type': 'string', 'format': 'date-time', 'pattern': '[.][0-9]{6}[-+Z]'},"
	" 'renewTime': {'type': 'string', 'format': 'date-time', 'pattern': '[.][0-9]{6}[-+Z]'},"
	" 'leaseTransitions': {'type': 'integer', 'minimum': 0, 'maximum': 2147483647},"
	" 'strategy': {'type': 'string'}, 'preferredHolder': {'type': 'string'}}}}}";

/* In berth a namespace needs no making, so any exists. */
static json_t *get_namespace(const char *namespace, const char *name, void *data)
{
	if (!namespace_check(name, NULL))
		return NULL;
	g_autofree char *hash = text_sha256(name);
	return json_pack("{s{sssos{ss}}s{}s{ss}}", "metadata", "name", name, "uid",
			 json_sprintf("%.8s-%.4s-8%.3s-8%.3s-%.12s", hash, hash + 8, hash + 12,
				      hash + 15, hash + 18),
			 "labels", "kubernetes.io/metadata.name", name, "spec", "status", "phase",
			 "Active");
}

static json_t *list_namespaces(void *data)
{
	return json_pack("[oo]", get_namespace(NULL, DEFAULT_NAMESPACE, data),
			 get_namespace(NULL, "kube-system", data));
}

struct builtins *builtins_new(const struct kube_backend *backend, struct objects *objects)
{
	static const struct object_provider empty = {0};
	static const struct object_provider namespaces = {get_namespace, list_namespaces,
							  .is_constant = true};
	struct resources *resources = backend->resources;
	for (size_t i = 0; i < G_N_ELEMENTS(empty_kinds); i++)
		resources_add(resources, &empty_kinds[i], &empty, NULL);
	resources_add(resources, &namespace_kind, &namespaces, NULL);
	kube_events_serve(resources);
	ARRAY_FOR_EACH(struct collection, collection, objects_collections(objects))
		collection_serve(collection, resources);

	struct builtins *builtins = g_new(struct builtins, 1);
	builtins->lease_schema = structure_parse(lease_schema_text);
	struct resource *leases =
		stored_resource_new(backend->stored, &lease_kind, &(struct stored_options){0});
	struct endpoint *endpoint =
		resource_add_endpoint(leases, &(struct object_version){lease_kind.api_version});
	endpoint->schema = builtins->lease_schema;
	endpoint->requires_version = endpoint->creates_on_update = true;
	resources_serve(resources, leases);
	return builtins;
}

void builtins_free(struct builtins *builtins)
{
	if (builtins)
		json_decref(builtins->lease_schema);
	g_free(builtins);
}
