/* What a client's write makes of an object, by Kubernetes' rules. No I/O. */
#pragma once

#include "object/served/endpoint.h"
#include "object/served/patch.h"

#define FINALIZER_ORPHAN "orphan"
#define FINALIZER_FOREGROUND "foregroundDeletion"

enum change_verb {
	CHANGE_CREATE,
	CHANGE_REPLACE,
	CHANGE_PATCH,
	CHANGE_APPLY, /* see object/served/apply.h; it may also create */
	CHANGE_DELETE,
};

struct change {
	enum change_verb verb;
	const char *namespace; /* NULL in a kind that has none */
	const char *name;      /* for a creation, NULL: it is in the body */
	/* An object in the endpoint's version, a patch, or DeleteOptions, which may be NULL. */
	const json_t *body;
	patch_fn *patch;     /* for CHANGE_PATCH */
	const char *manager; /* for CHANGE_APPLY, like `force` */
	bool force;
	bool must_exist; /* the client may not create */
	bool is_status;
	bool is_partial; /* the body's metadata is all that is known of it */
	bool is_strict;  /* a field that the schema lacks is an error, and not just dropped */
	bool is_dry_run;
	const char *client; /* for the provider; or NULL */
};

/* What a planner cannot make up. */
struct change_stamp {
	const char *name; /* the object's, also for a creation */
	const char *new_uid;
	const char *now;
};

struct change_plan {
	json_t *object; /* in the kind's own version; for a deletion, as it last is */
	bool deletes;
	char **dropped; /* paths of fields that the schema lacks */
};

/* `old` is NULL if there is no such object, and the change may create one. Clear the
 * plan also after a failure. */
bool change_plan(const struct endpoint *endpoint, const struct change *change, const json_t *old,
		 const struct change_stamp *stamp, struct change_plan *plan, GError **error);
void change_plan_clear(struct change_plan *plan);
