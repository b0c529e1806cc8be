#include "support/testing.h"

#include <ftw.h>
#include <stdio.h>

char *scratch_new(void)
{
	char *path = g_dir_make_tmp("berth-XXXXXX", NULL);
	assert_non_null(path);
	return path;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *where)
{
	return remove(path);
}

void scratch_free(char *path)
{
	assert_int_equal(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT), 0);
	g_free(path);
}
