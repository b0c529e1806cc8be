#include "device/inventory/pool.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "device/allocate/selector_view.h"
#include "device/cel/cel.h"
#include "device/inventory/capacity.h"
#include "device/inventory/taint.h"

#define SLICE_MAX_DEVICES 128
#define POOL_NAME_MAX_BYTES 253
#define DEVICE_MAX_BINDING_CONDITIONS 16

static json_t *spec_member(const json_t *slice, const char *key)
{
	return json_object_get(json_object_get(slice, "spec"), key);
}

static json_int_t pool_number(const json_t *slice, const char *key)
{
	return json_integer_value(json_object_get(spec_member(slice, "pool"), key));
}

const char *slice_driver(const json_t *slice)
{
	return json_string_value(spec_member(slice, "driver"));
}

const char *slice_pool(const json_t *slice)
{
	return json_get_string(spec_member(slice, "pool"), "name");
}

static bool check_name(const char *path, const char *name, GError **error)
{
	size_t length = strspn(name ?: "", G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./:");
	if (name && length > 0 && length <= POOL_NAME_MAX_BYTES && !name[length])
		return true;
	return error_set(error, ERROR_INVALID,
			 "%s: expected 1 to %d letters, digits and characters of \"-_./:\"", path,
			 POOL_NAME_MAX_BYTES);
}

bool slice_check(const json_t *slice, GError **error)
{
	if (!json_is_object(json_object_get(slice, "metadata")))
		return error_set(error, ERROR_INVALID, "metadata: expected an object");
	if (!name_check("driver", slice_driver(slice) ?: "", error))
		return error_prefix(error, "spec.driver");
	if (!check_name("spec.pool.name", slice_pool(slice), error))
		return false;
	if (pool_number(slice, "resourceSliceCount") < 1)
		return error_set(error, ERROR_INVALID,
				 "spec.pool.resourceSliceCount: it must be at least 1");

	const json_t *devices = spec_member(slice, "devices");
	if (json_array_size(devices) > SLICE_MAX_DEVICES)
		return error_set(error, ERROR_INVALID, "spec.devices: there may be at most %d",
				 SLICE_MAX_DEVICES);
	for (size_t i = 0; i < json_array_size(devices); i++) {
		g_autofree char *path = g_strdup_printf("spec.devices[%zu].name", i);
		if (!check_name(path, json_get_string(json_array_get(devices, i), "name"), error))
			return false;
	}
	return true;
}

static char *counter_key(const char *set, const char *name)
{
	return g_strconcat(set ?: "", "\n", name, NULL);
}

/* `set_names` is the set of those seen so far. */
static void add_counters(struct pool *pool, const json_t *sets, GHashTable *set_names)
{
	for (size_t i = 0; i < json_array_size(sets); i++) {
		json_t *set = json_array_get(sets, i);
		const char *set_name = json_get_string(set, "name") ?: "";
		if (!g_hash_table_add(set_names, (void *)set_name))
			pool->obstacle = "is in a pool that defines a counter set twice";
		const char *name;
		json_t *amount;
		json_object_foreach(json_object_get(set, "counters"), name, amount) {
			struct counter counter = {0};
			if (amount_read(json_object_get(amount, "value"), &counter.capacity))
				g_hash_table_replace(pool->counters, counter_key(set_name, name),
						     g_memdup2(&counter, sizeof(counter)));
		}
	}
}

static void add_draw(struct candidate *candidate, const struct draw *draw)
{
	ARRAY_FOR_EACH(struct draw, earlier, candidate->draws) {
		if (earlier->counter == draw->counter) {
			earlier->amount += draw->amount;
			return;
		}
	}
	if (!candidate->draws)
		candidate->draws = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(candidate->draws, g_memdup2(draw, sizeof(*draw)));
}

/* The device may be another node's: its mistakes make the pool invalid all the same. */
static void add_draws(struct pool *pool, const json_t *device, GHashTable *set_names,
		      struct candidate *candidate)
{
	const json_t *uses = json_object_get(device, "consumesCounters");
	bool sound = true;
	for (size_t i = 0; i < json_array_size(uses); i++) {
		json_t *use = json_array_get(uses, i);
		const char *set_name = json_get_string(use, "counterSet") ?: "";
		sound &= g_hash_table_contains(set_names, set_name);
		const char *name;
		json_t *amount;
		json_object_foreach(json_object_get(use, "counters"), name, amount) {
			g_autofree char *key = counter_key(set_name, name);
			struct draw draw = {.counter = g_hash_table_lookup(pool->counters, key)};
			sound &= draw.counter &&
				 amount_read(json_object_get(amount, "value"), &draw.amount) &&
				 draw.amount >= 0;
			if (sound && candidate)
				add_draw(candidate, &draw);
		}
	}
	if (!sound && !pool->obstacle)
		pool->obstacle =
			"is in a pool whose devices draw on a counter that it does not define";
}

/* NULL if there is one of that name already. */
static struct device *add_device(struct pool *pool, const json_t *json)
{
	const char *name = json_get_string(json, "name");
	struct device *device = g_hash_table_lookup(pool->by_name, name);
	if (device) {
		device->obstacle = "is published twice";
		return NULL;
	}
	bool sound = true;
	device = g_new(struct device, 1);
	*device = (struct device){
		.candidate.shareable =
			json_is_true(json_object_get(json, "allowMultipleAllocations")),
		.pool = pool,
		.name = name,
		.json = json,
		.taints = json_incref(json_object_get(json, "taints")),
		.capacities =
			capacities_new(pool->driver, json_object_get(json, "capacity"), &sound),
	};
	device->view =
		selector_view_new(pool->arena, pool->driver, json, &device->candidate.attributes);
	if (!sound && device->candidate.shareable)
		device->obstacle = "can be shared, and has too many capacities or a malformed one";

	size_t conditions = json_array_size(json_object_get(json, "bindingConditions"));
	size_t failures = json_array_size(json_object_get(json, "bindingFailureConditions"));
	if (MAX(conditions, failures) > DEVICE_MAX_BINDING_CONDITIONS)
		device->obstacle = "has too many binding conditions";
	pool->has_binding_conditions |= conditions > 0;
	g_ptr_array_add(pool->devices, device);
	g_hash_table_insert(pool->by_name, (void *)name, device);
	return device;
}

static void device_free(void *data)
{
	struct device *device = data;
	g_clear_pointer(&device->candidate.attributes, g_hash_table_unref);
	g_clear_pointer(&device->candidate.draws, g_ptr_array_unref);
	g_clear_pointer(&device->capacities, g_ptr_array_unref);
	json_decref(device->taints);
	g_free(device);
}

static void selection_free(void *data)
{
	struct selection *selection = data;
	g_ptr_array_unref(selection->devices);
	g_hash_table_unref(selection->failed);
	g_clear_error(&selection->error);
	g_free(selection);
}

static json_t *newest_of(const json_t *slices)
{
	json_t *newest = json_array();
	size_t i;
	json_t *slice;
	json_array_foreach(slices, i, slice) {
		json_int_t generation = pool_number(slice, "generation");
		json_int_t highest = pool_number(json_array_get(newest, 0) ?: slice, "generation");
		if (generation > highest)
			json_array_clear(newest);
		if (generation >= highest)
			json_array_append(newest, slice);
	}
	return newest;
}

static void add_devices(struct pool *pool, const json_t *slice, GHashTable *set_names,
			const struct placed_node *node)
{
	const json_t *devices = spec_member(slice, "devices");
	pool->is_here |= placement_includes(json_object_get(slice, "spec"), NULL, node);
	for (size_t i = 0; i < json_array_size(devices); i++) {
		const json_t *json = json_array_get(devices, i);
		bool is_here = placement_includes(json_object_get(slice, "spec"), json, node);
		struct device *device = is_here ? add_device(pool, json) : NULL;
		pool->is_here |= is_here;
		add_draws(pool, json, set_names, device ? &device->candidate : NULL);
	}
}

struct pool *pool_new(const json_t *slices, const struct placed_node *node)
{
	struct pool *pool = g_new(struct pool, 1);
	*pool = (struct pool){
		.driver = g_strdup(slice_driver(json_array_get(slices, 0))),
		.name = g_strdup(slice_pool(json_array_get(slices, 0))),
		.devices = g_ptr_array_new_with_free_func(device_free),
		.by_name = g_hash_table_new(g_str_hash, g_str_equal),
		.slices = newest_of(slices),
		.counters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.selections =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, selection_free),
		.arena = cel_arena_new(),
	};
	g_autoptr(GHashTable) set_names = g_hash_table_new(g_str_hash, g_str_equal);
	size_t i;
	json_t *slice;
	json_array_foreach(pool->slices, i, slice)
		add_counters(pool, spec_member(slice, "sharedCounters"), set_names);
	json_array_foreach(pool->slices, i, slice) {
		if (pool_number(slice, "resourceSliceCount") !=
		    (json_int_t)json_array_size(pool->slices))
			pool->obstacle = "is in a pool that its driver has not finished publishing";
		add_devices(pool, slice, set_names, node);
	}
	ARRAY_FOR_EACH(struct device, device, pool->devices)
		device->obstacle = pool->obstacle ?: device->obstacle;
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	g_hash_table_unref(pool->selections);
	g_hash_table_unref(pool->by_name);
	g_ptr_array_unref(pool->devices);
	g_hash_table_unref(pool->counters);
	cel_arena_free(pool->arena);
	json_decref(pool->slices);
	g_free(pool->driver);
	g_free(pool->name);
	g_free(pool);
}

