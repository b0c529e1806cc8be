#include "drivers/local/tool.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define MAX_OUTPUT_BYTES 500

/* A service's or a user's PATH often lacks the sbin directories. */
static char *find_program(const char *name)
{
	static const char *const folders[] = {"/usr/sbin", "/sbin", NULL};
	char *path = g_find_program_in_path(name);
	for (size_t i = 0; !path && folders[i]; i++) {
		g_autofree char *candidate = g_build_filename(folders[i], name, NULL);
		path = g_find_program_in_path(candidate);
	}
	return path;
}

static void prepare_child(void *data)
{
	const struct tool *tool = data;
	if (tool->device_fd < 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return;
	}
	setsid();
	signal(SIGPIPE, SIG_IGN);
	dup2(tool->device_fd, STDIN_FILENO);
}

bool tool_run(const struct tool *tool, const char *target, GError **error)
{
	const char *name = tool->arguments[0];
	g_autofree char *program = find_program(name);
	if (!program)
		return error_set(error, ERROR_UNSUPPORTED, "%s is not installed; it comes with %s",
				 name, tool->package);

	g_auto(GStrv) argv = NULL;
	strv_append(&argv, program);
	STRV_FOR_EACH(argument, tool->arguments + 1)
		strv_append(&argv, argument);
	strv_append(&argv, target);

	g_autofree char *output = NULL, *complaints = NULL;
	int status;
	if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_DEFAULT, prepare_child, (void *)tool, &output,
			  &complaints, &status, error))
		return false;
	if (WIFEXITED(status) && WEXITSTATUS(status) <= tool->worst_good_status)
		return true;

	g_autofree char *all = g_strconcat(complaints, output, NULL);
	g_autofree char *words = text_shorten(g_strstrip(all), MAX_OUTPUT_BYTES);
	return error_set(error, ERROR_FAILED, "%s failed: %s", name,
			 *words ? words : "it was killed, or said nothing");
}
