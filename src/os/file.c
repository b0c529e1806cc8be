#include "os/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/text.h"
#include "os/spare.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

bool fd_write_all(int fd, const void *data, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t count =
			TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size_bytes - done));
		if (count < 0)
			return false;
		done += count;
	}
	return true;
}

char *fd_read_all(int fd, const char *what, size_t max_bytes, size_t *size_bytes, GError **error)
{
	g_autoptr(GString) contents = g_string_new(NULL);
	char buffer[16384];
	for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)))) != 0;) {
		if (count < 0)
			return error_from_errno(error, "read %s", what);
		if (contents->len + count > max_bytes)
			return error_set(error, ERROR_TOO_LARGE,
					 "%s is larger than the limit of %zu bytes", what,
					 max_bytes);
		g_string_append_len(contents, buffer, count);
	}
	if (size_bytes)
		*size_bytes = contents->len;
	return g_string_free(g_steal_pointer(&contents), false);
}

char *file_read(const char *path, size_t max_bytes, size_t *size_bytes, GError **error)
{
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_from_errno(error, "open %s", path);
	return fd_read_all(fd, path, max_bytes, size_bytes, error);
}

bool directory_sync(const char *path, GError **error)
{
	g_autofd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return (fd >= 0 && fsync(fd) == 0) || error_from_errno(error, "sync %s", path);
}

/* A fixed name, so that the next write clears up after a crash. */
static char *temporary_path(const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	return g_strdup_printf("%s/.%s.new", directory, name);
}

/* Sets errno on failure. */
static bool replace(const char *path, const char *text, mode_t mode, bool flush)
{
	g_autofree char *temporary = temporary_path(path);
	g_autofd int fd =
		open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return false;
	if (fchmod(fd, mode) == 0 && fd_write_all(fd, text, strlen(text)) &&
	    (!flush || fsync(fd) == 0) && rename(temporary, path) == 0)
		return true;

	int number = errno;
	unlink(temporary);
	errno = number;
	return false;
}

bool file_write(const char *path, const char *text, mode_t mode, enum file_durability durability,
		GError **error)
{
	while (!replace(path, text, mode, durability == FILE_DURABLE))
		if (!spare_allows_retry(path))
			return error_from_errno(error, "write %s", path);

	g_autofree char *directory = g_path_get_dirname(path);
	return durability == FILE_VOLATILE || directory_sync(directory, error);
}

bool file_remove(const char *path, GError **error)
{
	if (rmdir(path) == 0 || (errno == ENOTDIR && unlink(path) == 0) || errno == ENOENT)
		return true;
	return error_from_errno(error, "remove %s", path);
}

bool file_remove_written(const char *path, GError **error)
{
	g_autofree char *temporary = temporary_path(path);
	return file_remove(temporary, error) && file_remove(path, error);
}

/* Sets errno on failure. */
static bool make_one_directory(const char *path, mode_t mode)
{
	while (mkdir(path, mode) < 0 && errno != EEXIST)
		if (!spare_allows_retry(path))
			return false;
	return true;
}

bool directory_make(const char *path, mode_t mode, GError **error)
{
	if (make_one_directory(path, mode))
		return true;

	if (errno == ENOENT && strchr(path, '/')) {
		g_autofree char *parent = g_path_get_dirname(path);
		if (!directory_make(parent, mode, error))
			return false;
		if (make_one_directory(path, mode))
			return true;
	}
	return error_from_errno(error, "create directory %s", path);
}

char **directory_list(const char *path, GError **error)
{
	g_autoptr(DIR) directory = opendir(path);
	if (!directory && errno == ENOENT)
		return g_new0(char *, 1);
	if (!directory)
		return error_from_errno(error, "list %s", path);

	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	for (struct dirent *entry; errno = 0, (entry = readdir(directory));)
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
			g_ptr_array_add(names, g_strdup(entry->d_name));
	if (errno != 0)
		return error_from_errno(error, "list %s", path);

	g_ptr_array_add(names, NULL);
	strv_sort((char **)names->pdata);
	return (char **)g_ptr_array_free(g_steal_pointer(&names), false);
}

dev_t device_number_parse(const char *text)
{
	char *colon;
	unsigned int major_number = strtoul(text, &colon, 10);
	return makedev(major_number, *colon ? strtoul(colon + 1, NULL, 10) : 0);
}
