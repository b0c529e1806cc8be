/* What berthd asks of berth-expose. No I/O.
 *
 * A volume that its driver has published may need more before a workload can use it: an owner, a
 * sub-directory as its top, a read-only flag that the driver left out, a bind at a fixed path. All
 * of that touches the volume's filesystem, which can hang, so a process does it that can be killed.
 *
 * It reads one order, as JSON, from standard input. If it fails it prints one line, and exits with
 * EXPOSE_STATUS_REFUSED if trying again would not help. What it prints when it succeeds is a
 * warning. Every order can be repeated. */
#pragma once

#include "base/ownership.h"
#include "libexec/expose/guard.h"

#define EXPOSE_PROGRAM "berth-expose"
#define EXPOSE_STATUS_REFUSED 3
#define EXPOSE_ORDER_MAX_BYTES (4 << 20)

struct exposure {
	char *volume;    /* its name, for messages */
	char *directory; /* see expose_directory */
	char *source;    /* where the driver has published it */
	bool block;
	bool read_only;
	struct ownership ownership;
	bool has_view;    /* its top is mounted at EXPOSE_VIEW_NAME in the directory */
	bool for_engine;  /* see first_use.h */
	bool for_copy;    /* a sub-path that no writer has made yet is shown as empty */
	char *mount_path; /* where to bind it on the host, or NULL */
	bool binds_once;  /* a bind that someone has unmounted is not made again */
	bool renew;       /* nothing has it in use, so what is done only once is done again */
	bool nested;      /* its path lies in another of the order, and is missing while that is */
};

/* What an order that does not withdraw is for. */
enum expose_action {
	EXPOSE_ADD,
	EXPOSE_GUARD, /* only guard the fixed paths, of volumes that may not be there yet */
	EXPOSE_SWEEP, /* these two take no volumes: see guard_sweep */
	EXPOSE_EXPIRE,
};

struct expose_order {
	char *root;
	enum expose_action action;
	GPtrArray *volumes; /* of struct exposure */
	bool withdraw; /* undo all that is in each `directory`, so that the drivers can unpublish */
	enum guard_fate guard_fate; /* for a withdrawal */
};

extern const struct schema exposure_schema;
extern const struct schema expose_order_schema;

/* Where berth-expose keeps what it makes for one workload's use of one volume. */
char *expose_directory(const char *root, const char *uid, const char *volume);
