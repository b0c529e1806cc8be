/* The filesystems that an image can hold. */
#pragma once

#include <stdint.h>

#include "drivers/local/loopdev.h"

struct filesystem {
	const char *name;
	int64_t smallest_bytes; /* that has room for a journal */
	const char *package;
	const char *const *format_command;
	const char *mount_option; /* or NULL */
	int (*grow)(int root_fd, uint64_t blocks);
	bool needs_checks; /* by e2fsck; the others mend themselves when they are mounted */
};

/* An empty name means ext4. */
const struct filesystem *filesystem_find(const char *name, GError **error);

/* Can this kernel mount it with these options? */
bool filesystem_check_options(const struct filesystem *type, char *const *options, GError **error);

/* Only ever for an image that has just been created. */
bool filesystem_format(const struct filesystem *type, const char *image, GError **error);

/* Has the kernel noted damage in the superblock? */
bool filesystem_has_errors(const struct filesystem *type, const char *image);

/* Before a mount: makes the repairs that are safe without a person, if the filesystem asks for any.
 */
bool filesystem_repair(const struct filesystem *type, const struct loopdev *device, GError **error);

/* A mount that is attached nowhere, and its top directory. If the filesystem is mounted already, in
 * whatever namespace, this is one more mount of that same one. */
struct opened_filesystem {
	int mount_fd;
	int root_fd;
};

#define OPENED_FILESYSTEM_NONE                                                                     \
	{                                                                                          \
		-1, -1                                                                             \
	}

bool filesystem_open(const struct filesystem *type, const struct loopdev *device,
		     char *const *options, struct opened_filesystem *opened, GError **error);
void filesystem_close(struct opened_filesystem *opened);
typedef struct opened_filesystem opened_filesystem_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(opened_filesystem_t, filesystem_close)

/* Grows it to size_bytes, mounted or not. ERROR_BUSY if that must wait until it is unmounted. */
bool filesystem_grow(const struct filesystem *type, const struct loopdev *device,
		     int64_t size_bytes, GError **error);
