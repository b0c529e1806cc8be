/* One object of a manifest, and the API calls that make and remove it. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "document/value.h"

/* In the order of applying, where no object says that it needs a later one. */
enum manifest_kind {
	KIND_FOREIGN, /* not berth's */
	/* These three start as foreign, until cli/apply/custom.c finds what they are. */
	KIND_DEFINITION,
	KIND_CLUSTER_CUSTOM,
	KIND_CUSTOM,
	KIND_SECRET,
	KIND_CONFIG_MAP,
	KIND_CSI_DRIVER,
	KIND_PLUGIN,
	KIND_DRIVER, /* a plugin that is made of a vendor's workloads */
	KIND_STORAGE_CLASS,
	KIND_SNAPSHOT_CLASS,
	KIND_ATTRIBUTES_CLASS,
	KIND_DEVICE_CLASS,
	KIND_DEVICE_TAINT_RULE,
	KIND_RESOURCE_CLAIM_TEMPLATE,
	KIND_RESOURCE_CLAIM,
	KIND_PERSISTENT_VOLUME,
	KIND_NOMAD_VOLUME,
	KIND_SNAPSHOT_CONTENT,
	KIND_VOLUME_CLAIM,
	KIND_SNAPSHOT,
	KIND_POD,
	KIND_COUNT,
};

enum manifest_removal {
	REMOVAL_DELETE,     /* DELETE its path */
	REMOVAL_DEREGISTER, /* POST to its path and "/deregister" */
	REMOVAL_RESET,      /* PUT its body with every member null */
};

/* Something that must exist before an object is applied. */
struct manifest_need {
	char *path;
	char *label; /* such as "storage class fast" */
	const struct value *source;
};

struct manifest_object {
	enum manifest_kind kind;
	const char *kind_name; /* as written; borrowed */
	char *name;
	char *namespace; /* for an object that has none, where its references lead */
	const struct value *source;

	char *skipped; /* why there is nothing to do, or NULL */
	char **notes;  /* what berth does otherwise than the file may lead one to expect */

	/* Applying is a PUT of the body to the path. A Pod's body is for an acquire. */
	char *path;
	json_t *body;
	enum manifest_removal removal;
	GPtrArray *needs; /* struct manifest_need; in the end, those that no other object meets */

	/* For a PersistentVolume, a claim or another new volume: what the daemon is asked about it
	 * before anything is applied. Otherwise NULL. */
	json_t *to_match;

	/* From the daemon's answer. A claim and the PersistentVolume that it is paired with are one
	 * berth volume with the claim's name, and the PersistentVolume's call makes it. */
	bool is_paired;
	GError *refusal;
	char *state;             /* of the volume at `path`; NULL if there is none */
	char *former_path;       /* of a stored PersistentVolume, which is first bound to `path` */
	json_t *bind_body;       /* for that, or for `path` itself; NULL if nothing is bound */
	bool is_satisfied;       /* no PUT is needed */
	bool goes_with_volume;   /* a claim whose removal removes nothing */
	int64_t expand_to_bytes; /* after the PUT, if not 0 */
	json_t *modify_body;     /* for a modification after the PUT, or NULL */
	bool keeps_existing;     /* it is from a template: a volume of its name will do as it is */

	/* For a driver. Its parts are the objects that it is made of, and are the manifest's. */
	GPtrArray *parts;
	GError *demand;   /* what it seems to need of Kubernetes, which the user may overrule */
	bool is_optional; /* that demand only skips it, since its pod has another driver too */
	bool is_part;

	char *uid; /* of the volume or snapshot that is the object's to remove; NULL if none is */
};

struct manifest_object *manifest_object_new(enum manifest_kind kind, const char *kind_name,
					    const struct value *source, const char *namespace);
void manifest_object_free(struct manifest_object *object);

/* "StorageClass fast", or "Secret prod/key" outside the default namespace. */
char *manifest_object_label(const struct manifest_object *object);

/* NULL for a kind that has no namespace. */
const char *manifest_object_namespace(const struct manifest_object *object);

bool manifest_objects_have(const GPtrArray *objects, enum manifest_kind kind);
/* Whether it is a volume or a snapshot, whose PUT takes "?complete=true" and whose removal "?uid=".
 */
bool manifest_object_has_data(const struct manifest_object *object);

/* Whether the daemon can check the body without acting on it, given "?dryRun=true". */
bool manifest_object_has_dry_run(const struct manifest_object *object);
/* Puts the file and line that it concerns before an error that the daemon gave for the object. */
void manifest_object_locate_error(const struct manifest_object *object, GError **error);

void manifest_object_note(struct manifest_object *object, const struct value *source,
			  const char *format, ...) G_GNUC_PRINTF(3, 4);
/* `noun` is for messages; the collection is the noun with hyphens, in the plural. */
void manifest_object_need(struct manifest_object *object, const struct value *source,
			  const char *noun, const char *namespace, const char *name);
/* `reference` is "NAMESPACE/NAME". */
void manifest_object_need_secret(struct manifest_object *object, const struct value *source,
				 const char *reference);

/* "/v1/namespaces/NAMESPACE/COLLECTION/NAME", or "/v1/COLLECTION/NAME" without a namespace. */
char *manifest_path(const char *namespace, const char *collection, const char *name);
