#include "object/served/change_plan.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "object/custom/structure.h"
#include "object/served/apply.h"
#include "object/served/metadata.h"

#define MAX_SHOWN_BYTES 300

void change_plan_clear(struct change_plan *plan)
{
	json_decref(plan->object);
	g_strfreev(plan->dropped);
	*plan = (struct change_plan){0};
}

static bool check_preconditions(const json_t *given, const json_t *old, GError **error)
{
	return object_check_preconditions(given, object_uid(old), object_resource_version(old),
					  error);
}

/*
 * Deleting
 */

/* The finalizer by which the collector does what the options ask for dependents, or "". */
static const char *propagation_finalizer(const json_t *options, GError **error)
{
	const char *policy = json_get_string(options, "propagationPolicy");
	if (text_equal(policy, "Orphan") ||
	    json_is_true(json_object_get(options, "orphanDependents")))
		return FINALIZER_ORPHAN;
	if (text_equal(policy, "Foreground"))
		return FINALIZER_FOREGROUND;
	if (text_is_empty(policy) || g_str_equal(policy, "Background"))
		return "";
	return error_set(error, ERROR_INVALID,
			 "propagationPolicy: expected Background, Foreground or Orphan");
}

static bool plan_deletion(const struct resource *resource, const json_t *options, const json_t *old,
			  const char *now, struct change_plan *plan, GError **error)
{
	const char *propagation = propagation_finalizer(options, error);
	if (!propagation ||
	    !check_preconditions(json_object_get(options, "preconditions"), old, error))
		return false;

	plan->object = object_copy_top(old);
	json_t *metadata = object_metadata(plan->object);
	json_auto_t *finalizers =
		json_copy(json_object_get(metadata, "finalizers")) ?: json_array();
	if (resource->provider->is_stored && *propagation &&
	    !object_has_finalizer(old, propagation))
		json_array_append_new(finalizers, json_string(propagation));
	if (resource->provider->finalizer && !object_is_deleting(old) &&
	    !object_has_finalizer(old, resource->provider->finalizer))
		json_array_append_new(finalizers, json_string(resource->provider->finalizer));
	plan->deletes = json_array_size(finalizers) == 0;
	if (plan->deletes)
		return true;

	json_object_set(metadata, "finalizers", finalizers);
	if (object_is_deleting(old))
		return true;
	json_object_update_new(metadata, json_pack("{sssi}", "deletionTimestamp", now,
						   "deletionGracePeriodSeconds", 0));
	json_int_t generation = json_integer_value(json_object_get(metadata, "generation"));
	if (generation > 0)
		json_object_set_new(metadata, "generation", json_integer(generation + 1));
	return true;
}

/*
 * What the client asks for
 */

static bool is_absent_or(const json_t *object, const char *key, const char *expected,
			 GError **error)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);
	if (!value || json_is_null(value) || !expected ||
	    (text && (!*text || g_str_equal(text, expected))))
		return true;

	g_autofree char *shown = text_shorten(expected, MAX_SHOWN_BYTES);
	return error_malformed(error, "%s must be \"%s\"", key, shown);
}

static bool check_identity(const struct endpoint *endpoint, const struct change *change,
			   const json_t *object, GError **error)
{
	const char *kind = endpoint->resource->kind->name;
	if (!json_is_object(object_metadata(object)))
		return error_malformed(error, "the body is not a %s", kind);
	return is_absent_or(object, "kind", kind, error) &&
	       is_absent_or(object, "apiVersion", endpoint->version.api_version, error) &&
	       is_absent_or(object_metadata(object), "name", change->name, error) &&
	       is_absent_or(object_metadata(object), "namespace", change->namespace, error);
}

static json_t *apply(const struct endpoint *endpoint, const struct change *change,
		     const json_t *seen, GError **error)
{
	if (!check_identity(endpoint, change, change->body, error))
		return NULL;
	json_auto_t *wanted = json_copy((json_t *)change->body);
	if (!change->is_status && (endpoint->verbs & OBJECT_SET_STATUS))
		json_object_del(wanted, "status");
	const struct apply_options options = {change->manager, change->force, change->is_status,
					      endpoint->schema};
	return apply_merge(seen, wanted, &options, error);
}

/* In the endpoint's version, and sharing nothing. */
static json_t *requested_object(const struct endpoint *endpoint, const struct change *change,
				const json_t *old, GError **error)
{
	json_auto_t *seen = old ? endpoint_to_client(endpoint, old) : NULL;
	json_auto_t *object = change->verb == CHANGE_PATCH
				      ? change->patch(seen, change->body, error)
			      : change->verb == CHANGE_APPLY ? apply(endpoint, change, seen, error)
							     : json_incref((json_t *)change->body);
	if (!object || !check_identity(endpoint, change, object, error))
		return NULL;
	if (change->is_partial && !old)
		return error_set(error, ERROR_UNSUPPORTED, "a %s cannot be created in protobuf",
				 endpoint->resource->kind->name);

	json_t *copy = json_deep_copy(object);
	if (change->is_partial)
		json_object_update_missing_new(copy, json_deep_copy(seen));
	return copy;
}

static bool check_against_old(const struct endpoint *endpoint, const struct change *change,
			      const json_t *given, const json_t *old, GError **error)
{
	bool has_version =
		!text_is_empty(json_get_string(object_metadata(given), "resourceVersion"));
	if (!old && has_version && endpoint->requires_version && change->verb == CHANGE_CREATE)
		return error_malformed(error, "a new object must not have a resourceVersion");
	if (!old && change->verb != CHANGE_CREATE && !text_is_empty(object_uid(given)))
		return error_set(error, ERROR_CONFLICT, "the object with that UID is gone");
	if (!old)
		return true;
	if (!has_version && endpoint->requires_version && change->verb == CHANGE_REPLACE)
		return error_set(error, ERROR_INVALID,
				 "metadata.resourceVersion: must be specified for an update");
	return check_preconditions(object_metadata(given), old, error);
}

