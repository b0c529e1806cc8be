/* Which record in the catalog is a workload's volume, and what it should say if there is none. */
#pragma once

#include "catalog/catalog.h"
#include "workload/record.h"

/* At first a volume is known by its name. Once the workload has been given a disk it is known by
 * that, whatever a restored catalog calls it. The record need not exist. The caller frees the key.
 */
char *workload_volume_key(const struct catalog *catalog, const struct workload_record *workload,
			  const struct mount_intent *intent);

/* Whether the record is that of the disk which the workload was given, if it has been given one. */
bool volume_is_intended(const struct volume *volume, const struct mount_intent *intent);

/* False unless the record may be this workload's: an inline volume is one workload's alone. */
bool volume_check_owner(const struct volume *volume, const struct workload_record *workload,
			const struct mount_intent *intent, GError **error);

/* New records that are ready without any call to a controller, for the caller to store. */
struct volume *volume_new_inline(const struct catalog *catalog,
				 const struct workload_record *workload,
				 const struct mount_intent *intent, GError **error);
struct volume *volume_new_adopted(const char *key, const struct mount_intent *intent,
				  enum csi_access_mode mode);

/* For a new claim. ERROR_BUSY while another workload fills the volume, and ERROR_CONFLICT if the
 * name that the workload asked for has passed to a volume with newer data. */
bool volume_check_finished(const struct volume *volume, const struct workload_record *workload,
			   const struct mount_intent *intent, GError **error);
