#include "store/table.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/log.h"
#include "store/record.h"
#include "store/table_private.h"

struct row {
	void *record;
	int64_t revision;
	uint32_t listing;
	char key[];
};

struct change {
	struct table *table;
	char *key;
	void *after;
	int64_t revision;
	void *before; /* once applied */
};

char *table_stored_key(const struct table *table, const char *key)
{
	return g_strconcat(table->tables->prefix, table->spec.name, "/", key, NULL);
}

/* NULL for a table that this release does not have. */
static struct table *table_of(const struct tables *tables, const char *stored_key, const char **key)
{
	const char *name = stored_key + strlen(tables->prefix);
	const char *slash = strchr(name, '/');
	if (!slash)
		return NULL;

	g_autofree char *table_name = g_strndup(name, slash - name);
	*key = slash + 1;
	return g_hash_table_lookup(tables->by_name, table_name);
}

int64_t tables_revision_of(const struct tables *tables, const char *stored_key)
{
	const char *key = NULL;
	const struct table *table = table_of(tables, stored_key, &key);
	return table ? table_revision(table, key) : 0;
}

/* Takes the record, which may be NULL, and returns the one that it replaces. */
static void *table_replace(struct table *table, const char *key, void *record, int64_t revision)
{
	struct row *row = g_hash_table_lookup(table->rows, key);
	void *before = row ? row->record : NULL;
	if (!row && !record)
		return NULL;

	if (!row) {
		size_t key_bytes = strlen(key) + 1;
		row = g_malloc(sizeof(*row) + key_bytes);
		memcpy(row->key, key, key_bytes);
		g_hash_table_insert(table->rows, row->key, row);
	}
	ARRAY_FOR_EACH(struct table_index, index, table->indexes)
		table_index_note(index, row->key, before, record);
	if (!record) {
		g_hash_table_remove(table->rows, key);
		return before;
	}

	row->record = record;
	row->revision = revision;
	row->listing = table->tables->listing;
	return before;
}

static void *entry_decode(const struct table *table, const struct store_entry *entry,
			  const struct row *earlier, GError **error)
{
	g_autoptr(GError) cause = NULL;
	void *record = entry->error ? NULL
				    : record_decode_after(&table->spec, entry->value,
							  earlier ? earlier->record : NULL, &cause);
	if (!record)
		error_store(error, ERROR_CORRUPT, "the stored record %s %s", entry->key,
			    (entry->error ?: cause)->message);
	return record;
}

/*
 * Following the watch
 */

static void change_clear(void *item)
{
	struct change *change = item;
	schema_free(change->table->spec.schema, change->after);
	schema_free(change->table->spec.schema, change->before);
	g_free(change->key);
}

static GArray *batch_new(void)
{
	GArray *batch = g_array_new(false, false, sizeof(struct change));
	g_array_set_clear_func(batch, change_clear);
	return batch;
}

static void batch_add(struct table *table, const char *key, void *after, int64_t revision)
{
	struct change change = {table, g_strdup(key), after, revision};
	g_array_append_val(table->tables->batch, change);
}

static void batch_add_unlisted(struct tables *tables)
{
	HASH_FOR_EACH(struct table, table, tables->by_name) {
		table->loaded = true;
		HASH_FOR_EACH(struct row, row, table->rows) {
			if (row->listing != tables->listing)
				batch_add(table, row->key, NULL, 0);
		}
	}
}

static void batch_apply(GArray *batch)
{
	STORE_FOR_EACH(struct change, change, batch)
		change->before =
			table_replace(change->table, change->key, change->after, change->revision);
}

/* Each `after` now belongs to its table or, as `before`, to a later change of the batch. */
static void batch_announce(GArray *batch)
{
	STORE_FOR_EACH(struct change, change, batch) {
		struct table_change detail = {change->before, g_steal_pointer(&change->after)};
		if (detail.before || detail.after)
			broadcast_send(change->table->broadcast, change->key, &detail);
	}
}

/* Tells subscribers if being current, or the reason for not being so, has changed. */
static void announce_problem(struct tables *tables)
{
	g_autoptr(GError) error = NULL;
	const char *problem = tables_are_current(tables, &error) ? NULL : error->message;
	if (g_strcmp0(problem, tables->announced_problem) != 0) {
		text_set(&tables->announced_problem, problem);
		broadcast_send(tables->broadcast, "", NULL);
	}
}

