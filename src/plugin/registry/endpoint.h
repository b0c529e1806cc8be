/* The registry's runner: one connection to each socket of each plugin, kept as health.h plans. The
 * two halves of a driver that has one socket share an endpoint. */
#pragma once

#include "csi/client.h"
#include "loop/daemon_context.h"
#include "plugin/registry/health.h"
#include "plugin/registry/registry.h"

/* For a probe, and each call of a description but NodeGetInfo. */
#define ENDPOINT_CHECK_TIMEOUT_MS 10000

struct endpoints;

struct endpoint {
	struct endpoints *set;
	char *key;
	char *plugin;
	char *socket;
	bool supervised; /* berth runs what listens there */
	struct rpc_channel *channel;
	struct csi_client *client;

	struct health health;
	char *unhealthy_reason; /* why it is not healthy; NULL until the first attempt has failed */
	uint64_t epoch; /* a new number each time that it turns healthy; 0 while it is not */
	bool renewed;   /* it has a new connection, and has stayed healthy meanwhile */
	bool answers_unhealthy; /* it takes calls, although its Probe fails */

	struct work *work; /* while a check is in flight */
	struct timer *next_probe;
	int watch; /* on the socket's directory, or -1 */
};

/* One of the plugin's endpoints changed in health or was closed. */
typedef void endpoints_changed_fn(const char *plugin, void *data);

struct endpoints *endpoints_new(struct daemon_context *context, endpoints_changed_fn *changed,
				void *data, GError **error);
void endpoints_stop(struct endpoints *set);
void endpoints_free(struct endpoints *set);
void endpoints_observe(struct endpoints *set, plugin_observer_fn *fn, void *data);
void endpoints_set_filter(struct endpoints *set, plugin_filter_fn *fn, void *data);
struct subscription *endpoints_subscribe_secrets(struct endpoints *set, broadcast_fn *fn,
						 void *data);

struct endpoint *endpoints_find(const struct endpoints *set, const char *plugin,
				const char *socket);
/* Opens the socket for these types. With none it is closed, once its calls have ended. */
void endpoints_want(struct endpoints *set, const char *plugin, const char *socket,
		    unsigned int types, int64_t call_timeout_ms, bool supervised);

bool endpoint_has_calls(const struct endpoint *endpoint);
void endpoint_set_spare(struct endpoint *endpoint, bool spare);
/* There is reason to think that an unhealthy endpoint is back. */
void endpoint_nudge(struct endpoint *endpoint);

enum csi_halves csi_halves_of(unsigned int types);
unsigned int csi_types_served(const struct csi_info *info);
