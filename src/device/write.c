#include "device/write.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

static void attempt(struct write *write);

static void on_ended(enum txn_outcome outcome, const GError *error, void *data)
{
	struct write *write = data;
	if (outcome == TXN_CONFLICT && write->attempts < WRITE_MAX_ATTEMPTS) {
		attempt(write);
		return;
	}
	if (!error && write->finish)
		write->finish(write);
	write->done(&(struct written){error, error ? NULL : write->output, write->changed},
		    write->data);
	g_free(write->namespace);
	g_free(write->name);
	json_decref(write->input);
	json_decref(write->output);
	g_free(write);
}

static void attempt(struct write *write)
{
	struct txn *txn = txn_new(write->tables);
	GError *error = NULL;
	json_decref(g_steal_pointer(&write->output));
	if (!write->build(write, txn, &error))
		txn_refuse(txn, error);
	write->changed = txn_has_writes(txn);
	write->attempts++;
	txn_commit(txn, on_ended, write);
}

void write_start(const struct write *model, const char *namespace, const char *name,
		 const json_t *input)
{
	struct write *write = g_memdup2(model, sizeof(*model));
	write->namespace = g_strdup(namespace);
	write->name = g_strdup(name);
	write->input = json_deep_copy(input);
	attempt(write);
}

bool write_check_preconditions(const json_t *object, const char *uid, int64_t version,
			       GError **error)
{
	const json_t *meta = json_object_get(object, "metadata");
	const char *given_uid = json_get_string(meta, "uid");
	const char *given_version = json_get_string(meta, "resourceVersion");
	g_autofree char *version_text = g_strdup_printf("%" G_GINT64_FORMAT, version);
	if (!text_is_empty(given_uid) && !g_str_equal(given_uid, uid))
		return error_set(error, ERROR_CONFLICT, "the object has been replaced by another");
	if (!text_is_empty(given_version) && !g_str_equal(given_version, version_text))
		return error_set(error, ERROR_CONFLICT,
				 "the object has been modified; read it again and retry");
	return true;
}
