/* The JSON that the status page shows; web/page/types.d.ts describes it. Each member is picked by
 * name, so that no parameter, mount option, command line or log of a driver gets in. */
#pragma once

#include "plugin/request/request.h"
#include "view/report.h"

#define PAGE_VOLUMES 50
#define PAGE_EVENTS 30
/* Of any other list. */
#define PAGE_MAX_ROWS 200
#define PAGE_MAX_SEARCH_BYTES 200

struct scheduler;

/* All borrowed. */
struct page_sources {
	struct report_sources reports;
	const struct registry *registry;
	struct device_manager *devices;
	struct scheduler *scheduler;
};

struct page_query {
	const char *search; /* words, all of which a row must have */
	const char *sort;   /* "name", "full", "size" or "copy"; otherwise trouble comes first */
	int64_t page;       /* of the volumes, from 1. One past the end gives the last */
};

json_t *page_overview(const struct page_sources *sources, const struct page_query *query);
/* It has no member "volume" if there is none with the key. */
json_t *page_volume(const struct page_sources *sources, const char *key);
