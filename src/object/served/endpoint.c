#include "object/served/endpoint.h"

#include "base/each.h"
#include "base/text.h"
#include "object/json.h"

const struct endpoint *resource_find_endpoint(const struct resource *resource,
					      const char *api_version)
{
	ARRAY_FOR_EACH(const struct endpoint, endpoint, resource->endpoints)
		if (text_equal(endpoint->version.api_version, api_version))
			return endpoint;
	return NULL;
}

static json_t *convert(const json_t *object, const char *api_version, void (*change)(json_t *))
{
	if (!change && text_equal(json_get_string(object, "apiVersion"), api_version))
		return json_incref((json_t *)object);

	json_t *copy = change ? json_deep_copy(object) : object_copy_top(object);
	if (change)
		change(copy);
	json_object_set_new(copy, "apiVersion", json_string(api_version));
	return copy;
}

json_t *endpoint_to_client(const struct endpoint *endpoint, const json_t *object)
{
	return convert(object, endpoint->version.api_version, endpoint->version.to_client);
}

json_t *endpoint_from_client(const struct endpoint *endpoint, const json_t *object)
{
	return convert(object, endpoint->resource->kind->api_version,
		       endpoint->version.from_client);
}
