#include "kube/kube.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/json.h"
#include "http/server.h"
#include "kube/kinds/builtin.h"
#include "kube/server.h"
#include "object/custom/definitions.h"
#include "object/served/collector.h"
#include "os/file.h"
#include "os/socket.h"

/* Below the ports that the kernel lends to outgoing connections, one of which could otherwise hold
 * ours after a reboot. */
#define FIRST_PORT 20000
#define LAST_PORT 29999
#define PORT_ATTEMPTS 20
#define MAX_IDENTITY_BYTES (64 << 10)

struct kube {
	struct kube_backend backend;
	struct builtins *builtins;
	struct definitions *definitions;
	struct collector *collector;
	char *directory;
	char *identity_path;
	char *socket_directory;
	struct broadcast *subscribers;
	struct workqueue *queue;
	bool stopped;

	/* Both or neither. */
	struct kube_identity *identity;
	struct kube_server *server;
};

static bool has_identity(const struct kube *kube)
{
	return access(kube->identity_path, F_OK) == 0 || errno != ENOENT;
}

static bool load_identity(struct kube *kube, GError **error)
{
	size_t size_bytes;
	g_autofree char *text =
		file_read(kube->identity_path, MAX_IDENTITY_BYTES, &size_bytes, error);
	if (!text)
		return false;

	json_auto_t *json = json_parse(text, size_bytes, NULL);
	kube->identity = json ? schema_decode(&kube_identity_schema, json, NULL) : NULL;
	return kube->identity ||
	       error_set(error, ERROR_CORRUPT, "%s is damaged", kube->identity_path);
}

static int listen_on(int64_t port, GError **error)
{
	g_autofree char *address = g_strdup_printf(KUBE_HOST ":%" PRId64, port);
	return http_listen_tcp(address, NULL, error);
}

static int listen_again(struct kube *kube, GError **error)
{
	return load_identity(kube, error) ? listen_on(kube->identity->port, error) : -1;
}

/* The identity is on disk before any driver can hear of it. That is one wait for the disk in the
 * life of a root, which is not worth making a plugin's start asynchronous. */
static int listen_first(struct kube *kube, GError **error)
{
	struct kube_identity *identity = kube->identity = kube_identity_generate(error);
	g_autofd int fd = -1;
	for (int attempt = 1; identity && fd < 0 && attempt <= PORT_ATTEMPTS; attempt++) {
		identity->port = g_random_int_range(FIRST_PORT, LAST_PORT + 1);
		fd = listen_on(identity->port, attempt == PORT_ATTEMPTS ? error : NULL);
	}
	if (fd < 0)
		return -1;

	json_auto_t *json = schema_encode(&kube_identity_schema, identity);
	g_autofree char *text = json_print(json);
	if (!directory_make(kube->directory, 0700, error) ||
	    !file_write(kube->identity_path, text, 0600, FILE_DURABLE, error))
		return -1;
	return g_steal_fd(&fd);
}

/* The directory is never removed, since pods have it mounted. */
static int listen_on_socket(const struct kube *kube, GError **error)
{
	g_autofree char *path = g_build_filename(kube->socket_directory, KUBE_SOCKET_FILE, NULL);
	return directory_make(kube->socket_directory, 0755, error)
		       ? socket_listen(path, 0666, error)
		       : -1;
}

static bool start_serving(struct kube *kube, GError **error)
{
	g_autofd int fd =
		has_identity(kube) ? listen_again(kube, error) : listen_first(kube, error);
	kube->backend.identity = kube->identity;
	g_autofd int socket_fd = fd >= 0 ? listen_on_socket(kube, error) : -1;
	if (socket_fd >= 0)
		kube->server = kube_server_new(&kube->backend, g_steal_fd(&fd),
					       g_steal_fd(&socket_fd), error);
	if (!kube->server)
		schema_free(&kube_identity_schema, g_steal_pointer(&kube->identity));
	kube->backend.identity = kube->identity;
	if (kube->server)
		broadcast_send(kube->subscribers, "", NULL);
	return kube->server != NULL;
}

