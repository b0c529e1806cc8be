/* The top of the status page: what is wrong, and what to do about each thing. */
#pragma once

#include "web/data.h"

#define PROBLEMS_MAX_LISTED 50

typedef struct problems Problems;

/* It serves until the loop turns. */
struct problems *problems_new(const struct page_sources *sources);
void problems_free(struct problems *problems);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Problems, problems_free)

/* Call them in this order, so that causes come before their effects. The rows are rows.h's. */
void problems_add_host(struct problems *problems, const json_t *nodes, const json_t *plugins);
/* Whether the next one would add anything. */
bool problems_concern(const struct volume_report *report);
void problems_add_volume(struct problems *problems, const char *key,
			 const struct volume_report *report);
void problems_add_rest(struct problems *problems, const json_t *devices);

/* {"problems": N, "warnings": N, "rows": [...]}, with the problems first. */
json_t *problems_json(const struct problems *problems);
