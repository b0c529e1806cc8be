/* What a measurement means for the people who use a volume. Pure. */
#pragma once

#include "catalog/volume.h"

/* Small writes fail on most filesystems before the last block is taken. */
#define SPACE_FULL_PERCENT 98
#define SPACE_NEARLY_FULL_PERCENT 90

/* What the figures are about. */
enum space_scope {
	SPACE_OF_VOLUME,
	SPACE_OF_DISK,  /* the host's, but for what is used, which is the volume's own */
	SPACE_OF_SHARE, /* all of them are those of something larger */
};

extern const char *const space_scope_names[];

struct space {
	int64_t measured_ms; /* 0 if nothing is known */
	bool is_current;     /* measured in this use of the volume, not kept from the last */
	bool is_outdated;    /* it may have changed since, or no longer matters */
	enum space_scope scope;
	int64_t total_bytes;
	int64_t used_bytes;
	int64_t available_bytes;
	/* As df counts: of what a program without privileges can have, rounded up. -1 if unknown.
	 */
	int used_percent;
	int inodes_percent;
};

struct space_facts {
	int64_t measured_ms;
	struct csi_usage bytes;
	struct csi_usage inodes;
	bool own_filesystem; /* it is mounted from a disk of its own */
	bool built_in;       /* its driver is */
};

struct space space_of(const struct volume *volume, const struct space_facts *facts);
/* The higher of the two percentages. */
int space_percent(const struct space *space);
/* Whether it is at least that full now, for all that is known. */
bool space_is_over(const struct space *space, int percent);
/* "97% full, 1.2Gi left". The caller frees it. */
char *space_describe(const struct space *space);
