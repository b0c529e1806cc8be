#include "engine/ask/peer.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "os/file.h"
#include "os/syscalls.h"

#define MAX_LIST_BYTES (2 << 20)

/* Podman's other global flags take a value. */
static char *const switches[] = {"--syslog", "--transient-store", "--noout", "--debug",
				 "-D",       "--trace",           NULL};

static char **read_list(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	size_t size_bytes = 0;
	g_autofree char *text = file_read(path, MAX_LIST_BYTES, &size_bytes, NULL);
	g_autoptr(GStrvBuilder) items = g_strv_builder_new();
	for (size_t at = 0; text && at < size_bytes; at += strlen(text + at) + 1)
		g_strv_builder_add(items, text + at);
	return g_strv_builder_end(items);
}

struct peer *peer_read(pid_t pid)
{
	struct peer *peer = g_new(struct peer, 1);
	*peer = (struct peer){pid, read_list(pid, "cmdline"), read_list(pid, "environ")};
	char **word = peer->arguments + (peer->arguments[0] != NULL);
	while (*word && **word == '-')
		word += word[1] && !strchr(*word, '=') && !strv_contains(switches, *word) ? 2 : 1;
	peer->command = word;
	return peer;
}

void peer_free(struct peer *peer)
{
	if (!peer)
		return;
	g_strfreev(peer->arguments);
	g_strfreev(peer->environment);
	g_free(peer);
}

bool process_is_named(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid);
	g_autofree char *text = file_read(path, 64, NULL, NULL);
	return text && g_str_equal(g_strchomp(text), name);
}

char **process_open_files(pid_t pid)
{
	g_autofree char *directory = g_strdup_printf("/proc/%d/fd", pid);
	g_auto(GStrv) numbers = directory_list(directory, NULL);
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();
	STRV_FOR_EACH(number, numbers) {
		g_autofree char *link = g_build_filename(directory, number, NULL);
		g_autofree char *file = g_file_read_link(link, NULL);
		if (file)
			g_strv_builder_add(files, file);
	}
	return g_strv_builder_end(files);
}

struct fd_watch *process_watch_exit(struct loop *loop, pid_t pid, loop_fn *fn, void *data)
{
	int pidfd = sys_pidfd_open(pid);
	return pidfd < 0 ? NULL : fd_watch_new(loop, pidfd, fn, data);
}

bool peer_is_surveying(const struct peer *peer)
{
	return peer && g_environ_getenv(peer->environment, SURVEY_VARIABLE);
}

bool peer_runs_volume_command(const struct peer *peer, const char *verb)
{
	return peer && text_equal(peer->command[0], "volume") && text_equal(peer->command[1], verb);
}

bool peer_starts_container(const struct peer *peer)
{
	if (!peer)
		return false;
	const char *verb = peer->command[text_equal(peer->command[0], "container")];
	return verb && strv_contains((char *[]){"run", "start", "restart", NULL}, verb);
}
