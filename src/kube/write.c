#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "kube/call.h"
#include "kube/protobuf.h"
#include "kube/status.h"
#include "object/served/change.h"
#include "os/clock.h"

#define MANAGER_MAX_BYTES 128

static bool has_type(const struct kube_call *call, const char *type)
{
	return g_str_has_prefix(http_header(call->request, "Content-Type") ?: "application/json",
				type);
}

/* False if the body is not of a type that the verb takes. */
static bool read_verb(const struct kube_call *call, struct change *change)
{
	if (g_str_equal(call->verb, "patch")) {
		change->verb =
			has_type(call, "application/apply-patch+") ? CHANGE_APPLY : CHANGE_PATCH;
		if (has_type(call, "application/merge-patch+json"))
			change->patch = patch_merge;
		if (has_type(call, "application/json-patch+json"))
			change->patch = patch_json;
		if (has_type(call, "application/strategic-merge-patch+json") &&
		    !call->endpoint->resource->definition)
			change->patch = patch_strategic;
		return change->patch || change->verb == CHANGE_APPLY;
	}
	size_t size_bytes;
	http_body(call->request, &size_bytes);
	change->verb = g_str_equal(call->verb, "create")   ? CHANGE_CREATE
		       : g_str_equal(call->verb, "update") ? CHANGE_REPLACE
							   : CHANGE_DELETE;
	return size_bytes == 0 || has_type(call, "application/json") ||
	       has_type(call, KUBE_PROTOBUF_TYPE);
}

static json_t *read_body(const struct kube_call *call, struct change *change, GError **error)
{
	size_t size_bytes;
	const char *body = http_body(call->request, &size_bytes);
	if (size_bytes == 0 && change->verb == CHANGE_DELETE)
		return json_object();
	if (!has_type(call, KUBE_PROTOBUF_TYPE))
		return json_parse(body, size_bytes, error);

	json_t *object = kube_protobuf_decode(body, size_bytes, error);
	change->is_partial = !change->is_status && kube_protobuf_is_partial(object);
	return object;
}

/* `body` gets the options of a deletion that are in the query. */
static bool read_options(const struct kube_call *call, json_t *body, struct change *change,
			 GError **error)
{
	const char *dry_run = http_query(call->request, "dryRun");
	const char *policy = http_query(call->request, "propagationPolicy");
	if (change->verb == CHANGE_DELETE) {
		if (!json_is_object(body) ||
		    !text_equal(json_get_string(body, "kind") ?: "DeleteOptions", "DeleteOptions"))
			return error_malformed(error, "the body is not a DeleteOptions");
		json_object_update_missing_new(body,
					       json_pack("{ss*}", "propagationPolicy", policy));
		dry_run = dry_run
				  ?: json_string_value(
					     json_array_get(json_object_get(body, "dryRun"), 0));
	}
	if (dry_run && !g_str_equal(dry_run, "All"))
		return error_malformed(error, "dryRun must be \"All\"");

	change->is_dry_run = dry_run != NULL;
	change->is_strict = text_equal(http_query(call->request, "fieldValidation"), "Strict");
	change->force = kube_call_has_flag(call, "force");
	change->manager = http_query(call->request, "fieldManager");
	if (change->verb == CHANGE_APPLY &&
	    (text_is_empty(change->manager) || strlen(change->manager) > MANAGER_MAX_BYTES))
		return error_set(error, ERROR_INVALID,
				 "fieldManager: an apply needs one of up to %d bytes",
				 MANAGER_MAX_BYTES);
	return true;
}

static void warn_of_dropped(const struct kube_call *call, char *const *paths)
{
	if (text_equal(http_query(call->request, "fieldValidation"), "Ignore"))
		return;
	STRV_FOR_EACH(path, paths) {
		g_autofree char *plain = g_uri_escape_string(path, "[]/", false);
		g_autofree char *warning =
			g_strdup_printf("299 - \"unknown field \\\"%s\\\"\"", plain);
		http_add_header(call->request, "Warning", warning);
	}
}

static void on_written(const struct change_result *result, void *data)
{
	struct kube_call *call = data;
	const struct resource *resource = call->endpoint->resource;
	if (result->name_is_taken)
		return kube_call_reply(call, 409,
				       kube_status(409, "AlreadyExists", result->error->message));
	if (result->error)
		return kube_call_fail(call, result->error);

	warn_of_dropped(call, result->dropped);
	if (g_str_equal(call->verb, "delete") && result->deleted && resource->provider->is_stored)
		kube_call_reply(call, 200,
				json_pack("{sssss{}sss{ssssssss*}}", "kind", "Status", "apiVersion",
					  "v1", "metadata", "status", "Success", "details", "name",
					  call->name, "group", call->group, "kind", call->plural,
					  "uid", object_uid(result->object)));
	else
		kube_call_reply(call, result->created ? 201 : 200,
				shape_object(call->endpoint, kube_call_shape(call), result->object,
					     clock_wall_ms()));
}

/* The deletion of a collection, one object after another. */
struct sweep {
	struct kube_call *call;
	struct change change; /* holds its body */
	json_t *objects;
	size_t next;
};

static void sweep_on(const struct change_result *last, void *data)
{
	struct sweep *sweep = data;
	struct kube_call *call = sweep->call;
	const struct resource *resource = call->endpoint->resource;
	const json_t *object = json_array_get(sweep->objects, sweep->next++);
	const GError *error = error_is(last->error, ERROR_NOT_FOUND) ? NULL : last->error;
	if (object && !error && resource->resources) {
		sweep->change.name = object_name(object);
		return change_start(call->endpoint, &sweep->change, sweep_on, sweep);
	}

	if (error)
		kube_call_fail(call, error);
	else if (object)
		kube_call_refuse(call, 503, "the kind's definition has changed");
	else
		kube_call_reply(call, 200,
				shape_list(call->endpoint, SHAPE_WHOLE, sweep->objects,
					   resource->version, 0));
	json_decref((json_t *)sweep->change.body);
	json_decref(sweep->objects);
	g_free(sweep);
}

static void delete_collection(struct kube_call *call, const struct change *change)
{
	g_autoptr(GError) error = NULL;
	json_t *objects = kube_call_select(call, &error);
	if (!objects)
		return kube_call_fail(call, error);

	struct sweep *sweep = g_new(struct sweep, 1);
	*sweep = (struct sweep){call, *change, objects};
	json_incref((json_t *)change->body);
	sweep_on(&(struct change_result){0}, sweep);
}

void kube_call_write(struct kube_call *call)
{
	g_autoptr(GError) error = NULL;
	struct change change = {.namespace = call->namespace,
				.name = call->name,
				.is_status = call->subresource != NULL,
				.client = call->client};
	if (!read_verb(call, &change))
		return kube_call_decline(
			call, 415, "the body's Content-Type is not one that this request takes");

	json_auto_t *body = read_body(call, &change, &error);
	if (error && error_is(error, ERROR_UNSUPPORTED))
		return kube_call_decline(call, 415, error->message);
	if (error)
		return kube_call_refuse(call, error_is(error, ERROR_TOO_LARGE) ? 413 : 400,
					error->message);
	if (!read_options(call, body, &change, &error))
		return kube_call_fail(call, error);

	change.body = body;
	change.must_exist = (change.verb == CHANGE_APPLY || change.verb == CHANGE_REPLACE) &&
			    !kube_call_is_allowed(call, "create");
	if (g_str_equal(call->verb, "deletecollection"))
		delete_collection(call, &change);
	else
		change_start(call->endpoint, &change, on_written, call);
}
