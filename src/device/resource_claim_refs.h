/* The resource claims that a workload's wants come down to. No I/O. */
#pragma once

#include "device/objects.h"
#include "device/wants.h"

#define WORKLOAD_MAX_RESOURCE_CLAIMS 64

/* An init container's use of a request that was made for a later container. */
struct loan {
	char *container;
	char *request;
};

/* It names an existing claim, or says how to generate one: from a template or from `spec`. */
struct resource_claim_ref {
	char *name;      /* as the pod knows it; else NULL */
	char *container; /* whose extended resources these are; else NULL */
	char *resource_claim_name;
	char *key; /* of the claim */
	bool generated;
	bool repeats; /* an earlier reference names the same claim */
	char *template_name;
	struct resource_claim_spec spec;
	GPtrArray *loans; /* of struct loan; or NULL */
};

/* Checks what needs no stored object. */
bool wants_check(const struct device_wants *wants, GError **error);

/* Of struct resource_claim_ref. The same arguments always give the same names. A claim of a pod
 * that none of its containers uses is left out. */
GPtrArray *resource_claim_refs_new(const char *namespace, const char *workload, const char *uid,
				   const struct device_wants *wants);
const struct resource_claim_ref *resource_claim_refs_find(const GPtrArray *refs, const char *name);
