#include "object/custom/definitions.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "object/custom/definition.h"
#include "object/served/change_plan.h"
#include "object/served/metadata.h"

#define WRITES (OBJECT_CREATE | OBJECT_REPLACE | OBJECT_DELETE)

struct definitions {
	struct resources *resources;
	struct stored_objects *stored;
	struct subscription *subscription;
};

/* What a resource borrows. */
struct custom_kind {
	struct object_kind kind;
	json_t *definition;
	GPtrArray *allocations;
};

static const struct object_kind definition_kind = {
	"CustomResourceDefinition",          "apiextensions.k8s.io/v1", "customresourcedefinitions",
	.verbs = WRITES | OBJECT_SET_STATUS, .short_name = "crd",
};

static void custom_kind_free(void *data)
{
	struct custom_kind *custom = data;
	json_decref(custom->definition);
	g_ptr_array_unref(custom->allocations);
	g_free(custom);
}

static const char *keep_api_version(struct custom_kind *custom, const json_t *version)
{
	char *text = g_strconcat(json_string_value(object_field(custom->definition, "spec.group")),
				 "/", json_get_string(version, "name"), NULL);
	g_ptr_array_add(custom->allocations, text);
	return text;
}

static void add_version(struct resource *resource, struct custom_kind *custom,
			const json_t *version)
{
	const json_t *selectable = json_object_get(version, "selectableFields");
	const char **fields = g_new0(const char *, json_array_size(selectable) + 1);
	g_ptr_array_add(custom->allocations, fields);
	JSON_FOR_EACH(field, selectable)
		fields[field_index] = json_get_string(field, "jsonPath") + strlen(".");

	struct endpoint *endpoint = resource_add_endpoint(
		resource,
		&(struct object_version){keep_api_version(custom, version), .fields = fields});
	if (json_is_object(object_field(version, "subresources.status")))
		endpoint->verbs |= OBJECT_SET_STATUS;
	endpoint->requires_version = true;
	endpoint->schema = object_field(version, "schema.openAPIV3Schema");
	endpoint->columns = json_object_get(version, "additionalPrinterColumns");
}

static struct resource *define(struct stored_objects *stored, json_t *definition)
{
	const json_t *kept = definition_stored_version(definition);
	const json_t *spec = json_object_get(definition, "spec");
	struct custom_kind *custom = g_new(struct custom_kind, 1);
	*custom = (struct custom_kind){.definition = json_incref(definition),
				       .allocations = g_ptr_array_new_with_free_func(g_free)};
	custom->kind = (struct object_kind){
		.name = json_string_value(object_field(spec, "names.kind")),
		.api_version = keep_api_version(custom, kept),
		.plural = json_string_value(object_field(spec, "names.plural")),
		.namespaced = text_equal(json_get_string(spec, "scope"), "Namespaced"),
		.verbs = WRITES,
	};
	const struct stored_options options = {
		.defaults = object_field(kept, "schema.openAPIV3Schema"),
		.data = custom,
		.free_data = custom_kind_free,
	};
	struct resource *resource = stored_resource_new(stored, &custom->kind, &options);
	resource->definition = definition;

	/* No webhook is called, so the versions that need one are not served. */
	bool needs_webhook =
		text_equal(json_string_value(object_field(spec, "conversion.strategy")), "Webhook");
	if (json_is_true(json_object_get(kept, "served")))
		add_version(resource, custom, kept);
	JSON_FOR_EACH(version, json_object_get(spec, "versions"))
		if (version != kept && !needs_webhook &&
		    json_is_true(json_object_get(version, "served")))
			add_version(resource, custom, version);
	return resource;
}

static bool try_object(const struct resource *resource, const json_t *object, GError **error)
{
	const char *api_version = json_get_string(object, "apiVersion");
	const struct endpoint *endpoint = resource_find_endpoint(resource, api_version);
	if (!endpoint)
		return error_set(error, ERROR_INVALID,
				 "apiVersion: %s are not served in that version", resource->name);

	const struct change change = {CHANGE_CREATE, object_namespace(object), .body = object,
				      .is_strict = true};
	struct change_plan plan = {0};
	bool is_taken = change_plan(endpoint, &change, NULL,
				    &(struct change_stamp){object_name(object) ?: "", "", ""},
				    &plan, error);
	change_plan_clear(&plan);
	return is_taken;
}

