#include "object/served/collections.h"

#include <string.h>

#include "object/write.h"

struct source {
	struct collection *collection;
	struct subscription *subscription;
};

struct reply {
	update_done_fn *done;
	void *data;
};

static void on_record(const char *key, const void *detail, void *data)
{
	struct resource *resource = data;
	const char *slash = resource->kind->namespaced ? strchr(key, '/') : NULL;
	g_autofree char *namespace = slash ? g_strndup(key, slash - key) : NULL;
	resource_changed(resource, namespace, slash ? slash + 1 : key);
}

static void start(struct resource *resource, void *data)
{
	struct source *source = data;
	source->subscription =
		table_subscribe(collection_table(source->collection), on_record, resource);
}

static json_t *get_object(const char *namespace, const char *name, void *data)
{
	const struct source *source = data;
	return collection_get(source->collection, namespace, name, NULL);
}

static json_t *list_objects(void *data)
{
	const struct source *source = data;
	return collection_list(source->collection, NULL);
}

/* The object has the uid and the version of the old one, which the write takes as preconditions. */
static struct object_write write_of(const struct object_update *update)
{
	enum object_verb verb = !update->object     ? OBJECT_DELETE
				: !update->old      ? OBJECT_CREATE
				: update->is_status ? OBJECT_SET_STATUS
						    : OBJECT_REPLACE;
	return (struct object_write){verb, update->namespace, update->name,
				     update->object ?: update->old};
}

static bool admit(const struct object_update *update, void *data, GError **error)
{
	const struct source *source = data;
	const struct object_write write = write_of(update);
	return collection_check_write(source->collection, &write, error);
}

static void on_written(const struct object_result *result, void *data)
{
	g_autofree struct reply *reply = data;
	reply->done(result->error, reply->data);
}

static void write_object(const struct object_update *update, update_done_fn *done, void *done_data,
			 void *data)
{
	const struct source *source = data;
	const struct object_write write = write_of(update);
	collection_write(source->collection, &write, on_written,
			 g_memdup2(&(struct reply){done, done_data}, sizeof(struct reply)));
}

static int64_t deletion_version(void *data)
{
	const struct source *source = data;
	return collection_version(source->collection);
}

static void source_free(void *data)
{
	struct source *source = data;
	subscription_free(source->subscription);
	g_free(source);
}

void collection_serve(struct collection *collection, struct resources *resources)
{
	static const struct object_provider provider = {
		.get = get_object,
		.list = list_objects,
		.start = start,
		.admit = admit,
		.write = write_object,
		.deletion_version = deletion_version,
		.free_data = source_free,
	};
	struct source *source = g_new0(struct source, 1);
	source->collection = collection;
	resources_add(resources, collection_kind(collection), &provider, source);
}
