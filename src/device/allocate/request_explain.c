#include "device/allocate/choice.h"

#include "base/each.h"
#include "device/inventory/taint.h"

static void describe_availability(GString *text, const struct choice *choice,
				  enum availability availability)
{
	static const char *const phrases[AVAILABILITY_COUNT] = {
		[AVAILABILITY_FREE] = "free",
		[AVAILABILITY_HELD_BACK] = "kept for an earlier request",
		[AVAILABILITY_FULL] = "with too little capacity left",
		[AVAILABILITY_TAKEN] = "in use",
		[AVAILABILITY_UNHEALTHY] = "unhealthy",
		[AVAILABILITY_TAINTED] = "tainted",
		[AVAILABILITY_UNUSABLE] = "unusable",
		[AVAILABILITY_AWAY] = "with a plugin that is away",
		[AVAILABILITY_TOO_SMALL] = "without the capacity that is asked for",
		[AVAILABILITY_SELECTOR_FAILS] = "on which a selector fails",
	};
	const struct device *first = choice->matches[availability]->pdata[0];
	g_string_append_printf(text, "%u %s", choice->matches[availability]->len,
			       phrases[availability]);
	if (availability == AVAILABILITY_UNUSABLE)
		g_string_append_printf(text, " (%s %s)", first->name, first->obstacle);
	else if (availability == AVAILABILITY_TAINTED)
		g_string_append_printf(
			text, " (%.64s)",
			taints_find_barrier(first->taints, choice->alternative->tolerations));
	else if (availability == AVAILABILITY_AWAY)
		g_string_append_printf(text, " (%s)", first->pool->driver);
}

static const char *absent_driver(const struct request_set *request_set, const struct choice *choice)
{
	const struct device *device = array_item_or_null(choice->matches[AVAILABILITY_AWAY], 0);
	const char *driver = device ? device->pool->driver : choice->meaning.driver;
	return driver && !inventory_driver_is_up(request_set->inventory, driver) ? driver : NULL;
}

static bool is_unpublished(const struct request_set *request_set, const struct choice *choice)
{
	g_autoptr(GPtrArray) pools =
		inventory_pools(request_set->inventory, choice->meaning.driver);
	return pools->len == 0;
}

static void describe_choice(GString *text, const struct request_set *request_set,
			    const struct choice *choice, const char *away)
{
	guint count = choice->option.count;
	g_string_append_printf(text, "%u device%s of class %s: ", count, count == 1 ? "" : "s",
			       choice->alternative->class);
	if (choice->match_count == 0 && away)
		g_string_append_printf(text, "plugin %s is away", away);
	else if (choice->match_count == 0 && is_unpublished(request_set, choice))
		g_string_append(text, "none has been published; see `berth status` for a driver's "
				      "refused requests");
	else if (choice->match_count == 0)
		g_string_append(text, "no device matches");
	else if (choice->match_count < count)
		g_string_append_printf(text, "only %u match%s, ", choice->match_count,
				       choice->match_count == 1 ? "es" : "");

	const char *separator = choice->match_count == 0 ? ", " : "";
	for (enum availability availability = 0; availability < AVAILABILITY_COUNT;
	     availability++) {
		if (choice->matches[availability]->len == 0)
			continue;
		g_string_append(text, separator);
		describe_availability(text, choice, availability);
		separator = ", ";
	}
	if (choice->unsettled)
		g_string_append_printf(
			text, ", but it wants all, and pool %s/%s is incomplete or invalid",
			choice->unsettled->driver, choice->unsettled->name);
}

static bool is_short(const struct need *need)
{
	ARRAY_FOR_EACH(struct choice, choice, need->options)
		if (choice_has_enough(choice))
			return false;
	return true;
}

static bool lacks_attribute(const struct choice *choice, const char *attribute)
{
	guint count = 0;
	ARRAY_FOR_EACH(struct candidate, device, choice->matches[AVAILABILITY_FREE])
		count += device->attributes && g_hash_table_lookup(device->attributes, attribute);
	return count < choice->option.count;
}

/* NULL unless that alone is why a request has too few. */
static char *describe_missing_attribute(const struct need *need)
{
	const struct choice *only = need->options->len == 1 ? need->options->pdata[0] : NULL;
	ARRAY_FOR_EACH(struct constraint, constraint, only ? only->option.constraints : NULL)
		if (lacks_attribute(only, constraint->attribute))
			return g_strdup_printf(
				"devices for request %s that have the attribute %.128s, "
				"which a constraint names: too few of the free ones do",
				only->name, constraint->attribute);
	return NULL;
}

char *request_set_explain(const struct request_set *request_set, const char **away)
{
	*away = NULL;
	ARRAY_FOR_EACH(struct need, need, request_set->needs) {
		if (!is_short(need))
			continue;
		GString *text = g_string_new(NULL);
		ARRAY_FOR_EACH_AT(struct choice, choice, choice_index, need->options) {
			const char *absent = absent_driver(request_set, choice);
			*away = *away ?: absent;
			g_string_append(text, choice_index > 0 ? "; or " : "");
			describe_choice(text, request_set, choice, absent);
		}
		return g_string_free(text, false);
	}
	ARRAY_FOR_EACH(struct need, need, request_set->needs) {
		char *text = describe_missing_attribute(need);
		if (text)
			return text;
	}
	return g_strdup(
		"devices that fit together: each request has free ones, but no choice of "
		"them meets all requests, constraints, capacities and shared counters at once");
}
