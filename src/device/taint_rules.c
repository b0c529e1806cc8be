#include "device/taint_rules.h"

#include "device/inventory/inventory.h"

struct taint_rules {
	const struct device_manager *manager;
	struct subscription *subscription;
};

static void set_rule(const char *name, const void *rule, void *data)
{
	const struct taint_rules *rules = data;
	inventory_set_taint_rule(rules->manager->inventory, name, rule);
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
	*rules = (struct taint_rules){manager, table_subscribe(table, on_rule, rules)};
	table_each(table, set_rule, rules);
	return rules;
}

void taint_rules_free(struct taint_rules *rules)
{
	if (rules)
		subscription_free(rules->subscription);
	g_free(rules);
}
