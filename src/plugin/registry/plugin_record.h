/* The stored record of one plugin name, and the rules for its instances. No I/O. */
#pragma once

#include "plugin/settings.h"

/* Of one type and name. At the limit the oldest unhealthy one makes room, or else none is added. */
#define PLUGIN_MAX_INSTANCES 16

enum instance_origin {
	INSTANCE_ADDED,      /* by `berth plugin add` */
	INSTANCE_DISCOVERED, /* in plugins_registry */
	INSTANCE_SUPERVISED,
	INSTANCE_ANNOUNCED, /* it called berth, as a device plugin does */
};

extern const char *const instance_origin_names[];

struct plugin_instance {
	enum plugin_type type;
	char *id;
	char *socket;
	enum instance_origin origin;
	char *version; /* of the protocol, as chosen at registration; or NULL */
	char *driver;  /* what a CSI driver calls itself, which need not be the plugin's name */
	/* Of a discovered instance: its registration socket, and what tells that from a later one.
	 */
	char *source;
	char *fingerprint;
};

struct plugin_record {
	char *name;
	bool known;                       /* false while only settings have been given */
	GPtrArray *instances;             /* of every type, newest first */
	struct plugin_settings *settings; /* NULL means the defaults */
	char **given_settings; /* of those whose default depends on the driver, the ones given */
	json_t *undo_settings; /* during an upgrade, the changes that would take its own back */
};

extern const struct schema plugin_instance_schema;
extern const struct schema plugin_record_schema;

/* The ID of an instance that nobody named. The caller frees it. */
char *instance_default_id(const char *socket);

typedef bool instance_health_fn(const struct plugin_instance *instance, const void *data);

/* These take a NULL record as an empty one. */
const struct plugin_instance *plugin_record_find(const struct plugin_record *record,
						 enum plugin_type type, const char *id);
const struct plugin_instance *plugin_record_find_socket(const struct plugin_record *record,
							unsigned int types, const char *socket);
/* The newest healthy instance, or NULL. A discovered controller never serves beside one that the
 * user added or ran, healthy or not. */
const struct plugin_instance *plugin_record_serving(const struct plugin_record *record,
						    enum plugin_type type,
						    instance_health_fn *is_healthy,
						    const void *data);

/* The settings in force: those stored, with the defaults of the driver that is behind the name.
 * What they point to is borrowed from the plugin record. */
struct plugin_settings plugin_record_settings(const struct plugin_record *record, const char *name);
/* See plugin_settings_merge. */
bool plugin_record_configure(struct plugin_record *record, const json_t *changes, GError **error);
/* The same, until the trial ends. A setting that is configured meanwhile stays in any case. */
bool plugin_record_try(struct plugin_record *record, const json_t *changes, GError **error);
bool plugin_record_end_trial(struct plugin_record *record, bool keeps_settings, GError **error);

/* Copies the instance to the front. One that is there already, with the same socket, keeps its
 * place. A socket that another instance has is ERROR_CONFLICT. */
bool plugin_record_add(struct plugin_record *record, const struct plugin_instance *instance,
		       instance_health_fn *is_healthy, const void *data, GError **error);
/* A NULL id means every instance of those types. */
void plugin_record_remove(struct plugin_record *record, unsigned int types, const char *id);
