#include "device/allocate/request_set.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"

/* From the most to the least available. Up to AVAILABILITY_TAKEN it is only a matter of time. */
enum availability {
	AVAILABILITY_FREE,
	AVAILABILITY_HELD_BACK,
	AVAILABILITY_TAKEN,
	AVAILABILITY_UNHEALTHY,
	AVAILABILITY_TAINTED,
	AVAILABILITY_UNUSABLE,
	AVAILABILITY_AWAY,
	AVAILABILITY_COUNT,
};

/* One alternative of a request. */
struct choice {
	struct option option; /* first, so that the one converts to the other */
	const struct alternative *alternative;
	char *name; /* as in a result */
	struct class_meaning meaning;
	GPtrArray *matches[AVAILABILITY_COUNT]; /* of struct device */
	guint match_count;
};

struct requested_resource_claim {
	const struct resource_claim_spec *spec;
	GPtrArray *needs; /* borrowed from the demand */
	struct constraint constraints[RESOURCE_CLAIM_MAX_ITEMS];
};

struct request_set {
	struct inventory *inventory;
	class_lookup_fn *lookup;
	void *data;
	GPtrArray *claims;
	GPtrArray *needs;
};

static void choice_free(void *data)
{
	struct choice *choice = data;
	for (int availability = 0; availability < AVAILABILITY_COUNT; availability++)
		g_ptr_array_unref(choice->matches[availability]);
	g_ptr_array_unref(choice->option.candidates);
	g_ptr_array_unref(choice->option.constraints);
	g_free(choice->name);
	g_free(choice);
}

static void need_free(void *data)
{
	struct need *need = data;
	g_ptr_array_unref(need->options);
	g_ptr_array_unref(need->devices);
	g_free(need);
}

static void requested_resource_claim_free(void *data)
{
	struct requested_resource_claim *claim = data;
	g_ptr_array_unref(claim->needs);
	g_free(claim);
}

struct request_set *request_set_new(struct inventory *inventory, class_lookup_fn *lookup,
				    void *data)
{
	struct request_set *request_set = g_new(struct request_set, 1);
	*request_set =
		(struct request_set){inventory, lookup, data,
				     g_ptr_array_new_with_free_func(requested_resource_claim_free),
				     g_ptr_array_new_with_free_func(need_free)};
	return request_set;
}

void request_set_free(struct request_set *request_set)
{
	g_ptr_array_unref(request_set->claims);
	g_ptr_array_unref(request_set->needs);
	g_free(request_set);
}

static enum availability availability_of(const struct request_set *request_set,
					 const struct choice *choice, const struct device *device)
{
	if (device->obstacle)
		return AVAILABILITY_UNUSABLE;
	if (device->unhealthy)
		return AVAILABILITY_UNHEALTHY;
	if (device->taints && device_taint(device, choice->alternative->tolerations))
		return AVAILABILITY_TAINTED;
	if (device->taken || inventory_twin_is_taken(request_set->inventory, device))
		return AVAILABILITY_TAKEN;
	return inventory_is_held_back(request_set->inventory, device) ? AVAILABILITY_HELD_BACK
								      : AVAILABILITY_FREE;
}

static bool find_matches(struct request_set *request_set, struct choice *choice, GError **error)
{
	const struct device_class *class = choice->meaning.class;
	g_auto(GStrv) expressions = NULL;
	ARRAY_FOR_EACH(struct selector, selector, class ? class->spec.selectors : NULL)
		strv_append(&expressions, selector->cel.expression);
	ARRAY_FOR_EACH(struct selector, selector, choice->alternative->selectors)
		strv_append(&expressions, selector->cel.expression);

	g_autoptr(GPtrArray) pools =
		inventory_pools(request_set->inventory, choice->meaning.driver);
	ARRAY_FOR_EACH(struct pool, pool, pools) {
		const GPtrArray *devices = pool_select(pool, expressions, error);
		if (!devices)
			return error_prefix(error, "request %s", choice->name);
		bool up = inventory_driver_is_up(request_set->inventory, pool->driver);
		ARRAY_FOR_EACH(struct device, device, devices)
			g_ptr_array_add(
				choice->matches[up ? availability_of(request_set, choice, device)
						   : AVAILABILITY_AWAY],
				device);
		choice->match_count += devices->len;
	}
	return true;
}

