/* Copies mounted filesystem volumes while their writers go on, so that the freeze has to cover only
 * the last few changes.
 *
 * The first pass copies everything, and each further one what was written during the one before.
 * Sharing an image's blocks for the time of the copy would be simpler, but ext4 cannot, and a
 * reserved volume would need room for its writes meanwhile. */
#pragma once

#include "drivers/local/copy/capture.h"

/* The passes also end once one has little to copy, or not much less than the one before. */
#define PRECOPY_MAX_PASSES 20

struct precopy;

/* Runs the passes, for those of the jobs that allow it: none, if the kernel does not say what is
 * written. The jobs must outlive the result. */
struct precopy *precopy_run(const struct capture_job *jobs, size_t count, GError **error);
/* This takes some milliseconds, so it comes after the thaw. */
void precopy_free(struct precopy *precopy);
typedef struct precopy precopy_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(precopy_t, precopy_free)

/* Copies whatever the job's copy still lacks, which may be everything. Its volume is frozen. */
bool precopy_complete(struct precopy *precopy, const struct capture_job *job, GError **error);
