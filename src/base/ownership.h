/* What makes a volume usable by a workload that is not root. No I/O. Each part may be NULL, which
 * leaves that alone. IDs are numbers, since hosts and containers disagree about names. */
#pragma once

#include <sys/types.h>

#include "base/schema.h"

struct ownership {
	char *owner; /* these three are for the top directory only */
	char *group;
	char *mode;     /* in octal */
	char *sub_path; /* a directory of the volume that serves as its top */
	char *fs_group; /* a group that gets access to every file */
};

extern const struct schema ownership_schema;

/* The five fields, for a schema whose JSON has them at its own level. */
#define OWNERSHIP_FIELDS(member)                                                                   \
	FIELD_STRING("owner", member.owner), FIELD_STRING("group", member.group),                  \
		FIELD_STRING("mode", member.mode), FIELD_STRING("subPath", member.sub_path),       \
		FIELD_STRING("fsGroup", member.fs_group)

bool ownership_check(const struct ownership *ownership, GError **error);
bool ownership_is_empty(const struct ownership *ownership);

/* A user's or a group's number. `id` may be NULL. */
bool id_parse(const char *text, id_t *id);
