/* What a class means for one volume or snapshot. Pure.
 *
 * Parameters under csi.storage.k8s.io/ are not for the driver. They give the filesystem type and
 * the secrets, whose names may hold templates such as ${pvc.namespace}. */
#pragma once

#include "catalog/class_record.h"
#include "catalog/snapshot.h"

/* Who a class is being used for. */
struct class_user {
	const char *namespace;
	const char *name;
	GHashTable *annotations;
	bool is_example; /* it has every annotation */
};

bool class_check(enum class_kind kind, const struct class *class, GError **error);

/* Fills an empty spec, which the caller clears in every case. */
bool class_to_volume_spec(const struct class *class, struct class_user volume,
			  struct volume_spec *spec, GError **error);

/* Gives the spec the filesystem and the secrets that its own parameters name, as a class's would.
 */
bool parameters_take_reserved(struct volume_spec *spec, struct class_user volume, GError **error);
/* A copy without the reserved keys for those, which are not for the driver. */
GHashTable *parameters_without_reserved(GHashTable *parameters);

/* The parameters for the driver, and the key of the secret or NULL. The caller frees both in every
 * case. */
bool class_to_snapshot(const struct class *class, struct class_user snapshot,
		       GHashTable **parameters, char **secret, GError **error);

/* Kubernetes' sidecars can add parameters that name the volume or snapshot. Some drivers refuse
 * them, so they are added only if they are `wanted`, or where a template shows the need. */
void parameters_name_volume(GHashTable **parameters, const struct volume *volume, bool wanted);
void parameters_name_snapshot(GHashTable **parameters, const struct snapshot *snapshot,
			      bool wanted);
/* Whether they were added to this volume's. */
bool volume_is_named_in_parameters(const struct volume *volume);
/* Adds those that the volume was made with, whatever the settings are by now. */
void parameters_name_as_before(GHashTable **parameters, const struct volume *volume);
