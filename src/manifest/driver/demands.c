/* No manifest says what its driver cannot do without, so these go by signs. The rights of the
 * standard sidecars are mixed with the driver's own, so only rights that no sidecar has count. */
#include "manifest/driver/demands.h"

#include <string.h>

#include "base/text.h"
#include "manifest/driver/rights.h"
#include "manifest/driver/workload.h"

#define MAKES_PODS "pods jobs daemonsets deployments statefulsets"

static bool check_nri(const struct member *member, GError **error)
{
	VALUE_FOR_EACH(mount, member->server, "volumeMounts") {
		const struct value *volume =
			pod_volume(member->spec, value_get_text(mount, "name"));
		g_autofree char *path = volume_host_path(volume);
		if (path && (path_below(path, "/var/run/nri") || path_below(path, "/run/nri")))
			return error_set(error, ERROR_INVALID,
					 "it needs NRI (it mounts %s) to change containers as they "
					 "start, and berth is no container runtime",
					 path);
	}
	return true;
}

static bool changes_pods(const struct value *webhook)
{
	VALUE_FOR_EACH(rule, webhook, "rules")
		if (is_listed_at(rule, "resources", "pods"))
			return true;
	return false;
}

static bool check_webhooks(const struct member *member, const GPtrArray *objects, GError **error)
{
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		if (!object_is(object, "admissionregistration.k8s.io",
			       "MutatingWebhookConfiguration"))
			continue;
		VALUE_FOR_EACH(webhook, object->source, "webhooks") {
			const char *namespace =
				value_get_text(webhook, "clientConfig.service.namespace");
			if (changes_pods(webhook) &&
			    (g_str_equal(object->source->file, member->spec->file) ||
			     text_equal(namespace, member->workload->namespace)))
				return error_set(error, ERROR_INVALID,
						 "it needs the webhook %s to change the pods that "
						 "use it, and berth runs no such pods",
						 object->name);
		}
	}
	return true;
}

/* Whether a workload beside the member is the same driver's controller. For storage, that shows
 * by the image. One image may have several device drivers, so there a container must also be
 * named after this one. */
static bool is_controller_of(const struct value *spec, const struct member *member)
{
	g_autofree char *own = container_repository(member->server);
	g_autofree char *label = g_strndup(member->driver, strcspn(member->driver, "."));
	VALUE_FOR_EACH(container, spec, "containers") {
		g_autofree char *theirs = container_repository(container);
		if (g_str_equal(own, theirs) &&
		    ((member->serves & SERVES_CSI) ||
		     text_equal(value_get_text(container, "name"), label)))
			return true;
	}
	return false;
}

static bool check_pod_making(const struct member *member, const GPtrArray *objects, GError **error)
{
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		const struct value *spec = workload_pod_spec(object);
		if (!spec || workload_exclusion(object) ||
		    (object != member->workload && !is_controller_of(spec, member)))
			continue;
		const struct value *right = rights_find(objects, object, "create", MAKES_PODS);
		if (right)
			return error_set(
				error, ERROR_INVALID,
				"it needs pods that are made at run time (%s %s may create "
				"%s, by %s:%u), and berth is no scheduler",
				object->kind_name, object->name, right->text, right->file,
				right->line);
	}
	return true;
}

/* The groups of Kubernetes' own extensions are the sidecars' business. */
static bool is_vendors_group(const char *group)
{
	return group && strchr(group, '.') && !g_str_has_suffix(group, ".k8s.io");
}

/* The vendor's group that a rule is about, if the files define it or the driver does so itself. */
static const char *find_custom_group(const struct value *rule, bool defines_its_own,
				     const GPtrArray *objects)
{
	VALUE_FOR_EACH(group, rule, "apiGroups")
		if (defines_its_own && is_vendors_group(group->text) &&
		    is_listed_at(rule, "verbs", "create"))
			return group->text;
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		if (!object_is(object, "apiextensions.k8s.io", "CustomResourceDefinition"))
			continue;
		const char *group = value_get_text(object->source, "spec.group");
		const char *plural = value_get_text(object->source, "spec.names.plural") ?: "";
		if (is_vendors_group(group) && (is_listed_at(rule, "apiGroups", group) ||
						(is_listed_at(rule, "apiGroups", "*") &&
						 is_listed_at(rule, "resources", plural))))
			return group;
	}
	return NULL;
}

bool demands_custom_resources(const struct manifest_object *workload, const GPtrArray *objects)
{
	bool defines_its_own =
		rights_find(objects, workload, "create", "customresourcedefinitions");
	g_autoptr(GPtrArray) rules = rights_of(objects, workload);
	ARRAY_FOR_EACH(const struct value, rule, rules)
		if (find_custom_group(rule, defines_its_own, objects))
			return true;
	return false;
}

bool demands_check(const struct member *member, const GPtrArray *objects, GError **error)
{
	return check_nri(member, error) && check_webhooks(member, objects, error) &&
	       check_pod_making(member, objects, error);
}

static bool mentions_drivers(const struct manifest_object *workload, const GPtrArray *objects)
{
	if (manifest_objects_have(objects, KIND_CSI_DRIVER))
		return true;
	VALUE_FOR_EACH(container, workload_pod_spec(workload), "containers") {
		g_auto(GStrv) texts = container_texts(container);
		strv_append(&texts, value_get_text(container, "image") ?: "");
		STRV_FOR_EACH(text, texts)
			if (g_regex_match_simple("\\b(csi|device-plugin)\\b", text, 0, 0))
				return true;
	}
	return rights_find(objects, workload, "create", "csidrivers deviceclasses resourceslices");
}

bool demands_check_stranger(const struct manifest_object *workload, const GPtrArray *objects,
			    GError **error)
{
	if (!rights_find(objects, workload, "create", "daemonsets *") ||
	    !mentions_drivers(workload, objects))
		return true;
	return error_set(error, ERROR_INVALID,
			 "it is an operator, which makes the driver's pods at run time, and berth "
			 "is no scheduler; use a manifest that has the driver's own DaemonSet, or "
			 "`berth plugin run`");
}
