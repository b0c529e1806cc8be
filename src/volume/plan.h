/* The volume watcher's rules: what the leader writes into a volume's record, and which controller
 * calls it makes. Pure: the daemon and the simulator both call these.
 *
 * The runner first asks for a write and, only when none is due, for a call. So the intent of every
 * call is in the record before the call, and its outcome is there before the next. */
#pragma once

#include "catalog/volume.h"
#include "csi/call.h"

/* What this term's calls for one step may have left in the backend. It only rises. */
enum trace {
	TRACE_NONE,      /* none was sent, or the plugin turned each down at the door */
	TRACE_FAILED,    /* they failed for certain, but may have left something half done */
	TRACE_UNCERTAIN, /* one may have worked */
};

/* The outcome of a call, from its end until it is in the record. */
struct call_report {
	enum csi_method method;
	char *node; /* of an attach or a detach */
	enum rpc_code code;
	enum csi_outcome outcome;
	char *error; /* NULL if it worked */
	bool refused;
	struct csi_reply reply;
};

struct call_report *call_report_new(const struct csi_result *result, const char *node);
void call_report_free(struct call_report *report);

/* What the leader knows about a volume beyond its record. It lasts for one term at most, and losing
 * it costs only repeated calls. Zeroed is empty. */
struct volume_memory {
	enum trace creation;
	enum trace deletion;
	char **maybe_attached; /* nodes */
	struct call_report *report;
	/* What the latest expansion or modification was sent with. */
	int64_t asked_bytes;
	GHashTable *asked_parameters;
};

struct volume_view {
	const struct leader_term *leader;  /* NULL unless this node leads */
	const struct csi_info *controller; /* NULL unless it is ready */
	bool controller_ready;
	bool controller_attaches;     /* only meaningful if it is ready */
	bool host_local;              /* the plugin's setting */
	bool mixed_releases;          /* a host of 0.1.0 may lead next */
	GHashTable *own_segment;      /* see reach_own_segment; NULL if the storage is shared */
	bool handle_taken;            /* another volume has the handle in the memory's report */
	char **fenced_nodes;          /* those of volume_holding_nodes that are */
	const GPtrArray *ended_terms; /* those of volume_past_terms that are over */
};

/* What a view must answer for. The caller frees both lists. The second is of struct leader term,
 * borrowed from the record, and is empty if `leader` is NULL. */
char **volume_holding_nodes(const struct volume *volume);
GPtrArray *volume_past_terms(const struct volume *volume, const struct leader_term *leader);

enum volume_write {
	VOLUME_WRITE_NOTHING,
	VOLUME_WRITE_UPDATE,
	VOLUME_WRITE_REMOVE,
};

/* Makes every move that needs no call, in `volume`, which is the caller's copy of the record. */
enum volume_write volume_plan_write(struct volume *volume, const struct volume_memory *memory,
				    const struct volume_view *view);

/* The call that is due for one attachment or, given NULL, for the volume itself. False if none is.
 * Only for a leader, and only if no write is due. */
bool volume_plan_call(const struct volume *volume, const struct attachment *attachment,
		      enum csi_method *method);

/* Likewise for ControllerExpandVolume or ControllerModifyVolume. */
bool change_plan_call(const struct volume *volume, enum csi_method method);

/* `node` is that of an attach or a detach, else NULL. */
void volume_memory_note_call(struct volume_memory *memory, const char *node,
			     const struct csi_result *result);
/* The record, which may be NULL, needs no write: forgets all that it has outlived. */
void volume_memory_trim(struct volume_memory *memory, const struct volume *volume);
bool volume_memory_is_empty(const struct volume_memory *memory);
void volume_memory_clear(struct volume_memory *memory);

/* How a driver's making of a snapshot, a clone or a restored volume stands, by its failures. */
enum copy_outlook {
	COPY_AT_WORK,
	COPY_FAILING,
	COPY_HOPELESS,
};

enum copy_outlook copy_outlook_of(const struct last_failure *last_failure);

/* The parts of volume_plan_write, and what they share. */
enum volume_write provision_plan_write(struct volume *volume, const struct volume_memory *memory,
				       const struct volume_view *view);
bool attach_plan_write(struct volume *volume, const struct volume_memory *memory,
		       const struct volume_view *view);
bool change_plan_write(struct volume *volume, const struct volume_memory *memory,
		       const struct volume_view *view);
bool last_failure_note(struct last_failure *last_failure, const struct call_report *report);
/* Whether a failed CreateVolume or CreateSnapshot shows that the backend has nothing under our
 * name, given what the calls so far may have left. */
bool proves_absence(const struct call_report *report, enum trace trace);
/* Whether a failed call was turned down for who made it, which says nothing about the backend. */
bool is_about_credentials(enum rpc_code code);
bool leader_term_take(struct leader_term *leader_term, const struct leader_term *leader);
