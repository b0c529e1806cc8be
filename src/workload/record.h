/* A workload: what a user asks for, and what is stored of it. The record is the node's intent to
 * mount, and is on disk before any plugin hears of it. No I/O. */
#pragma once

#include "device/wants.h"
#include "mount/intent.h"
#include "os/process.h"
#include "workload/holder/namespaces.h"

/* One transaction admits them all, and etcd allows 128 operations in one. A volume whose record is
 * made by that transaction counts twice, since its handle gets a record too. */
#define WORKLOAD_MAX_VOLUMES 120

/* What keeps a workload alive. */
enum holder_type {
	HOLDER_MANUAL, /* nothing but a release ends it */
	HOLDER_PROCESS,
	HOLDER_RUN, /* the mount namespace of a `berth run` */
	HOLDER_TTL,
	HOLDER_ENGINE, /* until a release or a reboot */
	HOLDER_BIND,   /* the same, or until its binds are unmounted */
};

extern const char *const holder_type_names[];

struct holder_spec {
	enum holder_type type;
	int64_t pid;
	int64_t ttl_ms;
	char *command; /* that the client is about to execute, for lists; or NULL */
};

struct workload_spec {
	struct holder_spec holder;
	GPtrArray *volumes; /* of struct mount_intent, with only what a user may say */
	struct device_wants devices;
};

struct holder {
	enum holder_type type;
	int64_t ttl_ms;
	struct process_id process; /* of an engine or a bind, only the boot ID */
	struct namespace_id *namespace;
};

struct workload_record {
	char *namespace;
	char *name;
	char *uid;
	int64_t created_ms;
	struct holder holder;
	GPtrArray *volumes; /* of struct mount_intent */
	struct device_wants devices;
	int64_t fence_count; /* the node's, when the claims were admitted */
	char *releasing;     /* why; NULL until then */
	bool forced;
	bool returns;   /* once it has given everything back, it is kept and asks again */
	char *known_as; /* its holder as people know it, or NULL if the name says it all */
};

extern const struct schema workload_spec_schema;
extern const struct schema holder_schema;
extern const struct schema workload_record_schema;

bool workload_spec_check(const struct workload_spec *spec, GError **error);

/* Whether a second acquire asks for the very same workload. The error says what differs. */
bool workload_record_matches(const struct workload_record *record,
			     const struct workload_record *again, GError **error);
/* Whether every volume's plugin and handle have been filled in. */
bool workload_record_is_resolved(const struct workload_record *record);
