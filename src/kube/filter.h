/* The fieldSelector and labelSelector of a list or a watch. No I/O. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define FILTER_MAX_TERMS 32

typedef struct filter Filter;

/* Either text may be NULL. `known_fields` are the paths, such as "spec.driver", that may be used;
 * NULL allows any. Terms are `a=b`, `a==b` and `a!=b`, and for labels also `a`, `!a`, `a in (b,c)`,
 * `a notin (b,c)`, `a>1` and `a<1`. */
struct filter *filter_parse(const char *fields, const char *labels, const char *const *known_fields,
			    GError **error);
void filter_free(struct filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

/* False for NULL. */
bool filter_matches(const struct filter *filter, const json_t *object);
/* The name that every matching object must have, or NULL. */
const char *filter_only_name(const struct filter *filter);
