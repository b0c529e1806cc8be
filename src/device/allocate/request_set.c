#include "device/allocate/choice.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "device/inventory/capacity.h"
#include "device/inventory/taint.h"

static void choice_free(void *data)
{
	struct choice *choice = data;
	for (int availability = 0; availability < AVAILABILITY_COUNT; availability++)
		g_ptr_array_unref(choice->matches[availability]);
	g_ptr_array_unref(choice->option.candidates);
	g_ptr_array_unref(choice->option.constraints);
	g_hash_table_unref(choice->option.shares);
	g_strfreev(choice->expressions);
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

static bool has_room(const GPtrArray *share, bool with_holds)
{
	ARRAY_FOR_EACH(struct draw, draw, share) {
		const struct counter *counter = draw->counter;
		if (counter->used + (with_holds ? counter->held : 0) + draw->amount >
		    counter->capacity)
			return false;
	}
	return true;
}

static enum availability availability_of(const struct request_set *request_set,
					 const struct choice *choice, const struct device *device)
{
	const GPtrArray *share = g_hash_table_lookup(choice->option.shares, device);
	bool admin = choice->option.admin;
	if (!inventory_driver_is_up(request_set->inventory, device->pool->driver))
		return AVAILABILITY_AWAY;
	if (device->obstacle)
		return AVAILABILITY_UNUSABLE;
	/* Looking into a device that ails is what administrative access is for. */
	if (device->unhealthy && !admin)
		return AVAILABILITY_UNHEALTHY;
	if (taints_find_barrier(device->taints, choice->alternative->tolerations))
		return AVAILABILITY_TAINTED;
	if (admin)
		return AVAILABILITY_FREE;
	if (device->taken || inventory_twin_is_taken(request_set->inventory, device))
		return AVAILABILITY_TAKEN;
	if (!has_room(share, false))
		return AVAILABILITY_FULL;
	bool held =
		inventory_is_held_back(request_set->inventory, device) || !has_room(share, true);
	return held ? AVAILABILITY_HELD_BACK : AVAILABILITY_FREE;
}

/* Whether the device has the capacity that is asked for. Notes what a share of it would take. */
static bool measure(struct choice *choice, const struct device *device)
{
	json_t *requests = json_object_get(choice->alternative->capacity, "requests");
	if (!device->candidate.shareable && json_object_size(requests) == 0)
		return true;
	g_autoptr(GPtrArray) share =
		capacities_draw(device->capacities, device->pool->driver, requests);
	if (share && device->candidate.shareable)
		g_hash_table_insert(choice->option.shares, (void *)device, g_ptr_array_ref(share));
	return share;
}

static bool has_found_enough(const struct choice *choice)
{
	guint found = choice->matches[AVAILABILITY_FREE]->len +
		      choice->matches[AVAILABILITY_HELD_BACK]->len;
	return choice->alternative->mode != ALLOCATE_ALL &&
	       found >= MAX(choice->alternative->count, 1);
}

/* Kubernetes tries the devices that are not in use, in order, until it has enough; for All it tries
 * every one. A selector's error counts only on a device that it would get to. */
static void note_failure(const struct request_set *request_set, struct choice *choice,
			 struct device *device)
{
	bool reached = choice->alternative->mode == ALLOCATE_ALL ||
		       (availability_of(request_set, choice, device) == AVAILABILITY_FREE &&
			!has_found_enough(choice));
	if (reached && !choice->failed_on)
		choice->failed_on = device;
	g_ptr_array_add(choice->matches[AVAILABILITY_SELECTOR_FAILS], device);
}

static bool add_matches(const struct request_set *request_set, struct choice *choice,
			struct pool *pool, GError **error)
{
	/* A device plugin may reset a device when it is asked for it. */
	if (choice->option.admin && driver_is_device_plugin(pool->driver))
		return !choice->meaning.driver ||
		       error_set(error, ERROR_UNSUPPORTED,
				 "adminAccess needs a DRA driver, and %s is a device plugin",
				 pool->driver);
	const struct selection *selection = pool_select(pool, choice->expressions, error);
	if (!selection)
		return false;
	ARRAY_FOR_EACH(struct device, device, selection->devices) {
		if (g_hash_table_contains(selection->failed, device)) {
			note_failure(request_set, choice, device);
		} else if (!measure(choice, device)) {
			g_ptr_array_add(choice->matches[AVAILABILITY_TOO_SMALL], device);
		} else {
			g_ptr_array_add(
				choice->matches[availability_of(request_set, choice, device)],
				device);
			choice->match_count++;
		}
	}
	return true;
}

static bool has_match_from(const struct choice *choice, const char *driver)
{
	ARRAY_FOR_EACH(struct device, device, choice->matches[AVAILABILITY_FREE])
		if (g_str_equal(device->pool->driver, driver))
			return true;
	return false;
}

static bool find_matches(struct request_set *request_set, struct choice *choice, GError **error)
{
	const struct device_class *class = choice->meaning.class;
	ARRAY_FOR_EACH(struct selector, selector, class ? class->spec.selectors : NULL)
		strv_append(&choice->expressions, selector->cel.expression);
	ARRAY_FOR_EACH(struct selector, selector, choice->alternative->selectors)
		strv_append(&choice->expressions, selector->cel.expression);

	g_autoptr(GPtrArray) pools =
		inventory_pools(request_set->inventory, choice->meaning.driver);
	/* Devices that are ready come before those that may have to be attached first. */
	for (int late = 0; late <= 1; late++)
		ARRAY_FOR_EACH(struct pool, pool, pools)
			if (pool->has_binding_conditions == late &&
			    !add_matches(request_set, choice, pool, error))
				return error_prefix(error, "request %s", choice->name);
	ARRAY_FOR_EACH(struct pool, pool, choice->alternative->mode == ALLOCATE_ALL ? pools : NULL)
		if (pool->obstacle && pool->is_here && has_match_from(choice, pool->driver))
			choice->unsettled = pool;
	return true;
}

static void share_free(void *share)
{
	g_ptr_array_unref(share);
}

static bool add_choice(struct request_set *request_set, struct requested_resource_claim *claim,
		       struct need *need, const struct resource_claim_request *request,
		       const struct alternative *alternative, GError **error)
{
	struct choice *choice = g_new0(struct choice, 1);
	choice->option = (struct option){
		.candidates = g_ptr_array_new(),
		.constraints = g_ptr_array_new(),
		.shares = g_hash_table_new_full(NULL, NULL, NULL, share_free),
		.admin = alternative->admin_access,
	};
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

	/* As in Kubernetes, All passes over a shared device that has no room left. */
	guint count = alternative->mode == ALLOCATE_ALL
			      ? choice->match_count - choice->matches[AVAILABILITY_FULL]->len
			      : (guint)MIN(alternative->count, G_MAXINT);
	choice->option.count = MAX(count, 1);
	return true;
}

static bool check_counts(const struct need *need, GError **error)
{
	ARRAY_FOR_EACH(struct choice, choice, need->options)
		if (choice->option.count <= REQUEST_MAX_DEVICES)
			return true;
	const struct choice *first = need->options->pdata[0];
	return error_set(error, ERROR_TOO_LARGE,
			 "request %s matches %u devices, and one request can have %d", first->name,
			 first->option.count, REQUEST_MAX_DEVICES);
}

/* The alternatives after one that has enough devices are not looked at. */
static bool check_selectors(const struct need *need, GError **error)
{
	ARRAY_FOR_EACH(struct choice, choice, need->options) {
		if (choice->failed_on) {
			device_explain_failure(choice->failed_on, choice->expressions, error);
			return error_prefix(error, "request %s", choice->name);
		}
		if (choice_has_enough(choice) || has_found_enough(choice))
			break;
	}
	return true;
}

static bool asks_for_admin_access(const struct resource_claim_spec *spec)
{
	ARRAY_FOR_EACH(struct resource_claim_request, request, spec->devices.requests)
		if (request->exactly && request->exactly->admin_access)
			return true;
	return false;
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
		need->admin_claim = asks_for_admin_access(spec) ? claim : NULL;
		g_ptr_array_add(request_set->needs, need);
		g_ptr_array_add(claim->needs, need);
		if (request->exactly &&
		    !add_choice(request_set, claim, need, request, request->exactly, error))
			return false;
		ARRAY_FOR_EACH(struct alternative, alternative, request->first_available)
			if (!add_choice(request_set, claim, need, request, alternative, error))
				return false;
		if (!check_selectors(need, error) || !check_counts(need, error))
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
			     availability <= worst && choice_is_possible(choice); availability++)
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
			if (!need->chosen->admin)
				inventory_hold_back(
					request_set->inventory, device,
					g_hash_table_lookup(need->chosen->shares, device));
	return verdict;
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
