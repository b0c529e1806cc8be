#include "catalog/node_description.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "cluster/nodes.h"

#define SCHEMA_TYPE struct node_driver
const struct schema node_driver_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("nodeID", node_id),
	FIELD_INT("maxVolumes", max_volumes),
	FIELD_MAP("topology", topology),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct node_facts
const struct schema node_facts_schema = SCHEMA({
	FIELD_STRING("address", address),
	FIELD_STRING("systemUUID", system_uuid),
	FIELD_STRING("architecture", architecture),
	FIELD_LIST("drivers", drivers, &node_driver_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct node_description
const struct schema node_description_schema = SCHEMA({
	FIELD_MAP("labels", labels),
	FIELD_MAP("annotations", annotations),
	FIELD_STRV("finalizers", finalizers),
	FIELD_STRING("providerID", provider_id),
	FIELD_STRV("addresses", addresses),
	FIELD_STRUCT("facts", facts, &node_facts_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct request {
	struct catalog *catalog;
	char *node;
	json_t *patch;
};

const struct node_description *node_description_of(const struct catalog *catalog, const char *node)
{
	static const struct node_description none;
	return table_get(catalog->node_descriptions, node) ?: &none;
}

static void merge(json_t *target, json_t *patch)
{
	const char *key;
	json_t *value;
	json_object_foreach(patch, key, value) {
		if (json_is_object(value) && !json_is_object(json_object_get(target, key)))
			json_object_set_new(target, key, json_object());
		if (json_is_object(value))
			merge(json_object_get(target, key), value);
		else if (json_is_null(value))
			json_object_del(target, key);
		else
			json_object_set(target, key, value);
	}
}

/* Drivers put these into selectors, which take only what Kubernetes allows in a label. */
static bool check_label(const char *key, const char *value, GError **error)
{
#define WORD "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
	if (!g_regex_match_simple("^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?/)?" WORD "\\z", key, 0,
				  0))
		return error_set(
			error, ERROR_INVALID,
			"\"%s\" is not the key of a label, such as topology.kubernetes.io/zone",
			key);
	return g_regex_match_simple("^(" WORD ")?\\z", value, 0, 0) ||
	       error_set(error, ERROR_INVALID,
			 "label %s: a value has up to 63 letters, digits, \"-\", \"_\" and \".\", "
			 "and "
			 "starts and ends with a letter or a digit",
			 key);
}

static bool check(const struct node_description *description, GError **error)
{
	g_autofree const char **keys = strmap_keys(description->labels);
	STRV_FOR_EACH(key, keys)
		if (!check_label(key, strmap_get(description->labels, key), error))
			return false;
	struct in6_addr parsed;
	STRV_FOR_EACH(address, description->addresses)
		if (inet_pton(strchr(address, ':') ? AF_INET6 : AF_INET, address, &parsed) != 1)
			return error_set(error, ERROR_INVALID, "\"%s\" is not an IP address",
					 address);
	return true;
}

static struct node_description *patched(const struct request *request, GError **error)
{
	json_auto_t *json = schema_encode(&node_description_schema,
					  node_description_of(request->catalog, request->node));
	merge(json, request->patch);
	if (json_dumpb(json, NULL, 0, JSON_COMPACT) > NODE_DESCRIPTION_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "a node's labels and annotations hold at most %d KiB",
				 NODE_DESCRIPTION_MAX_BYTES >> 10);

	struct node_description *description = schema_decode(&node_description_schema, json, error);
	if (description && !check(description, error))
		schema_free(&node_description_schema, g_steal_pointer(&description));
	return description;
}

static bool advance(struct operation *operation, void *state, GError **error)
{
	const struct request *request = state;
	struct catalog *catalog = request->catalog;
	struct node_status status;
	if (!cluster_node_status(catalog->cluster, request->node, &status, error))
		return false;
	g_strfreev(status.leads);
	struct node_description *wanted = patched(request, error);
	if (!wanted)
		return false;

	bool is_so = schema_equal(&node_description_schema, wanted,
				  node_description_of(catalog, request->node));
	if (!is_so) {
		struct txn *txn = txn_new(catalog->tables);
		txn_update(txn, catalog->node_descriptions, request->node, wanted);
		operation_commit(operation, txn);
	}
	schema_free(&node_description_schema, wanted);
	return is_so;
}

static void request_free(void *state)
{
	struct request *request = state;
	json_decref(request->patch);
	g_free(request->node);
	g_free(request);
}

struct operation *node_describe(struct catalog *catalog, const char *node, const json_t *patch,
				int64_t deadline_ms)
{
	static const struct operation_type type = {advance, .free = request_free};
	struct request request = {catalog, g_strdup(node), json_deep_copy(patch)};
	return catalog_operation(catalog, "node", node, deadline_ms, &type,
				 g_memdup2(&request, sizeof(request)));
}
