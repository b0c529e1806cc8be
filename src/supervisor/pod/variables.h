/* The variables of a container, and $(NAME) in its words, by the rules of Kubernetes. No I/O. */
#pragma once

#include "supervisor/pod/spec.h"

/* A pod's metadata.uid is its ID and this. */
#define POD_UID_SUFFIX "-0000-4000-8000-000000000000"

/* What a pod can learn of where it runs. All borrowed. */
struct pod_place {
	const char *pod_id;
	const char *node;
	const char *host_ip;
	int64_t cpus;
	int64_t memory_bytes;
};

/* A field of the downward API, or NULL if there is no such field. The caller frees it. */
char *pod_field(const struct pod_spec *pod, const struct pod_place *place, const char *field,
		int64_t divisor);

/* The keys and values that the inputs (pod/inputs.h) have of an object, borrowed, or NULL. */
json_t *pod_input(const json_t *inputs, const struct pod_reference *reference);

/* Two strmaps. No name is in both. */
struct pod_variables {
	GHashTable *plain;
	GHashTable *secret; /* from a secret, or made of one that is */
};

struct pod_variables pod_variables_of(const struct pod_spec *pod,
				      const struct container_spec *container,
				      const struct pod_place *place, const json_t *inputs);
void pod_variables_clear(struct pod_variables *variables);

/* Sets *has_secret if it has used one. A NULL has_secret is for a subPath, which takes no secret
 * and no empty value. The caller frees it. */
char *pod_expand(const char *text, const struct pod_variables *variables, bool *has_secret);
