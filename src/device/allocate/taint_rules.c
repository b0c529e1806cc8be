#include "device/allocate/taint_rules.h"

#include "base/each.h"
#include "base/text.h"
#include "device/consumers.h"
#include "device/inventory/inventory.h"
#include "device/inventory/taint.h"
#include "os/clock.h"

/* A rule whose effect is NoExecute. */
struct evicting_rule {
	struct taint_rule *rule;
	int64_t added_ms; /* wall time */
};

struct taint_rules {
	const struct device_manager *manager;
	struct subscription *subscription;
	GHashTable *evicting; /* of struct evicting_rule, by name */
};

static void evicting_rule_free(void *data)
{
	struct evicting_rule *evicting = data;
	schema_free(&taint_rule_schema, evicting->rule);
	g_free(evicting);
}

/* Without a timeAdded, it is when this run of the daemon first saw the rule with that effect. */
static int64_t time_added_ms(const struct taint *taint, const struct evicting_rule *before)
{
	g_autoptr(GDateTime) time =
		taint->time_added ? g_date_time_new_from_iso8601(taint->time_added, NULL) : NULL;
	if (time)
		return g_date_time_to_unix(time) * 1000;
	return before ? before->added_ms : clock_wall_ms();
}

static void set_rule(const char *name, const void *record, void *data)
{
	const struct taint_rules *rules = data;
	const struct taint_rule *rule = record;
	inventory_set_taint_rule(rules->manager->inventory, name, rule);
	if (!rule || !text_equal(rule->spec.taint.effect, "NoExecute")) {
		g_hash_table_remove(rules->evicting, name);
		return;
	}
	const struct evicting_rule evicting = {
		schema_copy(&taint_rule_schema, rule),
		time_added_ms(&rule->spec.taint, g_hash_table_lookup(rules->evicting, name))};
	g_hash_table_insert(rules->evicting, g_strdup(name),
			    g_memdup2(&evicting, sizeof(evicting)));
}

static void on_rule(const char *name, const void *detail, void *rules)
{
	const struct table_change *change = detail;
	set_rule(name, change->after, rules);
}

struct taint_rules *taint_rules_new(const struct device_manager *manager)
{
	struct table *table = collection_table(manager->collections[KIND_DEVICE_TAINT_RULE]);
	struct taint_rules *rules = g_new(struct taint_rules, 1);
	*rules = (struct taint_rules){
		manager, table_subscribe(table, on_rule, rules),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, evicting_rule_free)};
	table_each(table, set_rule, rules);
	return rules;
}

void taint_rules_free(struct taint_rules *rules)
{
	if (!rules)
		return;
	subscription_free(rules->subscription);
	g_hash_table_unref(rules->evicting);
	g_free(rules);
}

bool device_manager_may_evict(const struct device_manager *manager)
{
	return g_hash_table_size(manager->taint_rules->evicting) > 0;
}

static void note_result(const struct device_manager *manager, const struct allocation *allocation,
			const struct allocated_device *result, struct device_eviction *earliest)
{
	const char *pool =
		allocation_renamed_pool(allocation, result, manager->context->node) ?: result->pool;
	HASH_FOR_EACH(struct evicting_rule, evicting, manager->taint_rules->evicting) {
		const struct taint_rule *rule = evicting->rule;
		if (!taint_rule_selects(rule, result->driver, pool, result->device))
			continue;
		int64_t grace_ms = taint_tolerated_ms(&rule->spec.taint, result->tolerations);
		if (grace_ms != INT64_MAX &&
		    (!earliest->rule || evicting->added_ms + grace_ms < earliest->due_ms))
			*earliest = (struct device_eviction){rule->meta.name, result->device,
							     evicting->added_ms + grace_ms};
	}
}

struct device_eviction device_manager_eviction(const struct device_manager *manager,
					       const char *uid)
{
	struct device_eviction earliest = {0};
	const struct device_request *request = consumers_request(manager->consumers, uid);
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, request ? request->refs : NULL) {
		const struct resource_claim *claim =
			table_get(manager->resource_claim_table, ref->key);
		if (resource_claim_reservation(claim, uid))
			ARRAY_FOR_EACH(struct allocated_device, result, claim->allocation->results)
				note_result(manager, claim->allocation, result, &earliest);
	}
	return earliest;
}
