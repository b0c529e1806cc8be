/* A volume's record: what it is, who claims it, and where it is attached. It is the only place
 * where a node's side (mount/) and the leader's side (volume/) meet. No I/O. */
#pragma once

#include "catalog/spec.h"
#include "csi/call.h"

enum volume_state {
	VOLUME_READY,
	VOLUME_CREATING,
	VOLUME_VALIDATING,
	VOLUME_FAILED, /* the plugin refused to create it or to confirm it, or made it wrongly */
	VOLUME_DELETING,
};

/* In order. A claim that is no longer taken is a past claim; it keeps its slot until it is gone. */
enum volume_claim_state {
	CLAIM_TAKEN,
	CLAIM_UNPUBLISHING,
	CLAIM_NODE_DETACHED,
	CLAIM_ANY_STATE, /* never stored, since the detach frees the claim; an upper bound */
};

/* The first and the last are written before their call, and mean "perhaps attached". */
enum attachment_state {
	ATTACHMENT_ATTACHING,
	ATTACHMENT_ATTACHED,
	ATTACHMENT_DETACHING,
};

extern const char *const volume_state_names[];
extern const char *const claim_state_names[];
extern const char *const attachment_state_names[];

/* Who makes the controller calls for an object: one host, if its storage is local to that, and
 * otherwise the leader of its plugin. The text is borrowed. */
struct leader_scope {
	const char *plugin;
	const char *host; /* or NULL */
};

/* Which leader makes the calls for a step. It is written before the first of them. */
struct leader_term {
	char *leader;
	int64_t term;
	/* A call that the leader does not remember, such as an earlier term's, may have taken
	 * effect. */
	bool uncertain;
};

/* How a step's calls have been failing, for whoever waits, on any host. */
struct last_failure {
	char *error;
	int64_t failures; /* counts up to FAILURES_PERSISTENT */
	bool refused;
};

#define FAILURES_PERSISTENT 2

/* The copies of a volume share their claims, so one is changed only through volume_edit_claim. */
struct claim {
	char *workload;
	char *uid; /* empty if it stands for a detach that a forced release still owes */
	char *node;
	/* What the plugin calls the node. A detach needs it, even if the node's half of the plugin
	 * is gone by then. */
	char *csi_node_id;
	bool read_only;
	enum volume_claim_state state;
	char *holder; /* as people know it, such as "unit db.service"; or NULL */
};

/* What is kept of the last workload that let a volume go, for people to read. */
struct last_use {
	int64_t ended_ms;
	char *holder;
	/* The latest measurement, which may be from an earlier use; 0 if there never was one. */
	int64_t measured_ms;
	int64_t total_bytes;
	int64_t used_bytes;
	int64_t available_bytes;
	int64_t total_inodes;
	int64_t used_inodes;
	int64_t available_inodes;
	bool own_filesystem; /* those figures are certainly not of something larger */
};

/* One for each node that uses the volume. It never outlives the last claim on that node. */
struct attachment {
	char *node;
	char *csi_node_id;
	enum attachment_state state;
	bool implicit;  /* the plugin has no attach step, so there is nothing to undo */
	bool abandoned; /* it went from attaching to detaching, so an attach may be unanswered */
	GHashTable *publish_context;
	bool expansion_due; /* the volume grew while this node had it */
	struct leader_term leader_term;
	struct last_failure last_failure;
};

/* A call by a deposed leader that may still land. Until that leader's term is over, the step is not
 * reversed on that node. */
struct unsettled_call {
	char *node;
	enum attachment_state step;
	struct leader_term leader_term;
};

/* The latest expansion that was asked for: see catalog/expansion.h. */
struct expansion {
	int64_t size_bytes;
	bool controller_due;
	bool offline;  /* the controller expands only a volume that nobody has */
	bool node_due; /* no node has made its call yet */
	int64_t node_bytes;
	int64_t round;                  /* rises whenever the nodes are to make their call anew */
	struct leader_term leader_term; /* of the controller's calls, until one is answered */
	struct last_failure last_failure;
};

struct modification {
	GHashTable *parameters; /* NULL once the plugin has taken or refused them */
	struct last_failure last_failure;
};

/* The container engine that asked for a volume. Only it may destroy the volume through the engines'
 * protocol. */
struct creator {
	char *engine; /* "docker" or "podman" */
	char *node;
	int64_t user;
};

/* The workload for whose sake something exists, or is held: see volume/temporary/holders.h. */
struct holder_ref {
	char *workload; /* in the object's namespace */
	char *uid;
	char *node;
};

/* What the commit of a volume that is being filled is to do. */
struct filling {
	char *replaces;                   /* the name of a volume, or NULL */
	enum csi_access_mode access_mode; /* until then it is one that admits the filler */
};

struct volume {
	char *namespace;
	char *name;
	char *uid;
	int64_t created_ms;
	struct volume_spec spec;
	char *source_handle; /* of the snapshot or volume that the spec names */
	bool registered;     /* berth did not create it */
	bool adopted;        /* found mounted; its context and options are not known */
	bool ephemeral; /* inline in a workload: only ever published, and gone with its claim */
	char *host;     /* the only node that has it, if its plugin's storage is local */
	struct creator *created_by;   /* NULL unless an engine did */
	GHashTable *creator_topology; /* where to put it, if the spec does not say */

