/* Finds the records of a table by a value other than their key, without a walk over all. An index
 * changes with its table, before any subscriber hears. */
#pragma once

#include "store/table.h"

struct table_index;

/* The value under which a record is found, borrowed from it; or NULL to leave it out. */
typedef const char *table_index_fn(const void *record);

/* The index belongs to the table. */
struct table_index *table_index_new(struct table *table, table_index_fn *value_of);
/* Calls fn for each record that has the value, which may be NULL, in no order. */
void table_index_each(const struct table_index *index, const char *value, table_each_fn *fn,
		      void *data);
