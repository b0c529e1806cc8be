/* berth-copy: see base/copy_protocol.h. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/copy_protocol.h"
#include "base/error.h"
#include "base/text.h"
#include "libexec/copy/reader.h"
#include "libexec/copy/sinks.h"
#include "libexec/copy/walk.h"
#include "os/clock.h"
#include "os/file.h"

#define REPORT_EVERY_MS 200
#define MESSAGE_MAX_BYTES 2000

static struct phase {
	const char *verb;
	int64_t done_bytes;
	int64_t total_bytes;
	int64_t reported_ms;
} phase;

static void say(const char *word, const char *text)
{
	g_autofree char *escaped = text_escape(text);
	g_autofree char *line = text_shorten_middle(escaped, MESSAGE_MAX_BYTES);
	dprintf(COPY_CHANNEL_FD, "%s %s\n", word, line);
}

static void warn(const char *text)
{
	say(COPY_SAYS_WARNING, text);
}

static void report(int64_t more_bytes)
{
	phase.done_bytes += more_bytes;
	if (clock_now_ms() - phase.reported_ms < REPORT_EVERY_MS)
		return;
	phase.reported_ms = clock_now_ms();
	dprintf(COPY_CHANNEL_FD, COPY_SAYS_PROGRESS " %" PRId64 " %" PRId64 " %s\n",
		phase.done_bytes, phase.total_bytes, phase.verb);
}

static bool wants_progress(void)
{
	return g_getenv(COPY_PROGRESS_VARIABLE);
}

static struct sink *watched(struct sink *sink, const char *verb, int64_t total_bytes)
{
	phase = (struct phase){verb, .total_bytes = total_bytes};
	sink->progress = wants_progress() ? report : NULL;
	return sink;
}

static int open_path(const char *path, bool writes, struct stat *about, GError **error)
{
	int fd = stat(path, about) < 0
			 ? -1
			 : open(path, O_CLOEXEC | (writes && !S_ISDIR(about->st_mode) ? O_RDWR
										      : O_RDONLY));
	if (fd < 0)
		error_store_errno(error, "open %s", path);
	return fd;
}

static bool dump(const char *path, GError **error)
{
	struct stat about;
	g_autofd int fd = open_path(path, false, &about, error);
	if (fd < 0)
		return false;
	/* So that names in UTF-8 are stored as such, which every tar reads without a warning. */
	setlocale(LC_CTYPE, "C.UTF-8");
	g_autoptr(sink_t) sink = watched(archive_sink_new(STDOUT_FILENO, warn), "dumping",
					 wants_progress() ? walk_measure(fd) : 0);
	return walk(fd, sink, NULL, error);
}

static bool copy(const char *from, const char *to, GError **error)
{
	struct stat source, target;
	g_autofd int from_fd = open_path(from, false, &source, error);
	g_autofd int to_fd = from_fd < 0 ? -1 : open_path(to, true, &target, error);
	if (to_fd < 0)
		return false;
	bool is_tree = S_ISDIR(target.st_mode);
	if (S_ISDIR(source.st_mode) != is_tree)
		return error_set(error, ERROR_INVALID, "only one of the two is a directory");

	int64_t total_bytes = wants_progress() ? walk_measure(from_fd) : 0;
	g_autoptr(sink_t) writer = is_tree ? tree_sink_new(to_fd) : image_sink_new(to_fd, false);
	if (!walk(from_fd, watched(writer, "copying", total_bytes), &target, error))
		return false;
	g_clear_pointer(&writer, sink_free);
	g_autoptr(sink_t) checker =
		is_tree ? comparing_sink_new(to_fd) : image_sink_new(to_fd, true);
	return walk(from_fd, watched(checker, "comparing", total_bytes), &target, error);
}

static bool extract(GError **error)
{
	g_autoptr(reader_t) reader = reader_new(STDIN_FILENO, error);
	if (!reader)
		return false;
	dprintf(COPY_CHANNEL_FD, COPY_SAYS_HOLDS " %" PRId64 "\n", reader_image_bytes(reader));
	g_autofree char *path = fd_read_all(COPY_CHANNEL_FD, "the path", PATH_MAX, NULL, error);
	struct stat target, input;
	g_autofd int fd = path ? open_path(path, true, &target, error) : -1;
	if (fd < 0)
		return false;

	g_autoptr(sink_t) sink =
		S_ISDIR(target.st_mode) ? tree_sink_new(fd) : image_sink_new(fd, false);
	bool has_size = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
	return reader_send(reader, watched(sink, "extracting", has_size ? input.st_size : 0),
			   error);
}

static bool perform(int count, char **arguments, GError **error)
{
	if (count == 2 && g_str_equal(arguments[0], "dump"))
		return dump(arguments[1], error);
	if (count == 3 && g_str_equal(arguments[0], "copy"))
		return copy(arguments[1], arguments[2], error);
	if (count == 1 && g_str_equal(arguments[0], "extract"))
		return extract(error);
	return error_set(error, ERROR_INVALID, "%s is run by berth", COPY_PROGRAM);
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(022);
	fcntl(COPY_CHANNEL_FD, F_SETFD, FD_CLOEXEC);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

	g_autoptr(GError) error = NULL;
	if (perform(argc - 1, argv + 1, &error))
		return EXIT_SUCCESS;
	say(COPY_SAYS_ERROR, error->message);
	return EXIT_FAILURE;
}
