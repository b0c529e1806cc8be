/* A kind whose objects are made of berth's records. Private to kubeview/. */
#pragma once

#include "kubeview/kubeview.h"

typedef const struct kubeview_sources *sources_t;

struct view_kind {
	struct object_kind kind;

	/* The records, as a table of the catalog; or else by the two functions after it. */
	struct table *(*table)(sources_t sources);
	/* Borrowed keys, in a vector that the caller frees. */
	const char **(*keys)(sources_t sources);
	/* Adds subscriptions to the array. */
	void (*subscribe)(sources_t sources, broadcast_fn *fn, void *data,
			  GPtrArray *subscriptions);
	bool is_few;           /* whatever those say, every record is looked at again */
	bool follows_settings; /* so is each when the settings of a plugin change */
	/* See struct object_provider. */
	bool (*may_omit)(const char *uid);

	/* Appends to `objects` what the record makes, if there is such a record. */
	void (*render)(sources_t sources, const char *key, json_t *objects);

	/* Takes a client's change. Without it, labels, annotations and finalizers are kept in
	 * memory for as long as the object lasts. */
	void (*write)(sources_t sources, const struct object_update *update, update_done_fn *done,
		      void *data);
	/* If clients may add objects of their own, which are stored apart from berth's: checks and
	 * completes one. */
	bool (*admit_own)(json_t *object, GError **error);
};

extern const struct view_kind claim_view, persistent_volume_view, attachment_view, snapshot_view,
	snapshot_content_view, storage_class_view, snapshot_class_view, attributes_class_view,
	node_view, csi_node_view, csi_driver_view, pod_view, secret_view, config_map_view;

/* A UID that follows from the text. The caller frees it. */
char *view_uid(const char *text);
/* With a NULL UID, one that follows from the name; with no time, none. */
json_t *view_metadata(const char *namespace, const char *name, const char *uid, int64_t created_ms);
/* The same for a record whose key is "namespace/name". */
json_t *view_metadata_of_key(const char *key);
/* As Kubernetes would write it, so that a client sends back the same. */
json_t *view_quantity(int64_t size_bytes);
/* The name of the plugin's driver, as far as this host knows it. Borrowed. */
const char *view_driver_name(sources_t sources, const char *plugin);

/* What kubectl prints of the kind beside the name, as a definition's additionalPrinterColumns; or
 * NULL. */
json_t *view_columns(const char *plural);

/* Tells the devices this host's labels. In a cluster, it also keeps the host's facts in the catalog
 * while the API is on. */
struct facts_publisher *facts_publisher_new(sources_t sources);
void facts_publisher_stop(struct facts_publisher *publisher);
void facts_publisher_free(struct facts_publisher *publisher);
