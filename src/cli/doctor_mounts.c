/* Whether mounts under the root travel between the daemon and other processes. Peer groups have the
 * same numbers in every mount namespace, so each process's mountinfo tells. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/each.h"
#include "base/file.h"
#include "base/socket.h"
#include "cli/doctor.h"

#define MAX_MOUNTINFO_BYTES (64 << 20)
#define MOUNT_POINT_FIELD 4

static char *read_mountinfo(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", pid);
	return file_read(path, MAX_MOUNTINFO_BYTES, NULL, NULL);
}

/* 0 if nobody listens, or does so in a PID namespace that we cannot see. */
static pid_t listener_of(const char *path)
{
	struct ucred peer = {0};
	g_autofd int fd = socket_connect(path, SOCK_NONBLOCK, NULL);
	if (fd >= 0)
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	return peer.pid;
}

/* Of the topmost mount at that place; 0 if it is not shared, or there is none. */
static int peer_group_at(const char *mountinfo, const char *place)
{
	int group = 0;
	g_auto(GStrv) lines = g_strsplit(mountinfo, "\n", 0);
	STRV_FOR_EACH(line, lines) {
		g_auto(GStrv) fields = g_strsplit(line, " ", MOUNT_POINT_FIELD + 2);
		if (g_strv_length(fields) <= MOUNT_POINT_FIELD + 1)
			continue;

		g_autofree char *mount_point = g_strcompress(fields[MOUNT_POINT_FIELD]);
		const char *tag = strstr(fields[MOUNT_POINT_FIELD + 1], " shared:");
		if (g_str_equal(mount_point, place))
			group = tag ? strtol(tag + strlen(" shared:"), NULL, 10) : 0;
	}
	return group;
}

static bool has_tag(const char *mountinfo, const char *tag, int group)
{
	g_autofree char *field = g_strdup_printf(" %s:%d ", tag, group);
	return strstr(mountinfo, field) != NULL;
}

/* A container may have only a part of the root, and elsewhere, so any mount of the group counts. */
enum reach reach_of_process(const struct checkup *checkup, pid_t pid)
{
	g_autofree char *mountinfo = checkup->peer_group ? read_mountinfo(pid) : NULL;
	if (!mountinfo)
		return REACH_UNKNOWN;
	if (has_tag(mountinfo, "shared", checkup->peer_group))
		return REACH_SHARES;
	return has_tag(mountinfo, "master", checkup->peer_group) ? REACH_RECEIVES : REACH_NONE;
}

enum reach reach_of_socket(const struct checkup *checkup, const char *path)
{
	return reach_of_process(checkup, listener_of(path));
}

void check_propagation(struct checkup *checkup)
{
	if (!checkup->status)
		return;

	g_autofree char *socket_path = g_build_filename(checkup->root, "berth.sock", NULL);
	g_autofree char *mountinfo = read_mountinfo(listener_of(socket_path));
	if (!mountinfo) {
		found_warning(checkup, "Run berth doctor as root, on the host itself.",
			      "berthd's mounts cannot be seen from here, so nothing was checked");
		return;
	}

	checkup->peer_group = peer_group_at(mountinfo, checkup->root);
	if (!checkup->peer_group)
		found_problem(checkup,
			      "Run berthd as root, or restart it: it makes its root a shared mount "
			      "when it starts.",
			      "%s is not a shared mount, so drivers in containers mount in vain",
			      checkup->root);
	else if (reach_of_process(checkup, getpid()) == REACH_NONE)
		found_problem(checkup,
			      "Run berthd in the host's mount namespace: its unit must not have "
			      "PrivateTmp=, ProtectSystem= or the like.",
			      "what berthd mounts under %s does not reach this shell",
			      checkup->root);
	else
		found_ok(checkup, "%s is a shared mount, and its mounts reach this shell",
			 checkup->root);
}
