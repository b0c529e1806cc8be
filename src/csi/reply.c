/* Replies, which are input from outside. What is stored or sent back must be exact, so a flaw in
 * it fails the call. What is only shown to people is mended instead. */
#include <string.h>

#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "csi/codec.h"

#define MAX_LABEL_BYTES 256
#define MAX_PUBLISHED_NODES 1024
/* The end of the year 9999. */
#define MAX_TIMESTAMP_SECONDS INT64_C(253402300799)

struct decoder {
	const struct csi_question *question;
	struct csi_reply *reply;
	GError **error;
};

static bool read_id(const char *what, const void *data, size_t size_bytes, char **id,
		    GError **error)
{
	if (size_bytes == 0)
		return error_set(error, ERROR_INVALID, "%s is empty", what);
	if (size_bytes > CSI_MAX_ID_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "%s is longer than the limit of %d bytes",
				 what, CSI_MAX_ID_BYTES);
	if (!g_utf8_validate_len(data, size_bytes, NULL))
		return error_set(error, ERROR_INVALID, "%s is not valid UTF-8 text", what);
	*id = g_strndup(data, size_bytes);
	return true;
}

static bool read_optional_id(const char *what, const char *text, char **id, GError **error)
{
	return !*text || read_id(what, text, strlen(text), id, error);
}

static char *read_label(const char *text)
{
	g_autofree char *shortened = text_shorten(text, MAX_LABEL_BYTES);
	return text_escape(shortened);
}

/* A negative amount is as good as none. */
static int64_t read_amount(int64_t amount)
{
	return MAX(amount, 0);
}

static void read_condition(const Csi__VolumeCondition *from, struct csi_condition *to)
{
	if (from)
		*to = (struct csi_condition){true, from->abnormal, g_strdup(from->message)};
}

static bool read_topologies(const Csi__Volume *from, GPtrArray **list, GError **error)
{
	if (from->n_accessible_topology > CSI_MAX_TOPOLOGIES)
		return error_set(error, ERROR_TOO_LARGE, "the volume has more than %d topologies",
				 CSI_MAX_TOPOLOGIES);

	/* An entry without segments is reached from anywhere, which makes the others moot. */
	for (size_t i = 0; i < from->n_accessible_topology; i++)
		if (from->accessible_topology[i]->n_segments == 0)
			return true;

	for (size_t i = 0; i < from->n_accessible_topology; i++) {
		const Csi__Topology *entry = from->accessible_topology[i];
		GHashTable *segments = NULL;
		bool ok = wire_read_pairs("the topology", entry->segments, entry->n_segments,
					  &segments, error);
		schema_list_add(list, segments);
		if (!ok)
			return false;
	}
	return true;
}

static void read_status(const Csi__VolumeStatus *from, struct csi_volume *to)
{
	size_t count = MIN(from->n_published_node_ids, MAX_PUBLISHED_NODES);
	to->published_node_ids = g_new0(char *, count + 1);
	for (size_t i = 0; i < count; i++)
		to->published_node_ids[i] = read_label(from->published_node_ids[i]);
	read_condition(from->volume_condition, &to->condition);
}

/* It is only compared, so one that is no ID is as good as none. */
static void read_source(const Csi__ContentSource *from, struct csi_volume *to)
{
	const Csi__SourceId *source = from->snapshot ?: from->volume;
	if (source)
		read_optional_id("the source ID", source->id, &to->source_id, NULL);
}

static bool read_volume(const Csi__VolumeEntry *entry, struct csi_volume *to, GError **error)
{
	const Csi__Volume *from = entry->volume;
	if (!from)
		return error_set(error, ERROR_INVALID, "the volume is missing");

	to->capacity_bytes = read_amount(from->capacity_bytes);
	if (from->content_source)
		read_source(from->content_source, to);
	if (entry->status)
		read_status(entry->status, to);
	return read_id("the volume ID", from->volume_id.data, from->volume_id.len, &to->id,
		       error) &&
	       wire_read_pairs("the volume context", from->volume_context, from->n_volume_context,
			       &to->context, error) &&
	       read_topologies(from, &to->topology, error);
}

