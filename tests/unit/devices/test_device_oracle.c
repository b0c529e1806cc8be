/* Random inventories and claims go through slices, CEL, the inventory and the allocator. An oracle
 * that shares none of that code tries every assignment of devices to requests. */
#include "support/testing.h"

#include "base/each.h"
#include "device/allocate/request_set.h"

#define SEEDS 1500
#define DEVICES 6
#define REQUESTS 3
#define ALTERNATIVES 2
#define CONSTRAINTS 2
#define COUNTERS 2
#define GROUPS 3
#define SHAREABLE 2

struct model_device {
	int size;
	int groups; /* a set of bits; if empty, it has no such attribute */
	int room;   /* its capacity, if it can be shared; else 0 */
	int draws[COUNTERS];
	bool tainted, taken, unhealthy;
};

struct model_alternative {
	int least_size;
	int count; /* 0: all */
	int share; /* what it takes of a device with room; 0: all */
	bool tolerates;
};

struct model {
	struct model_device devices[DEVICES];
	int capacity[COUNTERS];
	int request_count;
	int alternative_count[REQUESTS];
	struct model_alternative alternatives[REQUESTS][ALTERNATIVES];
	int constraint_count;
	struct {
		bool distinct;
		int requests; /* a set of bits, not empty */
	} constraints[CONSTRAINTS];
};

struct answer {
	int alternative[REQUESTS];
	int owners[DEVICES]; /* a set of bits */
};

#define UPTO(n) g_rand_int_range(random, 0, (n) + 1)
#define ONE_IN(n) (UPTO((n)-1) == 0)

static struct model model_for(guint32 seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct model model = {.request_count = 1 + UPTO(REQUESTS - 1),
			      .constraint_count = UPTO(CONSTRAINTS)};
	bool partitioned = ONE_IN(2);
	bool has_lists = ONE_IN(2);
	bool has_shares = ONE_IN(3);
	for (int c = 0; c < COUNTERS; c++)
		model.capacity[c] = 3 + UPTO(3);
	for (struct model_device *device = model.devices; device < model.devices + DEVICES;
	     device++) {
		device->size = UPTO(3);
		device->groups = ONE_IN(12) ? 0 : 1 << UPTO(GROUPS - 1);
		device->groups |= has_lists ? 1 << UPTO(GROUPS - 1) : 0;
		device->room = has_shares && device < model.devices + SHAREABLE ? 2 + UPTO(2) : 0;
		device->tainted = ONE_IN(8);
		device->taken = ONE_IN(8);
		device->unhealthy = ONE_IN(16);
		for (int c = 0; c < COUNTERS; c++)
			device->draws[c] = partitioned ? UPTO(2) : 0;
	}
	for (int r = 0; r < model.request_count; r++) {
		model.alternative_count[r] = 1 + UPTO(ALTERNATIVES - 1);
		for (struct model_alternative *each = model.alternatives[r];
		     each < model.alternatives[r] + ALTERNATIVES; each++) {
			each->count = ONE_IN(8) ? 0 : 1 + UPTO(1);
			each->least_size = each->count ? UPTO(2) : 3;
			each->share = has_shares && each->count ? UPTO(2) : 0;
			each->tolerates = ONE_IN(2);
		}
	}
	for (int k = 0; k < CONSTRAINTS; k++) {
		model.constraints[k].distinct = ONE_IN(2);
		model.constraints[k].requests = 1 + UPTO((1 << model.request_count) - 2);
	}
	return model;
}

/*
 * The oracle
 */

static bool request_is_met(const struct model *model, const struct answer *answer, int request)
{
	const struct model_alternative *wanted =
		&model->alternatives[request][answer->alternative[request]];
	int owned = 0;
	int matching = 0;
	for (int d = 0; d < DEVICES; d++) {
		const struct model_device *device = &model->devices[d];
		bool matches = device->size >= wanted->least_size;
		matching += matches;
		if (!(answer->owners[d] & 1 << request))
			continue;
		if (!matches || (wanted->share > 0 && !device->room && d % 2) || device->taken ||
		    device->unhealthy || (device->tainted && !wanted->tolerates))
			return false;
		owned++;
	}
	return owned > 0 && owned == (wanted->count ?: matching);
}

static bool constraint_holds(const struct model *model, const struct answer *answer, int k)
{
	int common = ~0;
	int seen = 0;
	for (int d = 0; d < DEVICES; d++) {
		int groups = model->devices[d].groups;
		int uses = __builtin_popcount(
			(unsigned int)(answer->owners[d] & model->constraints[k].requests));
		for (; uses > 0; uses--) {
			common &= groups;
			if (!groups || (model->constraints[k].distinct ? seen & groups : !common))
				return false;
			seen |= groups;
		}
	}
	return true;
}

