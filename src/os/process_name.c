#include "os/process_name.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "os/file.h"

#define PROC_FILE_MAX_BYTES 16384
#define NO_LOGIN ((uid_t)-1)

static char *read_proc(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text = file_read(path, PROC_FILE_MAX_BYTES, NULL, NULL);
	return text ? g_strchomp(text) : NULL;
}

/* The innermost service in its cgroup's path. A user's manager is around all that the user runs. */
static char *service_of(pid_t pid)
{
	g_autofree char *cgroups = read_proc(pid, "cgroup");
	g_auto(GStrv) parts = g_strsplit_set(cgroups ?: "", "/\n", 0);
	for (size_t i = g_strv_length(parts); i-- > 0;)
		if (g_str_has_suffix(parts[i], ".service") && !g_str_has_prefix(parts[i], "user@"))
			return g_strdup(parts[i]);
	return NULL;
}

char *process_name(pid_t pid, const char *command)
{
	g_autofree char *own = command ? g_path_get_basename(command) : read_proc(pid, "comm");
	g_autofree char *service = service_of(pid);
	g_autofree char *name = g_strdup_printf("%s[%d]%s%s", own ?: "process", pid,
						service ? " in " : "", service ?: "");
	g_autofree char *escaped = text_escape(name);
	return text_shorten_middle(escaped, PROCESS_NAME_MAX_BYTES);
}

/* From the file alone, since a directory server can hang. */
static char *user_name(uid_t user)
{
	char *name = NULL;
	FILE *file = fopen("/etc/passwd", "re");
	for (const struct passwd *entry; file && !name && (entry = fgetpwent(file));)
		if (entry->pw_uid == user)
			name = text_escape(entry->pw_name);
	if (file)
		fclose(file);
	return name ?: g_strdup_printf("user %u", user);
}

char *process_name_with_user(const struct ucred *peer)
{
	g_autofree char *user = user_name(peer->uid);
	/* It is in another PID namespace. */
	if (peer->pid <= 0)
		return g_steal_pointer(&user);

	g_autofree char *login_text = read_proc(peer->pid, "loginuid");
	uid_t login = login_text ? g_ascii_strtoull(login_text, NULL, 10) : NO_LOGIN;
	g_autofree char *login_name =
		login != NO_LOGIN && login != peer->uid ? user_name(login) : NULL;
	g_autofree char *process = process_name(peer->pid, NULL);
	return g_strdup_printf("%s%s%s, %s", login_name ?: "", login_name ? " as " : "", user,
			       process);
}
