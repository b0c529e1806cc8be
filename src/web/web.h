/* berthd --web-listen: the status page. Its files are in web/page, and ask for their data by GET.
 * The listener shares no route with the API, so nothing that is added there can show up here. */
#pragma once

#include "web/data.h"

/* An open page has the drivers measure the mounted volumes, but no more often than this. */
#define WEB_MEASURE_EVERY_MS 15000

struct web_options {
	const char *address;
	const char *token_file; /* or NULL */
	char *const *host_names;
};

struct web;

/* Listens at once. The sources are copied. */
struct web *web_new(const struct page_sources *sources, const struct web_options *options,
		    GError **error);
void web_stop(struct web *web);
void web_free(struct web *web);
