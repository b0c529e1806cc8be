/* What users ask of volumes, as operations: see catalog/operation.h. */
#pragma once

#include "catalog/operation.h"
#include "volume/watcher.h"

/* All borrowed, for as long as any operation lasts. */
struct volume_desk {
	struct catalog *catalog;
	struct registry *registry;
	struct volume_watcher *watcher;
	/* Whether a claim that is still taken is about to go, because its holder has ended. */
	bool (*claim_is_ending)(const struct claim *claim, void *data);
	void *data;
};

/* Creates the volume or, if the spec has a handle, registers it. The spec has passed
 * volume_spec_check, and is copied. A creation that is refused leaves nothing; one that times out
 * goes on. A registration that does not succeed leaves nothing. */
struct operation *volume_put(const struct volume_desk *desk, const char *namespace,
			     const char *name, const struct volume_spec *spec, int64_t deadline_ms);

enum volume_removal {
	VOLUME_DELETE,        /* destroys the data, unless the volume was registered */
	VOLUME_DELETE_FORCED, /* even then */
	VOLUME_DEREGISTER,    /* only forgets */
};

/* Waits for claims whose holders have ended, and refuses if there are others. */
struct operation *volume_remove(const struct volume_desk *desk, const char *key,
				enum volume_removal how, int64_t deadline_ms);

/* Lets the operations on a volume wait for the watcher, saying what that is doing. */
bool volume_desk_wait(const struct volume_desk *desk, struct operation *operation, const char *key);
/* Commits one record, or its removal, for an operation. */
bool volume_desk_write(const struct volume_desk *desk, struct operation *operation, const char *key,
		       const struct volume *volume);
