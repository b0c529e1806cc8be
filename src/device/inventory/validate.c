#include "device/inventory/validate.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "device/allocate/selector_view.h"
#include "device/cel/cel.h"

/* A domain, a slash and a name. */
#define TAINT_TEXT_MAX_BYTES 317

/* Each check's message starts with the rest of the path, such as ".count: ...". */
typedef bool item_check_fn(const void *item, const struct resource_claim_spec *claim,
			   GError **error);

static bool under(const char *path, GError **error)
{
	g_prefix_error(error, "%s", path);
	return false;
}

static bool check_list(const char *field, const GPtrArray *list, guint limit, item_check_fn *check,
		       const struct resource_claim_spec *claim, GError **error)
{
	if (schema_list_length(list) > limit)
		return error_set(error, ERROR_INVALID, "%s: there may be at most %u", field, limit);
	ARRAY_FOR_EACH_AT(void, item, item_index, list) {
		if (!check(item, claim, error)) {
			g_prefix_error(error, "%s[%u]", field, item_index);
			return false;
		}
	}
	return true;
}

static bool check_selector(const void *item, const struct resource_claim_spec *claim,
			   GError **error)
{
	const struct selector *selector = item;
	struct cel_program *program = cel_compile(selector->cel.expression, error);
	if (!program)
		return under(".cel.expression: ", error);
	cel_program_free(program);
	return true;
}

static bool check_effect(const char *effect, GError **error)
{
	static const char *const effects[] = {"NoSchedule", "NoExecute", "None", NULL};
	return schema_parse_enum(effects, effect, &(unsigned int){0}, error) ||
	       under(".effect: ", error);
}

static bool check_toleration(const void *item, const struct resource_claim_spec *claim,
			     GError **error)
{
	const struct toleration *toleration = item;
	if (toleration->comparison == TOLERATE_EXISTS && !text_is_empty(toleration->value))
		return error_set(error, ERROR_INVALID, ".value: the operator Exists takes none");
	if (toleration->comparison == TOLERATE_EQUAL && text_is_empty(toleration->key))
		return error_set(error, ERROR_INVALID,
				 ".key: only the operator Exists can do without one");
	if (toleration->seconds && !json_is_integer(toleration->seconds))
		return error_set(error, ERROR_INVALID,
				 ".tolerationSeconds: expected a whole number");
	return text_is_empty(toleration->effect) || check_effect(toleration->effect, error);
}

static bool check_capacity(json_t *capacity, GError **error)
{
	json_t *requests = json_object_get(capacity, "requests");
	if (!json_is_object(capacity) || json_object_size(capacity) != (requests != NULL) ||
	    (requests && !json_is_object(requests) && !json_is_null(requests)))
		return error_set(
			error, ERROR_INVALID,
			".capacity: expected only requests, as in {requests: {memory: 4Gi}}");
	if (json_object_size(requests) > RESOURCE_CLAIM_MAX_ITEMS)
		return error_set(error, ERROR_INVALID,
				 ".capacity.requests: there may be at most %d",
				 RESOURCE_CLAIM_MAX_ITEMS);
	const char *name;
	json_t *json;
	json_object_foreach(requests, name, json) {
		quantity_t amount;
		g_autofree char *shown = text_shorten(name, NAME_MAX_BYTES);
		if (!amount_read(json, &amount) || amount < 0)
			return error_set(error, ERROR_INVALID,
					 ".capacity.requests.%s: expected a quantity that is not "
					 "negative, such as 4Gi or 500m",
					 shown);
	}
	return true;
}

static bool check_alternative(const struct alternative *alternative, GError **error)
{
	if (alternative->capacity && !check_capacity(alternative->capacity, error))
		return false;
	if (text_is_empty(alternative->class))
		return error_set(error, ERROR_INVALID, ".deviceClassName: it is empty");
	if (alternative->mode == ALLOCATE_ALL && alternative->count != 0)
		return error_set(error, ERROR_INVALID, ".count: allocationMode All takes none");
	/* One of several that asks for too many is passed over. */
	if (alternative->count < 0 ||
	    (alternative->count > REQUEST_MAX_DEVICES && !alternative->name))
		return error_set(error, ERROR_INVALID, ".count: it must be from 1 to %d",
				 REQUEST_MAX_DEVICES);
	return check_list(".selectors", alternative->selectors, RESOURCE_CLAIM_MAX_ITEMS,
			  check_selector, NULL, error) &&
	       check_list(".tolerations", alternative->tolerations, RESOURCE_CLAIM_MAX_ITEMS,
			  check_toleration, NULL, error);
}

