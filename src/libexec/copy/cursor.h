/* Finds paths below a directory without ever leaving it: one name at a time, through no link. It
 * keeps the last path's directories open, since the next one is likely to share them. */
#pragma once

#include "libexec/copy/entry.h"

struct cursor {
	int top_fd;   /* borrowed */
	bool creates; /* missing directories are made */
	GPtrArray *names;
	GArray *fds;
};

void cursor_init(struct cursor *cursor, int top_fd, bool creates);
void cursor_clear(struct cursor *cursor);

/* The directory that holds an entry's path, borrowed until the next call; or -1. *name is the last
 * part of the path, or "." for the top. */
int cursor_find(struct cursor *cursor, const char *path, const char **name, GError **error);
