/* What a class means for one volume or snapshot. Pure.
 *
 * Parameters under csi.storage.k8s.io/ are not for the driver. They give the filesystem type and
 * the secrets, whose names may hold templates such as ${pvc.namespace}. */
#pragma once

#include "catalog/class_record.h"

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

/* The parameters for the driver, and the key of the secret or NULL. The caller frees both in every
 * case. */
bool class_to_snapshot(const struct class *class, struct class_user snapshot,
		       GHashTable **parameters, char **secret, GError **error);

/* Some drivers have templates of their own, which they fill from extra parameters that name the
 * volume. Others refuse those, so they are added only where a template shows the need. */
void parameters_name_volume(GHashTable **parameters, struct class_user volume,
			    const char *csi_name);
