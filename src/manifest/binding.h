/* Which PersistentVolumeClaim is bound to which PersistentVolume, by Kubernetes' rules. */
#pragma once

#include "manifest/object.h"

/* Where a claim or a volume names its class, or NULL. */
const struct value *binding_class(const struct value *source);

/* Makes partners of the claims and volumes among the objects. A claim that names a volume which
 * cannot serve it is an error. */
bool binding_bind(const GPtrArray *objects, GError **error);

/* Fits an object that would create a volume to the one that berth has under its name, as the API
 * shows it, or NULL. A claim that asks for existing storage is never given a new, empty volume. */
bool binding_settle(struct manifest_object *object, const json_t *volume, GError **error);
