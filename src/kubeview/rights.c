#include "kubeview/rights.h"

#include "base/each.h"
#include "base/text.h"

static bool covers(char *const *listed, const char *value)
{
	return strv_contains(listed, "*") || strv_contains(listed, value);
}

static bool covers_resource(char *const *listed, const struct kube_access *access)
{
	if (!access->subresource)
		return covers(listed, access->resource);

	g_autofree char *exact = g_strjoin("/", access->resource, access->subresource, NULL);
	g_autofree char *of_any = g_strconcat("*/", access->subresource, NULL);
	return covers(listed, exact) || strv_contains(listed, of_any);
}

bool rights_allow(const GPtrArray *rights, const struct kube_access *access)
{
	ARRAY_FOR_EACH(const struct pod_right, right, rights) {
		if (covers(right->verbs, access->verb) && covers(right->groups, access->group) &&
		    covers_resource(right->resources, access) &&
		    (!right->namespace || text_equal(right->namespace, access->namespace)) &&
		    (strv_length(right->names) == 0 ||
		     (access->name && strv_contains(right->names, access->name))))
			return true;
	}
	return false;
}

bool rights_of_operator_allow(const struct kube_access *access)
{
	return *access->group || !g_str_equal(access->resource, "secrets");
}

bool rights_by_default_allow(const struct kube_access *access)
{
	static const char *const reads[] = {"get", "list", "watch", NULL};
	static const char *const written[] = {
		"resourceslices.resource.k8s.io", "resourceclaims.resource.k8s.io", "events.",
		"events.events.k8s.io",           "leases.coordination.k8s.io",     NULL};
	g_autofree char *resource = g_strjoin(".", access->resource, access->group, NULL);
	return rights_of_operator_allow(access) &&
	       (g_strv_contains(reads, access->verb) || g_strv_contains(written, resource));
}
