/* A small record type, and blocking transactions, for the tests of the stores. */
#pragma once

#include "store/table.h"
#include "support/run.h"

struct note {
	char *text;
	int64_t count;
};

extern const struct schema note_schema;
extern const struct table_spec notes_spec;

struct ending {
	bool ended;
	enum txn_outcome outcome;
	GError *error; /* the caller's to clear */
};

/* A txn_done_fn whose data is a struct ending. */
void ending_record(enum txn_outcome outcome, const GError *error, void *data);

/* These run the loop until the transaction has ended. error may be NULL. */
enum txn_outcome commit_and_wait(struct loop *loop, struct txn *txn, GError **error);
/* A NULL text deletes the note. */
enum txn_outcome note_write(struct loop *loop, struct table *table, const char *key,
			    const char *text, GError **error);
void raw_write(struct store *store, const char *key, const char *value);

/* "(none)" if there is no such note. */
const char *note_text(const struct table *table, const char *key);
