/* Runs of bytes that are no text. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool bytes_are_zero(const char *bytes, size_t size_bytes)
{
	return size_bytes == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size_bytes - 1) == 0);
}
