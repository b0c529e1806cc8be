/* The series that each volume has. */
#pragma once

#include "view/report.h"

/* Of one volume, so that a share with thousands of users does not flood Prometheus. */
#define METRICS_MAX_HOLDERS 10

void volume_metrics_print(const struct report_sources *sources, GString *page);
