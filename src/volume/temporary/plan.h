/* What becomes of a volume or a snapshot whose holder has ended. Pure. */
#pragma once

#include "catalog/snapshot.h"

struct temporary_facts {
	bool holder_ended;
	bool reserver_ended;
	bool has_dependent;    /* another of its holder's was made from it */
	bool known_unfinished; /* it is being filled, and this node knows of no commit */
	bool was_empty;        /* its filler has told this node so */
};

enum temporary_step {
	TEMPORARY_STEP_NONE,
	TEMPORARY_STEP_UNRESERVE,
	TEMPORARY_STEP_DELETE,
	TEMPORARY_STEP_FORGET, /* the backend has nothing of it, or what it has must stay */

	TEMPORARY_WAIT_HOLDER,
	TEMPORARY_WAIT_CLAIMS,
	TEMPORARY_WAIT_DEPENDENT,
	TEMPORARY_WAIT_USER, /* it may hold the only copy of someone's data */
};

/* Whether the parameter gives every volume that has it the same directory of a share, as the NFS
 * and SMB drivers' subDir can. */
bool parameter_fixes_directory(const char *key, const char *value);

enum temporary_step temporary_volume_step(const struct volume *volume,
					  const struct temporary_facts *facts);
enum temporary_step temporary_snapshot_step(const struct snapshot *snapshot,
					    const struct temporary_facts *facts);
