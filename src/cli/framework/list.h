/* What the lists of volumes, snapshots and workloads share: -A and --filter. */
#pragma once

#include <jansson.h>

#include "cli/framework/output.h"

#define ALL_NAMESPACES_FLAG                                                                        \
	{                                                                                          \
		"all-namespaces", NULL, "those of every namespace", 'A'                            \
	}

/* With `row` NULL, it only checks the value. The error is about that. */
typedef bool filter_fn(const json_t *row, const char *value, GError **error);

/* What may stand before the "=" of --filter. Every list has name, which matches a part. */
struct list_filter {
	const char *key;  /* NULL ends a table */
	filter_fn *holds; /* NULL compares the row's member of that name */
	bool all;         /* given twice, both must hold; otherwise either */
};

/* The rows of a collection that the flags choose. `query` may be "". */
json_t *list_fetch(struct cli *cli, const char *collection, const char *query,
		   const struct list_filter *filters, GError **error);
/* As output_list, with the namespace first for -A. */
bool list_print(const struct cli *cli, const json_t *rows, const struct column *columns);
