/* No manifest says whether its driver needs the API, and some drivers work worse with it than
 * without. So a process gets credentials if it serves DRA, if its pod has custom resources, or if
 * the user says so. Any other whose pod has rights is started without, and gets them if it ends
 * before it is ready, or with a word that it misses them. Its directory of credentials then exists,
 * which is all that records this.
 *
 * A token names one process, and is signed with the server's key. Nothing else is stored, and the
 * token is worthless once that process's record is gone. */
#include "kubeview/credentials.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "libexec/pod/names.h"
#include "os/file.h"

/* Where a pod finds its credentials. */
#define IN_CLUSTER_DIRECTORY "/var/run/secrets/kubernetes.io/serviceaccount"
#define CONFIG_FILE "kubeconfig"
/* Under no directory that a pod may have from the host. */
#define SOCKET_DIRECTORY_INSIDE "/.berth-api"
/* What Kubernetes' client libraries say when they find no server. */
#define MISSING_API "KUBERNETES_(SERVICE_HOST|MASTER)|in-?cluster ?config"

struct credentials {
	struct daemon_context *context;
	struct kube *kube;
	struct registry *registry;
	struct supervisor *supervisor;
	/* By the name that `berth status` shows: a plugin's, with its pod's if it has pods. */
	GHashTable *clients;
	GPtrArray *subscriptions;
};

struct client {
	char *plugin;
	char *latest;           /* the ID of the process that last called */
	enum api_policy policy; /* at that call */
};

static void client_free(void *data)
{
	struct client *client = data;
	g_free(client->plugin);
	g_free(client->latest);
	g_free(client);
}

static char *token_of(const struct kube_identity *identity, const char *plugin, const char *id)
{
	g_autofree char *subject = g_strjoin(":", plugin, id, NULL);
	g_autofree char *signature =
		g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)identity->key,
					  strlen(identity->key), subject, -1);
	return g_strjoin(":", subject, signature, NULL);
}

static enum api_policy policy_of(const struct credentials *credentials, const char *plugin)
{
	return registry_settings(credentials->registry, plugin)->kubernetes_api;
}

static bool is_due(const struct credentials *credentials, const struct process *process,
		   const struct process_spec *spec)
{
	enum api_policy policy = policy_of(credentials, process_group(process));
	if (policy == API_NEVER || (spec->pod && !spec->container))
		return false;
	return policy == API_ALWAYS || plugin_spec_types(spec) == PLUGIN_BIT(PLUGIN_DRA) ||
	       (spec->pod && spec->pod->needs_api) ||
	       g_file_test(process_credentials_directory(process), G_FILE_TEST_IS_DIR);
}

/* Readable by all, for an image that does not run as root. The directory above keeps the host's
 * users out. */
