/* The inside of the registry, for its own files: registry.c follows the store and the endpoints,
 * lookup.c answers questions, and edit.c changes the store. */
#pragma once

#include "plugin/registry/endpoint.h"
#include "store/edit.h"

/* What is kept in memory about a name that is stored or expected. */
struct presence {
	struct plugin_settings settings; /* with the call timeout filled in */
	char *expected;                  /* see registry_expect */
	char *serves_as;                 /* see registry_note_serves_as */
	char **withheld;                 /* see registry_withhold */

	/* As subscribers last heard: the serving endpoints, and whether there is one to call. */
	uint64_t epochs[PLUGIN_TYPE_COUNT];
	bool answers[PLUGIN_TYPE_COUNT];
};

struct registry {
	struct daemon_context *context;
	struct table *records;
	struct subscription *subscription;
	struct editor *editor;
	struct endpoints *endpoints;
	GHashTable *presences; /* by name */
	struct plugin_settings defaults;
	struct broadcast *events[PLUGIN_TYPE_COUNT];
	struct broadcast *instance_events;
};

/* The `data` of registry_instance_is_healthy. */
struct plugin_ref {
	const struct registry *registry;
	const char *name;
};

bool registry_withholds(const struct registry *registry, const char *name,
			const struct plugin_instance *instance);
bool registry_instance_is_healthy(const struct plugin_instance *instance, const void *data);
