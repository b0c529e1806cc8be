#include "cli/copies/bar.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/framework/progress.h"
#include "os/clock.h"

#define BAR_CELLS 24

void bar_show(struct bar *bar, const char *verb, int64_t done_bytes, int64_t total_bytes)
{
	if (!progress_is_visible())
		return;
	if (!bar->start_ms || done_bytes < bar->last_bytes)
		*bar = (struct bar){.start_ms = clock_now_ms(), .start_bytes = done_bytes};
	bar->last_bytes = done_bytes;
	bar->shown = true;

	g_autoptr(GString) line = g_string_new(verb);
	g_autofree char *done = size_format(done_bytes), *total = size_format(total_bytes);
	if (total_bytes > 0) {
		double part = MIN((double)done_bytes / (double)total_bytes, 1);
		g_autofree char *filled = g_strnfill((gsize)(part * BAR_CELLS), '#');
		g_string_append_printf(line, " [%-*s] %3d%% %s of %s", BAR_CELLS, filled,
				       (int)(part * 100), done, total);
	} else {
		g_string_append_printf(line, " %s", done);
	}
	int64_t elapsed_ms = MAX(clock_now_ms() - bar->start_ms, 1);
	g_autofree char *rate = size_format((done_bytes - bar->start_bytes) * 1000 / elapsed_ms);
	g_string_append_printf(line, ", %s/s", rate);

	/* A line that wrapped could not be erased. */
	struct winsize size;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
		g_string_truncate(line, size.ws_col - 1);
	progress_erase();
	fputs(line->str, stderr);
}

void bar_erase(struct bar *bar)
{
	if (bar->shown)
		progress_erase();
	bar->shown = false;
}
