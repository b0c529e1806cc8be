/* What the driver knows of a volume or a snapshot, and the pure rules that turn a request into
 * such a record. */
#pragma once

#include "base/schema.h"

#define RECORD_VERSION 1
#define SECTOR_BYTES 512
/* Of an image for which no size was asked. */
#define DEFAULT_IMAGE_BYTES (INT64_C(1) << 30)

enum volume_kind {
	KIND_DIRECTORY,
	KIND_FILESYSTEM, /* an image that holds a filesystem */
	KIND_BLOCK,      /* an image that is handed out as a device */
};

struct record {
	int64_t version;
	char *name; /* as the caller gave it */
	enum volume_kind kind;
	int64_t size_bytes; /* of a directory: 0, or a figure that nothing enforces */
	bool thin;          /* the image's space is not reserved */
	char *fs_type;
	int64_t filesystem_bytes; /* less than size_bytes until the filesystem has been grown */
	char *source_snapshot;
	char *source_volume;
	char *group;        /* the ID of the group that a snapshot was cut in, or NULL */
	int64_t group_size; /* how many members that has */
	int64_t created_wall_ms;
};

extern const struct schema record_schema;

typedef struct record record_t;
void record_free(struct record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(record_t, record_free)

/* How a caller means to use a volume. */
struct use {
	bool block;
	const char *fs_type; /* empty means any */
	char **mount_flags;
	bool read_only;
	bool exclusive; /* it may be published in only one place */
};

struct size_range {
	int64_t required_bytes; /* 0 means no bound */
	int64_t limit_bytes;
};

/* A request for a volume. All of it is borrowed. */
struct order {
	const char *name;
	struct use use;
	struct size_range range;
	GHashTable *parameters;
	const char *source_snapshot;
	const char *source_volume;
};

/* The record of a new volume. `source` is that of the snapshot or volume to copy, or NULL. */
struct record *record_plan(const struct order *order, const struct record *source, GError **error);

/* Is an existing volume what this order asks for? If not, ERROR_CONFLICT says how it differs. */
bool record_fills(const struct record *record, const struct order *order, GError **error);

bool record_allows(const struct record *record, const struct use *use, GError **error);

/* The size after an expansion, which is never less than the present one. */
bool record_plan_growth(const struct record *record, struct size_range range, int64_t *size_bytes,
			GError **error);

/* The ID for a name: the name itself if that is safe in a path, else its hash. */
char *record_id_for(const char *name);
