/* How each volume is doing: its health, its room, its holders and its last copy. Lists, metrics,
 * alerts and the status page all read it here, so they agree. It asks no plugin. */
#pragma once

#include "view/space.h"
#include "volume/service.h"
#include "workload/workloads.h"

struct shares;

/* From the best to the worst. */
enum volume_health {
	VOLUME_HEALTH_OK,
	VOLUME_HEALTH_IDLE,    /* nothing is known against it, but nobody has it mounted */
	VOLUME_HEALTH_UNKNOWN, /* likewise, but only other nodes have */
	VOLUME_HEALTH_FULL,
	VOLUME_HEALTH_ABNORMAL, /* in its driver's word */
	VOLUME_HEALTH_STALLED,
	VOLUME_HEALTH_UNREACHABLE, /* its mount hangs, is dead or has gone, or its node is lost */
	VOLUME_HEALTH_FAILED,
};

extern const char *const volume_health_names[];

static inline bool volume_health_is_bad(enum volume_health health)
{
	return health >= VOLUME_HEALTH_FULL;
}

/* All borrowed. */
struct report_sources {
	const struct volume_service *volumes;
	struct mounter *mounter;
	struct workloads *workloads;
	struct shares *shares;
};

struct volume_report {
	const struct volume *volume;
	enum volume_health health;
	const char *why; /* if that is bad; borrowed from the reporter */
	struct space space;
	const char *measure_error; /* why its driver has not measured it this time; likewise */
	int64_t pending_bytes;     /* the size that an unfinished expansion is to give it, or 0 */
	int64_t last_copy_ms;      /* of its newest snapshot or backup, or 0 */
};

/* It looks through the snapshots and the unsettled work once, so make one for a whole list. It
 * serves until the loop turns. */
typedef struct reporter Reporter;
struct reporter *reporter_new(const struct report_sources *sources);
void reporter_free(struct reporter *reporter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reporter, reporter_free)

/* The volume exists. The condition is its controller's, if that was asked. */
struct volume_report reporter_read(struct reporter *reporter, const char *key,
				   const struct csi_condition *condition);
/* Its holders as people know them, such as "container web". NULL if it has none. */
char **reporter_holders(const struct reporter *reporter, const struct volume *volume);
/* Those behind one claim. */
char **reporter_claim_holders(const struct reporter *reporter, const struct volume *volume,
			      const struct claim *claim);

/* Adds health, space, usedBy, lastUse and lastCopyAt to a volume's JSON. */
void view_add_report(json_t *json, const struct reporter *reporter,
		     const struct volume_report *report);
