/* How berthd directs berth-backup, which does the slow parts of schedules and restores.
 *
 * Its standard input and output are one socket to berthd. A byte there says that the order can be
 * read from ORDER_FD, where no other user sees its secret. It answers in lines of JSON: any number
 * of {"doneBytes", "totalBytes"} or {"waitingFor"}, and last {"result"} or {"error", "kind",
 * "output"}. When its input ends, berthd has given up or died, and so it stops. */
#pragma once

#include "base/schema.h"

#define ORDER_FD 3
#define ORDER_MAX_BYTES (16 << 20)
/* Of what restic prints at once, and of an answer. */
#define ANSWER_MAX_BYTES (64 << 20)

/* Under the root. */
#define SCHEDULES_FOLDER "schedules"
/* Ends the name of a file there that stands for a repository which this host has seen. */
#define SEEN_SUFFIX ".seen"
/* Ends the name of a file there that, unless it is empty, holds a command that is still to run. */
#define OWED_SUFFIX ".owed"

enum task {
	/* Runs `before`, answers {"ready"}, waits for the end of its input, and runs `after`. */
	TASK_COMMANDS,
	TASK_SETTLE,  /* runs an `after` that a killed helper still owed */
	TASK_INIT,    /* gives {"created"} */
	TASK_LIST,    /* gives a list of struct backup, the oldest first */
	TASK_BACK_UP, /* gives {"id"} */
	TASK_PRUNE,   /* gives {"locked"} if others were using the repository */
	TASK_RESTORE,
};

/* What a repository knows of one of berth's backups. */
struct backup {
	char *id;
	char *time; /* in RFC 3339 */
	char *node;
	char *volume; /* a key; likewise the schedule */
	char *volume_uid;
	char *schedule;
	char *schedule_uid;
	char *run;
	/* Backups of one instant have the same cut. It is whole if there are `cut_size` of them. */
	char *cut;
	int64_t cut_size;
	int64_t serial;   /* orders the backups of a volume's name, whatever the clocks did */
	json_t *settings; /* as in a request to create the volume */
};

struct order {
	enum task task;
	char *root;
	GHashTable *environment; /* added to that of the commands, or of restic */

	char *owed_file; /* a name in SCHEDULES_FOLDER */
	char *before;
	char *after;

	struct backup backup; /* to make, to restore, or whose schedule to prune */
	char *path;           /* where the volume is mounted */
	bool block;
	bool may_init;  /* where this host has never seen a repository */
	char **volumes; /* the keys of those to prune */
	int64_t keep;
};

extern const struct schema backup_schema;
extern const struct schema order_schema;

void backup_free(void *backup);
