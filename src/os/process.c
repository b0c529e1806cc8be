#include "os/process.h"

#include <poll.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "os/file.h"
#include "os/syscalls.h"

/* In /proc/PID/stat, counted from the first field after the command's name. */
#define START_TIME_FIELD 19

#define SCHEMA_TYPE struct process_id
const struct schema process_id_schema = SCHEMA({
	FIELD_INT("pid", pid),
	FIELD_INT("startTicks", start_ticks),
	FIELD_STRING("bootId", boot_id),
	FIELD_END,
});
#undef SCHEMA_TYPE

char *boot_id_read(GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autofree char *text = file_read("/proc/sys/kernel/random/boot_id", 128, NULL, &failure);
	if (text && *g_strstrip(text))
		return g_steal_pointer(&text);
	return error_set(error, ERROR_FAILED, "cannot tell the boot ID: %s",
			 failure ? failure->message : "it is empty");
}

bool pidfd_has_ended(int pidfd)
{
	return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}

static bool read_start_ticks(pid_t pid, int64_t *start_ticks, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
	g_autofree char *text = file_read(path, 4096, NULL, error);
	if (!text)
		return false;

	/* The name may itself hold spaces and brackets. */
	const char *name_end = g_strrstr(text, ") ");
	g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", START_TIME_FIELD + 2);
	if (g_strv_length(fields) <= START_TIME_FIELD ||
	    !g_ascii_string_to_signed(fields[START_TIME_FIELD], 10, 0, INT64_MAX, start_ticks,
				      NULL))
		return error_set(error, ERROR_FAILED, "%s holds no start time", path);
	return true;
}

static int report_ended(pid_t pid, GError **error)
{
	error_set(error, ERROR_NOT_FOUND, "there is no process %d", pid);
	return -1;
}

/* Opens whichever process has the PID now. Only the pidfd can say that there is none: a missing
 * /proc entry may merely be hidden from us. */
static int open_current(pid_t pid, int64_t *start_ticks, GError **error)
{
	g_autofd int pidfd = sys_pidfd_open(pid);
	/* EINVAL, or ENOENT on newer kernels, means that the number is a thread's. */
	if (pidfd < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT))
		return report_ended(pid, error);
	if (pidfd < 0) {
		error_from_errno(error, "watch process %d", pid);
		return -1;
	}

	g_autoptr(GError) failure = NULL;
	bool known = read_start_ticks(pid, start_ticks, &failure);
	if (pidfd_has_ended(pidfd))
		return report_ended(pid, error);
	if (!known) {
		error_set(error, ERROR_FAILED, "identify process %d: %s", pid, failure->message);
		return -1;
	}
	return g_steal_fd(&pidfd);
}

bool process_identify(pid_t pid, struct process_id *id, GError **error)
{
	*id = (struct process_id){.pid = pid};
	g_autofd int pidfd = open_current(pid, &id->start_ticks, error);
	return pidfd >= 0 && (id->boot_id = boot_id_read(error));
}

int process_open(const struct process_id *id, GError **error)
{
	g_autofree char *boot_id = boot_id_read(error);
	if (!boot_id)
		return -1;
	if (!text_equal(boot_id, id->boot_id))
		return report_ended(id->pid, error);

	int64_t start_ticks = 0;
	g_autofd int pidfd = open_current(id->pid, &start_ticks, error);
	if (pidfd >= 0 && start_ticks != id->start_ticks)
		return report_ended(id->pid, error);
	return g_steal_fd(&pidfd);
}

char *program_find(const char *name, GError **error)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", error);
	if (!self)
		return NULL;

	g_autofree char *directory = g_path_get_dirname(self);
	const char *const places[] = {".", "../libexec/berth"};
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *relative = g_build_filename(places[i], name, NULL);
		g_autofree char *path = g_canonicalize_filename(relative, directory);
		if (access(path, X_OK) == 0)
			return g_steal_pointer(&path);
	}
	return error_set(error, ERROR_NOT_FOUND, "cannot find %s in %s or %s/../libexec/berth",
			 name, directory, directory);
}