void pool_add_taint(struct pool *pool, const struct taint_rule *rule)
{
	json_auto_t *taint = schema_encode(&taint_schema, &rule->spec.taint);
	ARRAY_FOR_EACH(struct device, device, pool->devices) {
		if (!taint_rule_selects(rule, pool->driver, pool->name, device->name))
			continue;
		/* The array that it has at first belongs to the slice. */
		if (device->taints == json_object_get(device->json, "taints")) {
			json_auto_t *published = device->taints;
			device->taints =
				json_is_array(published) ? json_copy(published) : json_array();
		}
		json_array_append(device->taints, taint);
	}
}

static bool blame(const char *expression, GError **error)
{
	g_autofree char *shown = text_shorten(expression, 200);
	return error_prefix(error, "selector \"%s\"", g_strstrip(shown));
}

static bool narrow(const struct pool *pool, struct selection *selection,
		   const struct cel_program *program, int64_t *cost, GError **error)
{
	int64_t limit = CEL_MAX_COST + (int64_t)pool->devices->len * SELECTION_COST_PER_DEVICE;
	guint kept = 0;
	ARRAY_FOR_EACH(struct device, device, selection->devices) {
		bool matches = true;
		g_autoptr(GError) failure = NULL;
		if (!g_hash_table_contains(selection->failed, device) &&
		    !cel_evaluate(program, device->view, &matches, cost, &failure))
			g_hash_table_add(selection->failed, device);
		if (failure && error_is(failure, ERROR_TOO_LARGE))
			return error_set(error, ERROR_TOO_LARGE, "on device %s/%s/%s: %s",
					 pool->driver, pool->name, device->name, failure->message);
		if (*cost > limit)
			return error_set(error, ERROR_TOO_LARGE,
					 "it costs more than %" G_GINT64_FORMAT
					 " steps on pool %s/%s",
					 limit, pool->driver, pool->name);
		if (matches || failure)
			selection->devices->pdata[kept++] = device;
	}
	g_ptr_array_set_size(selection->devices, (gint)kept);
	return true;
}

