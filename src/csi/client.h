/* Typed calls to one CSI plugin process.
 *
 * The client keeps to what the plugin advertises, so callers need not: access modes 6 and 7 become
 * 1, and read-only attaches, topology and the mount group are left out, where the capability is
 * missing. It never sends an empty node ID, which would detach a volume from every node.
 *
 * The leader and the node do not know of each other's calls, so those that attach or mount one
 * volume on this process's own node take turns here. The wait counts against a call's timeout. */
#pragma once

#include "csi/call.h"
#include "loop/loop.h"

#define CSI_DEFAULT_TIMEOUT_MS 120000

struct rpc_channel;
struct csi_client;

typedef void csi_done_fn(const struct csi_result *result, void *data);
/* `not_ready` is csi_probe_failure of its Probe, whether or not there is an error too. */
typedef void csi_described_fn(const GError *error, const char *not_ready, void *data);

/* The channel is borrowed, and is used only while a function here runs or a call is in flight. */
struct csi_client *csi_client_new(struct loop *loop, struct rpc_channel *channel);
/* Cancels the calls in flight; their callbacks still run. The idle hook does not. Free the client
 * before its channel. */
void csi_client_free(struct csi_client *client);

void csi_client_set_timeout(struct csi_client *client, int64_t timeout_ms);
int64_t csi_client_timeout_ms(const struct csi_client *client);

/* Until this is called with NULL, calls that create, change or set up something are not sent, and
 * fail as ERROR_UNAVAILABLE with this reason. */
void csi_client_only_undo(struct csi_client *client, const char *reason);

/* A description counts as one call. */
unsigned int csi_client_calls_in_flight(const struct csi_client *client);
/* fn runs whenever that count has fallen to zero, after the last call's callback. It may free the
 * client. */
void csi_client_set_idle_hook(struct csi_client *client, loop_fn *fn, void *data);

/* fn runs before a request that has secrets, or credentials in its mount options, is sent. */
typedef void csi_secrets_fn(char *const *values, void *data);
void csi_client_set_secrets_hook(struct csi_client *client, csi_secrets_fn *fn, void *data);

/* Never NULL, but empty until a description succeeds. The next one changes it in place. */
const struct csi_info *csi_client_info(const struct csi_client *client);

/* Which halves a description asks about. */
enum csi_halves {
	CSI_HALF_CONTROLLER = 1,
	CSI_HALF_NODE = 2,
	CSI_HALF_BOTH = 3,
};

/* Asks for the plugin's identity, health, capabilities and node information, each within
 * timeout_ms (0 means the client's). NodeGetInfo, which may ask a cloud, always gets the client's.
 * A half that is asked about but not served is no error, unless none is served. Nor is a Probe that
 * fails. After an error the info is as it was. done runs exactly once, from a later turn. */
void csi_client_describe(struct csi_client *client, enum csi_halves halves, int64_t timeout_ms,
			 csi_described_fn *done, void *data);

/* Why the result of a Probe says that the plugin is not ready, borrowed; or NULL. A plugin without
 * Probe is ready, since kubelet never makes that call. */
const char *csi_probe_failure(const struct csi_result *result);

/* done runs exactly once, from a later turn of the loop, even if the client is freed. The result is
 * borrowed until done returns.
 *
 * A health probe is a call with the method CSI_PROBE: see csi_probe_failure. */
void csi_call_start(struct csi_client *client, const struct csi_request *request, csi_done_fn *done,
		    void *data);
