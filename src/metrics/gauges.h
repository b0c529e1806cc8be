/* The metrics that are read off the daemon's state at each scrape, so cost nothing in between. */
#pragma once

#include "view/report.h"

struct gauge_sources {
	struct tables *node_state;
	struct catalog *catalog;
	struct registry *registry;
	struct mounter *mounter;
	struct workloads *workloads;
	struct device_manager *devices;
	struct report_sources reports;
};

void gauges_print(const struct gauge_sources *sources, GString *page);
