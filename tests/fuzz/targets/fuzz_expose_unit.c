/* The input as one of systemd's mount units. */
#include "libexec/expose/boot_mounts.c" /* NOLINT(bugprone-suspicious-include) */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofd int fd = -1;
	g_autofree char *file = fuzz_file(data, size_bytes, &fd);
	g_autoptr(GHashTable) mounts = NULL;
	add_unit(&mounts, file);
	g_autofree const char **paths = strmap_keys(mounts);
	STRV_FOR_EACH(path, paths)
		g_assert_true(*path == '/' && !strstr(path, "/../"));
	return 0;
}
