#include "manifest/driver/rights.h"

#include "base/json.h"
#include "base/text.h"
#include "manifest/driver/workload.h"

#define RBAC "rbac.authorization.k8s.io"

static const char *namespace_of(const struct manifest_object *object)
{
	const char *namespace = value_get_text(object->source, "metadata.namespace");
	return text_is_empty(namespace) ? NULL : namespace;
}

/* Charts name the release's namespace in a subject, and may leave it out of the workload. So an
 * account's namespace is compared only if both state one. */
static bool is_subject(const struct value *subject, const struct manifest_object *workload)
{
	const struct value *spec = workload_pod_spec(workload);
	const char *account = value_get_text(spec, "serviceAccountName")
				      ?: value_get_text(spec, "serviceAccount") ?: "default";
	const char *kind = value_get_text(subject, "kind");
	const char *name = value_get_text(subject, "name");
	if (text_equal(kind, "ServiceAccount")) {
		const char *namespace = value_get_text(subject, "namespace");
		return text_equal(name, account) &&
		       (text_is_empty(namespace) || !namespace_of(workload) ||
			g_str_equal(namespace, workload->namespace));
	}

	g_autofree char *user =
		g_strjoin(":", "system:serviceaccount", workload->namespace, account, NULL);
	g_autofree char *group = g_strconcat("system:serviceaccounts:", workload->namespace, NULL);
	if (text_equal(kind, "User"))
		return text_equal(name, user);
	return text_equal(kind, "Group") &&
	       (text_equal(name, group) || text_equal(name, "system:serviceaccounts") ||
		text_equal(name, "system:authenticated"));
}

static bool binds(const struct manifest_object *object, const struct manifest_object *workload)
{
	VALUE_FOR_EACH(subject, object->source, "subjects")
		if (is_subject(subject, workload))
			return object_is(object, RBAC, "ClusterRoleBinding") ||
			       object_is(object, RBAC, "RoleBinding");
	return false;
}

/* The bindings, of struct manifest_object, of the pod's service account. */
static GPtrArray *bindings_of(const GPtrArray *objects, const struct manifest_object *workload)
{
	GPtrArray *bindings = g_ptr_array_new();
	ARRAY_FOR_EACH(struct manifest_object, binding, objects)
		if (g_str_has_suffix(binding->kind_name, "RoleBinding") && binds(binding, workload))
			g_ptr_array_add(bindings, binding);
	return bindings;
}

/* Two namespaces may each have a Role of one name. */
static void add_rules(GPtrArray *rules, const struct manifest_object *binding,
		      const GPtrArray *objects)
{
	const char *kind = value_get_text(binding->source, "roleRef.kind") ?: "";
	const char *name = value_get_text(binding->source, "roleRef.name");
	ARRAY_FOR_EACH(const struct manifest_object, role, objects) {
		if (!text_equal(role->name, name) || !object_is(role, RBAC, kind) ||
		    (g_str_equal(kind, "Role") && namespace_of(role) && namespace_of(binding) &&
		     !g_str_equal(namespace_of(role), namespace_of(binding))))
			continue;
		VALUE_FOR_EACH(rule, role->source, "rules")
			g_ptr_array_add(rules, (void *)rule);
	}
}

GPtrArray *rights_of(const GPtrArray *objects, const struct manifest_object *workload)
{
	GPtrArray *rules = g_ptr_array_new();
	g_autoptr(GPtrArray) bindings = bindings_of(objects, workload);
	ARRAY_FOR_EACH(const struct manifest_object, binding, bindings)
		add_rules(rules, binding, objects);
	return rules;
}

/* The core group is "", which some write as nothing. */
static json_t *texts_at(const struct value *rule, const char *path)
{
	json_t *texts = json_array();
	VALUE_FOR_EACH(item, rule, path)
		json_array_append_new(texts, json_text(item->text ?: ""));
	return texts;
}

json_t *rights_translate(const GPtrArray *objects, const struct manifest_object *workload)
{
	json_t *rights = json_array();
	g_autoptr(GPtrArray) bindings = bindings_of(objects, workload);
	ARRAY_FOR_EACH(const struct manifest_object, binding, bindings) {
		const char *only = object_is(binding, RBAC, "RoleBinding")
					   ? namespace_of(binding) ?: workload->namespace
					   : NULL;
		/* Every cluster has this role, so no manifest does. */
		if (text_equal(value_get_text(binding->source, "roleRef.name"), "cluster-admin"))
			json_array_append_new(rights,
					      json_pack("{s:o*,s:[s],s:[s],s:[s]}", "namespace",
							json_text(only), "apiGroups", "*",
							"resources", "*", "verbs", "*"));
		g_autoptr(GPtrArray) rules = g_ptr_array_new();
		add_rules(rules, binding, objects);
		ARRAY_FOR_EACH(const struct value, rule, rules)
			json_array_append_new(
				rights,
				json_pack("{s:o*,s:o,s:o,s:o,s:o}", "namespace", json_text(only),
					  "apiGroups", texts_at(rule, "apiGroups"), "resources",
					  texts_at(rule, "resources"), "resourceNames",
					  texts_at(rule, "resourceNames"), "verbs",
					  texts_at(rule, "verbs")));
	}
	return rights;
}

const struct value *rights_find(const GPtrArray *objects, const struct manifest_object *workload,
				const char *verb, const char *resources)
{
	g_auto(GStrv) wanted = g_strsplit(resources, " ", -1);
	g_autoptr(GPtrArray) rules = rights_of(objects, workload);
	ARRAY_FOR_EACH(const struct value, rule, rules)
		if (is_listed_at(rule, "verbs", verb) || is_listed_at(rule, "verbs", "*"))
			VALUE_FOR_EACH(resource, rule, "resources")
				if (resource->text && strv_contains(wanted, resource->text))
					return resource;
	return NULL;
}
