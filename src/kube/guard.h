/* Who a request is from, and whether it may be made. The identity's own token, which `berth
 * kubeconfig` prints, is the client NULL. */
#pragma once

#include <stdbool.h>

/* In the words of Kubernetes' RBAC. Only the last three may be NULL. */
struct kube_access {
	/* get, list, watch, create, update, patch, delete or deletecollection */
	const char *verb;
	const char *group;       /* "" for the core group */
	const char *resource;    /* "secrets" */
	const char *subresource; /* "status" */
	const char *namespace;   /* NULL for a kind that has none, and for all namespaces at once */
	const char *name;        /* also for a list or a watch that selects by metadata.name */
};

struct kube_guard {
	/* The name of the client that has this bearer token, or NULL (401). It is copied at once.
	 * `berth status` shows what is refused under it. */
	const char *(*identify)(const char *token, void *data);
	/* False is 403. Discovery and the version are open to every known client. */
	bool (*allows)(const char *client, const struct kube_access *access, void *data);
	void *data;
};
