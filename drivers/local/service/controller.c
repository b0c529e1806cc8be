/* The controller's calls about volumes. */
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "drivers/local/health.h"
#include "drivers/local/host_path.h"
#include "drivers/local/pool/provision.h"
#include "drivers/local/pool/room.h"
#include "drivers/local/service/service.h"

static Csi__SourceId *encode_source_id(const struct service_context *context, const char *id)
{
	if (!id)
		return NULL;
	Csi__SourceId *source = REPLY_PART(context, source_id);
	source->id = wire_text(context->wire, id);
	return source;
}

/* `record` is NULL for a volume whose record is damaged. */
static Csi__VolumeEntry *encode_volume(const struct service_context *context, const char *id,
				       const struct record *record)
{
	Csi__VolumeEntry *entry = REPLY_PART(context, volume_entry);
	Csi__Volume *volume = entry->volume = REPLY_PART(context, volume);
	volume->volume_id = wire_bytes(context->wire, id);
	volume->capacity_bytes = record ? record->size_bytes : 0;
	volume->accessible_topology = wire_list_of(context->wire, service_topology(context),
						   &volume->n_accessible_topology);
	if (record && (record->source_snapshot || record->source_volume)) {
		volume->content_source = REPLY_PART(context, content_source);
		volume->content_source->snapshot =
			encode_source_id(context, record->source_snapshot);
		volume->content_source->volume = encode_source_id(context, record->source_volume);
	}
	return entry;
}

/* With its condition. NULL only if there is no such volume. */
static Csi__VolumeEntry *describe_volume(const struct service_context *context, const char *id,
					 GError **error)
{
	if (host_path_of(id))
		return encode_volume(context, id, NULL);
	g_autoptr(GError) why = NULL;
	g_autoptr(entry_t) volume = entry_load(context->pool, SHELF_VOLUMES, id, &why);
	if (error_is(why, ERROR_NOT_FOUND)) {
		g_propagate_error(error, g_steal_pointer(&why));
		return NULL;
	}

	g_autofree char *problem = volume ? volume_problem(volume) : g_strdup(why->message);
	Csi__VolumeEntry *entry = encode_volume(context, id, volume ? volume->record : NULL);
	entry->status = REPLY_PART(context, volume_status);
	entry->status->volume_condition = service_condition(context, problem, problem);
	return entry;
}

static bool is_here(const struct service_context *context, const Csi__Topology *topology)
{
	for (size_t i = 0; i < topology->n_segments; i++) {
		const Csi__Pair *segment = topology->segments[i];
		if (g_ascii_strcasecmp(segment->key, LOCAL_TOPOLOGY_KEY) != 0 ||
		    !g_str_equal(segment->value, context->node))
			return false;
	}
	return true;
}

static bool check_requirement(const struct service_context *context,
			      const Csi__TopologyRequirement *needs, GError **error)
{
	size_t count = needs ? needs->n_requisite : 0;
	for (size_t i = 0; i < count; i++)
		if (is_here(context, needs->requisite[i]))
			return true;
	return count == 0 ||
	       error_set(error, ERROR_REFUSED,
			 "this driver makes volumes only in the topology " LOCAL_TOPOLOGY_KEY "=%s",
			 context->node);
}

/* One volume must serve them all, so they may differ only in what needs no other volume. */
static bool read_uses(const struct service_context *context,
		      Csi__VolumeCapability *const *capabilities, size_t count, struct use *use,
		      GError **error)
{
	if (!service_read_use(context, count > 0 ? capabilities[0] : NULL, use, error))
		return false;
	for (size_t i = 1; i < count; i++) {
		struct use other;
		if (!service_read_use(context, capabilities[i], &other, error))
			return false;
		if (other.block != use->block || !text_equal(other.fs_type, use->fs_type))
			return error_set(error, ERROR_INVALID,
					 "the volume capabilities contradict each other");
	}
	return true;
}

static void lock_new_volume(const void *request, struct service_lock *locks)
{
	const Csi__CreateVolumeRequest *m = request;
	const Csi__ContentSource *source = m->volume_content_source;
	locks[0] = (struct service_lock){SHELF_VOLUMES, record_id_for(m->name)};
	if (source && source->snapshot)
		locks[1] = (struct service_lock){SHELF_SNAPSHOTS, g_strdup(source->snapshot->id)};
	else if (source && source->volume)
		locks[1] = (struct service_lock){SHELF_VOLUMES, g_strdup(source->volume->id)};
}

static const void *create_volume(const struct service_context *context, const void *request,
				 GError **error)
{
	const Csi__CreateVolumeRequest *m = request;
	const Csi__ContentSource *source = m->volume_content_source;
	g_autoptr(GHashTable) parameters = NULL;
	struct order order = {.name = m->name, .range = service_read_range(m->capacity_range)};
	if (!service_require("the name", m->name, error) ||
	    !read_uses(context, m->volume_capabilities, m->n_volume_capabilities, &order.use,
		       error) ||
	    !check_requirement(context, m->accessibility_requirements, error) ||
	    !wire_read_pairs("the parameters", m->parameters, m->n_parameters, &parameters, error))
		return NULL;
	if (m->n_mutable_parameters > 0)
		return error_set(error, ERROR_INVALID,
				 "the local driver has no mutable parameters");

	order.parameters = parameters;
	if (source && source->snapshot)
		order.source_snapshot = source->snapshot->id;
	else if (source && source->volume)
		order.source_volume = source->volume->id;
	g_autoptr(entry_t) volume = volume_create(context->pool, &order, error);
	return volume ? encode_volume(context, volume->id, volume->record) : NULL;
}

