#include "mount/expose.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/mountpoint.h"

#define BIND_TIMEOUT_MS 30000

struct bind {
	char *source;
	char *path;
	bool block;
	bool undoing;
	expose_done_fn *done;
	void *data;
};

bool expose_is_needed(const struct mount_intent *intent)
{
	return intent->binds;
}

static bool is_bound(const struct bind *bind)
{
	struct mountpoint source, path;
	return mountpoint_look(bind->source, &source, NULL) &&
	       mountpoint_look(bind->path, &path, NULL) && path.mounted &&
	       mountpoint_same_file(&source, &path);
}

static int change_bind(const void *data)
{
	const struct bind *bind = data;
	if (is_bound(bind) != bind->undoing)
		return 0;
	if (bind->undoing)
		return umount2(bind->path, UMOUNT_NOFOLLOW) < 0 ? errno : 0;
	if ((bind->block ? mknod(bind->path, S_IFREG | 0600, 0) : mkdir(bind->path, 0755)) < 0 &&
	    errno != EEXIST)
		return errno;
	return mount(bind->source, bind->path, NULL, MS_BIND, NULL) < 0 ? errno : 0;
}

static void on_done(int failure, void *data)
{
	struct bind *bind = data;
	g_autoptr(GError) error = NULL;
	if (failure)
		error = error_new(bind->undoing ? ERROR_FAILED : ERROR_REFUSED, "%s %s: %s",
				  bind->undoing ? "unmount" : "bind the volume at", bind->path,
				  g_strerror(failure));
	bind->done(error, bind->data);
	g_free(bind->path);
	g_free(bind->source);
	g_free(bind);
}

static void start(struct mounter *mounter, const struct target *target, bool undoing,
		  expose_done_fn *done, void *data)
{
	struct place place = place_of(target->volume, target);
	struct bind bind = {layout_path(mounter->host->root, &place),
			    g_strdup(target->intent->mount_path),
			    place.block,
			    undoing,
			    done,
			    data};
	child_start(mounter->children, bind.path, BIND_TIMEOUT_MS, change_bind, on_done,
		    g_memdup2(&bind, sizeof(bind)));
}

void expose_start(struct mounter *mounter, const struct target *target, expose_done_fn *done,
		  void *data)
{
	start(mounter, target, false, done, data);
}

void withdraw_start(struct mounter *mounter, const struct target *target, expose_done_fn *done,
		    void *data)
{
	start(mounter, target, true, done, data);
}
