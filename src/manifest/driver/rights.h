/* What the RBAC objects of the files allow a pod, which tells what it expects of Kubernetes. */
#pragma once

#include "manifest/object.h"

/* The rules (struct value) of every role that is bound to the pod's service account. */
GPtrArray *rights_of(const GPtrArray *objects, const struct manifest_object *workload);

/* The same as the `rights` of a plugin's pod. */
json_t *rights_translate(const GPtrArray *objects, const struct manifest_object *workload);

/* A rule's mention of one of `resources`, which have spaces between them, with this verb; or
 * NULL. A rule for "*" is found only by asking for "*", since it tells little. */
const struct value *rights_find(const GPtrArray *objects, const struct manifest_object *workload,
				const char *verb, const char *resources);
