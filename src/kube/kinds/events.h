/* The Events that drivers report. They are in this host's memory only, and the one that was last
 * written longest ago makes room. */
#pragma once

#include "object/served/resource.h"

#define KUBE_EVENTS_MAX 1000
#define KUBE_EVENT_MAX_BYTES (8 << 10)

void kube_events_serve(struct resources *resources);