static void announce_state(struct tables *tables)
{
	announce_problem(tables);
	txn_release_held(tables);
}

static void on_listing(void *data)
{
	struct tables *tables = data;
	g_array_set_size(tables->batch, 0);
	tables->batch_latest_revision = 0;
	tables->listing++;
	tables->in_listing = true;
	if (!tables->out_of_touch)
		tables->out_of_touch = error_new(ERROR_UNAVAILABLE, "the catalog is being read");
	g_hash_table_remove_all(tables->unreadable);
	announce_state(tables);
}

static void on_entry(const struct store_entry *entry, void *data)
{
	struct tables *tables = data;
	const char *key = NULL;
	struct table *table = table_of(tables, entry->key, &key);
	if (g_str_equal(entry->key + strlen(tables->prefix), STORE_LATEST_KEY))
		tables->batch_latest_revision = entry->value ? entry->revision : 0;
	if (!table || entry->revision <= table->read_revision)
		return;

	struct row *row = g_hash_table_lookup(table->rows, key);
	if (row)
		row->listing = tables->listing;
	g_hash_table_remove(tables->unreadable, entry->key);

	GError *error = NULL;
	void *record =
		entry->value || entry->error ? entry_decode(table, entry, row, &error) : NULL;
	if (error) {
		/* The last good record stays: taking it for deleted could free what is in use. */
		g_hash_table_insert(tables->unreadable, g_strdup(entry->key), error);
	} else if (tables->in_listing && row && row->revision == entry->revision &&
		   schema_equal(table->spec.schema, row->record, record)) {
		/* A store that was restored from a backup uses revisions again, for other values.
		 */
		schema_free(table->spec.schema, record);
	} else {
		batch_add(table, key, record, entry->revision);
	}
}

static void on_reached(int64_t revision, void *data)
{
	struct tables *tables = data;
	if (tables->in_listing)
		batch_add_unlisted(tables);
	tables->in_listing = false;
	tables->revision = revision;
	tables->latest_revision = tables->batch_latest_revision;
	g_clear_error(&tables->out_of_touch);

	if (tables->batch->len > 0) {
		g_autoptr(GArray) batch = tables->batch;
		tables->batch = batch_new();
		batch_apply(batch);
		batch_announce(batch);
	}
	announce_state(tables);
}

static void on_lost(const GError *error, void *data)
{
	struct tables *tables = data;
	g_clear_error(&tables->out_of_touch);
	tables->out_of_touch = error_new(ERROR_UNAVAILABLE, "%s", error->message);
	announce_state(tables);
}

static void watch_afresh(struct tables *tables)
{
	static const struct store_watcher watcher = {on_listing, on_entry, on_reached, on_lost};
	store_unwatch(tables->store, tables->watch);
	tables->watch = store_watch(tables->store, tables->prefix, &watcher, tables);
	if (tables->store->shared)
		on_listing(tables);
}

/*
 * The set of tables
 */

static void table_free(void *data)
{
	struct table *table = data;
	HASH_FOR_EACH(struct row, row, table->rows)
		schema_free(table->spec.schema, row->record);
	g_ptr_array_unref(table->indexes);
	g_hash_table_unref(table->rows);
	broadcast_free(table->broadcast);
	g_free(table);
}

struct tables *tables_new(struct store *store, const char *prefix)
{
	struct tables *tables = g_new0(struct tables, 1);
	tables->store = store;
	tables->prefix = g_strdup(prefix);
	tables->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, table_free);
	tables->broadcast = broadcast_new();
	tables->unreadable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_error_free);
	tables->batch = batch_new();
	watch_afresh(tables);
	return tables;
}

static void release_held(void *tables)
{
	txn_release_held(tables);
}

void tables_stop(struct tables *tables)
{
	if (!tables)
		return;

	store_stop(tables->store);
	if (tables->held.length > 0)
		loop_post(tables->store->loop, release_held, tables);
}

void tables_free(struct tables *tables)
{
	if (!tables)
		return;

	g_assert(tables->txns_out == 0);
	store_unwatch(tables->store, tables->watch);
	g_array_unref(tables->batch);
	g_hash_table_unref(tables->by_name);
	g_hash_table_unref(tables->unreadable);
	broadcast_free(tables->broadcast);
	g_clear_error(&tables->out_of_touch);
	g_free(tables->announced_problem);
	g_free(tables->prefix);
	g_free(tables);
}