static bool add_choice(struct request_set *request_set, struct requested_resource_claim *claim,
		       struct need *need, const struct resource_claim_request *request,
		       const struct alternative *alternative, GError **error)
{
	struct choice *choice = g_new0(struct choice, 1);
	choice->option = (struct option){g_ptr_array_new(), 0, g_ptr_array_new()};
	choice->alternative = alternative;
	choice->name = g_strjoin("/", request->name, alternative->name, NULL);
	for (int availability = 0; availability < AVAILABILITY_COUNT; availability++)
		choice->matches[availability] = g_ptr_array_new();
	g_ptr_array_add(need->options, choice);

	ARRAY_FOR_EACH_AT(struct resource_claim_constraint, rule, rule_index,
			  claim->spec->devices.constraints)
		if (rule_index < RESOURCE_CLAIM_MAX_ITEMS &&
		    requests_cover(rule->requests, choice->name))
			g_ptr_array_add(choice->option.constraints,
					&claim->constraints[rule_index]);
	if (!request_set->lookup(alternative->class, &choice->meaning, request_set->data, error) ||
	    !find_matches(request_set, choice, error))
		return false;

	guint count =
		alternative->mode == ALLOCATE_ALL ? choice->match_count : (guint)alternative->count;
	choice->option.count = MAX(count, 1);
	if (count > REQUEST_MAX_DEVICES)
		return error_set(error, ERROR_TOO_LARGE,
				 "request %s matches %u devices, and one request can have %d",
				 choice->name, count, REQUEST_MAX_DEVICES);
	return true;
}

bool request_set_add(struct request_set *request_set, const struct resource_claim_spec *spec,
		     GError **error)
{
	struct requested_resource_claim *claim = g_new0(struct requested_resource_claim, 1);
	claim->spec = spec;
	claim->needs = g_ptr_array_new();
	g_ptr_array_add(request_set->claims, claim);
	for (guint i = 0;
	     i < MIN(schema_list_length(spec->devices.constraints), RESOURCE_CLAIM_MAX_ITEMS);
	     i++) {
		const struct resource_claim_constraint *rule = spec->devices.constraints->pdata[i];
		bool distinct = text_is_empty(rule->match_attribute);
		claim->constraints[i].distinct = distinct;
		claim->constraints[i].attribute =
			distinct ? rule->distinct_attribute : rule->match_attribute;
	}

	ARRAY_FOR_EACH(struct resource_claim_request, request, spec->devices.requests) {
		struct need *need = g_new0(struct need, 1);
		need->options = g_ptr_array_new_with_free_func(choice_free);
		need->devices = g_ptr_array_new();
		g_ptr_array_add(request_set->needs, need);
		g_ptr_array_add(claim->needs, need);
		if (request->exactly &&
		    !add_choice(request_set, claim, need, request, request->exactly, error))
			return false;
		ARRAY_FOR_EACH(struct alternative, alternative, request->first_available)
			if (!add_choice(request_set, claim, need, request, alternative, error))
				return false;
	}
	return true;
}

char *request_set_preference_key(const char *driver, const char *device)
{
	return g_strconcat(driver, "\n", device, NULL);
}

static void move_preferred_first(GPtrArray *devices, GHashTable *preferred)
{
	guint front = 0;
	ARRAY_FOR_EACH_AT(struct device, device, device_index,
			  strmap_size(preferred) > 0 ? devices : NULL) {
		g_autofree char *key =
			request_set_preference_key(device->pool->driver, device->name);
		if (strmap_get(preferred, key)) {
			devices->pdata[device_index] = devices->pdata[front];
			devices->pdata[front++] = device;
		}
	}
}

static enum verdict solve_up_to(struct request_set *request_set, enum availability worst,
				GHashTable *preferred)
{
	ARRAY_FOR_EACH(struct need, need, request_set->needs) {
		ARRAY_FOR_EACH(struct choice, choice, need->options) {
			GPtrArray *candidates = choice->option.candidates;
			g_ptr_array_set_size(candidates, 0);
			for (enum availability availability = AVAILABILITY_FREE;
			     availability <= worst; availability++)
				g_ptr_array_extend(candidates, choice->matches[availability], NULL,
						   NULL);
			move_preferred_first(candidates, preferred);
		}
	}
	return allocator_solve(request_set->needs, worst == AVAILABILITY_TAKEN);
}

enum verdict request_set_solve(struct request_set *request_set, GHashTable *preferred)
{
	return solve_up_to(request_set, AVAILABILITY_FREE, preferred);
}

enum verdict request_set_hold_back(struct request_set *request_set)
{
	enum verdict verdict = solve_up_to(request_set, AVAILABILITY_TAKEN, NULL);
	ARRAY_FOR_EACH(struct need, need, request_set->needs)
		ARRAY_FOR_EACH(struct device, device, need->devices)
			inventory_hold_back(request_set->inventory, device);
	return verdict;
}

static const struct choice *choice_of(const struct need *need)
{
	return (const struct choice *)need->chosen;
}

static void add_result(struct allocation *allocation, const struct choice *choice,
		       const struct device *device, const char *boot_id)
{
	const struct allocated_device result = {choice->name, device->pool->driver,
						device->pool->name, (char *)device->name,
						choice->alternative->tolerations};
	schema_list_add(&allocation->results, schema_copy(&allocated_device_schema, &result));

	ARRAY_FOR_EACH(struct preparation, preparation, allocation->preparations)
		if (g_str_equal(preparation->driver, result.driver))
			return;
	const struct preparation intent = {.driver = result.driver, .boot_id = (char *)boot_id};
	schema_list_add(&allocation->preparations, schema_copy(&preparation_schema, &intent));
}