/* 0 if there is none that makes sense. */
static int64_t read_time(const Csi__Timestamp *time)
{
	if (!time || time->seconds <= 0 || time->seconds > MAX_TIMESTAMP_SECONDS)
		return 0;
	return time->seconds * 1000 + CLAMP(time->nanos / 1000000, 0, 999);
}

static bool read_snapshot(const Csi__Snapshot *from, struct csi_snapshot *to, GError **error)
{
	if (!from)
		return error_set(error, ERROR_INVALID, "the snapshot is missing");

	to->created_wall_ms = read_time(from->creation_time);
	to->size_bytes = read_amount(from->size_bytes);
	to->ready = from->ready_to_use;
	return read_id("the snapshot ID", from->snapshot_id.data, from->snapshot_id.len, &to->id,
		       error) &&
	       read_optional_id("the source volume ID", from->source_volume_id,
				&to->source_volume_id, error);
}

static bool read_page(const struct decoder *d, size_t count, const char *next_token)
{
	if (count > CSI_MAX_PAGE_ENTRIES)
		return error_set(d->error, ERROR_TOO_LARGE, "the page has more than %d entries",
				 CSI_MAX_PAGE_ENTRIES);
	return read_optional_id("the next token", next_token, &d->reply->next_token, d->error);
}

static bool decode_plugin_info(const struct decoder *d, const void *message)
{
	const Csi__PluginInfo *m = message;
	d->reply->info.name = read_label(m->name);
	d->reply->info.version = read_label(m->vendor_version);
	return *m->name || error_set(d->error, ERROR_INVALID, "the plugin's name is empty");
}

static bool decode_probe(const struct decoder *d, const void *message)
{
	const Csi__ProbeResponse *m = message;
	d->reply->starting = m->ready && !m->ready->value;
	return true;
}

static int64_t read_capability_set(const Csi__Capabilities *m)
{
	int64_t set = 0;
	for (size_t i = 0; i < m->n_capabilities; i++) {
		const Csi__CapabilityType *service = m->capabilities[i]->service;
		/* 53 bits survive any reader of JSON. */
		if (service && service->type > 0 && service->type < 53)
			set |= INT64_C(1) << service->type;
	}
	return set;
}

static bool decode_plugin_capabilities(const struct decoder *d, const void *message)
{
	const Csi__Capabilities *m = message;
	struct csi_info *info = &d->reply->info;
	info->plugin_capabilities = read_capability_set(m);
	for (size_t i = 0; i < m->n_capabilities && info->expansion != CSI_EXPANSION_ONLINE; i++) {
		const Csi__CapabilityType *expansion = m->capabilities[i]->expansion;
		if (expansion && (expansion->type == CSI_EXPANSION_ONLINE ||
				  expansion->type == CSI_EXPANSION_OFFLINE))
			info->expansion = expansion->type;
	}
	return true;
}

static bool decode_controller_capabilities(const struct decoder *d, const void *message)
{
	d->reply->info.controller_capabilities = read_capability_set(message);
	return true;
}

static bool decode_group_capabilities(const struct decoder *d, const void *message)
{
	d->reply->info.group_capabilities = read_capability_set(message);
	return true;
}

static bool decode_node_capabilities(const struct decoder *d, const void *message)
{
	d->reply->info.node_capabilities = read_capability_set(message);
	return true;
}

static bool decode_node_info(const struct decoder *d, const void *message)
{
	const Csi__NodeInfo *m = message;
	const Csi__Topology *topology = m->accessible_topology;
	struct csi_info *info = &d->reply->info;
	info->max_volumes = read_amount(m->max_volumes_per_node);
	return read_optional_id("the node ID", m->node_id, &info->node_id, d->error) &&
	       (!topology || wire_read_pairs("the topology", topology->segments,
					     topology->n_segments, &info->topology, d->error));
}

