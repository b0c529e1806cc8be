/* The cells of a table of volumes. Each takes the whole row. */
#pragma once

#include "cli/framework/output.h"

cell_fn cell_volume_size, cell_volume_used, cell_volume_available, cell_volume_percent,
	cell_volume_state, cell_volume_holders, cell_volume_last_use, cell_volume_notes;

/* Of a time in RFC 3339, or 0. */
int64_t time_ms(const char *text);
/* The word for what is wrong with a volume, such as "full"; or NULL. */
const char *volume_row_trouble(const json_t *volume);
/* A member of its "space", or 0. */
int64_t volume_row_space(const json_t *volume, const char *member);
/* "volume", "disk" or "share"; NULL if nothing is known of its space. */
const char *volume_row_scope(const json_t *volume);
