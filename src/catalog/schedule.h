/* Finds in the catalog how volumes have fared under schedules. */
#pragma once

#include "catalog/schedule_record.h"

struct catalog;
struct table;

/* NULL unless it is of this very schedule and this very volume. */
const struct schedule_state *schedule_state_of(const struct catalog *catalog,
					       const struct schedule *schedule,
					       const struct volume *volume);
/* Its copy_ms; 0 if it has no copy, or that was a snapshot which has been deleted. */
int64_t schedule_state_copy_ms(const struct catalog *catalog, const char *namespace,
			       const struct schedule_state *state);
/* The wall time that the volume's newest good copy shows, under any schedule; or 0. It takes a time
 * that does not grow with the catalog. */
int64_t schedule_last_copy_ms(const struct catalog *catalog, const struct volume *volume);

/* The catalog's own, for that. */
struct schedule_index *schedule_index_new(struct table *states);
void schedule_index_free(struct schedule_index *index);
