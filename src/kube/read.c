#include "base/text.h"
#include "kube/call.h"
#include "kube/shape.h"
#include "object/json.h"
#include "os/clock.h"

enum shape kube_call_shape(const struct kube_call *call)
{
	enum shape shape = shape_choose(call->endpoint, http_header(call->request, "Accept"));
	/* As for `kubectl get --sort-by`. */
	bool wants_whole = text_equal(http_query(call->request, "includeObject"), "Object");
	return shape == SHAPE_TABLE && wants_whole ? SHAPE_TABLE_OF_WHOLE : shape;
}

json_t *kube_call_select(const struct kube_call *call, GError **error)
{
	if (!resource_refresh(call->endpoint->resource, error))
		return NULL;

	json_auto_t *all = resource_list(call->endpoint->resource, call->namespace);
	json_t *selected = json_array();
	JSON_FOR_EACH(object, all) {
		json_auto_t *seen = endpoint_to_client(call->endpoint, object);
		if (filter_matches(call->filter, seen))
			json_array_append(selected, seen);
	}
	return selected;
}

void kube_call_get(struct kube_call *call)
{
	g_autoptr(GError) error = NULL;
	json_auto_t *object =
		resource_get(call->endpoint->resource, call->namespace, call->name, &error);
	if (!object)
		return kube_call_fail(call, error);
	json_auto_t *seen = endpoint_to_client(call->endpoint, object);
	kube_call_reply(call, 200,
			shape_object(call->endpoint, kube_call_shape(call), seen, clock_wall_ms()));
}

/* A list is always whole: `limit` is a wish that a server may ignore. */
void kube_call_list(struct kube_call *call)
{
	g_autoptr(GError) error = NULL;
	json_auto_t *objects = kube_call_select(call, &error);
	if (!objects)
		return kube_call_fail(call, error);
	kube_call_reply(call, 200,
			shape_list(call->endpoint, kube_call_shape(call), objects,
				   call->endpoint->resource->version, clock_wall_ms()));
}
