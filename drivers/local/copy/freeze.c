#include "drivers/local/copy/freeze.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/each.h"
#include "base/error.h"
#include "libexec/thaw/protocol.h"
#include "os/file.h"
#include "os/log.h"
#include "os/process.h"
#include "os/spawn.h"

static char *note_path(const struct pool *pool, const char *id)
{
	return g_build_filename(pool->path, "frozen", id, NULL);
}

bool freeze_open_filesystem(const struct entry *volume, struct opened_filesystem *opened,
			    GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	const struct filesystem *type = filesystem_find(volume->record->fs_type, error);
	if (!type || !loopdev_find(image, &device, error))
		return false;
	return device.fd < 0 || !loopdev_is_claimed(&device) ||
	       filesystem_open(type, &device, NULL, opened, error);
}

static bool start_guard(struct freeze *freeze, const char *note, GError **error)
{
	g_autofree char *program = program_find("berth-thaw", NULL);
	if (!program)
		return error_set(error, ERROR_UNSUPPORTED,
				 "berth-thaw is not installed beside berth-csi-local");
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(error, "make a socket pair");
	g_autofd int ours = ends[0];
	g_autofd int theirs = ends[1];

	const int fds[] = {theirs, SPAWN_NULL,
			   SPAWN_NULL, [THAW_FILESYSTEM_FD] = freeze->opened.root_fd,
			   [THAW_LOCK_FD] = freeze->volume->pool->lock_fd};
	struct spawn spawn = {
		.arguments = (char *[]){program, (char *)note, NULL},
		.fds = fds,
		.fd_count = G_N_ELEMENTS(fds),
		.own_session = true,
		.ignored_signals = (const int[]){SIGTERM, SIGINT, SIGHUP, SIGQUIT, 0},
	};
	if (!spawn_start(&spawn, &freeze->guard, error))
		return false;
	freeze->guard_fd = g_steal_fd(&ours);
	return true;
}

/* The guard holds the filesystem open, so it must be gone before the volume can be unstaged. */
static void end_guard(struct freeze *freeze, bool leave_thaw_to_it)
{
	if (freeze->guard_fd >= 0) {
		if (!leave_thaw_to_it)
			send(freeze->guard_fd, "", 1, MSG_NOSIGNAL);
		fd_clear(&freeze->guard_fd);
		TEMP_FAILURE_RETRY(waitpid(freeze->guard, NULL, 0));
	}
	filesystem_close(&freeze->opened);
}

bool freeze_begin(const struct entry *volume, struct freeze *freeze, GError **error)
{
	*freeze = (struct freeze){volume, OPENED_FILESYSTEM_NONE, .guard_fd = -1};
	bool opened = freeze_open_filesystem(volume, &freeze->opened, error);
	if (opened && freeze->opened.root_fd < 0)
		return true;

	g_autofree char *note = note_path(volume->pool, volume->id);
	if (opened && file_write(note, "", 0600, FILE_VOLATILE, error) &&
	    start_guard(freeze, note, error)) {
		if (ioctl(freeze->opened.root_fd, FIFREEZE, 0) == 0)
			return true;
		if (errno == EBUSY)
			error_set(error, ERROR_BUSY,
				  "someone else has frozen the volume's filesystem");
		else
			error_from_errno(error, "freeze volume %s", volume->id);
	}
	end_guard(freeze, false);
	file_remove(note, NULL);
	return false;
}

bool freeze_end(struct freeze *freeze, GError **error)
{
	if (freeze->opened.root_fd < 0)
		return true;

	int number = ioctl(freeze->opened.root_fd, FITHAW, 0) == 0 ? 0 : errno;
	bool is_frozen = number != 0 && number != EINVAL;
	end_guard(freeze, is_frozen);
	errno = number;
	if (is_frozen)
		return error_from_errno(error, "thaw volume %s", freeze->volume->id);

	g_autofree char *note = note_path(freeze->volume->pool, freeze->volume->id);
	return file_remove(note, error) &&
	       (number == 0 ||
		error_set(error, ERROR_BUSY,
			  "someone thawed the volume's filesystem while it was being copied"));
}

static bool recover(struct pool *pool, const char *id, GError **error)
{
	g_autoptr(entry_t) volume = entry_look(pool, SHELF_VOLUMES, id, error);
	g_auto(opened_filesystem_t) opened = OPENED_FILESYSTEM_NONE;
	if (!volume || (volume->record && !freeze_open_filesystem(volume, &opened, error)))
		return false;
	/* EINVAL: it is not frozen. */
	if (opened.root_fd >= 0 && ioctl(opened.root_fd, FITHAW, 0) < 0 && errno != EINVAL)
		return error_from_errno(error, "thaw volume %s", id);
	g_autofree char *note = note_path(pool, id);
	return file_remove(note, error);
}

void freeze_recover(struct pool *pool)
{
	g_autofree char *folder = note_path(pool, NULL);
	g_auto(GStrv) ids = directory_list(folder, NULL);
	STRV_FOR_EACH(id, ids) {
		g_autoptr(GError) error = NULL;
		if (!recover(pool, id, &error))
			log_error("a volume may still be frozen; try fsfreeze -u", "volume", id,
				  "error", error->message);
	}
}
