/* What `berth plugin verify` writes to a mounted volume, and reads back. The bytes follow from a
 * seed, so nothing has to be kept to check them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* On a filesystem, all the files are in this directory. */
#define CONTENTS_DIRECTORY ".berth-verify"

struct contents {
	const char *path; /* of the mount, or of the device */
	bool block;
	uint32_t seed;
};

/* Replaces what another seed left, and syncs. */
bool contents_write(const struct contents *contents, GError **error);
bool contents_check(const struct contents *contents, GError **error);
/* Fails if anything can be written. */
bool contents_check_read_only(const struct contents *contents, GError **error);
bool contents_remove(const struct contents *contents, GError **error);

/* The size of the filesystem or the device, or 0 if it does not tell. */
int64_t contents_room_bytes(const struct contents *contents);
