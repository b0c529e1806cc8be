/* What users ask of snapshots, as operations: see catalog/operation.h. */
#pragma once

#include "catalog/snapshot.h"
#include "volume/request.h"

const struct snapshot *snapshot_find(const struct catalog *catalog, const char *key,
				     GError **error);

/* Waits until the snapshot is usable. The spec has passed snapshot_spec_check, and is copied. One
 * that is refused leaves nothing; one that times out goes on. */
struct operation *snapshot_put(const struct volume_desk *desk, const char *namespace,
			       const char *name, const struct snapshot_spec *spec,
			       int64_t deadline_ms);

/* VOLUME_DELETE only forgets a snapshot whose class said to retain it. */
struct operation *snapshot_remove(const struct volume_desk *desk, const char *key,
				  enum volume_removal how, int64_t deadline_ms);