static bool check_named_alternative(const void *item, const struct resource_claim_spec *claim,
				    GError **error)
{
	const struct alternative *alternative = item;
	if (!name_check("request", alternative->name ?: "", error))
		return under(".name: ", error);
	if (alternative->admin_access)
		return error_set(error, ERROR_INVALID,
				 ".adminAccess: only a request with exactly can have it");
	return check_alternative(alternative, error);
}

/* For a list of structs that start with their name. */
static bool check_unique(const char *field, const GPtrArray *list, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH_AT(char *, name, name_index, list)
		if (!g_hash_table_add(seen, *name))
			return error_set(error, ERROR_INVALID, "%s[%u].name: \"%s\" is used twice",
					 field, name_index, *name);
	return true;
}

static bool check_smallest(const GPtrArray *alternatives, GError **error)
{
	ARRAY_FOR_EACH(struct alternative, alternative, alternatives)
		if (alternative->count <= REQUEST_MAX_DEVICES)
			return true;
	return error_set(error, ERROR_INVALID, ".firstAvailable: some count must be from 1 to %d",
			 REQUEST_MAX_DEVICES);
}

static bool check_request(const void *item, const struct resource_claim_spec *claim, GError **error)
{
	const struct resource_claim_request *request = item;
	if (!name_check("request", request->name, error))
		return under(".name: ", error);
	if (!request->exactly == (schema_list_length(request->first_available) == 0))
		return error_set(error, ERROR_INVALID, ": give either exactly or firstAvailable");
	if (request->exactly && request->exactly->name)
		return error_set(error, ERROR_INVALID, ".exactly.name: unknown field");
	if (request->exactly)
		return check_alternative(request->exactly, error) || under(".exactly", error);
	return check_list(".firstAvailable", request->first_available,
			  RESOURCE_CLAIM_MAX_ALTERNATIVES, check_named_alternative, claim, error) &&
	       check_unique(".firstAvailable", request->first_available, error) &&
	       check_smallest(request->first_available, error);
}

bool resource_claim_spec_has_request(const struct resource_claim_spec *spec, const char *name)
{
	g_auto(GStrv) parts = g_strsplit(name, "/", 2);
	ARRAY_FOR_EACH(struct resource_claim_request, request, spec->devices.requests) {
		if (!text_equal(request->name, parts[0]))
			continue;
		ARRAY_FOR_EACH(struct alternative, alternative, request->first_available)
			if (text_equal(alternative->name, parts[1]))
				return true;
		return !parts[1];
	}
	return false;
}

static bool check_references(char *const *requests, const struct resource_claim_spec *claim,
			     GError **error)
{
	STRV_FOR_EACH(name, requests) {
		g_autofree char *shown = text_shorten(name, NAME_MAX_BYTES);
		if (!claim || !resource_claim_spec_has_request(claim, name))
			return error_set(error, ERROR_INVALID,
					 ".requests: there is no request \"%s\"", shown);
	}
	return true;
}

static bool check_constraint(const void *item, const struct resource_claim_spec *claim,
			     GError **error)
{
	const struct resource_claim_constraint *constraint = item;
	if (text_is_empty(constraint->match_attribute) ==
	    text_is_empty(constraint->distinct_attribute))
		return error_set(error, ERROR_INVALID,
				 ": give either matchAttribute or distinctAttribute");
	bool matches = !text_is_empty(constraint->match_attribute);
	if (!strchr(matches ? constraint->match_attribute : constraint->distinct_attribute, '/'))
		return error_set(error, ERROR_INVALID,
				 ".%s: the name needs its domain, as in \"gpu.example.com/model\"",
				 matches ? "matchAttribute" : "distinctAttribute");
	return check_references(constraint->requests, claim, error);
}

