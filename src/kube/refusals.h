/* The requests that berth did not serve or allow, for `berth status`: a driver may only retry them
 * in silence. They are kept in memory, and the one that was last seen longest ago makes room. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define REFUSALS_MAX 64

struct refusals;

struct refusal {
	const char *client;  /* as the guard named it, or NULL */
	const char *program; /* the start of its User-Agent */
	const char *request; /* such as "list deployments.apps" */
};

struct refusals *refusals_new(void);
void refusals_free(struct refusals *refusals);

/* Returns whether that is news. */
bool refusals_note(struct refusals *refusals, const struct refusal *refusal, const char *reason);
/* The same request has now been served. */
void refusals_forget(struct refusals *refusals, const struct refusal *refusal);
void refusals_forget_client(struct refusals *refusals, const char *client);
/* A new array, the latest last. */
json_t *refusals_list(const struct refusals *refusals);
