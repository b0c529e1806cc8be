/* What the files that make the page's data share. */
#pragma once

#include "web/data.h"

/* What every reply starts with: the node, the version, the time. */
json_t *rows_heading(const struct page_sources *sources);

/* A new object with those of the members that `from` has. */
json_t *rows_pick(const json_t *from, const char *const *members);
#define ROWS_PICK(from, ...) rows_pick(from, (const char *const[]){__VA_ARGS__, NULL})

/* The words of a search, folded; and whether a text has them all. */
char **rows_words(const char *search);
bool rows_text_has(const char *text, char *const *words);
/* Takes an array, and gives {"total", "matched", "rows"} with the first `most` rows that have the
 * words. */
json_t *rows_section(json_t *rows, char *const *words, size_t most);

json_t *rows_volume(const struct reporter *reporter, const struct volume_report *report);
/* The latest first: all, or those about the keys in the set `objects`, such as "volume ns/db". */
json_t *rows_events(const struct page_sources *sources, GHashTable *objects);
/* One for each plugin, device, node and schedule. */
json_t *rows_plugins(const struct page_sources *sources);
json_t *rows_devices(const struct page_sources *sources);
json_t *rows_nodes(const struct page_sources *sources);
json_t *rows_schedules(const struct page_sources *sources);
