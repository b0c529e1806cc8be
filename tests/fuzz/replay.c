/* Stands in for libFuzzer in the ordinary build: runs a target on every file in a directory, and on
 * each of them cut short at many lengths. */
#include <glib.h>
#include <stdio.h>

#include "fuzz.h"

#define CUTS_PER_FILE 200

/* The copy is exact, so that AddressSanitizer sees a read past the end. */
static void run(const char *bytes, size_t size_bytes)
{
	g_autofree uint8_t *copy = size_bytes ? g_memdup2(bytes, size_bytes) : g_malloc(1);
	LLVMFuzzerTestOneInput(copy, size_bytes);
}

static void replay(const char *path)
{
	g_autofree char *bytes = NULL;
	size_t size_bytes;
	if (!g_file_get_contents(path, &bytes, &size_bytes, NULL))
		g_error("cannot read %s", path);

	fprintf(stderr, "%s\n", path);
	run(bytes, size_bytes);
	for (size_t cut = 0; cut < size_bytes; cut += size_bytes / CUTS_PER_FILE + 1)
		run(bytes, cut);
}

int main(int argc, char **argv)
{
	g_autoptr(GDir) directory = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
	unsigned int count = 0;
	for (const char *name; directory && (name = g_dir_read_name(directory)); count++) {
		g_autofree char *path = g_build_filename(argv[1], name, NULL);
		replay(path);
	}
	if (count == 0)
		fprintf(stderr, "usage: %s DIRECTORY, which holds at least one input\n", argv[0]);
	return count == 0;
}
