/* What a driver demands of Kubernetes that berth does not have, as far as its manifest shows it.
 * `objects` are all those of the files. */
#pragma once

#include "manifest/driver/member.h"

/* Fails with the reason if the member needs NRI, a webhook, or pods that are made at run time. */
bool demands_check(const struct member *member, const GPtrArray *objects, GError **error);

/* Whether the pod has a right to custom resources of its vendor. It then needs the API. */
bool demands_custom_resources(const struct manifest_object *workload, const GPtrArray *objects);

/* For a workload that is part of no driver. Fails if it is an operator that installs one. */
bool demands_check_stranger(const struct manifest_object *workload, const GPtrArray *objects,
			    GError **error);
