/* The kinds that the stand-in has from the start. Most are always empty, unless another provider
 * takes their place: an informer for a kind that is refused never lets its driver start. */
#pragma once

#include "kube/server.h"

struct builtins;

struct builtins *builtins_new(const struct kube_backend *backend, struct objects *objects);
/* After the resources. */
void builtins_free(struct builtins *builtins);
