/* Takes a workload's claims: checks each volume against its access mode, this node's topology and
 * the plugin's limit on volumes, and writes all the claims in one change.
 *
 * A mount can also be found without its claim: it was adopted, or the catalog has gone back in
 * time. That claim is taken whatever the access mode says, since the mount exists, and the volume
 * gets a record if it has none. */
#pragma once

#include "base/error.h"
#include "catalog/catalog.h"
#include "plugin/registry/registry.h"
#include "workload/record.h"

struct admission;

struct workloads;

/* Their queue is woken when what one of its keys waits for may have come. */
struct admission *admission_new(const struct workloads *workloads);
void admission_free(struct admission *admission);

/* Whether every claim that the workload lacks could be had now. ERROR_BUSY and ERROR_UNAVAILABLE
 * complete "waiting for ..."; any other error would not go by waiting. Either way *topic, which the
 * caller frees, is what to wait on. */
bool admission_check_claims(struct admission *admission, const struct workload_record *record,
			    char **topic, GError **error);

/* The lines in which workloads wait for a volume. What holds up the first in one holds up all. */
enum volume_line {
	LINE_TO_READ,
	LINE_TO_WRITE,
	LINE_TO_RETIRE, /* for the change that is under way to end */
	LINE_COUNT,
};

/* The caller frees it. */
char *admission_line_topic(const char *key, enum volume_line line);
bool admission_is_line(const char *topic);

enum found_mounts {
	FOUND_NOTHING, /* that a claim could ever be taken for */
	FOUND_WAITING, /* error, which may be NULL, and *topic are as above */
	FOUND_CLAIMABLE,
};

/* Whether the workload has mounts that lack their claims. */
enum found_mounts admission_check_found(struct admission *admission,
					const struct workload_record *record, char **topic,
					GError **error);

/* Only straight after a check that passed. */

/* Fills in each volume's plugin and handle, in a record that is not yet resolved. */
void admission_resolve(struct admission *admission, struct workload_record *record);
/* The change that takes the claims of found mounts, or as many as fit into one. */
struct catalog_change *admission_take_found(struct admission *admission,
					    const struct workload_record *record);
/* The change that takes the claims, or NULL if it lacks none. An adopted workload may need several.
 */
struct catalog_change *admission_take_claims(struct admission *admission,
					     const struct workload_record *record);

static inline bool admission_can_wait(const GError *error)
{
	return error_is(error, ERROR_BUSY) || error_is(error, ERROR_UNAVAILABLE);
}