static bool fit_to_schema(const struct endpoint *endpoint, const struct change *change,
			  json_t *given, char ***dropped, GError **error)
{
	structure_prune(endpoint->schema, given, dropped);
	if (*dropped && change->is_strict)
		return error_malformed(error, "strict decoding error: unknown field \"%s\"",
				       **dropped);
	return structure_add_defaults(endpoint->schema, given, error);
}

/*
 * What is stored
 */

static bool check_new_name(const struct resource *resource, const char *namespace, const char *name,
			   GError **error)
{
	if (resource->is_closing)
		return error_set(
			error, ERROR_DENIED,
			"nothing can be created while the definition of %s is being deleted",
			resource->name);
	if (namespace && !namespace_check(namespace, error))
		return false;
	g_autofree char *loose = g_strdelimit(g_ascii_strdown(name, -1), "_:", '-');
	if (is_dns_subdomain(resource->provider->is_stored ? name : loose))
		return true;
	return error_set(
		error, ERROR_INVALID,
		"metadata.name: expected up to %d lower-case letters, digits, \"-\" and \".\"",
		OBJECT_NAME_MAX_BYTES);
}

static bool check_no_new_finalizer(const json_t *metadata, const json_t *old, GError **error)
{
	json_auto_t *had = json_object();
	const json_t *before = object_field(old, "metadata.finalizers");
	JSON_FOR_EACH(finalizer, before)
		json_object_set(had, json_string_value(finalizer), finalizer);
	JSON_FOR_EACH(finalizer, json_object_get(metadata, "finalizers"))
		if (!json_object_get(had, json_string_value(finalizer)))
			return error_set(
				error, ERROR_INVALID,
				"metadata.finalizers: none can be added to an object that is "
				"being deleted");
	return true;
}

/* All but the status, if that has a subresource, is the client's; of the metadata, only a part. */
static json_t *take_main_part(const struct endpoint *endpoint, const struct change *change,
			      const json_t *given, const json_t *old,
			      const struct change_stamp *stamp, GError **error)
{
	const struct object_kind *kind = endpoint->resource->kind;
	json_auto_t *metadata =
		metadata_from_client(object_metadata(given), object_metadata(old), error);
	if (!metadata ||
	    (!old && !check_new_name(endpoint->resource, change->namespace, stamp->name, error)) ||
	    (object_is_deleting(old) && !check_no_new_finalizer(metadata, old, error)))
		return NULL;

	json_object_update_new(metadata, json_pack("{ssss*ssss}", "name", stamp->name, "namespace",
						   change->namespace, "uid", stamp->new_uid,
						   "creationTimestamp", stamp->now));
	STRV_FOR_EACH(key,
		      ((const char *[]){"uid", "resourceVersion", "generation", "creationTimestamp",
					"deletionTimestamp", "deletionGracePeriodSeconds", NULL}))
		if (old)
			object_copy_member(metadata, object_metadata(old), key);

	json_t *object = json_copy((json_t *)given);
	json_object_update_new(object,
			       json_pack("{sssO}", "kind", kind->name, "metadata", metadata));
	if (endpoint->verbs & OBJECT_SET_STATUS)
		object_copy_member(object, old, "status");
	return object;
}

static json_t *take_status(const json_t *given, const json_t *old)
{
	json_t *object = object_copy_top(old);
	object_copy_member(object, given, "status");
	return object;
}

static void count_generation(json_t *object, const json_t *old)
{
	json_auto_t *rest = json_copy(object);
	object_copy_member(rest, old, "metadata");
	json_int_t generation = json_integer_value(object_field(old, "metadata.generation"));
	json_object_set_new(object_metadata(object), "generation",
			    json_integer(generation + !json_equal(rest, old)));
}

static void record_managers(const struct endpoint *endpoint, const struct change *change,
			    json_t *object, const json_t *given, const json_t *old)
{
	json_t *entries = object_field(given, "metadata.managedFields");
	if (change->verb != CHANGE_APPLY)
		apply_carry_managers(object, old, endpoint->schema);
	else if (json_array_size(entries) > 0)
		json_object_set(object_metadata(object), "managedFields", entries);
	else
		json_object_del(object_metadata(object), "managedFields");
}

bool change_plan(const struct endpoint *endpoint, const struct change *change, const json_t *old,
		 const struct change_stamp *stamp, struct change_plan *plan, GError **error)
{
	const struct resource *resource = endpoint->resource;
	if (change->verb == CHANGE_DELETE)
		return plan_deletion(resource, change->body, old, stamp->now, plan, error);

	json_auto_t *requested = requested_object(endpoint, change, old, error);
	if (!requested || !check_against_old(endpoint, change, requested, old, error) ||
	    !fit_to_schema(endpoint, change, requested, &plan->dropped, error))
		return false;

	json_auto_t *given = endpoint_from_client(endpoint, requested);
	json_t *object = plan->object =
		change->is_status ? take_status(given, old)
				  : take_main_part(endpoint, change, given, old, stamp, error);
	if (!object || !structure_check(endpoint->schema, object, old, error))
		return false;
	if (resource->definition && !change->is_status)
		count_generation(object, old);
	record_managers(endpoint, change, object, given, old);
	if (object_depth(object) > OBJECT_MAX_DEPTH)
		return error_set(error, ERROR_TOO_LARGE, "an object is at most %d levels deep",
				 OBJECT_MAX_DEPTH);

	plan->deletes = object_is_deleting(old) && object_field(old, "metadata.finalizers") &&
			!object_field(object, "metadata.finalizers");
	return true;
}
