/* What people call a process and its user. The caller frees each text, which is valid UTF-8. */
#pragma once

#include <sys/socket.h>

#define PROCESS_NAME_MAX_BYTES 120

/* "psql[812]", or "postgres[640] in db.service". `command` stands in for the kernel's name of a
 * process that is about to execute it, or is NULL. Arguments are left out: they may be secret. */
char *process_name(pid_t pid, const char *command);

/* "root, berth[812]", or after sudo "alice as root, berth[812]". */
char *process_name_with_user(const struct ucred *peer);
