/* Whatever a backup's supplement says, a restore changes nothing outside its volume, and no
 * file's data. */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/json.h"
#include "fuzz.h"
#include "libexec/backup/supplement.h"
#include "os/file.h"

static const char contents[3 * 4096] = {'a', [8192] = 'z'};
static const char *const files[] = {"volume/file", "volume/folder/other", "outside", NULL};

/* Should the code be wrong, what it reaches must still be ours. */
static bool could_leave_scratch(const char *text)
{
	static const char *const keys[] = {"path", "target", "sameAs", NULL};
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	STRV_FOR_EACH(line, lines) {
		json_auto_t *note = json_parse(line, strlen(line), NULL);
		STRV_FOR_EACH(key, keys) {
			g_autofree char *path =
				g_uri_unescape_string(json_get_string(note, key), NULL);
			if (path && (*path == '/' || strstr(path, "..") != g_strrstr(path, "..")))
				return true;
		}
	}
	return false;
}

static void furnish(int top)
{
	g_assert_no_errno(mkdirat(top, "volume", 0700));
	g_assert_no_errno(mkdirat(top, "volume/folder", 0700));
	g_assert_no_errno(symlinkat("../outside", top, "volume/link"));
	g_assert_no_errno(symlinkat("..", top, "volume/up"));
	g_assert_no_errno(mkfifoat(top, "volume/fifo", 0600));
	g_assert_no_errno(mkfifoat(top, "volume/folder/fifo", 0600));
	STRV_FOR_EACH(name, files) {
		g_autofd int fd = openat(top, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		g_assert_true(fd_write_all(fd, contents, sizeof(contents)));
	}
}

static void check_file(int top, const char *name, const struct stat *before)
{
	struct stat after;
	g_assert_no_errno(fstatat(top, name, &after, AT_SYMLINK_NOFOLLOW));
	g_assert_cmpuint(after.st_ino, ==, before->st_ino);
	if (!g_str_has_prefix(name, "volume/"))
		g_assert_true(after.st_mode == before->st_mode && after.st_uid == before->st_uid &&
			      after.st_nlink == 1 && after.st_mtime == before->st_mtime);

	g_assert_no_errno(fchmodat(top, name, 0600, 0));
	g_autofd int fd = openat(top, name, O_RDONLY | O_CLOEXEC);
	size_t size_bytes;
	g_autofree char *found = fd_read_all(fd, name, sizeof(contents), &size_bytes, NULL);
	g_assert_cmpmem(found, size_bytes, contents, sizeof(contents));
}

static int remove_one(const char *path, const struct stat *about, int type, struct FTW *where)
{
	return remove(path);
}

static void restore(FILE *supplement, int volume)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) streamed = supplement_choose_streamed(supplement, -INT64_MAX, &error);
	g_assert_true(!streamed == !!error);
	g_clear_error(&error);
	bool applied = supplement_apply(supplement, volume, &error);
	g_assert_true(applied == !error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	/* The end of the standard input would say that berthd has given up. */
	static int input[2];
	if (!input[1])
		g_assert_true(pipe(input) == 0 && dup2(input[0], STDIN_FILENO) == 0);
	g_autofree char *text = fuzz_text(data, size_bytes);
	if (!*text || could_leave_scratch(text))
		return 0;

	g_autofree char *scratch = g_dir_make_tmp("supplement-XXXXXX", NULL);
	g_autofd int top = open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	furnish(top);
	struct stat before[G_N_ELEMENTS(files)];
	for (size_t i = 0; files[i]; i++)
		g_assert_no_errno(fstatat(top, files[i], &before[i], 0));

	g_autofd int volume = openat(top, "volume", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	FILE *supplement = fmemopen(text, strlen(text), "r");
	restore(supplement, volume);
	(void)fclose(supplement);

	g_assert_no_errno(fchmod(volume, 0700));
	g_assert_no_errno(fchmodat(volume, "folder", 0700, 0));
	for (size_t i = G_N_ELEMENTS(files) - 1; i-- > 0;)
		check_file(top, files[i], &before[i]);
	g_assert_no_errno(nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS));
	return 0;
}
