#include "mount/unmount.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/error.h"

/* Writing back a large cache takes a while. */
#define UNMOUNT_TIMEOUT_MS 120000

struct unmount {
	char *path;
	unmount_done_fn *done;
	void *data;
};

static int unmount_stack(const char *path)
{
	while (umount2(path, UMOUNT_NOFOLLOW) == 0)
		continue;
	return errno == EINVAL || errno == ENOENT || errno == ENOTDIR ? 0 : errno;
}

static int unmount_entry(const char *name)
{
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return 0;
	if (umount2(name, UMOUNT_NOFOLLOW) < 0)
		return unmount_stack(name);

	int failure = unmount_stack(name);
	/* An empty mount point would be set aside as if it were data. */
	if (!failure)
		rmdir(name);
	return failure;
}

/* Some drivers mount one level below the path that they are given. This does without readdir, which
 * allocates. */
static int unmount_inside(const char *directory)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fchdir(fd) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : errno;

	_Alignas(struct dirent64) char entries[4096];
	ssize_t size_bytes;
	while ((size_bytes = getdents64(fd, entries, sizeof(entries))) > 0) {
		for (ssize_t offset = 0; offset < size_bytes;) {
			const struct dirent64 *entry = (const void *)(entries + offset);
			int failure = unmount_entry(entry->d_name);
			if (failure)
				return failure;
			offset += entry->d_reclen;
		}
	}
	return size_bytes < 0 ? errno : 0;
}

/* In this order, it never looks inside a volume. */
static int unmount_all(const void *data)
{
	const struct unmount *unmount = data;
	return unmount_stack(unmount->path) ?: unmount_inside(unmount->path);
}

static void on_done(int failure, void *data)
{
	struct unmount *unmount = data;
	g_autoptr(GError) error = NULL;
	errno = failure;
	if (failure)
		error_from_errno(&error, "unmount %s", unmount->path);
	unmount->done(error, unmount->data);
	g_free(unmount->path);
	g_free(unmount);
}

void unmount_start(struct children *children, const char *path, unmount_done_fn *done, void *data)
{
	struct unmount unmount = {g_strdup(path), done, data};
	g_autofree char *tag = g_strconcat("unmount ", path, NULL);
	child_start(children, tag, UNMOUNT_TIMEOUT_MS, unmount_all, on_done,
		    g_memdup2(&unmount, sizeof(unmount)));
}
