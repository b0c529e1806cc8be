#include "drivers/local/pool/record.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "drivers/local/filesystem.h"

/* 1 EiB: more than any host has, and rounding up to it cannot overflow. */
#define MAX_SIZE_BYTES (INT64_C(1) << 60)

static const char *const kind_names[] = {"directory", "filesystem", "block", NULL};

#define SCHEMA_TYPE struct record
const struct schema record_schema = SCHEMA({
	FIELD_INT("version", version, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_ENUM("kind", kind, kind_names, .required = true),
	FIELD_INT("sizeBytes", size_bytes),
	FIELD_BOOL("thin", thin),
	FIELD_STRING("fsType", fs_type),
	FIELD_INT("filesystemBytes", filesystem_bytes),
	FIELD_STRING("sourceSnapshot", source_snapshot),
	FIELD_STRING("sourceVolume", source_volume),
	FIELD_STRING("group", group),
	FIELD_INT("groupSize", group_size),
	FIELD_INT("createdMs", created_wall_ms),
	FIELD_END,
});
#undef SCHEMA_TYPE

void record_free(struct record *record)
{
	schema_free(&record_schema, record);
}

char *record_id_for(const char *name)
{
	return name_check("volume", name, NULL) ? g_strdup(name) : text_sha256(name);
}

enum backing {
	BACKING_BY_SIZE,
	BACKING_DIRECTORY,
	BACKING_IMAGE,
};

enum provisioning {
	PROVISIONING_RESERVED,
	PROVISIONING_THIN,
};

struct choices {
	enum backing backing;
	enum provisioning provisioning;
};

static bool read_choice(const char *key, const char *value, struct choices *choices, GError **error)
{
	static const char *const backings[] = {"", "directory", "image", NULL};
	static const char *const provisionings[] = {"reserved", "thin", NULL};
	if (g_str_equal(key, "backing"))
		return schema_parse_enum(backings, value, &choices->backing, error);
	if (g_str_equal(key, "provisioning"))
		return schema_parse_enum(provisionings, value, &choices->provisioning, error);
	return g_str_has_prefix(key, "csi.storage.k8s.io/") ||
	       error_set(error, ERROR_INVALID,
			 "the local driver knows only \"backing\" and \"provisioning\"");
}

static bool read_choices(GHashTable *parameters, struct choices *choices, GError **error)
{
	*choices = (struct choices){0};
	g_autofree const char **keys = strmap_keys(parameters);
	STRV_FOR_EACH(key, keys)
		if (!read_choice(key, strmap_get(parameters, key), choices, error))
			return error_prefix(error, "parameter \"%s\"", key);
	return true;
}

static bool range_check(struct size_range range, GError **error)
{
	if (range.required_bytes < 0 || range.limit_bytes < 0)
		return error_set(error, ERROR_INVALID, "a size cannot be negative");
	if (range.required_bytes > MAX_SIZE_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "a volume cannot be larger than 1Ei");
	return true;
}

/* The least size in the range that is whole sectors and no less than floor_bytes. */
static bool choose_size(struct size_range range, int64_t floor_bytes, int64_t *size_bytes,
			GError **error)
{
	int64_t wanted = MAX(range.required_bytes, floor_bytes);
	*size_bytes = (wanted + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
	if (range.limit_bytes == 0 || *size_bytes <= range.limit_bytes)
		return true;
	return error_set(error, ERROR_TOO_LARGE,
			 "the volume needs %" G_GINT64_FORMAT
			 " bytes, which is above the limit of %" G_GINT64_FORMAT,
			 *size_bytes, range.limit_bytes);
}

static bool has_size(const struct order *order)
{
	return order->range.required_bytes > 0 || order->range.limit_bytes > 0;
}

static bool plan_directory(const struct order *order, struct record *record, GError **error)
{
	if (order->use.block)
		return error_set(error, ERROR_INVALID, "a block volume cannot be a directory");
	record->kind = KIND_DIRECTORY;
	return choose_size(order->range, 0, &record->size_bytes, error);
}

static bool plan_image(const struct order *order, struct record *record, GError **error)
{
	int64_t floor_bytes = SECTOR_BYTES;
	record->kind = order->use.block ? KIND_BLOCK : KIND_FILESYSTEM;
	if (record->kind == KIND_FILESYSTEM) {
		const struct filesystem *type = filesystem_find(order->use.fs_type, error);
		if (!type)
			return false;
		record->fs_type = g_strdup(type->name);
		floor_bytes = type->smallest_bytes;
	}

	struct size_range range = order->range;
	if (!has_size(order))
		range.required_bytes = DEFAULT_IMAGE_BYTES;
	else if (range.required_bytes == 0)
		range.required_bytes =
			MIN(range.limit_bytes, MAX_SIZE_BYTES) / SECTOR_BYTES * SECTOR_BYTES;
	if (!choose_size(range, floor_bytes, &record->size_bytes, error))
		return false;
	record->filesystem_bytes = record->kind == KIND_FILESYSTEM ? record->size_bytes : 0;
	return true;
}

static bool plan_copy(const struct order *order, enum backing backing, const struct record *source,
		      struct record *record, GError **error)
{
	bool directory = source->kind == KIND_DIRECTORY;
	if (backing == (directory ? BACKING_IMAGE : BACKING_DIRECTORY))
		return error_set(error, ERROR_INVALID,
				 "a copy must have the backing of its source");
	if (directory && source->size_bytes == 0 && has_size(order) && backing != BACKING_DIRECTORY)
		return error_set(error, ERROR_INVALID,
				 "the source is a directory, so its copy cannot be held to a size; "
				 "give none");
	if (!record_allows(source, &order->use, error))
		return error_prefix(error, "source");

	record->kind = source->kind;
	record->fs_type = g_strdup(source->fs_type);
	record->filesystem_bytes = source->filesystem_bytes;
	record->source_snapshot = g_strdup(order->source_snapshot);
	record->source_volume = g_strdup(order->source_volume);
	return choose_size(order->range, source->size_bytes, &record->size_bytes, error);
}

struct record *record_plan(const struct order *order, const struct record *source, GError **error)
{
	struct choices choices;
	if (!range_check(order->range, error) || !read_choices(order->parameters, &choices, error))
		return NULL;

	g_autoptr(record_t) record = g_new0(struct record, 1);
	record->version = RECORD_VERSION;
	record->name = g_strdup(order->name);
	record->thin = choices.provisioning == PROVISIONING_THIN;

	bool ok;
	if (source)
		ok = plan_copy(order, choices.backing, source, record, error);
	else if (choices.backing == BACKING_IMAGE ||
		 (choices.backing == BACKING_BY_SIZE && (has_size(order) || order->use.block)))
		ok = plan_image(order, record, error);
	else
		ok = plan_directory(order, record, error);
	return ok ? g_steal_pointer(&record) : NULL;
}

/* A directory takes any filesystem type: Kubernetes' manifests name one as a matter of course. */
bool record_allows(const struct record *record, const struct use *use, GError **error)
{
	if (use->block != (record->kind == KIND_BLOCK))
		return error_set(error, ERROR_INVALID, "a %s volume cannot be used as a %s",
				 kind_names[record->kind],
				 use->block ? "block device" : "filesystem");
	if (record->kind == KIND_FILESYSTEM && !text_is_empty(use->fs_type) &&
	    !text_equal(use->fs_type, record->fs_type))
		return error_set(error, ERROR_INVALID, "the volume holds %s, not %s",
				 record->fs_type, use->fs_type);
	return true;
}

static const char *difference(const struct record *record, const struct order *order,
			      const struct choices *choices)
{
	bool directory = record->kind == KIND_DIRECTORY;
	if (!text_equal(record->name, order->name))
		return "name";
	if (!text_equal(record->source_snapshot, order->source_snapshot) ||
	    !text_equal(record->source_volume, order->source_volume))
		return "source";
	if (record->size_bytes < order->range.required_bytes ||
	    (order->range.limit_bytes > 0 && record->size_bytes > order->range.limit_bytes))
		return "size";
	if (choices->backing == (directory ? BACKING_IMAGE : BACKING_DIRECTORY))
		return "backing";
	if (record->thin != (choices->provisioning == PROVISIONING_THIN))
		return "provisioning";
	return record_allows(record, &order->use, NULL) ? NULL : "access or filesystem type";
}

bool record_fills(const struct record *record, const struct order *order, GError **error)
{
	struct choices choices;
	if (!read_choices(order->parameters, &choices, error))
		return false;

	const char *what = difference(record, order, &choices);
	return !what || error_set(error, ERROR_CONFLICT, "the volume exists with another %s", what);
}

bool record_plan_growth(const struct record *record, struct size_range range, int64_t *size_bytes,
			GError **error)
{
	if (record->kind == KIND_DIRECTORY && record->size_bytes == 0)
		return error_set(error, ERROR_INVALID, "a directory volume has no limit to raise");
	return range_check(range, error) &&
	       choose_size(range, record->size_bytes, size_bytes, error);
}