bool definitions_try(struct stored_objects *stored, json_t *definition, const json_t *object,
		     GError **error)
{
	json_auto_t *metadata = metadata_from_client(object_metadata(definition), NULL, error);
	if (!metadata || !definition_check(definition, NULL, error))
		return false;
	struct resource *resource = define(stored, definition);
	bool is_taken = !object || try_object(resource, object, error);
	resource_unref(resource);
	return is_taken;
}

static bool is_built_in(const struct definitions *definitions, const char *name)
{
	g_autoptr(GPtrArray) endpoints = resources_endpoints(definitions->resources);
	ARRAY_FOR_EACH(const struct endpoint, endpoint, endpoints) {
		g_autofree char *group = object_group(endpoint->version.api_version);
		g_autofree char *served =
			g_strconcat(endpoint->resource->kind->plural, ".", group, NULL);
		if (endpoint->resource->definition)
			break;
		if (g_str_equal(served, name))
			return true;
	}
	return false;
}

static void follow(const struct definitions *definitions, const char *name)
{
	if (is_built_in(definitions, name))
		return;
	json_auto_t *definition = stored_objects_get(definitions->stored, DEFINITIONS, NULL, name);
	if (!definition || !definition_check(definition, NULL, NULL))
		return resources_remove(definitions->resources, name);

	struct resource *resource = resources_find(definitions->resources, name);
	if (!resource || !json_equal(json_object_get(resource->definition, "spec"),
				     json_object_get(definition, "spec"))) {
		resource = define(definitions->stored, definition);
		resources_serve(definitions->resources, resource);
	}
	resource->is_closing = object_is_deleting(definition);
}

static void on_record(const char *key, const void *detail, void *data)
{
	if (g_str_has_prefix(key, DEFINITIONS "/"))
		follow(data, key + strlen(DEFINITIONS "/"));
}

static bool admit(const struct object_update *update, void *data, GError **error)
{
	const struct definitions *definitions = data;
	if (!update->object)
		return true;
	if (!definition_check(update->object, update->old, error))
		return false;
	if (!update->old &&
	    stored_objects_count(definitions->stored, DEFINITIONS) >= DEFINITIONS_MAX)
		return error_set(error, ERROR_TOO_LARGE, "there are already %d definitions",
				 DEFINITIONS_MAX);

	const char *kind = json_string_value(object_field(update->object, "spec.names.kind"));
	const struct resource *rival = resources_find_kind(
		definitions->resources,
		json_string_value(object_field(update->object, "spec.group")), kind);
	if (!update->old && rival && !g_str_equal(rival->name, update->name))
		return error_set(error, ERROR_INVALID, "spec.names.kind: %s is already that of %s",
				 kind, rival->name);
	definition_complete(update->object, update->old);
	return true;
}

struct definitions *definitions_new(struct resources *resources, struct stored_objects *stored)
{
	struct table *table = stored_objects_table(stored);
	struct definitions *definitions = g_new(struct definitions, 1);
	*definitions = (struct definitions){resources, stored,
					    table_subscribe(table, on_record, definitions)};

	struct resource *resource = stored_resource_new(
		stored, &definition_kind,
		&(struct stored_options){admit, DEFINITION_FINALIZER, .data = definitions});
	resource_add_endpoint(resource, &(struct object_version){definition_kind.api_version})
		->requires_version = true;
	resources_serve(resources, resource);

	g_autofree const char **keys = table_keys(table, DEFINITIONS "/");
	STRV_FOR_EACH(key, keys)
		on_record(key, NULL, definitions);
	return definitions;
}

void definitions_free(struct definitions *definitions)
{
	if (definitions)
		subscription_free(definitions->subscription);
	g_free(definitions);
}