static const void *delete_volume(const struct service_context *context, const void *request,
				 GError **error)
{
	const Csi__IdRequest *m = request;
	if (host_path_of(m->id))
		return error_set(error, ERROR_INVALID,
				 "this driver never deletes a path of the host; `berth volume "
				 "deregister` forgets the volume");
	return service_done(context, service_require("the volume ID", m->id, error) &&
					     volume_delete(context->pool, m->id, error));
}

static const void *validate(const struct service_context *context, const void *request,
			    GError **error)
{
	const Csi__ValidateRequest *m = request;
	struct use use;
	if (!read_uses(context, m->volume_capabilities, m->n_volume_capabilities, &use, error))
		return NULL;
	/* A path of the host need not be there until it is used. */
	g_autoptr(entry_t) volume = NULL;
	if (!host_path_of(m->volume_id) &&
	    !(volume = service_load_volume(context, m->volume_id, error)))
		return NULL;

	Csi__ValidateResponse *reply = REPLY_PART(context, validate_response);
	g_autoptr(GError) why = NULL;
	if (volume && !volume_check_use(volume->record, &use, &why)) {
		reply->message = wire_text(context->wire, why->message);
		return reply;
	}
	reply->confirmed = REPLY_PART(context, confirmed);
	reply->confirmed->volume_capabilities = m->volume_capabilities;
	reply->confirmed->n_volume_capabilities = m->n_volume_capabilities;
	return reply;
}

static const void *get_volume(const struct service_context *context, const void *request,
			      GError **error)
{
	const Csi__IdRequest *m = request;
	return service_require("the volume ID", m->id, error)
		       ? describe_volume(context, m->id, error)
		       : NULL;
}

static const void *list_volumes(const struct service_context *context, const void *request,
				GError **error)
{
	const Csi__ListVolumesRequest *m = request;
	const char *after_id;
	if (!service_read_token(m->starting_token, m->max_entries, &after_id, error))
		return NULL;
	g_auto(GStrv) ids = pool_list(context->pool, SHELF_VOLUMES, error);
	if (!ids)
		return NULL;

	Csi__ListVolumesResponse *reply = REPLY_PART(context, list_volumes_response);
	reply->entries = wire_list(context->wire, strv_length(ids));
	STRV_FOR_EACH(id, ids) {
		Csi__VolumeEntry *entry =
			strcmp(id, after_id) > 0 ? describe_volume(context, id, NULL) : NULL;
		if (!entry)
			continue;
		if (m->max_entries > 0 && reply->n_entries == (size_t)m->max_entries) {
			reply->next_token = service_token(context, after_id);
			break;
		}
		reply->entries[reply->n_entries++] = entry;
		after_id = id;
	}
	return reply;
}

static const void *get_capacity(const struct service_context *context, const void *request,
				GError **error)
{
	const Csi__GetCapacityRequest *m = request;
	Csi__GetCapacityResponse *reply = REPLY_PART(context, get_capacity_response);
	if (m->accessible_topology && !is_here(context, m->accessible_topology))
		return reply;
	return room_available(context->pool, &reply->available_capacity, error) ? reply : NULL;
}

static const void *expand_volume(const struct service_context *context, const void *request,
				 GError **error)
{
	const Csi__ControllerExpandRequest *m = request;
	if (!m->capacity_range)
		return error_set(error, ERROR_INVALID, "the capacity range is missing");
	g_autoptr(entry_t) volume = service_load_volume(context, m->volume_id, error);
	if (!volume || !volume_expand(volume, service_read_range(m->capacity_range), error))
		return NULL;

	Csi__ExpandResponse *reply = REPLY_PART(context, expand_response);
	reply->capacity_bytes = volume->record->size_bytes;
	reply->node_expansion_required = volume->record->kind != KIND_DIRECTORY;
	return reply;
}

const struct service_method controller_methods[] = {
	{CSI_CREATE_VOLUME, &csi__create_volume_request__descriptor, create_volume, PACE_LONG,
	 lock_new_volume},
	{CSI_DELETE_VOLUME, &csi__id_request__descriptor, delete_volume, PACE_LONG,
	 service_lock_volume},
	{CSI_VALIDATE_VOLUME_CAPABILITIES, &csi__validate_request__descriptor, validate,
	 PACE_BRIEF},
	{CSI_CONTROLLER_GET_VOLUME, &csi__id_request__descriptor, get_volume, PACE_BRIEF},
	{CSI_LIST_VOLUMES, &csi__list_volumes_request__descriptor, list_volumes, PACE_BRIEF},
	{CSI_GET_CAPACITY, &csi__get_capacity_request__descriptor, get_capacity, PACE_BRIEF},
	{CSI_CONTROLLER_EXPAND_VOLUME, &csi__controller_expand_request__descriptor, expand_volume,
	 PACE_BRIEF, service_lock_volume},
	{0},
};
