/* What the handlers of the protocol share: one call from an engine, and how it ends. */
#pragma once

#include "engine/engine.h"

/* Under Docker's own limits, of two minutes and one, so that the user hears why. */
#define CALL_SLOW_TIMEOUT_MS 110000
#define CALL_TIMEOUT_MS 55000

struct engine_call;
typedef void call_fn(struct engine_call *call);

struct engine_call {
	const struct engine_setup *setup;
	struct http_request *request;
	json_t *body;
	const char *volume; /* checked; NULL for a call that names none */
	char *volume_key;
	struct peer *podman;        /* the process that calls, or NULL for Docker */
	struct timer *start_limit;  /* of a Mount from a dockerd that may be starting; or NULL */
	struct engine_pause *pause; /* ends with the call; or NULL */
	struct asker *asker;        /* of a Create or a Remove */
	char *share_key;            /* of a Mount or an Unmount */
	bool mounting;              /* it has begun a mount on that share */

	/* While it waits. */
	struct operation *operation;
	call_fn *next;
	/* If the wait fails: what adds to the error, and what answers in its place. Or NULL. */
	void (*explain)(const struct engine_call *call, GError **error);
	call_fn *fallback;

	char **revived; /* of an Activate: the keys of the shares that it waits for */
	int64_t deadline_ms;
};

/* Of the two, only Podman gives its requests a media type. */
bool engine_is_podman(const struct http_request *request);

/* NULL if the request was bad, and has been answered. */
struct engine_call *engine_call_new(const struct engine_setup *setup, struct http_request *request,
				    bool named);

/* Each of these ends the call, and frees it. The reply is taken; NULL means {}. */
void engine_call_succeed(struct engine_call *call, json_t *reply);
void engine_call_fail(struct engine_call *call, const GError *error);

/* Likewise. A survey only brings Podman's records into line. If the volume has come or gone since
 * the survey began, the call fails, and Podman's records stay as they are. */
void engine_call_answer_survey(struct engine_call *call, bool should_exist);

/* Goes on with `next`, or succeeds if that is NULL, unless the operation fails. If the engine hangs
 * up first, the operation is cancelled. */
void engine_call_await(struct engine_call *call, struct operation *operation, call_fn *next);
/* The same, for the catalog to be current. */
void engine_call_await_catalog(struct engine_call *call, int64_t deadline_ms, call_fn *next);

/* Asks for the volume as the share with this key. `uid` is as in struct acquire_request. */
struct operation *engine_acquire(const struct engine_setup *setup, const struct volume *volume,
				 const char *key, const char *uid, int64_t deadline_ms,
				 GError **error);

/* The handlers: volumes.c and mounts.c. Their data is the struct engine_setup. */
http_handler_fn engine_create, engine_remove, engine_get, engine_list, engine_path;
http_handler_fn engine_activate, engine_mount, engine_unmount;
