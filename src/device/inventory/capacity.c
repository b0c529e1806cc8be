#include "device/inventory/capacity.h"

#include "base/each.h"
#include "base/strmap.h"
#include "device/allocate/selector_view.h"
#include "device/objects.h"

static void capacity_free(void *data)
{
	struct capacity *capacity = data;
	g_free(capacity->full_name);
	g_free(capacity);
}

GPtrArray *capacities_new(const char *driver, json_t *published, bool *sound)
{
	if (json_object_size(published) > DEVICE_MAX_CAPACITIES)
		*sound = false;
	if (json_object_size(published) == 0 || !*sound)
		return NULL;

	GPtrArray *capacities = g_ptr_array_new_with_free_func(capacity_free);
	const char *name;
	json_t *json;
	json_object_foreach(published, name, json) {
		struct capacity capacity = {.name = name, .json = json};
		if (!amount_read(json_object_get(json, "value"), &capacity.counter.capacity)) {
			*sound = false;
			continue;
		}
		capacity.full_name = name_with_domain(driver, name);
		g_ptr_array_add(capacities, g_memdup2(&capacity, sizeof(capacity)));
	}
	return capacities;
}

static bool read_member(const json_t *object, const char *key, quantity_t *amount)
{
	return amount_read(json_object_get(object, key), amount);
}

static bool round_into_range(const json_t *range, quantity_t *amount)
{
	quantity_t least, step, most;
	if (!read_member(range, "min", &least))
		least = 0;
	*amount = MAX(*amount, least);
	if (read_member(range, "step", &step) && step > 0)
		*amount = least + (*amount - least + step - 1) / step * step;
	return !read_member(range, "max", &most) || *amount <= most;
}

static bool round_to_value(const json_t *values, quantity_t *amount)
{
	bool found = false;
	quantity_t wanted = *amount;
	for (size_t i = 0; i < json_array_size(values); i++) {
		quantity_t value;
		if (amount_read(json_array_get(values, i), &value) && value >= wanted &&
		    (!found || value < *amount)) {
			*amount = value;
			found = true;
		}
	}
	return found;
}

/* Returns whether the policy allows an amount that is large enough. */
static bool round_up(const json_t *policy, quantity_t *amount)
{
	const json_t *range = json_object_get(policy, "validRange");
	const json_t *values = json_object_get(policy, "validValues");
	if (json_is_object(range))
		return round_into_range(range, amount);
	return json_array_size(values) == 0 || round_to_value(values, amount);
}

/* A request may name a capacity with its domain or without, or both ways. Adds those to *named. */
static bool read_request(const struct capacity *capacity, const char *driver, json_t *requests,
			 quantity_t *amount, size_t *named)
{
	bool found = false;
	const char *name;
	json_t *json;
	json_object_foreach(requests, name, json) {
		g_autofree char *full_name = name_with_domain(driver, name);
		quantity_t asked;
		if (!g_str_equal(full_name, capacity->full_name) || !amount_read(json, &asked))
			continue;
		*amount = found ? MAX(*amount, asked) : asked;
		found = true;
		++*named;
	}
	return found;
}

GPtrArray *capacities_draw(const GPtrArray *capacities, const char *driver, json_t *requests)
{
	g_autoptr(GPtrArray) draws = g_ptr_array_new_with_free_func(g_free);
	size_t named = 0;
	ARRAY_FOR_EACH(struct capacity, capacity, capacities) {
		const json_t *policy = json_object_get(capacity->json, "requestPolicy");
		struct draw draw = {.counter = &capacity->counter};
		if (read_request(capacity, driver, requests, &draw.amount, &named)) {
			if (!round_up(policy, &draw.amount))
				return NULL;
		} else if (!read_member(policy, "default", &draw.amount)) {
			draw.amount = capacity->counter.capacity;
		}
		if (draw.amount < 0 || draw.amount > capacity->counter.capacity)
			return NULL;
		g_ptr_array_add(draws, g_memdup2(&draw, sizeof(draw)));
	}
	return named >= json_object_size(requests) ? g_steal_pointer(&draws) : NULL;
}

GHashTable *capacities_describe(const GPtrArray *draws)
{
	GHashTable *amounts = NULL;
	ARRAY_FOR_EACH(struct draw, draw, draws) {
		const struct capacity *capacity = (const struct capacity *)draw->counter;
		const char *whole = json_string_value(json_object_get(capacity->json, "value"));
		g_autofree char *text =
			quantity_format(draw->amount, whole && g_str_has_suffix(whole, "i"));
		strmap_set(&amounts, capacity->name, text);
	}
	return amounts;
}