static bool decode_volume(const struct decoder *d, const void *message)
{
	return read_volume(message, &d->reply->volume, d->error);
}

static bool decode_attach(const struct decoder *d, const void *message)
{
	const Csi__AttachResponse *m = message;
	return wire_read_pairs("the publish context", m->publish_context, m->n_publish_context,
			       &d->reply->publish_context, d->error);
}

/* Drivers echo only parts of a capability, so only a contradiction counts. */
static bool contradicts(const Csi__VolumeCapability *confirmed, const struct csi_question *asked)
{
	return (asked->block ? confirmed->mount : (void *)confirmed->block) != NULL ||
	       (confirmed->access_mode && confirmed->access_mode->mode != (int32_t)asked->mode);
}

static bool decode_validate(const struct decoder *d, const void *message)
{
	const Csi__ValidateResponse *m = message;
	size_t count = m->confirmed ? m->confirmed->n_volume_capabilities : 0;
	bool confirmed = m->confirmed && count == 0;
	for (size_t i = 0; i < count && !confirmed; i++)
		confirmed = !contradicts(m->confirmed->volume_capabilities[i], d->question);
	return confirmed ||
	       error_set(d->error, ERROR_REFUSED, "the plugin does not confirm %s %s access%s%s",
			 csi_access_mode_names[d->question->mode],
			 d->question->block ? "block" : "filesystem", *m->message ? ": " : "",
			 m->message);
}

static bool decode_list_volumes(const struct decoder *d, const void *message)
{
	const Csi__ListVolumesResponse *m = message;
	bool ok = read_page(d, m->n_entries, m->next_token);
	for (size_t i = 0; ok && i < m->n_entries; i++) {
		struct csi_volume *volume = g_new0(struct csi_volume, 1);
		schema_list_add(&d->reply->volumes, volume);
		ok = read_volume(m->entries[i], volume, d->error);
	}
	return ok;
}

static bool decode_capacity(const struct decoder *d, const void *message)
{
	const Csi__GetCapacityResponse *m = message;
	d->reply->capacity = (struct csi_capacity){
		.available_bytes = read_amount(m->available_capacity),
		.largest_volume_bytes =
			m->maximum_volume_size ? read_amount(m->maximum_volume_size->value) : 0,
		.smallest_volume_bytes =
			m->minimum_volume_size ? read_amount(m->minimum_volume_size->value) : 0,
	};
	return true;
}

static bool decode_expand(const struct decoder *d, const void *message)
{
	const Csi__ExpandResponse *m = message;
	d->reply->capacity_bytes = read_amount(m->capacity_bytes);
	d->reply->node_expansion_required = m->node_expansion_required;
	return true;
}

static bool decode_snapshot(const struct decoder *d, const void *message)
{
	const Csi__SnapshotEntry *m = message;
	return read_snapshot(m->snapshot, &d->reply->snapshot, d->error);
}

static bool decode_group(const struct decoder *d, const void *message)
{
	const Csi__Group *from = ((const Csi__GroupEntry *)message)->group;
	if (!from)
		return error_set(d->error, ERROR_INVALID, "the group snapshot is missing");

	struct csi_snapshot *group = &d->reply->snapshot;
	group->created_wall_ms = read_time(from->creation_time);
	group->ready = from->ready_to_use;
	bool ok = read_id("the group snapshot ID", from->id.data, from->id.len, &group->id,
			  d->error) &&
		  read_page(d, from->n_snapshots, "");
	for (size_t i = 0; ok && i < from->n_snapshots; i++) {
		struct csi_snapshot *snapshot = g_new0(struct csi_snapshot, 1);
		schema_list_add(&d->reply->snapshots, snapshot);
		ok = read_snapshot(from->snapshots[i], snapshot, d->error);
	}
	return ok;
}

