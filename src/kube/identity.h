/* What drivers know the stand-in by. It is made once, and drivers that outlive the daemon keep
 * using it, so none of it ever changes. */
#pragma once

#include "base/schema.h"

#define KUBE_HOST "127.0.0.1"

struct kube_identity {
	int64_t port;
	char *token;
	char *unused_node_uid; /* 0.1.0 wrote one */
	/* In PEM. The authority's own key is thrown away once it has signed the certificate. */
	char *authority;
	char *certificate;
	char *key;
};

extern const struct schema kube_identity_schema;

/* With no port yet. Free it through its schema. */
struct kube_identity *kube_identity_generate(GError **error);

/* Whether an Authorization header, or NULL, carries the token. */
bool kube_identity_admits(const struct kube_identity *identity, const char *authorization);

json_t *kube_identity_kubeconfig(const struct kube_identity *identity);
