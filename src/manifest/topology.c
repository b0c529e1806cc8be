#include "manifest/topology.h"

#include "base/json.h"

static const char *const operators[] = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", NULL};

static const struct rule expression_rules[] = {
	{"key", "key", as_text, .required = true},
	{"values", "values", as_text_list, .required = true},
	{0},
};

static const struct rule requirement_rules[] = {
	{"operator", "operator", as_choice, .choices = operators, .required = true},
	{"key", "key", as_text, .required = true},
	{"values", "values", as_text_list},
	{0},
};

/* A topology can only say which values a key has, so the other operators are left out. */
static json_t *as_requirements(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *all = as_object_list(value, &(struct rule){.rules = requirement_rules}, error);
	json_auto_t *kept = all ? json_array() : NULL;
	size_t i;
	json_t *each;
	json_array_foreach(all, i, each) {
		if (!g_str_equal(json_get_string(each, "operator"), "In"))
			continue;
		if (json_array_size(json_object_get(each, "values")) == 0)
			return value_error(value->children->pdata[i], error,
					   "the operator In needs values");
		/* The one field that a node can be selected by. */
		if (g_str_equal(json_get_string(each, "key"), "metadata.name"))
			json_object_set_new(each, "key", json_string("kubernetes.io/hostname"));
		json_array_append(kept, each);
	}
	return json_incref(kept);
}

static const struct rule node_term_rules[] = {
	{"matchExpressions", "expressions", as_requirements},
	{"matchFields", "fields", as_requirements},
	{0},
};

static const struct rule class_term_rules[] = {
	{"matchLabelExpressions", "expressions", as_object_list, expression_rules,
	 .required = true},
	{0},
};

/* A key that an earlier expression has set must meet this one too. NULL if there is no room. */
static json_t *combine(const json_t *topologies, const json_t *expression, size_t room)
{
	const char *key = json_get_string(expression, "key");
	json_auto_t *combined = json_array();
	json_t *topology, *choice;
	size_t i, j;
	json_array_foreach(topologies, i, topology) {
		const json_t *earlier = json_object_get(topology, key);
		json_array_foreach(json_object_get(expression, "values"), j, choice) {
			if (earlier && !json_equal(earlier, choice))
				continue;
			if (json_array_size(combined) == room)
				return NULL;
			json_t *longer = json_copy(topology);
			json_object_set(longer, key, choice);
			json_array_append_new(combined, longer);
		}
	}
	return json_incref(combined);
}

/* NULL if the term would give more than `room` topologies. */
static json_t *expand_term(const json_t *term, size_t room)
{
	json_auto_t *expressions = json_array();
	json_array_extend(expressions, json_object_get(term, "expressions"));
	json_array_extend(expressions, json_object_get(term, "fields"));
	if (json_array_size(expressions) > TOPOLOGY_MAX_KEYS || room == 0)
		return NULL;

	json_auto_t *topologies = json_pack("[{}]");
	size_t i;
	json_t *expression;
	json_array_foreach(expressions, i, expression) {
		json_auto_t *shorter = topologies;
		if (!(topologies = combine(shorter, expression, room)))
			return NULL;
	}
	return json_incref(topologies);
}

static json_t *expand_terms(const struct value *value, const struct rule *rules, GError **error)
{
	json_auto_t *terms = as_object_list(value, &(struct rule){.rules = rules}, error);
	if (!terms)
		return NULL;

	json_auto_t *all = json_array();
	for (size_t i = 0; i < json_array_size(terms); i++) {
		json_auto_t *topologies = expand_term(
			json_array_get(terms, i), TOPOLOGY_MAX_COMBINATIONS - json_array_size(all));
		if (!topologies)
			return value_error(
				value, error,
				"more than the limit of %d topologies, or of %d keys in one",
				TOPOLOGY_MAX_COMBINATIONS, TOPOLOGY_MAX_KEYS);
		json_array_extend(all, topologies);
	}
	/* An empty list would allow every place. */
	if (json_array_size(terms) > 0 && json_array_size(all) == 0)
		return value_error(value, error,
				   "no place can meet this: each term has a key for which no value "
				   "meets all of its expressions");
	return json_incref(all);
}

json_t *as_allowed_topologies(const struct value *value, const struct rule *rule, GError **error)
{
	return expand_terms(value, class_term_rules, error);
}

json_t *as_node_selector_terms(const struct value *value, const struct rule *rule, GError **error)
{
	return expand_terms(value, node_term_rules, error);
}
