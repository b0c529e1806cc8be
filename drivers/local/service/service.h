/* The CSI methods: protobuf in, the pool's functions, protobuf out. */
#pragma once

#include "csi/types.h"
#include "csi/wire.h"
#include "drivers/local/pool/provision.h"

#define LOCAL_PLUGIN_NAME "local"
/* Its value is the node's name, so a volume is only ever used on the host that holds it. */
#define LOCAL_TOPOLOGY_KEY "local.berth/node"

struct service_context {
	struct pool *pool;
	const char *node;
	struct wire *wire; /* owns the reply */
};

#define REPLY_PART(context, type) wire_message((context)->wire, &csi__##type##__descriptor)

/* The volume or snapshot that a call must have to itself. */
struct service_lock {
	enum shelf shelf;
	char *id; /* NULL for none */
};

/* A group and its members. */
#define SERVICE_MAX_LOCKS (1 + GROUP_MAX_MEMBERS)

enum service_pace {
	PACE_AT_ONCE, /* on the loop */
	PACE_BRIEF,   /* on a worker */
	PACE_LONG,    /* on a worker, for a time that grows with the data */
};

struct service_method {
	enum csi_method method;
	const ProtobufCMessageDescriptor *request_type;
	/* The reply, or NULL with an error whose kind gives the status. */
	const void *(*run)(const struct service_context *context, const void *request,
			   GError **error);
	enum service_pace pace;
	void (*locks)(const void *request, struct service_lock *locks); /* or NULL */
};

/* Each ends with a zeroed entry. */
extern const struct service_method identity_methods[];
extern const struct service_method controller_methods[];
extern const struct service_method snapshot_methods[];
extern const struct service_method node_methods[];

/* What the methods share. */

/* For a request whose first field is the ID of a volume. */
void service_lock_volume(const void *request, struct service_lock *locks);
/* ERROR_INVALID if the text is empty or not UTF-8. */
bool service_require(const char *what, const char *text, GError **error);
struct entry *service_load_volume(const struct service_context *context, const char *id,
				  GError **error);
/* use->mount_flags lives in the context's wire. */
bool service_read_use(const struct service_context *context,
		      const Csi__VolumeCapability *capability, struct use *use, GError **error);
struct size_range service_read_range(const Csi__CapacityRange *range);
Csi__Topology *service_topology(const struct service_context *context);
Csi__VolumeCondition *service_condition(const struct service_context *context, bool abnormal,
					const char *message);
/* An empty reply, or NULL. */
const void *service_done(const struct service_context *context, bool ok);

/* A listing's token names the last entry seen, so it stays good while entries come and go. */
bool service_read_token(const char *token, int32_t max_entries, const char **after_id,
			GError **error);
char *service_token(const struct service_context *context, const char *last_id);
