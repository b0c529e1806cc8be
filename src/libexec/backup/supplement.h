/* What Debian 12's restic does not bring back: holes, link targets and names of attributes that are
 * not UTF-8, the attributes of symbolic links, and hard links between special files.
 *
 * A backup has a file beside the data, with a line of JSON for each file concerned. A restore
 * mends those files from it. Plain restic has no need of it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Each takes a run of restic, and room on a command line. */
#define SUPPLEMENT_MAX_STREAMED 1000

/* `top` is the volume's directory. */
bool supplement_write(const char *top, FILE *supplement, GError **error);

/* restic writes holes out, so the files may not fit even though they did before. Gives the paths
 * of those to restore some other way, as few as will do. `spare_bytes` is the room that is left
 * if restic restores all, and so may be negative. */
GPtrArray *supplement_choose_streamed(FILE *supplement, int64_t spare_bytes, GError **error);

/* Makes an empty file in the place of one of those, open for writing; or gives -1. */
int supplement_create(int top_fd, const char *path, GError **error);

/* Mends the files, once all are there. It follows no link. */
bool supplement_apply(FILE *supplement, int top_fd, GError **error);
