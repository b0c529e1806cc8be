#include "mount/unmount.h"

#include <errno.h>
#include <sys/mount.h>

#include "base/error.h"

/* Writing back a large cache takes a while. */
#define UNMOUNT_TIMEOUT_MS 120000

struct unmount {
	char *path;
	unmount_done_fn *done;
	void *data;
};

static int unmount_all(const void *data)
{
	const struct unmount *unmount = data;
	while (umount2(unmount->path, UMOUNT_NOFOLLOW) == 0)
		continue;
	return errno == EINVAL || errno == ENOENT || errno == ENOTDIR ? 0 : errno;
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
