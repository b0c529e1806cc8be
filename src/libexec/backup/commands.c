/* The first command may lock or stop a database, so the second must follow whatever happens. If
 * berthd dies in between, this process runs it at once. If this one dies too, a file says what is
 * owed, and the next helper runs it. The lock on that file keeps the two from overlapping. */
#include "libexec/backup/commands.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "libexec/backup/child.h"
#include "os/clock.h"
#include "os/file.h"

#define OUTPUT_MAX_BYTES 1000

static bool run_command(const struct order *order, bool is_after, struct child *child,
			char **output, GError **error)
{
	const char *command = is_after ? order->after : order->before;
	if (!command)
		return true;

	g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");
	g_autofree const char **keys = strmap_keys(order->environment);
	STRV_FOR_EACH(key, keys)
		environment = g_environ_setenv(environment, key,
					       strmap_get(order->environment, key), true);
	char *const arguments[] = {"/bin/sh", "-c", (char *)command, NULL};
	*child = (struct child){arguments,
				environment,
				"/",
				SPAWN_NULL,
				.deadline_ms = clock_now_ms() + COMMAND_TIMEOUT_MS,
				.stop_signal = SIGTERM,
				.outlasts_berthd = is_after};
	bool ended = child_run(child, error);
	if (ended && child->status == 0)
		return true;

	if (ended)
		error_set(error, ERROR_FAILED, "it exited with status %d", child->status);
	if (error && child->tail->len > 0) {
		g_autofree char *escaped = text_escape(g_strchomp(child->tail->str));
		*output = text_shorten_middle(escaped, OUTPUT_MAX_BYTES);
	}
	return error_prefix(error, "the command %s the cut failed", is_after ? "after" : "before");
}

/* Runs the `after` of the order in the file, if there is one, and empties the file. */
static bool settle(int fd, char **output, GError **error)
{
	size_t size_bytes;
	lseek(fd, 0, SEEK_SET);
	g_autofree char *text =
		fd_read_all(fd, "the command that is owed", ORDER_MAX_BYTES, &size_bytes, error);
	if (!text || size_bytes == 0)
		return text;

	/* One that was not written to its end was not begun either. */
	json_auto_t *json = json_parse(text, size_bytes, NULL);
	struct order *owed = json ? schema_decode(&order_schema, json, NULL) : NULL;
	struct child child = {0};
	bool ran = !owed || run_command(owed, true, &child, output, error);
	child_clear(&child);
	schema_free(&order_schema, owed);
	if (ftruncate(fd, 0) < 0 || fsync(fd) < 0)
		return error_from_errno(ran ? error : NULL, "note that the command has run");
	return ran;
}

static bool note_owed(int fd, const char *folder, const struct order *order, GError **error)
{
	json_auto_t *json = schema_encode(&order_schema, order);
	g_autofree char *text = json_print(json);
	if (!fd_write_all(fd, text, strlen(text)) || fsync(fd) < 0)
		return error_from_errno(error, "write %s/%s", folder, order->owed_file);
	return directory_sync(folder, error);
}

json_t *commands_run(const struct order *order, char **output, GError **error)
{
	g_autofree char *folder = g_build_filename(order->root, SCHEDULES_FOLDER, NULL);
	g_autofree char *path = g_build_filename(folder, order->owed_file, NULL);
	g_autofd int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		return error_from_errno(error, "lock %s", path);
	if (order->task == TASK_SETTLE)
		return settle(fd, output, error) ? json_object() : NULL;

	settle(fd, output, NULL);
	if (!pause_for(0, error) || !note_owed(fd, folder, order, error))
		return NULL;
	struct child before = {0};
	bool ready = run_command(order, false, &before, output, error);
	if (ready) {
		answer(json_pack("{s:b}", "ready", true));
		child_await_berthd(&before);
	}
	bool settled = settle(fd, output, ready ? error : NULL);
	child_clear(&before);
	return ready && settled ? json_object() : NULL;
}
