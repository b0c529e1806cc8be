/* Where entries can go. Each sink borrows its descriptor. */
#pragma once

#include "libexec/copy/entry.h"

/* Makes them in a directory, and never outside it. Whatever cannot be kept is an error. */
struct sink *tree_sink_new(int directory_fd);
/* Checks that a directory holds the same, as its storage has it. */
struct sink *comparing_sink_new(int directory_fd);
/* Takes one image, and writes it to a device or a file, or only compares it with that. */
struct sink *image_sink_new(int fd, bool compares);
/* Writes a tar archive. It has its end marker only once it is finished. `warn` hears of sockets,
 * which the format cannot hold. */
struct sink *archive_sink_new(int fd, void (*warn)(const char *text));
