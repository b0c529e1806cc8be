/* The kinds of object that berth takes. To add one, describe it with a struct kind, give it a place
 * in enum manifest_kind, and list it in kinds.c. */
#pragma once

#include "manifest/object.h"
#include "manifest/rules.h"

struct kind {
	const char *name;
	const char *api_versions; /* with spaces between them; the first is the current one */
	const char *collection;   /* in the API's paths */
	bool namespaced;
	bool has_dry_run;
	bool sends_spec; /* as written, so the daemon's errors have paths in the document */

	/* Why this object is of no use to berth, or NULL. It sees the document unchecked. */
	const char *(*skip)(const struct value *source);
	/* They make the body from the document. */
	const struct rule *rules;
	/* Whatever the rules cannot say. The name, the path and the body are set by then. */
	bool (*finish)(struct manifest_object *object, GError **error);
};

extern const struct kind secret_kind, csi_driver_kind, plugin_kind, storage_class_kind,
	snapshot_class_kind, attributes_class_kind, snapshot_content_kind, device_class_kind,
	device_taint_rule_kind, resource_claim_template_kind, resource_claim_kind,
	persistent_volume_kind, nomad_volume_kind, volume_claim_kind, snapshot_kind, pod_kind;

extern const struct kind config_map_kind, driver_kind;

extern const struct kind *const kinds[KIND_COUNT];

/* The rule for what every Kubernetes object has beside its own fields. */
#define HEADER_KEYS "apiVersion kind metadata status"

/* The object that a document describes. */
struct manifest_object *kind_convert(const struct value *document, const char *namespace,
				     GError **error);

/* The object that a template inside a document describes, under this name. */
struct manifest_object *kind_convert_part(enum manifest_kind kind, const struct value *part,
					  const char *namespace, const char *name, GError **error);

/* The PersistentVolume that stands for the `nfs` source of a Pod's volume. */
struct manifest_object *volume_for_share(const struct value *nfs, const char *namespace,
					 const char *name, GError **error);

/* Takes out of a block volume's body what only a filesystem uses, as Kubernetes and Nomad do. */
void volume_body_trim(json_t *body);

/* The Secret that stands for the `secrets` block of a Nomad volume, or NULL. */
struct manifest_object *nomad_volume_secret(const struct manifest_object *volume);

/* An object's annotations, or NULL, without the copy of the whole object that kubectl adds. */
json_t *kind_annotations(const struct manifest_object *object);

/* The secret that the annotations PREFIXname and PREFIXnamespace give, which the object then needs.
 * *key is left alone if they give none. */
bool kind_annotated_secret(struct manifest_object *object, const char *prefix, char **key,
			   GError **error);

/* Leaves each VolumeSnapshot to the VolumeSnapshotContent among the objects that names it. */
void snapshots_pair(GPtrArray *objects);
