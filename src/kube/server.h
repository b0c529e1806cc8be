/* The stand-in's listener. It finds out who asks for what, and whether they may; kube/call.h has
 * the rest. Replies are always JSON, which every Kubernetes client accepts. */
#pragma once

#include "kube/guard.h"
#include "kube/identity.h"
#include "kube/refusals.h"
#include "object/served/stored.h"

/* Each watch holds one, so this is more than WATCHES_MAX. */
#define KUBE_MAX_CONNECTIONS 512

struct kube_server;

/* It and all that it points to are borrowed for the server's life. */
struct kube_backend {
	struct daemon_context *context;
	struct resources *resources;
	struct stored_objects *stored;
	struct tables *shared_catalog; /* NULL outside a cluster */
	struct refusals *refusals;
	const struct kube_identity *identity; /* NULL while the stand-in is off */
	struct kube_guard guard;
};

/* Takes the two listening descriptors, even if it fails. */
struct kube_server *kube_server_new(const struct kube_backend *backend, int tcp_fd, int unix_fd,
				    GError **error);
/* Writes under way still end, and need only the backend. */
void kube_server_free(struct kube_server *server);
void kube_server_end_watches(struct kube_server *server, const char *client);
