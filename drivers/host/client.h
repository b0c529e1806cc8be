/* Just enough of a Kubernetes client for a kubeconfig that `berth kubeconfig` printed. */
#pragma once

#include <jansson.h>

#include "drivers/host/resource_api.h"
#include "loop/loop.h"

#define CLIENT_TIMEOUT_SECONDS 30
#define CLIENT_MAX_REPLY_BYTES (16 << 20)

struct client;

/* One of the two is NULL. Both are borrowed. */
typedef void client_done_fn(const json_t *reply, const GError *error, void *data);

struct client *client_new(struct loop *loop, const char *kubeconfig, GError **error);
/* Requests under way fail, by the time that the loop has settled. */
void client_free(struct client *client);

/* `path` is below /apis/RESOURCE_API, and `body` may be NULL. done runs exactly once, from a later
 * turn of the loop. */
void client_request(struct client *client, const char *method, const char *path, const json_t *body,
		    client_done_fn *done, void *data);
