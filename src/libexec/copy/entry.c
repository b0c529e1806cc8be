#include "libexec/copy/entry.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/file.h"

void sink_free(struct sink *sink)
{
	sink->free(sink);
}

size_t entry_count_children(char *const *names)
{
	size_t count = 0;
	STRV_FOR_EACH(name, names)
		count += !g_str_equal(name, "lost+found");
	return count;
}

static bool is_carried(const char *name)
{
	if (g_str_has_prefix(name, "system."))
		return g_str_equal(name, ACL_ACCESS_NAME) || g_str_equal(name, ACL_DEFAULT_NAME);
	return !g_str_has_prefix(name, "trusted.SGI_ACL_") &&
	       (g_str_has_prefix(name, "user.") || g_str_has_prefix(name, "trusted.") ||
		g_str_has_prefix(name, "security."));
}

void attributes_add(GHashTable **attributes, const char *name, const void *value, size_t size_bytes)
{
	if (!is_carried(name))
		return;
	if (!*attributes)
		*attributes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)g_bytes_unref);
	g_hash_table_insert(*attributes, g_strdup(name), g_bytes_new(value, size_bytes));
}

bool attributes_read(int fd, const char *name, GHashTable **attributes, GError **error)
{
	g_autofree char *path = name ? path_below(fd, name) : NULL;
	/* Asking for the size first is cheaper, since the kernel allocates what it is offered. */
	ssize_t length = path ? llistxattr(path, NULL, 0) : flistxattr(fd, NULL, 0);
	if (length == 0 || (length < 0 && errno == ENOTSUP))
		return true;

	g_autofree char *list = g_malloc(XATTR_LIST_MAX), *value = g_malloc(XATTR_SIZE_MAX);
	length = path ? llistxattr(path, list, XATTR_LIST_MAX)
		      : flistxattr(fd, list, XATTR_LIST_MAX);
	if (length < 0)
		return error_from_errno(error, "list its extended attributes");
	for (const char *each = list; each < list + length; each += strlen(each) + 1) {
		if (!is_carried(each))
			continue;
		ssize_t size_bytes = path ? lgetxattr(path, each, value, XATTR_SIZE_MAX)
					  : fgetxattr(fd, each, value, XATTR_SIZE_MAX);
		/* NFS lists ACLs that a file does not have. */
		if (size_bytes < 0 && errno != ENODATA)
			return error_from_errno(error, "read its attribute %s", each);
		if (size_bytes >= 0)
			attributes_add(attributes, each, value, size_bytes);
	}
	return true;
}

bool attribute_is_label(const char *name)
{
	return g_str_equal(name, "security.selinux");
}

char *path_below(int directory_fd, const char *name)
{
	return g_strdup_printf("/proc/self/fd/%d/%s", directory_fd, name);
}

int open_quietly(int directory_fd, const char *name, int flags)
{
	flags |= O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	int fd = openat(directory_fd, name, flags | O_NOATIME);
	return fd < 0 && errno == EPERM ? openat(directory_fd, name, flags) : fd;
}

char **list_open_directory(int fd, GError **error)
{
	int own = open_quietly(fd, ".", O_DIRECTORY);
	DIR *directory = own >= 0 ? fdopendir(own) : NULL;
	if (!directory) {
		fd_clear(&own);
		return error_from_errno(error, "list it");
	}

	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	const struct dirent *found;
	while ((errno = 0, found = readdir(directory)))
		if (!g_str_equal(found->d_name, ".") && !g_str_equal(found->d_name, ".."))
			g_ptr_array_add(names, g_strdup(found->d_name));
	bool listed = errno == 0 || error_from_errno(error, "list it");
	closedir(directory);
	if (!listed)
		return NULL;
	g_ptr_array_add(names, NULL);
	strv_sort((char **)names->pdata);
	return (char **)g_ptr_array_free(g_steal_pointer(&names), false);
}

bool read_exactly(int fd, void *data, size_t size_bytes, int64_t offset)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t count = pread(fd, (char *)data + done, size_bytes - done, offset + done);
		if (count == 0)
			errno = EIO;
		if (count <= 0)
			return false;
		done += count;
	}
	return true;
}

bool write_exactly(int fd, const void *data, size_t size_bytes, int64_t offset)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t count =
			pwrite(fd, (const char *)data + done, size_bytes - done, offset + done);
		if (count < 0)
			return false;
		done += count;
	}
	return true;
}

const void *zeros(void)
{
	static char bytes[COPY_CHUNK_BYTES];
	return bytes;
}