	enum volume_state state;
	struct leader_term leader_term;
	struct last_failure last_failure;
	bool absent; /* the backend certainly has nothing of it, or the user has written that off */

	char *handle; /* NULL until the plugin has said */
	int64_t capacity_bytes;
	GHashTable *context;
	GPtrArray *topology;
	bool needs_no_attach; /* as its controller said when it last saw it */

	struct expansion expansion;
	struct modification modification;

	GPtrArray *claims;
	GPtrArray *attachments;
	GPtrArray *unsettled_calls;

	/* A record from 0.1.0 lacks these, and so does one made while a host of that release is in
	 * the cluster. */
	char *source_uid;
	char *driver;        /* what the plugin's driver calls itself */
	char **given;        /* the spec's fields that its maker gave, as in JSON, and "name" */
	bool made_remotely;  /* by a controller on a node that cannot reach it */
	char *csi_name;      /* read it with volume_csi_name */
	char *workload_node; /* where the spec's workload has claimed it */

	struct holder_ref *holder;      /* it is deleted when this has ended */
	struct filling *filling;        /* only its holder may use it, until that commits it */
	struct holder_ref *reserved_by; /* until this has ended, no new writer is admitted */
	bool replaced;                  /* a revert or a move gave its name to another volume */
	struct volume_spec *first_spec; /* what it was created with, if it has been moved since */
	struct last_use *last_use;
};

extern const struct schema leader_term_schema;
extern const struct schema last_failure_schema;
extern const struct schema claim_schema;
extern const struct schema attachment_schema;
extern const struct schema unsettled_call_schema;
extern const struct schema modification_schema;
extern const struct schema creator_schema;
extern const struct schema holder_ref_schema;
extern const struct schema filling_schema;
extern const struct schema volume_schema;

/* A record in the state that comes first: creating, or validating if the spec has a handle. */
struct volume *volume_new(const char *namespace, const char *name, const char *uid,
			  const struct volume_spec *spec);
struct volume *volume_copy(const struct volume *volume);
void volume_free(struct volume *volume);

static inline struct leader_scope volume_leader_scope(const struct volume *volume)
{
	return (struct leader_scope){volume->spec.plugin, volume->host};
}

/* For a table's `holds_secret`: whether a struct volume has a mount option with a credential. */
bool volume_holds_secret(const void *record);

typedef struct volume volume_record;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(volume_record, volume_free)

/* Its state for users, which may also be "filling". */
const char *volume_state_name(const struct volume *volume);

/* Either may be NULL. */
bool holder_ref_equal(const struct holder_ref *a, const struct holder_ref *b);

/* Whether whatever the backend has of it is to be deleted: the user said so, or its creation
 * failed and may have left a disk. */
bool volume_is_unwanted(const struct volume *volume);

/* ERROR_CONFLICT if `info` is that of another driver than the one that has the volume. Such a
 * driver must get no call for it: it would say that a volume it never had is deleted. */
bool volume_check_driver(const struct volume *volume, const struct csi_info *info, GError **error);

/* ERROR_CONFLICT if the user has protected it. Whatever would delete its data or its record asks
 * first, and no force overrides the answer. */
bool volume_check_unprotected(const struct volume *volume, GError **error);

/* Returns one of the volume's claims as this copy's own, for changing. */
struct claim *volume_edit_claim(struct volume *volume, const struct claim *claim);
/* Whether they are the same but for who claims them, or did, and where they are attached. */
bool volume_differs_only_in_use(const struct volume *a, const struct volume *b);

/* These take a NULL volume, and give NULL for what is not there. */
const struct claim *volume_claim(const struct volume *volume, const char *uid);
struct attachment *volume_attachment(const struct volume *volume, const char *node);
/* A doubt that holds this leader back. Its own do not: its next call goes to the very driver that
 * has the doubtful one. */
struct unsettled_call *volume_unsettled_call(const struct volume *volume, const char *node,
					     enum attachment_state step,
					     const struct leader_term *leader);
/* A claim on the node that has got no further than `state`. */
const struct claim *volume_claim_on(const struct volume *volume, const char *node,
				    enum volume_claim_state state);

/* The claims' workloads, for a message: "workload db on node n1, and 2 more". */
char *volume_describe_claims(const struct volume *volume);

/* What a plugin is told to call a volume or snapshot: the stored name, or else the one that 0.1.0
 * derives from the UID. So every host asks under the same name. One that is ready is never asked
 * for again, and drops the name, so that 0.1.0 can read its record. The caller frees it. */
char *csi_name_for(const char *stored, const char *uid);
char *volume_csi_name(const struct volume *volume);
/* Advice about a "volume" or a "snapshot" that may have been made, and has no handle. */
char *describe_leftover(const char *kind, const char *stored_name, const char *uid);
/* The name under which such a one goes on, once its own is needed. The caller frees it. */
char *leftover_name(const char *name, const char *uid);

/* A request with all that the record knows, borrowed from it. The caller adds the secrets, and what
 * is about a node or a path. */
struct csi_request volume_request(const struct volume *volume, enum csi_method method);
