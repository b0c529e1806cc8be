#include "catalog/schedule.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/snapshot.h"

const struct schedule_state *schedule_state_of(const struct catalog *catalog,
					       const struct schedule *schedule,
					       const struct volume *volume)
{
	g_autofree char *key = schedule_state_key(schedule, volume->name);
	const struct schedule_state *state = table_get(catalog->schedule_states, key);
	bool fits = state && g_str_equal(state->schedule_uid, schedule->uid) &&
		    g_str_equal(state->volume_uid, volume->uid);
	return fits ? state : NULL;
}

int64_t schedule_state_copy_ms(const struct catalog *catalog, const char *namespace,
			       const struct schedule_state *state)
{
	if (!state || !state->copy)
		return 0;
	g_autofree char *key = name_join(namespace, state->copy);
	const struct snapshot *snapshot = table_get(catalog->snapshots, key);
	bool exists = state->copy_is_backup ||
		      (snapshot && snapshot->mark && snapshot->state == SNAPSHOT_READY);
	return exists ? state->copy_ms : 0;
}

struct schedule_index {
	GHashTable *keys; /* from a volume's UID to an array of the keys of its states */
	struct subscription *subscription;
};

int64_t schedule_last_copy_ms(const struct catalog *catalog, const struct volume *volume)
{
	int64_t last_ms = 0;
	const GPtrArray *keys = g_hash_table_lookup(catalog->schedule_index->keys, volume->uid);
	ARRAY_FOR_EACH(const char, key, keys) {
		int64_t copy_ms = schedule_state_copy_ms(catalog, volume->namespace,
							 table_get(catalog->schedule_states, key));
		last_ms = MAX(last_ms, copy_ms);
	}
	return last_ms;
}

static void index_add(const char *key, const void *record, void *data)
{
	const struct schedule_state *state = record;
	struct schedule_index *index = data;
	GPtrArray *keys = g_hash_table_lookup(index->keys, state->volume_uid);
	if (!keys) {
		keys = g_ptr_array_new_with_free_func(g_free);
		g_hash_table_insert(index->keys, g_strdup(state->volume_uid), keys);
	}
	g_ptr_array_add(keys, g_strdup(key));
}

static void on_state(const char *key, const void *detail, void *data)
{
	const struct table_change *change = detail;
	const struct schedule_state *before = change->before;
	struct schedule_index *index = data;
	GPtrArray *keys = before ? g_hash_table_lookup(index->keys, before->volume_uid) : NULL;
	guint position;
	if (keys && g_ptr_array_find_with_equal_func(keys, key, g_str_equal, &position))
		g_ptr_array_remove_index_fast(keys, position);
	if (keys && keys->len == 0)
		g_hash_table_remove(index->keys, before->volume_uid);
	if (change->after)
		index_add(key, change->after, index);
}

struct schedule_index *schedule_index_new(struct table *states)
{
	struct schedule_index *index = g_new(struct schedule_index, 1);
	index->keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					    (GDestroyNotify)g_ptr_array_unref);
	index->subscription = table_subscribe(states, on_state, index);
	table_each(states, index_add, index);
	return index;
}

void schedule_index_free(struct schedule_index *index)
{
	subscription_free(index->subscription);
	g_hash_table_unref(index->keys);
	g_free(index);
}
