#include "cli/verify/contents.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "os/file.h"

struct sample {
	const char *name;
	size_t size_bytes;
};

/* The first is the only one on a block device. */
static const struct sample samples[] = {
	{"large", 4 << 20},
	{"odd size", 12345},
	{"empty", 0},
};

static size_t sample_count(const struct contents *contents)
{
	return contents->block ? 1 : G_N_ELEMENTS(samples);
}

static char *sample_path(const struct contents *contents, const struct sample *sample)
{
	return contents->block
		       ? g_strdup(contents->path)
		       : g_build_filename(contents->path, CONTENTS_DIRECTORY, sample->name, NULL);
}

static void *sample_bytes(const struct contents *contents, const struct sample *sample)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(contents->seed + sample->size_bytes);
	size_t count = sample->size_bytes / sizeof(uint32_t) + 1;
	uint32_t *words = g_new(uint32_t, count);
	for (size_t i = 0; i < count; i++)
		words[i] = g_rand_int(random);
	return words;
}

static bool write_sample(const struct contents *contents, const struct sample *sample,
			 GError **error)
{
	g_autofree char *path = sample_path(contents, sample);
	g_autofree void *bytes = sample_bytes(contents, sample);
	int flags = contents->block ? 0 : O_CREAT | O_TRUNC | O_NOFOLLOW;
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
	if (fd < 0 || !fd_write_all(fd, bytes, sample->size_bytes) || fsync(fd) < 0)
		return error_from_errno(error, "write the file \"%s\"", sample->name);
	/* A FUSE or NFS client may report a failed upload only here. */
	return close(g_steal_fd(&fd)) == 0 ||
	       error_from_errno(error, "close the file \"%s\"", sample->name);
}

bool contents_write(const struct contents *contents, GError **error)
{
	g_autofree char *directory = g_build_filename(contents->path, CONTENTS_DIRECTORY, NULL);
	if (!contents->block && mkdir(directory, 0700) < 0 && errno != EEXIST)
		return error_from_errno(error, "make a directory as user %u", geteuid());
	for (size_t i = 0; i < sample_count(contents); i++)
		if (!write_sample(contents, &samples[i], error))
			return false;

	/* A snapshot of the disk has only what has reached it, the files' names included. */
	g_autofd int fd = open(contents->path, O_RDONLY | O_CLOEXEC);
	return (fd >= 0 && (contents->block || syncfs(fd) == 0)) ||
	       error_from_errno(error, "sync the volume");
}

static bool check_sample(const struct contents *contents, const struct sample *sample,
			 GError **error)
{
	g_autofree char *path = sample_path(contents, sample);
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(error, "open the file \"%s\"", sample->name);

	size_t wanted = sample->size_bytes + !contents->block, size_bytes = 0;
	g_autofree char *found = g_malloc(wanted);
	for (ssize_t count = 1; count > 0 && size_bytes < wanted; size_bytes += count)
		if ((count = read(fd, found + size_bytes, wanted - size_bytes)) < 0)
			return error_from_errno(error, "read the file \"%s\"", sample->name);
	if (size_bytes != sample->size_bytes)
		return error_set(error, ERROR_CORRUPT, "the file \"%s\" has %s than its %zu bytes",
				 sample->name, size_bytes < sample->size_bytes ? "less" : "more",
				 sample->size_bytes);

	g_autofree char *written = sample_bytes(contents, sample);
	for (size_t i = 0; i < size_bytes; i++)
		if (found[i] != written[i])
			return error_set(
				error, ERROR_CORRUPT, "byte %zu of %s%s%s is not what was written",
				i, contents->block ? "the device" : "the file \"",
				contents->block ? "" : sample->name, contents->block ? "" : "\"");
	return true;
}

bool contents_check(const struct contents *contents, GError **error)
{
	for (size_t i = 0; i < sample_count(contents); i++)
		if (!check_sample(contents, &samples[i], error))
			return false;
	return true;
}

/* A read-only block device can be opened for writing; only the write fails. */
bool contents_check_read_only(const struct contents *contents, GError **error)
{
	g_autofree char *path =
		contents->block ? g_strdup(contents->path)
				: g_build_filename(contents->path, CONTENTS_DIRECTORY "-ro", NULL);
	int flags = contents->block ? 0 : O_CREAT | O_NOFOLLOW;
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
	if (fd < 0)
		return true;

	g_autofree void *bytes = sample_bytes(contents, &samples[0]);
	if (contents->block && (write(fd, bytes, 1) < 0 || fsync(fd) < 0))
		return true;
	if (!contents->block)
		unlink(path);
	return error_set(error, ERROR_FAILED, "a read-only mount took a write");
}

bool contents_remove(const struct contents *contents, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
		g_autofree char *path = sample_path(contents, &samples[i]);
		if (!file_remove(path, error))
			return false;
	}
	g_autofree char *directory = g_build_filename(contents->path, CONTENTS_DIRECTORY, NULL);
	return file_remove(directory, error);
}

int64_t contents_room_bytes(const struct contents *contents)
{
	g_autofd int fd = open(contents->path, O_RDONLY | O_CLOEXEC);
	struct statvfs status;
	if (fd >= 0 && contents->block)
		return MAX(lseek(fd, 0, SEEK_END), 0);
	return fd >= 0 && fstatvfs(fd, &status) == 0 ? (int64_t)(status.f_blocks * status.f_frsize)
						     : 0;
}
