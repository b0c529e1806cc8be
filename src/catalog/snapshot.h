/* A snapshot's record. No I/O. */
#pragma once

#include "catalog/volume.h"

enum snapshot_state {
	SNAPSHOT_CREATING, /* it has a handle once it is cut, and may take longer to be usable */
	SNAPSHOT_READY,
	SNAPSHOT_FAILED, /* the plugin refused it, or its command ended before it was cut */
	SNAPSHOT_DELETING,
};

extern const char *const snapshot_state_names[];

/* What a user says. */
struct snapshot_spec {
	char *volume; /* in the snapshot's namespace */
	char *class;
	GHashTable *parameters;
	struct holder_ref *holder; /* it is deleted when this has ended; or NULL */
};

/* Says that a schedule made the snapshot, and may delete it. */
struct snapshot_mark {
	char *schedule;
	char *schedule_uid;
	char *run;
	int64_t serial; /* orders a volume's snapshots, whatever the clock did */
};

/* See volume/snapshot/group.h. */
struct group_member {
	char *name; /* of its snapshot */
	char *volume_handle;
	char *handle;
	int64_t size_bytes;
};

struct snapshot {
	char *namespace;
	char *name;
	char *uid;
	int64_t created_ms;
	struct snapshot_spec spec; /* with the class that was used, and that class's parameters */
	char *secret;              /* its key, or NULL */
	bool retain;
	/* The volume as it was, without its claims. The snapshot has its plugin and its host, and a
	 * restored volume its settings. */
	struct volume source;

	enum snapshot_state state;
	/* Until there is a handle. If it is uncertain, some call may have cut the snapshot. */
	struct leader_term leader_term;
	struct last_failure last_failure;

	char *handle;
	int64_t size_bytes; /* the least that a restored volume needs; 0 if not known */
	int64_t taken_ms;

	/* A record from 0.1.0 lacks these, and so does one made while a host of that release is in
	 * the cluster. */
	char *requester; /* the node whose command waits, until that has seen the cut */
	bool unattended; /* it was asked for without waiting */
	char **given;    /* as a volume's */
	char *csi_name;  /* see csi_name_for */

	struct snapshot_mark *mark; /* or NULL */
	char *group;                /* the name of the group that it was cut in, or NULL */
	GPtrArray *members;         /* of struct group_member, if this is a group's own record */
};

extern const struct schema snapshot_spec_schema;
extern const struct schema group_member_schema;
extern const struct schema snapshot_schema;

typedef struct snapshot snapshot_record;
void snapshot_free(struct snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(snapshot_record, snapshot_free)

/* berth did not cut it, and knows of its volume only the plugin and perhaps the mode. */
static inline bool snapshot_is_registered(const struct snapshot *snapshot)
{
	return !*snapshot->spec.volume;
}

/* As volume_is_unwanted. */
bool snapshot_is_unwanted(const struct snapshot *snapshot);

bool snapshot_spec_check(const struct snapshot_spec *spec, GError **error);
/* As volume_holds_secret, since a snapshot keeps its volume's settings. */
bool snapshot_holds_secret(const void *record);
