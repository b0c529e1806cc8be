/* Which of the plugins' processes get the Kubernetes API, and what each may do with it. */
#pragma once

#include "kube/kube.h"
#include "kubeview/rights.h"
#include "plugin/supervised.h"

struct credentials;

/* It sets the launch hooks of `supervised`. All is borrowed. */
struct credentials *credentials_new(struct daemon_context *context, struct kube *kube,
				    struct registry *registry, struct supervised *supervised);
void credentials_free(struct credentials *credentials);
