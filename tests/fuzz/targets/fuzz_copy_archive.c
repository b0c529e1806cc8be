/* Whatever an archive says, a sink hears only of paths below the top, and of data in order. */
#include <string.h>
#include <sys/mman.h>

#include "fuzz.h"
#include "libexec/copy/reader.h"
#include "os/file.h"

struct checker {
	struct sink sink;
	int64_t size_bytes;
	int64_t written_end;
};

static void check_path(const char *path)
{
	g_autofree char *framed = g_strconcat("/", path, "/", NULL);
	g_assert_true(!*path ||
		      (!strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../")));
}

static bool begin(struct sink *sink, const struct entry *entry, GError **error)
{
	struct checker *checker = (struct checker *)sink;
	check_path(entry->path);
	check_path(entry->same_as ?: "");
	g_assert_true(!S_ISLNK(entry->about.st_mode) || entry->target);
	checker->size_bytes = S_ISREG(entry->about.st_mode) ? entry->about.st_size : 0;
	checker->written_end = 0;
	return true;
}

static bool take_data(struct sink *sink, const void *data, size_t size_bytes, int64_t offset,
		      GError **error)
{
	struct checker *checker = (struct checker *)sink;
	g_assert_cmpint(offset, >=, checker->written_end);
	checker->written_end = offset + (int64_t)size_bytes;
	g_assert_cmpint(checker->written_end, <=, checker->size_bytes);
	return true;
}

static bool end(struct sink *sink, const struct entry *entry, GError **error)
{
	return true;
}

static bool finish(struct sink *sink, GError **error)
{
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofd int fd = memfd_create("archive", MFD_CLOEXEC);
	g_assert_true(write_exactly(fd, data, size_bytes, 0));

	g_autoptr(GError) error = NULL;
	g_autoptr(reader_t) reader = reader_new(fd, &error);
	struct checker checker = {{begin, take_data, end, finish}};
	if (reader)
		reader_image_bytes(reader);
	bool sent = reader && reader_send(reader, &checker.sink, &error);
	g_assert_true(sent == !error);
	return 0;
}
