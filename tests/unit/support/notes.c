#include "support/notes.h"

#define SCHEMA_TYPE struct note
const struct schema note_schema = SCHEMA({
	FIELD_STRING("text", text),
	FIELD_INT("count", count),
	FIELD_END,
});
#undef SCHEMA_TYPE

const struct table_spec notes_spec = {"notes", &note_schema, .version = 1};

void ending_record(enum txn_outcome outcome, const GError *error, void *data)
{
	struct ending *ending = data;
	assert_false(ending->ended);
	assert_int_equal(outcome == TXN_COMMITTED, error == NULL);
	*ending = (struct ending){true, outcome, error ? g_error_copy(error) : NULL};
}

enum txn_outcome commit_and_wait(struct loop *loop, struct txn *txn, GError **error)
{
	struct ending ending = {0};
	txn_commit(txn, ending_record, &ending);
	assert_false(ending.ended);
	run_until(loop, ending.ended);
	if (ending.error)
		g_propagate_error(error, ending.error);
	return ending.outcome;
}

enum txn_outcome note_write(struct loop *loop, struct table *table, const char *key,
			    const char *text, GError **error)
{
	struct txn *txn = txn_new(table_owner(table));
	txn_update(txn, table, key, text ? &(struct note){(char *)text} : NULL);
	return commit_and_wait(loop, txn, error);
}

static void on_raw_result(const struct store_result *result, void *ending)
{
	ending_record(result->outcome, result->error, ending);
}

void raw_write(struct store *store, const char *key, const char *value)
{
	struct store_request *request = store_request_new();
	store_request_write(request, &(struct store_write){(char *)key, (char *)value});
	struct ending ending = {0};
	store_commit(store, request, on_raw_result, &ending);
	run_until(store->loop, ending.ended);
	assert_no_error(ending.error);
}

const char *note_text(const struct table *table, const char *key)
{
	const struct note *note = table_get(table, key);
	return note ? note->text : "(none)";
}