bool tables_are_readable(const struct tables *tables, GError **error)
{
	if (tables->out_of_touch)
		return error_set(error, ERROR_UNAVAILABLE, "%s", tables->out_of_touch->message);
	HASH_FOR_EACH(const GError, unreadable, tables->unreadable)
		return error_set(error, ERROR_UNAVAILABLE, "%s", unreadable->message);
	return true;
}

bool tables_are_current(const struct tables *tables, GError **error)
{
	return tables_are_readable(tables, error) &&
	       (!tables->gate || tables->gate(tables->gate_data, error));
}

void tables_set_gate(struct tables *tables, tables_gate_fn *gate, void *data)
{
	tables->gate = gate;
	tables->gate_data = data;
}

void tables_gate_changed(struct tables *tables)
{
	announce_problem(tables);
}

bool tables_accept_format(const struct tables *tables, unsigned int format)
{
	return !tables->format || tables->format(tables->format_data, NULL) >= format;
}

void tables_limit_format(struct tables *tables, tables_format_fn *fn, void *data)
{
	tables->format = fn;
	tables->format_data = data;
}

void tables_format_changed(struct tables *tables)
{
	broadcast_send(tables->broadcast, "", NULL);
}

struct subscription *tables_subscribe(struct tables *tables, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(tables->broadcast, fn, data);
}

/*
 * One table
 */

struct load {
	struct table *table;
	GError *error;
};

static void load_entry(const struct store_entry *entry, void *data)
{
	struct load *load = data;
	struct table *table = load->table;
	void *record = load->error ? NULL : entry_decode(table, entry, NULL, &load->error);
	const char *key = entry->key + strlen(table->tables->prefix) + strlen(table->spec.name) + 1;
	if (record)
		table_replace(table, key, record, entry->revision);
}

static bool table_load(struct table *table, GError **error)
{
	g_autofree char *prefix = table_stored_key(table, "");
	struct load load = {table};
	bool read = store_read(table->tables->store, prefix, load_entry, &load,
			       &table->read_revision, error);
	if (read && load.error)
		error_store(error, ERROR_CORRUPT, "%s; the store has been left as it is",
			    load.error->message);
	table->loaded = read && !load.error;
	g_autofree char *size = g_strdup_printf("%u", table_size(table));
	log_debug("table read", "table", prefix, "records", size);
	g_clear_error(&load.error);
	return table->loaded;
}

struct table *table_new(struct tables *tables, const struct table_spec *spec, GError **error)
{
	g_assert(!g_hash_table_contains(tables->by_name, spec->name));
	struct table *table = g_new0(struct table, 1);
	table->tables = tables;
	table->spec = *spec;
	table->rows = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	table->indexes = g_ptr_array_new_with_free_func(table_index_free);
	table->broadcast = broadcast_new();

	if (tables->store->shared) {
		watch_afresh(tables);
	} else if (!table_load(table, error)) {
		table_free(table);
		return NULL;
	}
	g_hash_table_insert(tables->by_name, (char *)spec->name, table);
	return table;
}

struct tables *table_owner(const struct table *table)
{
	return table->tables;
}

bool table_is_loaded(const struct table *table)
{
	return table->loaded;
}

const void *table_get(const struct table *table, const char *key)
{
	const struct row *row = g_hash_table_lookup(table->rows, key);
	return row ? row->record : NULL;
}

int64_t table_revision(const struct table *table, const char *key)
{
	const struct row *row = g_hash_table_lookup(table->rows, key);
	return row ? row->revision : 0;
}

unsigned int table_size(const struct table *table)
{
	return g_hash_table_size(table->rows);
}

void table_each(const struct table *table, table_each_fn *fn, void *data)
{
	HASH_FOR_EACH(const struct row, row, table->rows)
		fn(row->key, row->record, data);
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **table_keys(const struct table *table, const char *prefix)
{
	GPtrArray *keys = g_ptr_array_new();
	HASH_FOR_EACH(struct row, row, table->rows) {
		if (!prefix || g_str_has_prefix(row->key, prefix))
			g_ptr_array_add(keys, row->key);
	}
	g_ptr_array_sort(keys, compare_keys);
	g_ptr_array_add(keys, NULL);
	return (const char **)g_ptr_array_free(keys, false);
}

struct subscription *table_subscribe(struct table *table, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(table->broadcast, fn, data);
}
