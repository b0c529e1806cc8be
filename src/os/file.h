/* Descriptors and small files. Nothing here removes a tree. On a full disk, file_write and
 * directory_make use the spare room (os/spare.h). */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>
#include <unistd.h>

/* Closes *fd unless it is negative, sets it to -1, and leaves errno as it is. */
static inline void fd_clear(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline int fd_steal(int *fd)
{
	int stolen = *fd;
	*fd = -1;
	return stolen;
}

/* GLib has these from 2.70 and 2.76. */
#define g_steal_fd fd_steal
#ifndef g_autofd
#define g_autofd __attribute__((cleanup(fd_clear)))
#endif

/* Sets errno on failure. */
bool fd_write_all(int fd, const void *data, size_t size_bytes);

/* The contents, with a NUL after them. More than max_bytes is ERROR_TOO_LARGE. `what` names the
 * source in messages. size_bytes may be NULL. */
char *fd_read_all(int fd, const char *what, size_t max_bytes, size_t *size_bytes, GError **error);
char *file_read(const char *path, size_t max_bytes, size_t *size_bytes, GError **error);

enum file_durability {
	FILE_VOLATILE, /* survives our crash, but perhaps not the host's */
	FILE_DURABLE,
};

/* Replaces the file atomically, through a temporary one whose name starts with a dot. */
bool file_write(const char *path, const char *text, mode_t mode, enum file_durability durability,
		GError **error);

/* Removes a file or an empty directory. One that is not there is a success. */
bool file_remove(const char *path, GError **error);

/* Removes what file_write wrote, and what one that was cut short may have left. */
bool file_remove_written(const char *path, GError **error);

/* Makes the directory and its missing parents. It never looks inside the last component, which
 * may be a mount whose server hangs. */
bool directory_make(const char *path, mode_t mode, GError **error);

/* Makes the changes to its entries durable. */
bool directory_sync(const char *path, GError **error);

/* The names in a directory, sorted. A missing directory is an empty one. */
char **directory_list(const char *path, GError **error);

/* From "MAJOR:MINOR", as the kernel writes it. */
dev_t device_number_parse(const char *text);
