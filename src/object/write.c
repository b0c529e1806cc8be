#include "object/write.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "object/json.h"
#include "object/private.h"
#include "object/record.h"
#include "os/clock.h"
#include "store/operation.h"

#define NAME_STEM_MAX_BYTES 245
#define NAME_SUFFIX_BYTES 8

/* What a write comes to, as the table is now. */
struct draft {
	char *name;
	char *key;
	void *record; /* to store; or a copy of the one to delete */
	bool changes;
};

struct writing {
	struct collection *collection;
	struct object_write write; /* owns what it points to */
	object_done_fn *done;
	void *data;

	struct operation *operation;
	struct draft draft;
	json_t *stored; /* once it has succeeded */
};

static void draft_clear(struct draft *draft, const struct object_kind *kind)
{
	schema_free(object_record_schema(kind), draft->record);
	g_free(draft->name);
	g_free(draft->key);
	*draft = (struct draft){0};
}

static char *choose_name(const json_t *meta, GError **error)
{
	const char *given = json_get_string(meta, "name");
	const char *stem = json_get_string(meta, "generateName");
	if (!text_is_empty(given))
		return g_strdup(given);
	if (text_is_empty(stem))
		return error_set(error, ERROR_INVALID, "metadata: give name or generateName");
	g_autofree char *random = g_uuid_string_random();
	return g_strdup_printf("%.*s%.*s", NAME_STEM_MAX_BYTES, stem, NAME_SUFFIX_BYTES, random);
}

/* The caller clears the draft, also after a failure. */
static bool draft_write(const struct collection *collection, const struct object_write *write,
			struct draft *draft, GError **error)
{
	const struct object_kind *kind = collection->kind;
	const json_t *meta = json_object_get(write->object, "metadata");
	bool creates = write->verb == OBJECT_CREATE;
	bool must_exist = !creates && write->verb != OBJECT_APPLY;
	if (!(draft->name = creates ? choose_name(meta, error) : g_strdup(write->name)))
		return false;
	draft->key = collection_key(collection, write->namespace, draft->name);

	const void *old = collection_find(collection, write->namespace, draft->name,
					  must_exist ? error : NULL);
	int64_t version = table_revision(collection->table, draft->key);
	if (must_exist && (!old || !object_check_preconditions(meta, object_record_uid(kind, old),
							       version, error)))
		return false;

	if (write->verb == OBJECT_SET_STATUS)
		draft->record = object_record_with_status(kind, old, write->object, error);
	else if (write->verb != OBJECT_DELETE)
		draft->record = object_to_record(kind, creates ? NULL : old, write->namespace,
						 draft->name, write->object, error);
	else if (object_record_check_unused(kind, old, error))
		draft->record = schema_copy(object_record_schema(kind), old);
	if (!draft->record)
		return false;

	if (creates && old)
		return error_set(error, ERROR_CONFLICT, "%s %s already exists", kind->name,
				 draft->key);
	if (!old && kind->max_objects > 0 && table_size(collection->table) >= kind->max_objects)
		return error_set(error, ERROR_TOO_LARGE, "there are already %u %ss",
				 kind->max_objects, kind->name);
	draft->changes = write->verb == OBJECT_REPLACE || write->verb == OBJECT_DELETE ||
			 !schema_equal(object_record_schema(kind), old, draft->record);
	return true;
}

bool collection_check_write(const struct collection *collection, const struct object_write *write,
			    GError **error)
{
	struct draft draft = {0};
	bool possible = draft_write(collection, write, &draft, error);
	draft_clear(&draft, collection->kind);
	return possible;
}

static void note_stored(struct writing *writing)
{
	const struct collection *collection = writing->collection;
	if (writing->write.verb != OBJECT_DELETE)
		writing->stored = collection_get(collection, writing->write.namespace,
						 writing->draft.name, NULL);
	if (!writing->stored)
		writing->stored =
			object_from_record(collection->kind, writing->draft.record,
					   collection->version, collection->objects->context->node);
	operation_result(writing->operation)->detail = writing->stored;
}

/* A write of unknown outcome is not repeated: a creation would then conflict with itself. */
static void on_committed(enum txn_outcome outcome, const GError *error, void *data)
{
	struct writing *writing = data;
	if (outcome == TXN_COMMITTED)
		note_stored(writing);
	if (outcome == TXN_CONFLICT)
		operation_commit_done(outcome, error, writing->operation);
	else
		operation_step_done(outcome == TXN_COMMITTED, error, writing->operation);
}

static bool advance(struct operation *operation, void *state, GError **error)
{
	struct writing *writing = state;
	struct collection *collection = writing->collection;
	struct draft *draft = &writing->draft;
	if (writing->stored)
		return true;

	draft_clear(draft, collection->kind);
	if (!draft_write(collection, &writing->write, draft, error))
		return false;
	if (!draft->changes) {
		note_stored(writing);
		return true;
	}
	struct txn *txn = txn_new(collection->objects->tables);
	collection_update(collection, txn, draft->key,
			  writing->write.verb == OBJECT_DELETE ? NULL : draft->record);
	txn_commit(txn, on_committed, writing);
	return operation_step(operation);
}

static void on_done(const struct operation_result *result, const GError *error, void *data)
{
	struct writing *writing = data;
	writing->done(
		&(struct object_result){error, error ? NULL : writing->stored, result->changed},
		writing->data);
}

static void writing_free(void *data)
{
	struct writing *writing = data;
	draft_clear(&writing->draft, writing->collection->kind);
	g_free((char *)writing->write.namespace);
	g_free((char *)writing->write.name);
	json_decref((json_t *)writing->write.object);
	json_decref(writing->stored);
	g_free(writing);
}

static struct writing *start(struct collection *collection, const struct object_write *write)
{
	static const struct operation_type type = {advance, .free = writing_free};
	struct objects *objects = collection->objects;
	struct writing *writing = g_new(struct writing, 1);
	*writing = (struct writing){
		.collection = collection,
		.write = {write->verb, g_strdup(write->namespace), g_strdup(write->name),
			  json_deep_copy(write->object)},
	};
	writing->operation = operation_start(
		objects->context, objects->tables, collection->kind->name, write->name ?: "",
		clock_now_ms() + OBJECT_WRITE_TIMEOUT_MS, &type, writing);
	return writing;
}

struct operation *collection_start_write(struct collection *collection,
					 const struct object_write *write)
{
	return start(collection, write)->operation;
}

void collection_write(struct collection *collection, const struct object_write *write,
		      object_done_fn *done, void *data)
{
	struct writing *writing = start(collection, write);
	writing->done = done;
	writing->data = data;
	operation_on_done(writing->operation, on_done, writing);
}
