/* The stand-in for the Kubernetes API, which many stock drivers need in order to start.
 *
 * It is off, and OpenSSL is not initialised, until someone asks for its credentials. From then on
 * <root>/kube holds its identity, and it listens whenever the daemon runs. If it cannot, that shows
 * as a stall and is tried again; the rest of the daemon goes on. */
#pragma once

#include "kube/guard.h"
#include "kube/identity.h"
#include "object/served/stored.h"

#define KUBE_SOCKET_FILE "api.sock"

struct kube;

/* It serves the collections that `objects` has by now. `is_shared` says that other hosts write to
 * the catalog too. */
struct kube *kube_new(struct daemon_context *context, struct objects *objects,
		      struct tables *catalog, bool is_shared, GError **error);
void kube_stop(struct kube *kube);
void kube_free(struct kube *kube);

/* Makes sure that it listens. The identity is borrowed. */
const struct kube_identity *kube_turn_on(struct kube *kube, GError **error);
/* NULL while it is off. Subscribers hear when it comes on. */
const struct kube_identity *kube_get_identity(const struct kube *kube);
struct subscription *kube_subscribe(struct kube *kube, broadcast_fn *fn, void *data);

/* Once it is on, this holds KUBE_SOCKET_FILE, which answers as the port does. It is for pods that
 * have a network of their own. */
const char *kube_socket_directory(const struct kube *kube);

/* To add kinds to (object/served/provider.h), and to keep objects in. Both work while it is off. */
struct resources *kube_resources(const struct kube *kube);
struct stored_objects *kube_stored_objects(const struct kube *kube);

/* Copies the guard. Without one, only the identity's own token is known. */
void kube_set_guard(struct kube *kube, const struct kube_guard *guard);
/* For a client whose rights have changed or ended: ends its watches, and forgets what it was
 * refused. */
void kube_forget_client(struct kube *kube, const char *client);

/* Adds the requests that were not served to the reply of GET /v1/status. `data` is the stand-in. */
void kube_add_status(json_t *status, void *data);
