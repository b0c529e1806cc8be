/* Whether mounts under the root travel between the daemon and other processes. Peer groups have the
 * same numbers in every mount namespace, so each process's mountinfo tells. */
#include <unistd.h>

#include "base/each.h"
#include "cli/doctor/doctor.h"
#include "os/mountinfo.h"
#include "os/socket.h"

static GPtrArray *mounts_of(pid_t pid)
{
	return pid > 0 ? mountinfo_read(pid, NULL) : NULL;
}

/* A container may have only a part of the root, and elsewhere, so any mount of the group counts. */
enum reach reach_of_process(const struct checkup *checkup, pid_t pid)
{
	g_autoptr(GPtrArray) mounts = checkup->peer_group ? mounts_of(pid) : NULL;
	enum reach reach = mounts ? REACH_NONE : REACH_UNKNOWN;
	ARRAY_FOR_EACH(const struct mount_entry, mount, mounts) {
		if (mount->peer_group == checkup->peer_group)
			return REACH_SHARES;
		if (mount->master_group == checkup->peer_group)
			reach = REACH_RECEIVES;
	}
	return reach;
}

enum reach reach_of_socket(const struct checkup *checkup, const char *path)
{
	return reach_of_process(checkup, socket_listener_pid(path));
}

void check_propagation(struct checkup *checkup)
{
	if (!checkup->status)
		return;

	g_autofree char *socket_path = g_build_filename(checkup->root, "berth.sock", NULL);
	g_autoptr(GPtrArray) mounts = mounts_of(socket_listener_pid(socket_path));
	if (!mounts) {
		found_warning(checkup, "Run berth doctor as root, on the host itself.",
			      "berthd's mounts cannot be seen from here, so nothing was checked");
		return;
	}

	const struct mount_entry *root = mountinfo_find(mounts, checkup->root);
	checkup->peer_group = root ? root->peer_group : 0;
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
