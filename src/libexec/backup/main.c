/* berth-backup: see libexec/backup/order.h. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/error.h"
#include "base/json.h"
#include "libexec/backup/child.h"
#include "libexec/backup/commands.h"
#include "libexec/backup/repository.h"
#include "os/file.h"

static struct order *read_order(GError **error)
{
	size_t size_bytes;
	lseek(ORDER_FD, 0, SEEK_SET);
	g_autofree char *text =
		fd_read_all(ORDER_FD, "the order", ORDER_MAX_BYTES, &size_bytes, error);
	json_auto_t *json = text ? json_parse(text, size_bytes, error) : NULL;
	return json ? schema_decode(&order_schema, json, error) : NULL;
}

static json_t *perform(const struct order *order, char **output, GError **error)
{
	g_autofree char *folder = g_build_filename(order->root, SCHEDULES_FOLDER, NULL);
	if (!directory_make(folder, 0700, error))
		return NULL;

	switch (order->task) {
	case TASK_INIT:
		return repository_init(order, error);
	case TASK_LIST:
		return repository_list(order, error);
	case TASK_BACK_UP:
		return repository_back_up(order, error);
	case TASK_PRUNE:
		return repository_prune(order, error);
	case TASK_RESTORE:
		return repository_restore(order, error);
	default:
		return commands_run(order, output, error);
	}
}

int main(int argc, char **argv)
{
	if (argc != 1 || fcntl(ORDER_FD, F_GETFD) < 0) {
		(void)fputs("berth-backup is started by berthd, not by hand\n", stderr);
		return 2;
	}
	(void)signal(SIGPIPE, SIG_IGN);
	char byte;
	if (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) != 1)
		return 0;

	g_autoptr(GError) error = NULL;
	g_autofree char *output = NULL;
	struct order *order = read_order(&error);
	json_t *result = order ? perform(order, &output, &error) : NULL;
	schema_free(&order_schema, order);
	answer(result ? json_pack("{s:o}", "result", result)
		      : json_pack("{s:o,s:s,s:o*}", "error", json_text(error->message), "kind",
				  error_kind_name(error), "output", json_text(output)));
	return 0;
}
