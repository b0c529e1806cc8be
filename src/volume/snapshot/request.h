/* What users ask of snapshots, as operations: see store/operation.h. */
#pragma once

#include "catalog/snapshot.h"
#include "volume/service.h"

const struct snapshot *snapshot_find(const struct catalog *catalog, const char *key,
				     GError **error);

/* Waits until the snapshot is usable. The spec has passed snapshot_spec_check, and is copied. One
 * that is refused leaves nothing. If the operation ends before the snapshot is cut, the snapshot
 * fails; after that it goes on. */
struct operation *snapshot_put(const struct volume_service *service, const char *namespace,
			       const char *name, const struct snapshot_spec *spec,
			       enum spec_scope scope, int64_t deadline_ms);
/* The same for a name that is free. `wanted` has an identity, a spec and perhaps a mark. */
struct operation *snapshot_put_new(const struct volume_service *service,
				   const struct snapshot *wanted, int64_t deadline_ms);
/* The record that is to be added for it. What that relies on is guarded in `change`. */
struct snapshot *snapshot_draft(const struct volume_service *service, const struct snapshot *wanted,
				struct catalog_change *change, GError **error);
/* Whether snapshot_put would take this existing snapshot as the one that it asks for. */
bool snapshot_check_put(const struct catalog *catalog, const struct snapshot *snapshot,
			const struct snapshot_spec *spec, enum spec_scope scope, GError **error);

/* VOLUME_DELETE only forgets a snapshot whose class said to retain it. One that may have been cut,
 * and cannot be found soon, goes on under another name. `uid` is as for volume_remove. */
struct operation *snapshot_remove(const struct volume_service *service, const char *key,
				  const char *uid, enum volume_removal how, int64_t deadline_ms);
