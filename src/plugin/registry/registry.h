/* The plugins of this node: which instances each has, which of them are healthy, and which serves.
 *
 * The store says what instances there are. The registry keeps a connection to each, and takes
 * health from that connection and, for CSI, from Probe. plugin_record_serving says which serves.
 *
 * Whatever is returned is borrowed until the loop turns: look a plugin up for each call. A call in
 * flight goes on when its instance is replaced or removed. */
#pragma once

#include "loop/daemon_context.h"
#include "plugin/registry/plugin_record.h"

struct csi_client;
struct csi_info;
struct rpc_channel;
struct tables;

struct registry;

enum plugin_change {
	PLUGIN_REGISTERED,
	PLUGIN_DEREGISTERED,
	PLUGIN_HEALTHY,      /* an instance now serves, where none or another did */
	PLUGIN_UNHEALTHY,    /* none serves any more, or now one takes undo calls */
	PLUGIN_RECONFIGURED, /* the settings changed, or the name was forgotten */
};

struct plugin_event {
	enum plugin_change change;
	enum plugin_type type;
	const char *instance; /* its ID, or NULL */
};

/* Runs exactly once, from a later turn, when the registry shows the change. May be NULL. */
typedef void plugin_done_fn(bool changed, const GError *error, void *data);

struct registry *registry_new(struct daemon_context *context, struct tables *tables,
			      int64_t call_timeout_ms, GError **error);
/* Cancels every call to every plugin. From then on all plugins are away. */
void registry_stop(struct registry *registry);
void registry_free(struct registry *registry);

/* The key is the plugin's name and the detail a struct plugin_event. Work that waits for a plugin
 * should be woken on every event. */
struct subscription *registry_subscribe(struct registry *registry, enum plugin_type type,
					broadcast_fn *fn, void *data);

/* The serving instance, and ways to call it. A name that is not known is ERROR_NOT_FOUND. A known
 * one with no healthy instance of this type is ERROR_UNAVAILABLE, and the message says why.
 *
 * Failing a healthy instance, registry_csi gives one that answers although its Probe fails. That
 * client sends the calls that undo something, and fails the others as unsent and UNAVAILABLE. */
const struct plugin_instance *registry_serving(const struct registry *registry,
					       enum plugin_type type, const char *name,
					       GError **error);
struct csi_client *registry_csi(const struct registry *registry, enum plugin_type type,
				const char *name, GError **error);
struct rpc_channel *registry_channel(const struct registry *registry, enum plugin_type type,
				     const char *name, GError **error);

/* A name is known from its first instance, or from when it is first supervised, until it is
 * forgotten. Otherwise this is ERROR_NOT_FOUND, with the nearest name that is. */
bool registry_knows(const struct registry *registry, const char *name, GError **error);
/* Whether it has an instance of this type, healthy or not. */
bool registry_has(const struct registry *registry, enum plugin_type type, const char *name);
/* Whether it has a CSI instance, healthy or not, whose driver calls itself so. */
bool registry_has_driver(const struct registry *registry, const char *name, const char *driver);
/* The plugin that `name` stands for: the one with that label, or else the only one on this node
 * whose driver calls itself so. If there is neither, it is `name`. Borrowed. NULL, with
 * ERROR_INVALID, if several have that driver. */
const char *registry_plugin_for(const struct registry *registry, const char *name, GError **error);
/* The known names, sorted. Free only the vector, with g_free. */
const char **registry_names(const struct registry *registry);
/* NULL if nothing is stored under the name. */
const struct plugin_record *registry_record(const struct registry *registry, const char *name);
/* Never NULL: any name has the defaults. */
const struct plugin_settings *registry_settings(const struct registry *registry, const char *name);

/* Whether the first attempt to reach one of its instances, such as after a start, has yet to end.
 */
bool registry_is_connecting(const struct registry *registry, const char *name);
/* Why an instance is not healthy, or NULL if it is. */
const char *registry_unhealthy_reason(const struct registry *registry, const char *name,
				      const struct plugin_instance *instance);
/* What a CSI instance last said about itself, or NULL. */
const struct csi_info *registry_csi_info(const struct registry *registry, const char *name,
					 const struct plugin_instance *instance);
/* Whether calls are in flight on a socket, whose instance may be gone. Streams do not count. */
bool registry_has_calls(const struct registry *registry, const char *name, const char *socket);
/* The key is a plugin's name: one of its instances came, went, drained or changed in health.
 * Operations of the kind "plugin" are notified of the same. */
struct subscription *registry_subscribe_instances(struct registry *registry, broadcast_fn *fn,
						  void *data);

/* The key is a plugin's name, and the detail a vector of the secret values that a call is about to
 * carry to it. */
struct subscription *registry_subscribe_secrets(struct registry *registry, broadcast_fn *fn,
						void *data);

/* Changes to one name take effect in the order of these calls, which copy their arguments. */

/* Adds the instance under each of `types`; its own type is ignored. See plugin_record_add. */
void registry_register(struct registry *registry, const char *name, unsigned int types,
		       const struct plugin_instance *instance, plugin_done_fn *done, void *data);
/* The same, and in the same write the changes of registry_configure, unless they are NULL. */
void registry_register_with(struct registry *registry, const char *name, unsigned int types,
			    const struct plugin_instance *instance, const json_t *changes,
			    plugin_done_fn *done, void *data);
/* A NULL id means every instance. What is not there is a success. The name stays known. */
void registry_deregister(struct registry *registry, const char *name, unsigned int types,
			 const char *id, plugin_done_fn *done, void *data);
/* Removes the name, with its instances and settings. */
void registry_forget(struct registry *registry, const char *name, plugin_done_fn *done, void *data);
/* See plugin_settings_merge. The name need not be known, and does not become so. */
void registry_configure(struct registry *registry, const char *name, const json_t *changes,
			plugin_done_fn *done, void *data);
/* The same for changes that come with a new process, and are undone unless its trial succeeds. */
void registry_try_settings(struct registry *registry, const char *name, const json_t *changes,
			   plugin_done_fn *done, void *data);
void registry_end_trial(struct registry *registry, const char *name, bool keeps_settings);

/* Makes a name known, for this run only, ahead of its first instance. `why` completes "it ...",
 * as in "is starting"; NULL withdraws it. */
void registry_expect(struct registry *registry, const char *name, const char *why);
/* For this run only, these instances get no new calls, and the name's others do; NULL is none. They
 * stay listed, so that work waits for the process that replaces them and is not refused. */
void registry_withhold(struct registry *registry, const char *name, char *const *ids);
/* The process that is expected under `name` has registered itself as `actual`. */
void registry_note_serves_as(struct registry *registry, const char *name, const char *actual);
/* That other name; NULL if none has been noted or it is the same. */
const char *registry_serves_as(const struct registry *registry, const char *name);

/* Hears of every call to a registered plugin, streams apart. `code` is the name of its status. */
typedef void plugin_observer_fn(const char *plugin, const char *method, const char *code,
				int64_t duration_us, void *data);
void registry_observe(struct registry *registry, plugin_observer_fn *fn, void *data);

/* Returns what is shown in place of the message of a plugin's error. fn may be NULL. */
typedef char *plugin_filter_fn(const char *plugin, const char *message, void *data);
void registry_set_filter(struct registry *registry, plugin_filter_fn *fn, void *data);
