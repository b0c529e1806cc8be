/* A progress bar on standard error, with bytes and their rate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is new. */
struct bar {
	bool shown;
	int64_t start_ms;
	int64_t start_bytes;
	int64_t last_bytes;
};

/* Draws nothing unless progress_is_visible. `verb` is such as "copying", and total_bytes is 0 if it
 * is not known. The rate starts anew when done_bytes falls. */
void bar_show(struct bar *bar, const char *verb, int64_t done_bytes, int64_t total_bytes);
void bar_erase(struct bar *bar);