static bool write_files(const struct kube_identity *identity, const struct process *process,
			const struct process_spec *spec, GError **error)
{
	g_autofree char *token =
		token_of(identity, process_group(process), process_instance_id(process));
	struct kube_identity own = *identity;
	own.token = token;
	json_auto_t *config = kube_identity_kubeconfig(&own);
	g_autofree char *config_text = json_print(config);
	const char *const files[][2] = {
		{"token", token},
		{"ca.crt", identity->authority},
		{"namespace", spec->pod ? pod_namespace(spec->pod) : DEFAULT_NAMESPACE},
		{CONFIG_FILE, config_text},
	};
	const char *directory = process_credentials_directory(process);
	if (!directory_make(directory, 0755, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *path = g_build_filename(directory, files[i][0], NULL);
		if (!file_write(path, files[i][1], 0644, FILE_VOLATILE, error))
			return false;
	}
	return true;
}

static void add_mount(struct launch_extras *extras, const char *source, const char *target)
{
	struct image_mount mount = {g_strdup(source), g_strdup(target), .read_only = true};
	schema_list_add(&extras->mounts, g_memdup2(&mount, sizeof(mount)));
}

static bool equip(const struct process *process, const struct process_spec *spec,
		  struct launch_extras *extras, void *data, GError **error)
{
	const struct credentials *credentials = data;
	if (!is_due(credentials, process, spec))
		return true;
	const struct kube_identity *identity = kube_turn_on(credentials->kube, error);
	if (!identity || !write_files(identity, process, spec, error))
		return false;

	const char *directory = process_credentials_directory(process);
	if (spec->pod && !spec->pod->host_network) {
		add_mount(extras, kube_socket_directory(credentials->kube),
			  SOCKET_DIRECTORY_INSIDE);
		strmap_set(&extras->env, FORWARD_SOCKET_VARIABLE,
			   SOCKET_DIRECTORY_INSIDE "/" KUBE_SOCKET_FILE);
	} else {
		g_autofree char *config = g_build_filename(
			spec->image ? IN_CLUSTER_DIRECTORY : directory, CONFIG_FILE, NULL);
		strmap_set(&extras->env, "KUBECONFIG", config);
	}
	if (spec->image) {
		g_autofree char *port = g_strdup_printf("%" PRId64, identity->port);
		strmap_set(&extras->env, "KUBERNETES_SERVICE_HOST", KUBE_HOST);
		strmap_set(&extras->env, "KUBERNETES_SERVICE_PORT", port);
		add_mount(extras, directory, IN_CLUSTER_DIRECTORY);
	}
	return true;
}

static bool equip_more(const struct process *process, const struct process_spec *spec,
		       const struct process_end *end, void *data)
{
	const struct credentials *credentials = data;
	const char *plugin = process_group(process);
	bool misses_it = end->fails_trial ||
			 g_regex_match_simple(MISSING_API, end->output ?: "", G_REGEX_CASELESS, 0);
	if (!misses_it || !spec->container || !spec->pod->rights ||
	    policy_of(credentials, plugin) == API_NEVER || is_due(credentials, process, spec) ||
	    !directory_make(process_credentials_directory(process), 0755, NULL))
		return false;

	events_note(credentials->context->events, "plugin", plugin, "given-api",
		    "container %s/%s has ended, and is started again with the Kubernetes API",
		    spec->pod->name, spec->container->name);
	return true;
}

static const struct process_record *find_process(const struct credentials *credentials,
						 const char *plugin, const char *id)
{
	const struct deployment *deployment =
		supervisor_deployment(credentials->supervisor, plugin);
	return deployment ? deployment_find(deployment, id) : NULL;
}

static const char *identify(const char *token, void *data)
{
	struct credentials *credentials = data;
	g_auto(GStrv) parts = g_strsplit(token, ":", 3);
	const struct process_record *record =
		g_strv_length(parts) == 3 ? find_process(credentials, parts[0], parts[1]) : NULL;
	g_autofree char *right =
		record ? token_of(kube_get_identity(credentials->kube), parts[0], parts[1]) : NULL;
	if (!right || strlen(token) != strlen(right) ||
	    CRYPTO_memcmp(token, right, strlen(right)) != 0 ||
	    policy_of(credentials, parts[0]) == API_NEVER)
		return NULL;

	const char *pod = record->spec.pod ? record->spec.pod->name : NULL;
	char *name = g_strconcat(parts[0], pod ? ", pod " : NULL, pod, NULL);
	struct client client = {g_strdup(parts[0]), g_strdup(parts[1]),
				policy_of(credentials, parts[0])};
	g_hash_table_replace(credentials->clients, name, g_memdup2(&client, sizeof(client)));
	return name;
}

static bool allows(const char *name, const struct kube_access *access, void *data)
{
	const struct credentials *credentials = data;
	if (!name)
		return rights_of_operator_allow(access);

	const struct client *client = g_hash_table_lookup(credentials->clients, name);
	const struct process_record *record =
		client ? find_process(credentials, client->plugin, client->latest) : NULL;
	if (!record)
		return false;
	if (record->spec.pod && record->spec.pod->rights)
		return rights_allow(record->spec.pod->rights, access);
	return policy_of(credentials, client->plugin) == API_ALWAYS
		       ? rights_of_operator_allow(access)
		       : rights_by_default_allow(access);
}

/* What a process that has been replaced was refused says nothing about its successor. A watch must
 * not outlast its token. */
static void on_plugin(const char *plugin, const void *detail, void *data)
{
	const struct credentials *credentials = data;
	GHashTableIter iterator;
	void *name, *value;
	g_hash_table_iter_init(&iterator, credentials->clients);
	while (g_hash_table_iter_next(&iterator, &name, &value)) {
		const struct client *client = value;
		const struct process_record *record =
			find_process(credentials, client->plugin, client->latest);
		if (record && record->stage != STAGE_RETIRED &&
		    policy_of(credentials, client->plugin) == client->policy)
			continue;
		kube_forget_client(credentials->kube, name);
		if (!record)
			g_hash_table_iter_remove(&iterator);
	}
}

struct credentials *credentials_new(struct daemon_context *context, struct kube *kube,
				    struct registry *registry, struct supervised *supervised)
{
	struct credentials *credentials = g_new(struct credentials, 1);
	*credentials = (struct credentials){
		context,
		kube,
		registry,
		supervised_supervisor(supervised),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, client_free),
		subscriptions_new(),
	};
	g_ptr_array_add(credentials->subscriptions,
			registry_subscribe_instances(registry, on_plugin, credentials));
	/* A change of settings is announced under every type. */
	g_ptr_array_add(credentials->subscriptions,
			registry_subscribe(registry, PLUGIN_DRA, on_plugin, credentials));
	supervised_set_launch_hooks(supervised,
				    &(struct launch_hooks){equip, equip_more, credentials});
	kube_set_guard(kube, &(struct kube_guard){identify, allows, credentials});
	return credentials;
}

void credentials_free(struct credentials *credentials)
{
	g_ptr_array_unref(credentials->subscriptions);
	g_hash_table_unref(credentials->clients);
	g_free(credentials);
}