static bool decode_list_snapshots(const struct decoder *d, const void *message)
{
	const Csi__ListSnapshotsResponse *m = message;
	bool ok = read_page(d, m->n_entries, m->next_token);
	for (size_t i = 0; ok && i < m->n_entries; i++) {
		struct csi_snapshot *snapshot = g_new0(struct csi_snapshot, 1);
		schema_list_add(&d->reply->snapshots, snapshot);
		ok = read_snapshot(m->entries[i]->snapshot, snapshot, d->error);
	}
	return ok;
}

static bool decode_stats(const struct decoder *d, const void *message)
{
	const Csi__StatsResponse *m = message;
	struct csi_stats *stats = &d->reply->stats;
	for (size_t i = 0; i < m->n_usage; i++) {
		const Csi__VolumeUsage *from = m->usage[i];
		struct csi_usage usage = {read_amount(from->total), read_amount(from->used),
					  read_amount(from->available)};
		if (from->unit == CSI_UNIT_BYTES)
			stats->bytes = usage;
		else if (from->unit == CSI_UNIT_INODES)
			stats->inodes = usage;
	}
	read_condition(m->volume_condition, &stats->condition);
	return true;
}

/* The methods that are not here have an empty reply. */
static const struct {
	const ProtobufCMessageDescriptor *type;
	bool (*decode)(const struct decoder *d, const void *message);
} forms[CSI_METHOD_COUNT] = {
	[CSI_GET_PLUGIN_INFO] = {&csi__plugin_info__descriptor, decode_plugin_info},
	[CSI_GET_PLUGIN_CAPABILITIES] = {&csi__capabilities__descriptor,
					 decode_plugin_capabilities},
	[CSI_PROBE] = {&csi__probe_response__descriptor, decode_probe},
	[CSI_CONTROLLER_GET_CAPABILITIES] = {&csi__capabilities__descriptor,
					     decode_controller_capabilities},
	[CSI_CREATE_VOLUME] = {&csi__volume_entry__descriptor, decode_volume},
	[CSI_CONTROLLER_PUBLISH_VOLUME] = {&csi__attach_response__descriptor, decode_attach},
	[CSI_VALIDATE_VOLUME_CAPABILITIES] = {&csi__validate_response__descriptor, decode_validate},
	[CSI_LIST_VOLUMES] = {&csi__list_volumes_response__descriptor, decode_list_volumes},
	[CSI_CONTROLLER_GET_VOLUME] = {&csi__volume_entry__descriptor, decode_volume},
	[CSI_GET_CAPACITY] = {&csi__get_capacity_response__descriptor, decode_capacity},
	[CSI_CONTROLLER_EXPAND_VOLUME] = {&csi__expand_response__descriptor, decode_expand},
	[CSI_CREATE_SNAPSHOT] = {&csi__snapshot_entry__descriptor, decode_snapshot},
	[CSI_LIST_SNAPSHOTS] = {&csi__list_snapshots_response__descriptor, decode_list_snapshots},
	[CSI_NODE_GET_CAPABILITIES] = {&csi__capabilities__descriptor, decode_node_capabilities},
	[CSI_NODE_GET_INFO] = {&csi__node_info__descriptor, decode_node_info},
	[CSI_NODE_GET_VOLUME_STATS] = {&csi__stats_response__descriptor, decode_stats},
	[CSI_NODE_EXPAND_VOLUME] = {&csi__expand_response__descriptor, decode_expand},
	[CSI_GROUP_GET_CAPABILITIES] = {&csi__capabilities__descriptor, decode_group_capabilities},
	[CSI_CREATE_GROUP_SNAPSHOT] = {&csi__group_entry__descriptor, decode_group},
	[CSI_GET_GROUP_SNAPSHOT] = {&csi__group_entry__descriptor, decode_group},
};

const ProtobufCMessageDescriptor *csi_reply_type(enum csi_method method)
{
	return forms[method].type ?: &csi__empty__descriptor;
}

bool csi_reply_decode(const struct csi_question *question, const void *message,
		      struct csi_reply *reply, GError **error)
{
	struct decoder decoder = {question, reply, error};
	return !forms[question->method].decode || forms[question->method].decode(&decoder, message);
}
