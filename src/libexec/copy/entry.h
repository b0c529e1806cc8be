/* One file on its way from a source (a directory, a device or an archive) to a sink. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define COPY_CHUNK_BYTES (256 * 1024)
/* Each level takes up to three descriptors. */
#define COPY_MAX_DEPTH 2048
/* An archive of a block volume has one member, of this name. */
#define IMAGE_NAME "berth-block-volume.img"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"

struct extent {
	int64_t start;
	int64_t end;
};

/* All of it is borrowed until the sink's `end` returns. */
struct entry {
	const char *path; /* from the top, which is "", with no "." or ".." */
	struct stat about;
	const char *target;     /* of a symbolic link */
	const char *same_as;    /* the path of an earlier entry, if this is a hard link to it */
	GHashTable *attributes; /* from a name to its GBytes, ACLs included; or NULL */

	/* An archive does not give these. */
	const GArray *extents; /* of struct extent: the data of a file that has holes; or NULL */
	size_t child_count;    /* see entry_count_children */
};

/* A source calls `begin`, then `write` for a regular file's data in rising order, then `end`. */
struct sink {
	bool (*begin)(struct sink *sink, const struct entry *entry, GError **error);
	bool (*write)(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
		      GError **error);
	bool (*end)(struct sink *sink, const struct entry *entry, GError **error);
	/* After the last entry. */
	bool (*finish)(struct sink *sink, GError **error);
	void (*free)(struct sink *sink);

	/* Or NULL. Hears of the source's bytes as they are dealt with. */
	void (*progress)(int64_t more_bytes);
};

void sink_free(struct sink *sink);
typedef struct sink sink_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sink_t, sink_free)

/* For messages. */
static inline const char *entry_name(const struct entry *entry)
{
	return *entry->path ? entry->path : ".";
}

/* Names, apart from the lost+found that a driver's mkfs leaves. */
size_t entry_count_children(char *const *names);

/* Leaves out those that are a filesystem's view of something else, or its own business. */
void attributes_add(GHashTable **attributes, const char *name, const void *value,
		    size_t size_bytes);
/* Of the open file `fd` or, if there is a name, of that entry of the directory `fd`. */
bool attributes_read(int fd, const char *name, GHashTable **attributes, GError **error);
/* The label that the host's policy gives, which a mount may not let anyone choose. */
bool attribute_is_label(const char *name);

/* A path for the calls that take no directory. The caller frees it. */
char *path_below(int directory_fd, const char *name);
/* openat for reading, which leaves the time of access alone if it may. It follows no link. */
int open_quietly(int directory_fd, const char *name, int flags);
/* The sorted names in an open directory. */
char **list_open_directory(int fd, GError **error);
/* Sets errno on failure, to EIO if the file ends first. */
bool read_exactly(int fd, void *data, size_t size_bytes, int64_t offset);
bool write_exactly(int fd, const void *data, size_t size_bytes, int64_t offset);
/* COPY_CHUNK_BYTES of them. */
const void *zeros(void);