static bool check_config(const void *item, const struct resource_claim_spec *claim, GError **error)
{
	const struct device_config *config = item;
	if (config->source)
		return error_set(error, ERROR_INVALID, ".source: unknown field");
	if (!name_check("driver", config->opaque.driver, error))
		return under(".opaque.driver: ", error);
	if (!json_is_object(config->opaque.parameters))
		return error_set(error, ERROR_INVALID, ".opaque.parameters: expected an object");
	g_autofree char *text = json_print(config->opaque.parameters);
	if (strlen(text) > CONFIG_MAX_BYTES)
		return error_set(error, ERROR_INVALID, ".opaque.parameters: more than %d bytes",
				 CONFIG_MAX_BYTES);
	return check_references(config->requests, claim, error);
}

bool class_spec_check(const struct class_spec *spec, GError **error)
{
	return check_list("spec.selectors", spec->selectors, RESOURCE_CLAIM_MAX_ITEMS,
			  check_selector, NULL, error) &&
	       check_list("spec.config", spec->config, RESOURCE_CLAIM_MAX_ITEMS, check_config, NULL,
			  error);
}

bool resource_claim_spec_check(const struct resource_claim_spec *spec, GError **error)
{
	const struct resource_claim_devices *devices = &spec->devices;
	return check_list("spec.devices.requests", devices->requests, RESOURCE_CLAIM_MAX_ITEMS,
			  check_request, spec, error) &&
	       check_unique("spec.devices.requests", devices->requests, error) &&
	       check_list("spec.devices.constraints", devices->constraints,
			  RESOURCE_CLAIM_MAX_ITEMS, check_constraint, spec, error) &&
	       check_list("spec.devices.config", devices->config, RESOURCE_CLAIM_MAX_ITEMS,
			  check_config, spec, error);
}

bool template_spec_check(const struct template_spec *spec, GError **error)
{
	return resource_claim_spec_check(&spec->spec, error) || under("spec.", error);
}

static bool check_taint_text(const char *field, const char *text, GError **error)
{
	size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./");
	if (!text[length] && length <= TAINT_TEXT_MAX_BYTES)
		return true;
	return error_set(
		error, ERROR_INVALID,
		"spec.taint.%s: expected up to %d letters, digits and characters of \"-_./\"",
		field, TAINT_TEXT_MAX_BYTES);
}

bool taint_rule_spec_check(const struct taint_rule_spec *spec, GError **error)
{
	const struct taint *taint = &spec->taint;
	if (text_is_empty(taint->key))
		return error_set(error, ERROR_INVALID, "spec.taint.key: it is empty");
	g_autoptr(GDateTime) added =
		taint->time_added ? g_date_time_new_from_iso8601(taint->time_added, NULL) : NULL;
	if (taint->time_added && !added)
		return error_set(
			error, ERROR_INVALID,
			"spec.taint.timeAdded: expected a time such as 2030-01-31T12:00:00Z");
	return check_taint_text("key", taint->key, error) &&
	       check_taint_text("value", taint->value ?: "", error) &&
	       (check_effect(taint->effect, error) || under("spec.taint", error));
}

bool resource_claim_check_stored(const char *key, const struct resource_claim *claim,
				 GHashTable **owners, GHashTable **sole_owners, GError **error)
{
	bool sound = claim->meta.namespace &&
		     !claim->allocation == (schema_list_length(claim->reservations) == 0);
	ARRAY_FOR_EACH(struct allocated_device, result,
		       claim->allocation ? claim->allocation->results : NULL) {
		sound &= allocation_has_driver(claim->allocation, result->driver);
		if (result->admin_access)
			continue;
		g_autofree char *device =
			g_strjoin(" ", result->driver, result->pool, result->device, NULL);
		const char *rival = strmap_get(result->share_id ? *sole_owners : *owners, device);
		if (rival)
			return error_set(
				error, ERROR_CORRUPT,
				"the stored ResourceClaims %s and %s both have device %s/%s/%s",
				rival, key, result->driver, result->pool, result->device);
		strmap_set(owners, device, key);
		if (!result->share_id)
			strmap_set(sole_owners, device, key);
	}
	return sound ||
	       error_set(error, ERROR_CORRUPT, "the stored ResourceClaim %s is damaged", key);
}
