#include "device/allocate/placement.h"

#include "base/json.h"
#include "base/text.h"

static const char *node_value(const char *key, const struct placed_node *node)
{
	if (text_equal(key, "metadata.name"))
		return node->name;
	if (node->labels)
		return json_get_string(node->labels, key ?: "");
	if (text_equal(key, "kubernetes.io/hostname"))
		return node->name;
	return text_equal(key, "kubernetes.io/os") ? "linux" : NULL;
}

static bool is_greater(const char *left, const char *right)
{
	gint64 numbers[2];
	return left && right &&
	       g_ascii_string_to_signed(left, 10, G_MININT64, G_MAXINT64, &numbers[0], NULL) &&
	       g_ascii_string_to_signed(right, 10, G_MININT64, G_MAXINT64, &numbers[1], NULL) &&
	       numbers[0] > numbers[1];
}

static bool requirement_holds(const json_t *requirement, const struct placed_node *node)
{
	const char *value = node_value(json_get_string(requirement, "key"), node);
	const char *test = json_get_string(requirement, "operator");
	const json_t *values = json_object_get(requirement, "values");
	if (!value && !node->labels)
		return false;

	const char *bound = json_string_value(json_array_get(values, 0));
	bool listed = false;
	for (size_t i = 0; value && i < json_array_size(values); i++)
		listed |= text_equal(json_string_value(json_array_get(values, i)), value);
	return (text_equal(test, "In") && listed) || (text_equal(test, "NotIn") && !listed) ||
	       (text_equal(test, "Gt") && is_greater(value, bound)) ||
	       (text_equal(test, "Lt") && is_greater(bound, value)) ||
	       (text_equal(test, "Exists") && value) ||
	       (text_equal(test, "DoesNotExist") && !value);
}

static bool all_hold(const json_t *requirements, const struct placed_node *node)
{
	for (size_t i = 0; i < json_array_size(requirements); i++)
		if (!requirement_holds(json_array_get(requirements, i), node))
			return false;
	return true;
}

static bool term_holds(const json_t *term, const struct placed_node *node)
{
	const json_t *labels = json_object_get(term, "matchExpressions");
	const json_t *fields = json_object_get(term, "matchFields");
	return json_array_size(labels) + json_array_size(fields) > 0 && all_hold(labels, node) &&
	       all_hold(fields, node);
}

bool placement_includes(const json_t *slice_spec, const json_t *device,
			const struct placed_node *node)
{
	bool per_device = json_is_true(json_object_get(slice_spec, "perDeviceNodeSelection"));
	const json_t *placed = per_device ? device : slice_spec;
	const json_t *terms =
		json_object_get(json_object_get(placed, "nodeSelector"), "nodeSelectorTerms");
	for (size_t i = 0; i < json_array_size(terms); i++)
		if (term_holds(json_array_get(terms, i), node))
			return true;
	return json_is_true(json_object_get(placed, "allNodes")) ||
	       text_equal(json_get_string(placed, "nodeName"), node->name);
}
