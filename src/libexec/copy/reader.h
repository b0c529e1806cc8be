/* A tar archive, plain or compressed, as a source. Nothing in it is trusted. */
#pragma once

#include "libexec/copy/entry.h"

struct reader;

/* Reads as far as the first member. The descriptor is borrowed. */
struct reader *reader_new(int fd, GError **error);
void reader_free(struct reader *reader);
typedef struct reader reader_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(reader_t, reader_free)

/* The size of the block volume that it holds, or -1 if it holds files. */
int64_t reader_image_bytes(const struct reader *reader);

/* Gives the sink every member, and finishes it if the archive is whole. */
bool reader_send(struct reader *reader, struct sink *sink, GError **error);
