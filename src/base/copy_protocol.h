/* How berth talks to berth-copy, which moves the data:
 *
 *	berth-copy dump PATH		writes a tar archive to standard output
 *	berth-copy copy FROM TO		and then compares the two
 *	berth-copy extract		reads an archive from standard input
 *
 * A path is a directory, or a block device or an image of one. The helper writes lines to a socket,
 * each with one of the words below. `extract` first says what the archive holds, and then reads its
 * path from that socket, up to the end. */
#pragma once

#define COPY_PROGRAM "berth-copy"
#define COPY_CHANNEL_FD 3
/* If this is set in its environment, it finds out how much there is to do, and reports progress. */
#define COPY_PROGRESS_VARIABLE "BERTH_COPY_PROGRESS"

#define COPY_SAYS_HOLDS "holds"       /* the bytes of an image, or -1 for files */
#define COPY_SAYS_PROGRESS "progress" /* bytes done, bytes in all or 0, and a verb */
#define COPY_SAYS_WARNING "warning"
#define COPY_SAYS_ERROR "error"
