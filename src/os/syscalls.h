/* System calls that older C libraries do not wrap. Each returns -1 and sets errno on failure. */
#pragma once

/* Before glibc 2.36 these two work only in this order. */
#include <sys/mount.h>

#include <linux/mount.h>

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int sys_pidfd_open(pid_t pid)
{
	return (int)syscall(__NR_pidfd_open, pid, 0);
}

static inline int sys_pidfd_wait(int pidfd, siginfo_t *info, int options)
{
	/* P_PIDFD, which <linux/wait.h> has; but that clashes with <sys/wait.h>. */
	const int by_pidfd = 3;
	return (int)syscall(__NR_waitid, by_pidfd, pidfd, info, options, NULL);
}

static inline int sys_close_range(unsigned int first_fd, unsigned int last_fd)
{
	return (int)syscall(__NR_close_range, first_fd, last_fd, 0);
}

static inline int sys_open_tree(int directory_fd, const char *path, unsigned int flags)
{
	return (int)syscall(__NR_open_tree, directory_fd, path, flags);
}

static inline int sys_move_mount(int from_fd, const char *from, int to_fd, const char *to,
				 unsigned int flags)
{
	return (int)syscall(__NR_move_mount, from_fd, from, to_fd, to, flags);
}

static inline int sys_mount_setattr(int directory_fd, const char *path, unsigned int flags,
				    const struct mount_attr *change)
{
	return (int)syscall(__NR_mount_setattr, directory_fd, path, flags, change, sizeof(*change));
}

static inline int sys_fsopen(const char *type, unsigned int flags)
{
	return (int)syscall(__NR_fsopen, type, flags);
}

static inline int sys_fsconfig(int context_fd, unsigned int command, const char *key,
			       const void *value, int aux)
{
	return (int)syscall(__NR_fsconfig, context_fd, command, key, value, aux);
}

static inline int sys_fsmount(int context_fd, unsigned int flags, unsigned int attributes)
{
	return (int)syscall(__NR_fsmount, context_fd, flags, attributes);
}
