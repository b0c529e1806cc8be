/* What table.c and txn.c share. */
#pragma once

#include "store/index.h"
#include "store/table.h"

struct tables {
	struct store *store;
	char *prefix;
	GHashTable *by_name;
	struct store_watch *watch;
	struct broadcast *broadcast;

	int64_t revision;        /* all up to here is shown */
	int64_t latest_revision; /* of STORE_LATEST_KEY, as shown */
	int64_t batch_latest_revision;
	GError *out_of_touch;   /* why, or NULL */
	GHashTable *unreadable; /* from stored key to GError */
	char *announced_problem;
	tables_gate_fn *gate;
	void *gate_data;
	tables_format_fn *format;
	void *format_data;

	GArray *batch;    /* changes that wait for the end of their batch */
	uint32_t listing; /* counts listings; a row that the latest did not mark is gone */
	bool in_listing;

	txn_observer_fn *observer;
	void *observer_data;
	unsigned int txns_out;
	GQueue held; /* transactions that have ended, but whose outcome is not shown yet */
};

struct table {
	struct tables *tables;
	struct table_spec spec;
	GHashTable *rows;
	GPtrArray *indexes;
	struct broadcast *broadcast;
	bool loaded;
	int64_t read_revision; /* a delayed watch may still report what that read saw */
};

/* The caller frees it. */
char *table_stored_key(const struct table *table, const char *key);
int64_t tables_revision_of(const struct tables *tables, const char *stored_key);

/* `key` is the row's own, which lives as long as the record. Either record may be NULL. */
void table_index_note(struct table_index *index, const char *key, const void *before,
		      const void *after);
void table_index_free(void *data);

/* Ends the held transactions whose outcome is now shown, or cannot be expected to show. */
void txn_release_held(struct tables *tables);
