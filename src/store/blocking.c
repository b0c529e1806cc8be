#include "store/blocking.h"

#include "base/error.h"

struct answer {
	bool given;
	GError *error;
	GHashTable *values;
	int64_t revision;
};

static bool await_answer(struct loop *loop, struct answer *answer, GError **error)
{
	while (!answer->given)
		loop_turn(loop);
	if (answer->error)
		g_propagate_error(error, answer->error);
	return !answer->error;
}

static void stored_value_free(void *data)
{
	struct stored_value *value = data;
	g_free(value->text);
	g_free(value);
}

static void on_listing(void *data)
{
	struct answer *answer = data;
	if (!answer->given)
		g_hash_table_remove_all(answer->values);
}

static void on_entry(const struct store_entry *entry, void *data)
{
	struct answer *answer = data;
	if (answer->given || answer->error)
		return;

	if (entry->error) {
		answer->error = error_new(ERROR_CORRUPT, "the stored record %s %s", entry->key,
					  entry->error->message);
		return;
	}
	struct stored_value value = {g_strdup(entry->value), entry->revision};
	g_hash_table_insert(answer->values, g_strdup(entry->key), g_memdup2(&value, sizeof(value)));
}

static void on_reached(int64_t revision, void *data)
{
	((struct answer *)data)->given = true;
}

static void on_lost(const GError *error, void *data)
{
	struct answer *answer = data;
	if (!answer->given && !answer->error)
		answer->error = g_error_copy(error);
	answer->given = true;
}

GHashTable *store_list_and_wait(struct store *store, const char *prefix, GError **error)
{
	static const struct store_watcher watcher = {on_listing, on_entry, on_reached, on_lost};
	g_autoptr(GHashTable) values =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, stored_value_free);
	struct answer answer = {.values = values};
	if (!store->shared)
		return store_read(store, prefix, on_entry, &answer, &answer.revision, error)
			       ? g_steal_pointer(&values)
			       : NULL;

	struct store_watch *watch = store_watch(store, prefix, &watcher, &answer);
	bool listed = await_answer(store->loop, &answer, error);
	store_unwatch(store, watch);
	return listed ? g_steal_pointer(&values) : NULL;
}

static void on_result(const struct store_result *result, void *data)
{
	*(struct answer *)data = (struct answer){
		.given = true,
		.error = result->error ? g_error_copy(result->error) : NULL,
		.revision = result->revision,
	};
}

bool store_commit_and_wait(struct store *store, struct store_request *request, int64_t *revision,
			   GError **error)
{
	struct answer answer = {0};
	store_commit(store, request, on_result, &answer);
	bool committed = await_answer(store->loop, &answer, error);
	if (revision)
		*revision = answer.revision;
	return committed;
}