const struct kube_identity *kube_turn_on(struct kube *kube, GError **error)
{
	if (kube->stopped)
		return error_set(error, ERROR_UNAVAILABLE, "the daemon is stopping");
	if (kube->server)
		return kube->identity;
	if (!start_serving(kube, error))
		return error_prefix(error, "%s", "start the Kubernetes API stand-in");

	workqueue_add(kube->queue, KUBE_HOST);
	return kube->identity;
}

static void run(struct work *work, void *data)
{
	static const struct work_step step = {
		.name = "listen",
		.hint = "fix the cause; or remove <root>/kube/identity.json, run `berth "
			"kubeconfig` "
			"and restart the drivers that use it",
	};
	struct kube *kube = data;
	g_autoptr(GError) error = NULL;
	if (kube->server || !has_identity(kube) || !work_begin(work, &step))
		return;

	start_serving(kube, &error);
	work_end(work, error);
}

struct kube *kube_new(struct daemon_context *context, struct objects *objects,
		      struct tables *catalog, bool is_shared, GError **error)
{
	struct resources *resources = resources_new(context);
	struct stored_objects *stored = stored_objects_new(resources, catalog, error);
	if (!stored) {
		resources_free(resources);
		return NULL;
	}

	struct kube *kube = g_new0(struct kube, 1);
	kube->backend = (struct kube_backend){context, resources, stored,
					      is_shared ? catalog : NULL, refusals_new()};
	kube->builtins = builtins_new(&kube->backend, objects);
	kube->definitions = definitions_new(resources, stored);
	kube->collector = collector_new(resources, stored);
	kube->directory = g_build_filename(context->root, "kube", NULL);
	kube->identity_path = g_build_filename(kube->directory, "identity.json", NULL);
	kube->subscribers = broadcast_new();
	kube->socket_directory = g_build_filename(kube->directory, "socket", NULL);
	kube->queue = workqueue_new(context->board, "kubernetes-api", run, kube);
	workqueue_add(kube->queue, KUBE_HOST);
	return kube;
}

void kube_stop(struct kube *kube)
{
	kube->stopped = true;
	workqueue_stop(kube->queue);
	collector_stop(kube->collector);
	g_clear_pointer(&kube->server, kube_server_free);
}

void kube_free(struct kube *kube)
{
	if (!kube)
		return;

	workqueue_free(kube->queue);
	collector_free(kube->collector);
	definitions_free(kube->definitions);
	resources_free(kube->backend.resources);
	builtins_free(kube->builtins);
	stored_objects_free(kube->backend.stored);
	refusals_free(kube->backend.refusals);
	schema_free(&kube_identity_schema, kube->identity);
	broadcast_free(kube->subscribers);
	g_free(kube->socket_directory);
	g_free(kube->identity_path);
	g_free(kube->directory);
	g_free(kube);
}

const struct kube_identity *kube_get_identity(const struct kube *kube)
{
	return kube->identity;
}

struct subscription *kube_subscribe(struct kube *kube, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(kube->subscribers, fn, data);
}

const char *kube_socket_directory(const struct kube *kube)
{
	return kube->socket_directory;
}

struct resources *kube_resources(const struct kube *kube)
{
	return kube->backend.resources;
}

struct stored_objects *kube_stored_objects(const struct kube *kube)
{
	return kube->backend.stored;
}

void kube_set_guard(struct kube *kube, const struct kube_guard *guard)
{
	kube->backend.guard = *guard;
}

void kube_forget_client(struct kube *kube, const char *client)
{
	refusals_forget_client(kube->backend.refusals, client);
	if (kube->server)
		kube_server_end_watches(kube->server, client);
}

void kube_add_status(json_t *status, void *data)
{
	const struct kube *kube = data;
	json_auto_t *refused = refusals_list(kube->backend.refusals);
	if (json_array_size(refused) > 0)
		json_object_set(status, "refusedKubernetesRequests", refused);
}
