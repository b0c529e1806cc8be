/* Questions to a plugin's controller on this node that change nothing: its listing, its capacity, a
 * volume's condition. They count against the limit on controller calls, and are never retried. */
#pragma once

#include "volume/controller.h"

struct queries;

/* The result is NULL if no call was made, and the error then says why. Both are borrowed. */
typedef void query_done_fn(const struct csi_result *result, const GError *error, void *data);

/* All of it is copied. */
struct query_request {
	enum csi_method method;
	const struct volume *volume; /* or an example of one; at least its plugin */
	const char *starting_token;
	int32_t max_entries;
	int64_t deadline_ms; /* on clock_now_ms */
};

struct queries *queries_new(struct catalog *catalog, struct registry *registry,
			    struct controllers *controllers);
/* Fails the queries that have not been sent. */
void queries_stop(struct queries *queries);
void queries_free(struct queries *queries);

/* done runs exactly once, and not from inside this call. */
void query_start(struct queries *queries, const struct query_request *request, query_done_fn *done,
		 void *data);
