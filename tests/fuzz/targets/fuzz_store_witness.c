/* The witness's file. A last line that was cut short changes nothing. */
#include "fuzz.h"
#include "os/file.h"
#include "store/witness.h"

static int64_t read_revision(const uint8_t *data, size_t size_bytes)
{
	g_autofd int fd = -1;
	g_autofree char *path = fuzz_file(data, size_bytes, &fd);
	struct witness *witness = witness_read(path, &(struct witnessed_table){NULL});
	int64_t revision = witness_revision(witness);
	witness_free(witness);
	return revision;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	size_t whole_bytes = size_bytes;
	while (whole_bytes > 0 && data[whole_bytes - 1] != '\n')
		whole_bytes--;
	g_assert_cmpint(read_revision(data, size_bytes), ==, read_revision(data, whole_bytes));
	return 0;
}
