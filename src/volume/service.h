/* What users ask of volumes, as operations: see store/operation.h. */
#pragma once

#include <sys/socket.h>

#include "catalog/catalog.h"
#include "volume/watcher.h"

/* All borrowed, for as long as any operation lasts. */
struct volume_service {
	struct catalog *catalog;
	struct registry *registry;
	struct volume_watcher *watcher;
	struct snapshotter *snapshotter;
	struct queries *queries;
	/* Whether a claim that is still taken is about to go, because its holder has ended. */
	bool (*claim_is_ending)(const struct claim *claim, void *data);
	void *data;
	struct pv_matcher *matcher;

	/* About container engines, with the same data. With neither true nor an error, each is
	 * asked again when the volume's operations are notified. *since_us is its own, and starts
	 * as 0. */
	bool (*engines_have_met)(const char *key, int64_t *since_us, void *data);
	bool (*check_no_container)(const char *key, int64_t *since_us, void *data, GError **error);
	/* The containers that refer to a volume, running or not, as the engines last said; or NULL.
	 */
	char **(*name_containers)(const char *key, void *data);
	/* Told who asks for a volume, since its environment may name an engine. */
	void (*note_client)(const struct ucred *client, void *data);

	struct holders *holders;
};

/* Creates the volume or, if the spec has a handle, registers it. The spec has passed
 * volume_spec_check, and is copied. A creation that is refused leaves nothing; one that times out
 * goes on. A registration that does not succeed leaves nothing. `creator` may be NULL, and is
 * copied. */
struct operation *volume_put(const struct volume_service *service, const char *namespace,
			     const char *name, const struct volume_spec *spec,
			     const struct creator *creator, int64_t deadline_ms);
/* Creates a volume that is deleted when the holder ends. With `filling` it is the holder's alone,
 * and can be committed. Both are copied. */
struct operation *volume_put_held(const struct volume_service *service, const char *namespace,
				  const char *name, const struct volume_spec *spec,
				  const struct holder_ref *holder, const struct filling *filling,
				  int64_t deadline_ms);
/* Like volume_put, for a spec that is SPEC_COMPLETE. */
struct operation *volume_apply(const struct volume_service *service, const char *namespace,
			       const char *name, const struct volume_spec *spec,
			       int64_t deadline_ms);
/* Whether one of those would take this existing volume as the one that it asks for. */
bool volume_check_put(const struct volume_service *service, const struct volume *volume,
		      const struct volume_spec *spec, enum spec_scope scope, GError **error);

enum volume_removal {
	VOLUME_DELETE,        /* destroys the data, unless it was registered or is to be retained */
	VOLUME_DELETE_FORCED, /* even then */
	VOLUME_DEREGISTER,    /* only forgets */
};

/* Waits for claims whose holders have ended, and refuses if there are others. ERROR_CONFLICT if
 * the volume has another UID than this, unless that is NULL. */
struct operation *volume_remove(const struct volume_service *service, const char *key,
				const char *uid, enum volume_removal how, int64_t deadline_ms);

/* Waits until the volume has the size. The node's part is left for the next mount if it cannot be
 * done now, and the result then has a hint. One that times out goes on. */
struct operation *volume_expand(const struct volume_service *service, const char *key,
				int64_t size_bytes, int64_t deadline_ms);
/* Changes these mutable parameters, which are copied, and leaves the others. */
struct operation *volume_modify(const struct volume_service *service, const char *key,
				GHashTable *parameters, int64_t deadline_ms);
/* What an expansion or a modification of an existing volume is waiting for, or NULL. */
char *volume_describe_change(const struct volume_service *service, const char *key);

/* Whether this node, or the one that would make the calls, has a controller for the volume now. */
bool volume_has_controller(const struct volume_service *service, const struct volume *volume);
/* Whether work for a controller can be stored, be it away at the moment. ERROR_UNSUPPORTED if the
 * driver has none, and ERROR_UNAVAILABLE while that cannot be told. */
bool volume_check_controller(const struct volume_service *service, const struct volume *volume,
			     GError **error);
/* ERROR_CONFLICT if this node would make the volume's calls, and has another driver for them. */
bool volume_check_own_driver(const struct volume_service *service, const struct volume *volume,
			     GError **error);
/* Takes the error that an operation's `advance` has met, and waits instead if it is
 * ERROR_UNAVAILABLE. Returns false. */
bool volume_wait_if_away(struct operation *operation, GError **error);

/* Sets ERROR_REFUSED from the volume's last failure. `what` completes "plugin P refused ... NAME".
 */
bool volume_refusal(const struct volume *volume, const char *what, GError **error);

/* Lets the operations on a volume wait for the watcher, saying what that is doing. */
bool volume_service_wait(const struct volume_service *service, struct operation *operation,
			 const char *key);
/* Commits one record, or its removal, for an operation. */
bool volume_service_write(const struct volume_service *service, struct operation *operation,
			  const char *key, const struct volume *volume);