static bool room_suffices(const struct model *model, const struct answer *answer, int d)
{
	int room = model->devices[d].room;
	int taken = 0;
	for (int r = 0; r < model->request_count; r++)
		if (answer->owners[d] & 1 << r)
			taken += model->alternatives[r][answer->alternative[r]].share ?: room;
	return room == 0 || taken <= room;
}

static bool counter_suffices(const struct model *model, const struct answer *answer, int c)
{
	int drawn = 0;
	int used = 0;
	for (int d = 0; d < DEVICES; d++) {
		drawn += answer->owners[d] ? model->devices[d].draws[c] : 0;
		used += model->devices[d].taken ? model->devices[d].draws[c] : 0;
	}
	return drawn == 0 || used + drawn <= model->capacity[c];
}

static bool is_valid(const struct model *model, const struct answer *answer)
{
	bool valid = true;
	for (int r = 0; valid && r < model->request_count; r++)
		valid = request_is_met(model, answer, r);
	for (int k = 0; valid && k < model->constraint_count; k++)
		valid = constraint_holds(model, answer, k);
	for (int d = 0; valid && d < SHAREABLE; d++)
		valid = room_suffices(model, answer, d);
	for (int c = 0; valid && c < COUNTERS; c++)
		valid = counter_suffices(model, answer, c);
	return valid;
}

static bool try_owners(const struct model *model, struct answer *answer, int d)
{
	if (d == DEVICES)
		return is_valid(model, answer);
	for (int owners = 0; owners < 1 << model->request_count; owners++) {
		answer->owners[d] = owners;
		if ((model->devices[d].room || !(owners & (owners - 1))) &&
		    try_owners(model, answer, d + 1))
			return true;
	}
	return false;
}

static bool try_alternatives(const struct model *model, struct answer *answer, int r)
{
	if (r == model->request_count)
		return try_owners(model, answer, 0);
	for (answer->alternative[r] = 0; answer->alternative[r] < model->alternative_count[r];
	     answer->alternative[r]++)
		if (try_alternatives(model, answer, r + 1))
			return true;
	return false;
}

/*
 * The same, as berth is told it
 */

static json_t *counter_set(const char *key, const int *amounts)
{
	json_t *counters = json_object();
	for (int c = 0; c < COUNTERS; c++)
		if (amounts[c] > 0)
			json_object_set_new(
				counters, c ? "b" : "a",
				json_pack("{so}", "value", json_sprintf("%dGi", amounts[c])));
	return json_pack("[{ssso}]", key, "set", "counters", counters);
}

static json_t *device_json(const struct model_device *device, int d)
{
	json_t *group = json_pack("{s[]}", "ints");
	for (int g = 0; g < GROUPS; g++)
		if (device->groups & 1 << g)
			json_array_append_new(json_object_get(group, "ints"), json_integer(g));
	/* Of those that cannot be shared, every second one is too small for any share. */
	json_t *capacity = json_pack("{s{si}}", "m", "value", device->room ?: d % 2 ? 0 : 2);
	json_t *taints = json_pack("[{ssss}]", "key", "hot", "effect",
				   device->tainted ? "NoSchedule" : "None");
	return json_pack("{sos{s{si}so}sososbso}", "name", json_sprintf("%d", d), "attributes",
			 "size", "int", device->size, "group", group, "taints", taints,
			 "consumesCounters", counter_set("counterSet", device->draws),
			 "allowMultipleAllocations", device->room > 0, "capacity", capacity);
}

static struct inventory *inventory_for(const struct model *model)
{
	struct inventory *inventory = inventory_new("n");
	json_t *devices = json_array();
	GHashTable *health = health_list_new();
	for (int d = 0; d < DEVICES; d++) {
		char name[] = {(char)('0' + d), '\0'};
		g_autoptr(GPtrArray) results = g_ptr_array_new();
		g_ptr_array_add(results, &(struct allocated_device){"r", "d", "p", name});
		if (model->devices[d].taken)
			inventory_take(inventory, &(struct allocation){.results = results});
		if (model->devices[d].unhealthy)
			health_list_add(health, "p", name, &(struct health_report){HEALTH_BAD});
		json_array_append_new(devices, device_json(&model->devices[d], d));
	}
	json_auto_t *slice =
		json_pack("{s{sssss{sssi}soso}}", "spec", "driver", "d", "nodeName", "n", "pool",
			  "name", "p", "resourceSliceCount", 1, "devices", devices,
			  "sharedCounters", counter_set("name", model->capacity));
	inventory_put_slice(inventory, "s", slice);
	inventory_set_health(inventory, "d", health);
	inventory_set_driver_up(inventory, "d", true);
	return inventory;
}