static void add_config(struct allocation *allocation, const struct device_config *config,
		       const char *source, char **requests)
{
	const struct device_config copy = {(char *)source, requests, config->opaque};
	schema_list_add(&allocation->config, schema_copy(&device_config_schema, &copy));
}

static bool concerns(const struct device_config *config,
		     const struct requested_resource_claim *claim)
{
	ARRAY_FOR_EACH(struct need, need, claim->needs)
		if (requests_cover(config->requests, choice_of(need)->name))
			return true;
	return false;
}

struct allocation *request_set_allocation(const struct request_set *request_set, guint index,
					  const char *boot_id)
{
	const struct requested_resource_claim *claim = request_set->claims->pdata[index];
	struct allocation *allocation = g_new0(struct allocation, 1);
	ARRAY_FOR_EACH(struct need, need, claim->needs) {
		const struct choice *choice = choice_of(need);
		const struct device_class *class = choice->meaning.class;
		strmap_set(&allocation->classes, choice->name, choice->alternative->class);
		ARRAY_FOR_EACH(struct device, device, need->devices)
			add_result(allocation, choice, device, boot_id);
		ARRAY_FOR_EACH(struct device_config, config, class ? class->spec.config : NULL)
			add_config(allocation, config, "FromClass", (char *[]){choice->name, NULL});
	}
	ARRAY_FOR_EACH(struct device_config, config, claim->spec->devices.config)
		if (concerns(config, claim))
			add_config(allocation, config, "FromClaim", config->requests);
	return allocation;
}

static void question_free(void *data)
{
	struct question *question = data;
	g_free(question->driver);
	g_strfreev(question->available);
	g_free(question);
}

static struct question *question_for(const struct need *need, const struct pool *pool)
{
	const GPtrArray *candidates = need->chosen->candidates;
	struct question *question = g_new(struct question, 1);
	*question =
		(struct question){g_strdup(pool->driver), g_new0(char *, candidates->len + 1), 0};
	guint available = 0;
	ARRAY_FOR_EACH(struct device, device, candidates)
		if (device->pool == pool)
			question->available[available++] = g_strdup(device->name);
	question->count = MIN(need->devices->len, available);
	return question;
}

GPtrArray *request_set_questions(const struct request_set *request_set,
				 bool (*has_preference)(const char *driver, void *data))
{
	GPtrArray *questions = g_ptr_array_new_with_free_func(question_free);
	ARRAY_FOR_EACH(struct need, need, request_set->needs) {
		const struct pool *pool = ((const struct device *)need->devices->pdata[0])->pool;
		if (need->chosen->candidates->len > need->devices->len &&
		    has_preference(pool->driver, request_set->data))
			g_ptr_array_add(questions, question_for(need, pool));
	}
	return questions;
}

static void describe_availability(GString *text, const struct choice *choice,
				  enum availability availability)
{
	static const char *const phrases[AVAILABILITY_COUNT] = {
		"free",     "kept for an earlier request", "in use", "unhealthy", "tainted",
		"unusable", "with a plugin that is away",
	};
	const struct device *first = choice->matches[availability]->pdata[0];
	g_string_append_printf(text, "%u %s", choice->matches[availability]->len,
			       phrases[availability]);
	if (availability == AVAILABILITY_UNUSABLE)
		g_string_append_printf(text, " (%s %s)", first->name, first->obstacle);
	else if (availability == AVAILABILITY_TAINTED)
		g_string_append_printf(text, " (%.64s)",
				       device_taint(first, choice->alternative->tolerations));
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
		g_string_append(text, "none has been published; see berthd's log for a driver's "
				      "refused requests");
	else if (choice->match_count == 0)
		g_string_append(text, "no device matches");
	else if (choice->match_count < count)
		g_string_append_printf(text, "only %u match%s, ", choice->match_count,
				       choice->match_count == 1 ? "es" : "");

	const char *separator = "";
	for (enum availability availability = 0; availability < AVAILABILITY_COUNT;
	     availability++) {
		if (choice->matches[availability]->len == 0)
			continue;
		g_string_append(text, separator);
		describe_availability(text, choice, availability);
		separator = ", ";
	}
}

static bool is_short(const struct need *need)
{
	ARRAY_FOR_EACH(struct choice, choice, need->options)
		if (choice->matches[AVAILABILITY_FREE]->len >= choice->option.count)
			return false;
	return true;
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
	return g_strdup("devices that fit together: each request has free ones, but no choice of "
			"them meets all requests, constraints and shared counters at once");
}
