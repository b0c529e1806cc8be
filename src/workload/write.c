#include "workload/write.h"

#include "base/each.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "workload/admission.h"
#include "workload/adopt.h"
#include "workload/setup/volume_setup.h"
#include "workload/volume_lookup.h"

/* A step that writes the record, the catalog or both. On one host they share a commit. */
struct write {
	struct workloads *workloads;
	struct work *work;
	unsigned int edits;
	unsigned int pending;
	GError *error;
};

static void end_part(struct write *write, enum txn_outcome outcome, const GError *error)
{
	struct workload *workload = workload_find(write->workloads, work_key(write->work));
	if (error && outcome != TXN_CONFLICT && !write->error)
		write->error = g_error_copy(error);
	/* A store that is away comes back. A full disk needs someone to be told. */
	if (outcome == TXN_FAILED && !error_is(error, ERROR_UNAVAILABLE) && !workload->refusal)
		workload->refusal = g_error_copy(error);
	workload_notify(write->workloads, workload->key);
	if (--write->pending > 0)
		return;

	if (!write->error)
		g_clear_error(&workload->refusal);
	work_end(write->work, write->error);
	g_clear_error(&write->error);
	g_free(write);
}

static void on_catalog_written(enum txn_outcome outcome, const GError *error, void *write)
{
	end_part(write, outcome, error);
}

static void on_saved(enum txn_outcome outcome, const GError *error, void *data)
{
	struct write *write = data;
	struct workload *workload = workload_find(write->workloads, work_key(write->work));
	if (outcome == TXN_COMMITTED && write->edits == workload->edits) {
		workload->saved_edits = write->edits;
		schema_free(&workload_record_schema, g_steal_pointer(&workload->draft));
		/* Unmounting must not wait for the other half of this step, should etcd be slow. */
		if (workload_record(workload)->releasing)
			workload_update_demand(workload);
		adopt_note_saved(write->workloads);
	}
	end_part(write, outcome, error);
}

static bool begin_write(struct work *work)
{
	return work_begin(work, &(struct work_step){"store", .topic = TOPIC_CATALOG,
						    .hint = "make room on the disk, or repair it",
						    .longest_retry_ms = CATALOG_RETRY_MS});
}

/* The step has begun. Takes the change, which may be NULL. */
static void write_both(const struct workload *workload, struct work *work,
		       struct catalog_change *change)
{
	bool unsaved = !workload_is_saved(workload);
	if (!unsaved && !change) {
		work_end(work, NULL);
		return;
	}

	struct write *write = g_new(struct write, 1);
	*write = (struct write){workload->workloads, work, workload->edits, unsaved + !!change};
	if (unsaved) {
		struct txn *txn = txn_new(table_owner(workload->workloads->table));
		txn_update(txn, workload->workloads->table, workload->key, workload->draft);
		txn_commit(txn, on_saved, write);
	}
	if (change)
		catalog_change_commit(change, on_catalog_written, write);
}

void workload_save(struct workload *workload, struct work *work)
{
	if (begin_write(work))
		write_both(workload, work, NULL);
}

void workload_admit(struct workload *workload, struct work *work)
{
	struct admission *admission = workload->workloads->admission;
	if (!begin_write(work))
		return;
	if (!workload_record_is_resolved(workload_record(workload))) {
		struct workload_record *draft = workload_edit(workload);
		admission_resolve(admission, draft);
		volume_setup_resolve(workload->workloads, draft);
	}
	write_both(workload, work, admission_take_claims(admission, workload_record(workload)));
}

void workload_claim_found(struct workload *workload, struct work *work)
{
	if (begin_write(work))
		write_both(workload, work,
			   admission_take_found(workload->workloads->admission,
						workload_record(workload)));
}

/* A claim whose volume is being changed is left for the next look. *topic gets its line. So
 * are those that do not fit into one transaction: others' claims may have made the records grow. */
static struct catalog_change *retire_claims(const struct workload *workload, char **topic)
{
	struct catalog *catalog = workload->workloads->catalog;
	const struct workload_record *record = workload_record(workload);
	struct catalog_change *change = NULL;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = workload_volume_key(catalog, record, intent);
		const struct claim *claim = volume_claim(catalog_volume(catalog, key), record->uid);
		if (!claim || claim->state != CLAIM_TAKEN)
			continue;
		if (catalog_is_changing(catalog, key)) {
			g_free(*topic);
			*topic = admission_line_topic(key, LINE_TO_RETIRE);
			continue;
		}
		if (change && !txn_has_room(change->txn))
			break;
		g_autoptr(volume_record) volume = volume_copy(catalog_volume(catalog, key));
		volume_retire_claim(volume, record->uid);
		change = change ?: catalog_change_new(catalog);
		catalog_change_volume(change, key, volume);
	}
	return change;
}

void workload_retire_claims(struct workload *workload, struct work *work)
{
	g_autofree char *topic = NULL;
	struct catalog_change *change = retire_claims(workload, &topic);
	if (!change && workload_is_saved(workload))
		work_wait(work, &(struct work_wait){"the store", .topic = topic, .routine = true,
						    .in_line = topic != NULL});
	else if (begin_write(work))
		write_both(workload, work, change);
	else if (change)
		catalog_change_free(change);
}

void workload_delete(struct workload *workload, struct work *work)
{
	if (!begin_write(work))
		return;

	/* It is still a workload between this write and the next look. */
	if (!workload->draft)
		workload->draft = schema_copy(&workload_record_schema, workload_record(workload));
	struct txn *txn = txn_new(table_owner(workload->workloads->table));
	txn_update(txn, workload->workloads->table, workload->key, NULL);
	txn_commit_step(txn, work);
}
