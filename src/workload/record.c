#include "workload/record.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

const char *const holder_type_names[] = {"manual", "process", "run", "ttl", "engine", "bind", NULL};

#define SCHEMA_TYPE struct holder_spec
static const struct schema holder_spec_schema = SCHEMA({
	FIELD_ENUM("type", type, holder_type_names),
	FIELD_INT("pid", pid),
	FIELD_DURATION("ttl", ttl_ms),
	FIELD_STRING("command", command),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct workload_spec
const struct schema workload_spec_schema = SCHEMA({
	FIELD_STRUCT("holder", holder, &holder_spec_schema),
	FIELD_LIST("volumes", volumes, &mount_request_schema),
	DEVICE_WANTS_FIELDS(devices),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct holder
const struct schema holder_schema = SCHEMA({
	FIELD_ENUM("type", type, holder_type_names, .required = true),
	FIELD_DURATION("ttl", ttl_ms),
	FIELD_STRUCT("process", process, &process_id_schema),
	FIELD_POINTER("namespace", namespace, &namespace_id_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct workload_record
const struct schema workload_record_schema = SCHEMA({
	FIELD_STRING("namespace", namespace, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_STRING("uid", uid, .required = true),
	FIELD_INT("createdMs", created_ms),
	FIELD_STRUCT("holder", holder, &holder_schema, .required = true),
	FIELD_LIST("volumes", volumes, &mount_intent_schema),
	DEVICE_WANTS_FIELDS(devices),
	FIELD_INT("fenceCount", fence_count),
	FIELD_STRING("releasing", releasing),
	FIELD_BOOL("forced", forced),
	FIELD_BOOL("returns", returns),
	FIELD_STRING("knownAs", known_as, .since = 2, .advisory = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool check_holder(const struct holder_spec *holder, GError **error)
{
	if (holder->type == HOLDER_PROCESS && (holder->pid <= 0 || holder->pid > G_MAXINT))
		return error_set(error, ERROR_INVALID, "holder.pid: expected the ID of a process");
	if (holder->type != HOLDER_PROCESS && holder->type != HOLDER_RUN && holder->pid)
		return error_set(error, ERROR_INVALID, "holder.pid goes with the type \"process\"");
	if ((holder->type == HOLDER_TTL) != (holder->ttl_ms > 0))
		return error_set(error, ERROR_INVALID,
				 "holder.ttl goes with the type \"ttl\", and must be more than 0");
	return true;
}

/* The records that the transaction which admits them writes or guards. */
static guint count_records(const GPtrArray *volumes)
{
	guint count = 0;
	g_autoptr(GHashTable) secrets = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(struct mount_intent, intent, volumes) {
		count += intent->inline_volume ? 2 : 1;
		if (intent->inline_volume && !text_is_empty(intent->inline_volume->secret))
			count += g_hash_table_add(secrets, intent->inline_volume->secret);
	}
	return count;
}

bool workload_spec_check(const struct workload_spec *spec, GError **error)
{
	if (count_records(spec->volumes) > WORKLOAD_MAX_VOLUMES)
		return error_set(error, ERROR_TOO_LARGE,
				 "a workload has at most %d volumes; an inline volume counts as "
				 "two, and each secret that those name as one",
				 WORKLOAD_MAX_VOLUMES);

	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(struct mount_intent, intent, spec->volumes) {
		if (!mount_intent_check(intent, error))
			return false;
		if (spec->holder.type == HOLDER_BIND && !intent->mount_path)
			return error_set(error, ERROR_INVALID,
					 "with the holder \"bind\", volume %s needs a mountPath",
					 intent->name);
		if (!g_hash_table_add(names, intent->name))
			return error_set(error, ERROR_INVALID, "volume %s is named twice",
					 intent->name);
	}
	if (spec->holder.type == HOLDER_BIND && g_hash_table_size(names) == 0)
		return error_set(error, ERROR_INVALID, "the holder \"bind\" needs a volume");
	return check_holder(&spec->holder, error);
}

static bool holders_match(const struct holder *a, const struct holder *b)
{
	if (a->type == HOLDER_RUN && b->type == HOLDER_RUN)
		return namespace_id_same(a->namespace, b->namespace);
	return schema_equal(&holder_schema, a, b);
}

/* In any order. */
static bool volumes_match(const GPtrArray *a, const GPtrArray *b)
{
	guint matches = 0;
	ARRAY_FOR_EACH(struct mount_intent, first, a)
		ARRAY_FOR_EACH(struct mount_intent, second, b)
			matches += g_str_equal(first->name, second->name) &&
				   schema_equal(&mount_request_schema, first, second);
	return matches == schema_list_length(a) && matches == schema_list_length(b);
}

bool workload_record_matches(const struct workload_record *record,
			     const struct workload_record *again, GError **error)
{
	const char *difference = NULL;
	if (!volumes_match(record->volumes, again->volumes))
		difference = "other volumes";
	else if (!schema_equal(&device_wants_schema, &record->devices, &again->devices))
		difference = "other devices";
	else if (!holders_match(&record->holder, &again->holder))
		difference = "another holder";
	return !difference ||
	       error_set(error, ERROR_CONFLICT,
			 "workload %s already exists, with %s; release it or pick another name",
			 record->name, difference);
}

bool workload_record_is_resolved(const struct workload_record *record)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes)
		if (!intent->plugin)
			return false;
	return true;
}
