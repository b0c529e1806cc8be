#include "libexec/copy/cursor.h"

#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "os/file.h"

static void close_item(void *fd)
{
	fd_clear(fd);
}

void cursor_init(struct cursor *cursor, int top_fd, bool creates)
{
	*cursor = (struct cursor){top_fd, creates, g_ptr_array_new_with_free_func(g_free),
				  g_array_new(false, false, sizeof(int))};
	g_array_set_clear_func(cursor->fds, close_item);
}

void cursor_clear(struct cursor *cursor)
{
	g_ptr_array_unref(cursor->names);
	g_array_unref(cursor->fds);
}

static int enter(const struct cursor *cursor, int parent_fd, const char *name, GError **error)
{
	int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	int fd = openat(parent_fd, name, flags);
	if (fd < 0 && errno == ENOENT && cursor->creates && mkdirat(parent_fd, name, 0755) == 0)
		fd = openat(parent_fd, name, flags);
	if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
		error_store(error, ERROR_INVALID,
			    "its path leads through %s, which is a link or a file", name);
	else if (fd < 0)
		error_store_errno(error, "enter %s", name);
	return fd;
}

int cursor_find(struct cursor *cursor, const char *path, const char **name, GError **error)
{
	int fd = cursor->top_fd;
	guint depth = 0;
	for (const char *slash; (slash = strchr(path, '/')); path = slash + 1, depth++) {
		size_t length = slash - path;
		const char *known = depth < cursor->names->len ? cursor->names->pdata[depth] : "";
		if (strlen(known) == length && memcmp(known, path, length) == 0) {
			fd = g_array_index(cursor->fds, int, depth);
			continue;
		}
		g_ptr_array_set_size(cursor->names, depth);
		g_array_set_size(cursor->fds, depth);
		if (depth >= COPY_MAX_DEPTH) {
			error_store(error, ERROR_TOO_LARGE, "it is more than %d directories deep",
				    COPY_MAX_DEPTH);
			return -1;
		}
		g_autofree char *part = g_strndup(path, length);
		if ((fd = enter(cursor, fd, part, error)) < 0)
			return -1;
		g_ptr_array_add(cursor->names, g_steal_pointer(&part));
		g_array_append_val(cursor->fds, fd);
	}
	*name = *path ? path : ".";
	return fd;
}
