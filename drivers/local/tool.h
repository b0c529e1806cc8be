/* Runs the filesystems' own programs, and waits for them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct tool {
	const char *const *arguments; /* the program's name first */
	const char *package;          /* that has the program, for the message if it is missing */
	int worst_good_status;
	/* -1 for work that is thrown away after a crash: the program then dies with the driver.
	 * With a loop device's descriptor it runs to its end instead, and keeps that device
	 * attached. */
	int device_fd;
};

/* `target` is the last argument. A failure quotes the program's output. */
bool tool_run(const struct tool *tool, const char *target, GError **error);