static struct selection *selection_new(const struct pool *pool, char *const *expressions)
{
	struct selection *selection = g_new(struct selection, 1);
	*selection = (struct selection){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
	g_ptr_array_extend(selection->devices, pool->devices, NULL, NULL);
	int64_t cost = 0;
	STRV_FOR_EACH(expression, expressions) {
		struct cel_program *program = cel_compile(expression, &selection->error);
		if (program)
			narrow(pool, selection, program, &cost, &selection->error);
		cel_program_free(program);
		if (selection->error) {
			blame(expression, &selection->error);
			break;
		}
	}
	return selection;
}

const struct selection *pool_select(struct pool *pool, char *const *expressions, GError **error)
{
	/* This byte is in no UTF-8. */
	g_autofree char *key =
		expressions ? g_strjoinv("\xff", (char **)expressions) : g_strdup("");
	struct selection *selection = g_hash_table_lookup(pool->selections, key);
	if (!selection) {
		if (g_hash_table_size(pool->selections) >= POOL_MAX_SELECTIONS)
			g_hash_table_remove_all(pool->selections);
		selection = selection_new(pool, expressions);
		g_hash_table_insert(pool->selections, g_steal_pointer(&key), selection);
	}
	if (!selection->error)
		return selection;
	g_propagate_error(error, g_error_copy(selection->error));
	return NULL;
}

bool device_explain_failure(const struct device *device, char *const *expressions, GError **error)
{
	STRV_FOR_EACH(expression, expressions) {
		struct cel_program *program = cel_compile(expression, NULL);
		bool evaluated =
			cel_evaluate(program, device->view, &(bool){0}, &(int64_t){0}, error);
		cel_program_free(program);
		if (evaluated)
			continue;
		error_prefix(error, "on device %s/%s/%s", device->pool->driver, device->pool->name,
			     device->name);
		return blame(expression, error);
	}
	g_assert_not_reached();
}
