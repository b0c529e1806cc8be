#include "csi/repeat.h"

#include "base/strmap.h"
#include "base/text.h"
#include "loop/events.h"

struct repeat {
	struct events *events;
	char *volume;
	GHashTable *secrets;
	bool has_first;
	struct csi_result first;
};

struct repeat *repeat_new(const struct csi_request *request)
{
	switch (request->method) {
	case CSI_CREATE_VOLUME:
	case CSI_DELETE_VOLUME:
	case CSI_CONTROLLER_PUBLISH_VOLUME:
	case CSI_CONTROLLER_UNPUBLISH_VOLUME:
	case CSI_NODE_STAGE_VOLUME:
	case CSI_NODE_UNSTAGE_VOLUME:
	case CSI_NODE_PUBLISH_VOLUME:
	case CSI_NODE_UNPUBLISH_VOLUME:
		break;
	default:
		return NULL;
	}
	if (!request->repeat.events)
		return NULL;

	struct repeat *repeat = g_new(struct repeat, 1);
	*repeat = (struct repeat){request->repeat.events, g_strdup(request->repeat.volume),
				  strmap_copy(request->secrets)};
	return repeat;
}

void repeat_free(struct repeat *repeat)
{
	if (!repeat)
		return;

	schema_clear(&csi_reply_schema, &repeat->first.reply);
	strmap_free(repeat->secrets);
	g_free(repeat->volume);
	g_free(repeat);
}

bool repeat_is_due(struct repeat *repeat, const struct csi_result *result)
{
	if (repeat->has_first || result->error)
		return false;

	repeat->has_first = true;
	repeat->first.method = result->method;
	schema_assign(&csi_reply_schema, &repeat->first.reply, &result->reply);
	return true;
}

/* The second volume is known to nobody else, so this is its one chance to be deleted. */
static void on_twin_deleted(const struct csi_result *result, void *data)
{
	struct repeat *twin = data;
	if (result->error)
		events_warn(twin->events, "volume", twin->volume, "leaked",
			    "delete %s in the backend, which a repeated CreateVolume made: %s",
			    twin->first.reply.volume.id, result->error->message);
	repeat_free(twin);
}

static void delete_twin(const struct repeat *repeat, struct csi_client *client, const char *id)
{
	struct repeat *twin = g_new(struct repeat, 1);
	*twin = (struct repeat){repeat->events, g_strdup(repeat->volume),
				.first.reply.volume.id = g_strdup(id)};
	csi_call_start(client,
		       &(struct csi_request){CSI_DELETE_VOLUME, id, .secrets = repeat->secrets},
		       on_twin_deleted, twin);
}

const struct csi_result *repeat_conclude(struct repeat *repeat, struct csi_client *client,
					 const struct csi_result *result)
{
	if (!repeat->has_first)
		return result;

	const char *id = result->reply.volume.id;
	if (result->error) {
		events_warn(repeat->events, "volume", repeat->volume, "repeat-failed", "%s",
			    result->error->message);
	} else if (!text_equal(id, repeat->first.reply.volume.id)) {
		events_warn(repeat->events, "volume", repeat->volume, "repeat-failed",
			    "CreateVolume made a second volume, %s", id);
		delete_twin(repeat, client, id);
	} else {
		events_note(repeat->events, "volume", repeat->volume, "repeated", "%s",
			    csi_method_name(result->method));
	}
	return &repeat->first;
}
