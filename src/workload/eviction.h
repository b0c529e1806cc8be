/* Ends the workloads that a DeviceTaintRule with the effect NoExecute bars from their devices. */
#pragma once

#include "workload/workloads.h"

struct evictions *evictions_new(struct workloads *workloads);
void evictions_stop(struct evictions *evictions);
void evictions_free(struct evictions *evictions);