static json_t *alternative_json(const struct model_alternative *wanted, int index)
{
	return json_pack(
		"{sosssssis[{s{so}}]s[{ssss}]so*}", "name", json_sprintf("%d", index),
		"deviceClassName", "d", "allocationMode", wanted->count ? "ExactCount" : "All",
		"count", wanted->count, "selectors", "cel", "expression",
		json_sprintf("device.attributes['d'].size >= %d", wanted->least_size),
		"tolerations", "key", wanted->tolerates ? "hot" : "cold", "operator", "Exists",
		"capacity",
		wanted->share ? json_pack("{s{si}}", "requests", "m", wanted->share) : NULL);
}

static struct resource_claim_spec *spec_for(const struct model *model)
{
	json_t *requests = json_array();
	json_t *constraints = json_array();
	for (int r = 0; r < model->request_count; r++) {
		json_t *alternatives = json_array();
		for (int a = 0; a < model->alternative_count[r]; a++)
			json_array_append_new(alternatives,
					      alternative_json(&model->alternatives[r][a], a));
		json_array_append_new(requests, json_pack("{soso}", "name", json_sprintf("%d", r),
							  "firstAvailable", alternatives));
	}
	for (int k = 0; k < model->constraint_count; k++) {
		json_t *names = json_array();
		for (int r = 0; r < model->request_count; r++)
			if (model->constraints[k].requests & 1 << r)
				json_array_append_new(names, json_sprintf("%d", r));
		const char *rule =
			model->constraints[k].distinct ? "distinctAttribute" : "matchAttribute";
		json_array_append_new(constraints,
				      json_pack("{soss}", "requests", names, rule, "d/group"));
	}
	json_auto_t *json =
		json_pack("{s{soso}}", "devices", "requests", requests, "constraints", constraints);
	return schema_decode(&resource_claim_spec_schema, json, NULL);
}

static bool is_the_driver(const char *name, struct class_meaning *meaning, void *data,
			  GError **error)
{
	meaning->driver = name;
	return true;
}

static struct answer answer_of(const struct request_set *request_set)
{
	struct answer answer = {0};
	struct allocation *allocation = request_set_allocation(request_set, 0, "boot");
	ARRAY_FOR_EACH(struct allocated_device, result, allocation->results) {
		int request = result->request[0] - '0';
		int *owners = &answer.owners[result->device[0] - '0'];
		assert_false(*owners & (result->share_id ? 1 << request : ~0));
		*owners |= 1 << request;
		answer.alternative[request] = result->request[2] - '0';
	}
	allocation_free(allocation);
	return answer;
}

/* Returns whether there was an answer. */
static bool compare_with_oracle(guint32 seed)
{
	struct model model = model_for(seed);
	struct answer best = {0};
	bool possible = try_alternatives(&model, &best, 0);

	struct inventory *inventory = inventory_for(&model);
	struct resource_claim_spec *spec = spec_for(&model);
	/* Twice, since a search must leave nothing behind in the devices. */
	for (int round = 0; round < 2; round++) {
		struct request_set *request_set = request_set_new(inventory, is_the_driver, NULL);
		assert_true(request_set_add(request_set, spec, NULL));
		if (request_set_solve(request_set, NULL) !=
		    (possible ? VERDICT_FOUND : VERDICT_IMPOSSIBLE))
			fail_msg("seed %u: the oracle finds %s answer", seed,
				 possible ? "an" : "no");
		struct answer found = possible ? answer_of(request_set) : best;
		if (possible && !is_valid(&model, &found))
			fail_msg("seed %u: the answer breaks a rule", seed);
		if (memcmp(found.alternative, best.alternative, sizeof(best.alternative)) != 0)
			fail_msg("seed %u: an earlier alternative was possible", seed);
		request_set_free(request_set);
	}
	schema_free(&resource_claim_spec_schema, spec);
	inventory_free(inventory);
	return possible;
}

static void the_allocator_agrees_with_brute_force(void **state)
{
	int possible = 0;
	for (guint32 seed = 0; seed < SEEDS; seed++)
		possible += compare_with_oracle(seed);
	assert_in_range(possible, SEEDS / 4, SEEDS * 3 / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(the_allocator_agrees_with_brute_force)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
