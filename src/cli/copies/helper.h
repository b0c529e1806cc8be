/* Runs berth-copy (base/copy_protocol.h), which dies with berth, and shows its progress. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Writes an archive of a directory or a block device to standard output. */
bool helper_dump(const char *path, GError **error);
/* From a directory to an empty one, or between block devices and images; then compares them. */
bool helper_copy(const char *from, const char *to, GError **error);

struct helper;

/* Begins to read an archive. *image_bytes is the size of the block volume in it, or -1. */
struct helper *helper_open_archive(int fd, int64_t *image_bytes, GError **error);
bool helper_extract(struct helper *helper, const char *path, GError **error);
/* Kills it, if it still runs. */
void helper_free(struct helper *helper);
typedef struct helper helper_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(helper_t, helper_free)
