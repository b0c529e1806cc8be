/* What every fuzz target defines. It returns 0, and aborts if a property does not hold. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

/* The input up to its first NUL, as a string. The caller frees it. */
static inline char *fuzz_text(const uint8_t *data, size_t size_bytes)
{
	return g_strndup(size_bytes ? (const char *)data : "", size_bytes);
}

/* The input as a file that is on no disk. The caller closes *fd and frees the path. */
static inline char *fuzz_file(const uint8_t *data, size_t size_bytes, int *fd)
{
	*fd = memfd_create("input", MFD_CLOEXEC);
	g_assert_cmpint(write(*fd, data, size_bytes), ==, size_bytes);
	return g_strdup_printf("/proc/self/fd/%d", *fd);
}
