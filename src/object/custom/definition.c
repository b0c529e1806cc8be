#include "object/custom/definition.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "object/custom/structure.h"
#include "object/served/metadata.h"

#define MAX_VERSIONS_TEXT G_STRINGIFY(DEFINITION_MAX_VERSIONS)

/* The parts that berth reads. */
static const char shape_text[] =
	"{'required': ['spec'], 'properties': {'spec': {'type': 'object',"
	" 'required': ['group', 'names', 'scope', 'versions'], 'properties': {"
	"  'group': {'type': 'string'},"
	"  'scope': {'enum': ['Namespaced', 'Cluster']},"
	"  'names': {'type': 'object', 'required': ['plural', 'kind'], 'properties': {"
	"   'plural': {'type': 'string'}, 'singular': {'type': 'string'},"
	"   'kind': {'type': 'string'}, 'listKind': {'type': 'string'},"
	"   'shortNames': {'type': 'array', 'nullable': true, 'items': {'type': 'string'}},"
	"   'categories': {'type': 'array', 'nullable': true, 'items': {'type': 'string'}}}},"
	"  'versions': {'type': 'array', 'minItems': 1,"
	"   'maxItems': " MAX_VERSIONS_TEXT ","
	"   'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'],"
	"   'items': {'type': 'object', 'required': ['name', 'schema'], 'properties': {"
	"    'name': {'type': 'string', 'pattern': '^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$'},"
	"    'served': {'type': 'boolean'}, 'storage': {'type': 'boolean'},"
	"    'schema': {'type': 'object', 'required': ['openAPIV3Schema'], 'properties': {"
	"     'openAPIV3Schema': {'type': 'object'}}},"
	"    'additionalPrinterColumns': {'type': 'array', 'nullable': true, 'maxItems': 64,"
	"     'items': {'type': 'object', 'required': ['name', 'type', 'jsonPath'],"
	"      'properties': {'name': {'type': 'string'}, 'type': {'type': 'string'},"
	"       'jsonPath': {'type': 'string', 'maxLength': 1000}}}},"
	"    'selectableFields': {'type': 'array', 'nullable': true, 'maxItems': 8,"
	"     'items': {'type': 'object', 'required': ['jsonPath'], 'properties': {"
	"      'jsonPath': {'type': 'string', 'pattern': '^[.].'}}}}}}}}}}}";

static const char *text_at(const json_t *definition, const char *path)
{
	return json_string_value(object_field(definition, path));
}

const json_t *definition_stored_version(const json_t *definition)
{
	const json_t *found = NULL;
	JSON_FOR_EACH(version, object_field(definition, "spec.versions")) {
		if (!json_is_true(json_object_get(version, "storage")))
			continue;
		if (found)
			return NULL;
		found = version;
	}
	return found;
}

bool definition_check(const json_t *definition, const json_t *old, GError **error)
{
	json_auto_t *shape = structure_parse(shape_text);
	if (!structure_check(shape, definition, NULL, error))
		return false;

	const char *group = text_at(definition, "spec.group");
	const char *plural = text_at(definition, "spec.names.plural");
	g_autofree char *kind = g_ascii_strdown(text_at(definition, "spec.names.kind"), -1);
	g_autofree char *name = g_strconcat(plural, ".", group, NULL);
	if (!is_dns_subdomain(group) || !strchr(group, '.'))
		return error_set(error, ERROR_INVALID,
				 "spec.group: expected a domain with a dot in it");
	if (!is_dns_label(plural))
		return error_set(
			error, ERROR_INVALID,
			"spec.names.plural: expected lower-case letters, digits and \"-\"");
	if (!is_dns_label(kind))
		return error_set(error, ERROR_INVALID,
				 "spec.names.kind: expected letters and digits");
	if (!text_equal(object_name(definition), name))
		return error_set(error, ERROR_INVALID, "metadata.name: must be \"%s\"", name);
	if (!definition_stored_version(definition))
		return error_set(error, ERROR_INVALID,
				 "spec.versions: exactly one must have \"storage: true\"");
	STRV_FOR_EACH(path, ((const char *[]){"spec.scope", "spec.names.kind", NULL}))
		if (old && !text_equal(text_at(old, path), text_at(definition, path)))
			return error_set(error, ERROR_INVALID, "%s: it cannot change", path);
	return true;
}

static json_t *condition(const char *type, const char *reason, const json_t *definition)
{
	return json_pack("{sssssssO*}", "type", type, "status", "True", "reason", reason,
			 "lastTransitionTime",
			 object_field(definition, "metadata.creationTimestamp"));
}

void definition_complete(json_t *definition, const json_t *old)
{
	json_t *spec = json_copy(json_object_get(definition, "spec"));
	json_t *names = json_copy(json_object_get(spec, "names"));
	json_object_set_new(definition, "spec", spec);
	json_object_set_new(spec, "names", names);
	const char *kind = json_get_string(names, "kind");
	g_autofree char *singular = g_ascii_strdown(kind, -1);
	if (text_is_empty(json_get_string(names, "singular")))
		json_object_set_new(names, "singular", json_string(singular));
	if (text_is_empty(json_get_string(names, "listKind")))
		json_object_set_new(names, "listKind", json_sprintf("%sList", kind));
	json_object_update_missing_new(spec,
				       json_pack("{s{ss}}", "conversion", "strategy", "None"));

	json_int_t generation = json_integer_value(object_field(old, "metadata.generation")) +
				!json_equal(spec, json_object_get(old, "spec"));
	json_object_set_new(object_metadata(definition), "generation", json_integer(generation));
	json_object_set_new(
		definition, "status",
		json_pack("{s[oo]sOs[O]}", "conditions",
			  condition("NamesAccepted", "NoConflicts", definition),
			  condition("Established", "InitialNamesAccepted", definition),
			  "acceptedNames", names, "storedVersions",
			  json_object_get(definition_stored_version(definition), "name")));
}
