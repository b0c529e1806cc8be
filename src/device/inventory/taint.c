#include "device/inventory/taint.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"

static bool is_empty_or(const char *wanted, const char *actual)
{
	return text_is_empty(wanted) || text_equal(wanted, actual);
}

bool taint_rule_selects(const struct taint_rule *rule, const char *driver, const char *pool,
			const char *device)
{
	const struct taint_selector *selector = rule->spec.selector;
	return selector && is_empty_or(selector->device, device) &&
	       is_empty_or(selector->pool, pool) && is_empty_or(selector->driver, driver);
}

static bool toleration_covers(const struct toleration *toleration, const struct taint *taint)
{
	return is_empty_or(toleration->effect, taint->effect) &&
	       is_empty_or(toleration->key, taint->key) &&
	       (toleration->comparison == TOLERATE_EXISTS ||
		text_equal(toleration->value, taint->value));
}

int64_t taint_tolerated_ms(const struct taint *taint, const GPtrArray *tolerations)
{
	int64_t shortest_s = -1;
	ARRAY_FOR_EACH(struct toleration, toleration, tolerations) {
		if (!toleration_covers(toleration, taint))
			continue;
		if (!toleration->seconds)
			return INT64_MAX;
		int64_t seconds = CLAMP(json_integer_value(toleration->seconds), 0, INT32_MAX);
		shortest_s = shortest_s < 0 ? seconds : MIN(shortest_s, seconds);
	}
	return MAX(shortest_s, 0) * 1000;
}

static bool is_barrier(const struct taint *taint, const GPtrArray *tolerations)
{
	if (!text_equal(taint->effect, "NoSchedule") && !text_equal(taint->effect, "NoExecute"))
		return false;
	ARRAY_FOR_EACH(struct toleration, toleration, tolerations)
		if (toleration_covers(toleration, taint))
			return false;
	return true;
}

const char *taints_find_barrier(const json_t *taints, const GPtrArray *tolerations)
{
	for (size_t i = 0; i < json_array_size(taints); i++) {
		const json_t *json = json_array_get(taints, i);
		const struct taint taint = {(char *)json_get_string(json, "key"),
					    (char *)json_get_string(json, "value"),
					    (char *)json_get_string(json, "effect")};
		if (is_barrier(&taint, tolerations))
			return taint.key ?: "";
	}
	return NULL;
}
