/* The metrics of schedules. */
#pragma once

#include "volume/service.h"

void schedule_gauges_print(const struct volume_service *service, GString *page);
