#include "object/served/change.h"

#include "base/error.h"
#include "base/text.h"
#include "os/clock.h"

#define NAME_STEM_MAX_BYTES 58
#define NAME_SUFFIX_BYTES 5
#define NAME_ATTEMPTS 8

struct changing {
	const struct endpoint *endpoint; /* whose resource it holds */
	struct loop *loop;
	struct change change; /* owns what it points to */
	change_done_fn *done;
	void *data;
	int64_t deadline_ms;

	/* Of the present attempt. */
	char *name;
	json_t *old;
	struct change_plan plan;
	GError *error;
	struct change_result result;
};

static void attempt_clear(struct changing *changing)
{
	g_clear_pointer(&changing->name, g_free);
	g_clear_pointer(&changing->old, json_decref);
	change_plan_clear(&changing->plan);
	g_clear_error(&changing->error);
}

/* Takes `object`, which is NULL on an error. */
static void finish(struct changing *changing, json_t *object)
{
	struct change_result *result = &changing->result;
	json_auto_t *seen = object ? endpoint_to_client(changing->endpoint, object) : NULL;
	json_decref(object);
	result->error = changing->error;
	result->object = seen;
	result->created = seen && !changing->old;
	result->deleted = seen && changing->plan.deletes;
	result->dropped = changing->plan.dropped;
	changing->done(result, changing->data);

	attempt_clear(changing);
	g_free((char *)changing->change.namespace);
	g_free((char *)changing->change.name);
	g_free((char *)changing->change.manager);
	g_free((char *)changing->change.client);
	json_decref((json_t *)changing->change.body);
	resource_unref(changing->endpoint->resource);
	g_free(changing);
}

/* With no vowels, so that it spells no word. */
static char *generate_name(const char *stem)
{
	static const char letters[] = "bcdfghjklmnpqrstvwxz2456789";
	GString *name = g_string_new(stem);
	g_string_truncate(name, MIN(name->len, NAME_STEM_MAX_BYTES));
	for (int i = 0; i < NAME_SUFFIX_BYTES; i++)
		g_string_append_c(name, letters[g_random_int_range(0, sizeof(letters) - 1)]);
	g_autofree char *cut = g_string_free(name, false);
	return g_utf8_make_valid(cut, -1);
}

static bool may_create(const struct endpoint *endpoint, const struct change *change)
{
	if (change->must_exist || change->is_status || !(endpoint->verbs & OBJECT_CREATE))
		return false;
	return change->verb == CHANGE_CREATE || change->verb == CHANGE_APPLY ||
	       (change->verb == CHANGE_REPLACE && endpoint->creates_on_update);
}

/* Finds the object's name, and the object if there is one. */
static bool look_up(struct changing *changing, GError **error)
{
	const struct change *change = &changing->change;
	const char *given = change->name ?: object_name(change->body);
	const char *stem = json_get_string(object_metadata(change->body), "generateName");
	if (text_is_empty(given) && text_is_empty(stem) && json_is_object(change->body))
		return error_set(error, ERROR_INVALID, "metadata: give name or generateName");

	g_autoptr(GError) absence = NULL;
	for (int left = text_is_empty(given) ? NAME_ATTEMPTS : 1; left > 0 && !absence; left--) {
		g_free(changing->name);
		json_decref(changing->old);
		changing->name = text_is_empty(given) ? generate_name(stem) : g_strdup(given);
		changing->old = resource_get(changing->endpoint->resource, change->namespace,
					     changing->name, &absence);
	}
	if (changing->old ||
	    (may_create(changing->endpoint, change) && error_is(absence, ERROR_NOT_FOUND)))
		return true;
	g_propagate_error(error, g_steal_pointer(&absence));
	return false;
}

static struct object_update update_of(const struct changing *changing)
{
	const struct change *change = &changing->change;
	return (struct object_update){
		.namespace = change->namespace,
		.name = changing->name,
		.old = change->verb == CHANGE_CREATE ? NULL : changing->old,
		.object = changing->plan.deletes ? NULL : changing->plan.object,
		.is_status = change->is_status,
		.client = change->client,
	};
}

static bool plan(struct changing *changing, GError **error)
{
	const struct resource *resource = changing->endpoint->resource;
	g_autofree char *uid = g_uuid_string_random();
	g_autofree char *now = object_format_time(clock_wall_ms());
	if (!look_up(changing, error) ||
	    !change_plan(changing->endpoint, &changing->change, update_of(changing).old,
			 &(struct change_stamp){changing->name, uid, now}, &changing->plan, error))
		return false;

	changing->result.name_is_taken = changing->change.verb == CHANGE_CREATE && changing->old;
	if (changing->result.name_is_taken)
		return error_set(error, ERROR_CONFLICT, "%s \"%s\" already exists", resource->name,
				 changing->name);
	const struct object_update update = update_of(changing);
	return !resource->provider->admit ||
	       resource->provider->admit(&update, resource->data, error);
}

static void attempt(void *data);

static void conclude(void *data)
{
	struct changing *changing = data;
	json_auto_t *now = resource_get(changing->endpoint->resource, changing->change.namespace,
					changing->name, NULL);
	if (error_is(changing->error, ERROR_CONFLICT) && !object_values_equal(now, changing->old) &&
	    clock_now_ms() < changing->deadline_ms)
		return attempt(changing);
	if (changing->error)
		return finish(changing, NULL);

	changing->result.changed = true;
	bool is_same = !changing->old || text_equal(object_uid(now), object_uid(changing->old));
	finish(changing, json_incref(now && is_same ? now : changing->plan.object));
}

static void on_written(const GError *error, void *data)
{
	struct changing *changing = data;
	changing->error = error ? g_error_copy(error) : NULL;
	loop_post(changing->loop, conclude, changing);
}

static void attempt(void *data)
{
	struct changing *changing = data;
	const struct resource *resource = changing->endpoint->resource;
	attempt_clear(changing);
	if (!plan(changing, &changing->error))
		return finish(changing, NULL);

	changing->result.changed =
		changing->plan.deletes || !json_equal(changing->old, changing->plan.object);
	if (!changing->result.changed || changing->change.is_dry_run)
		return finish(changing, json_incref(changing->plan.object));
	const struct object_update update = update_of(changing);
	resource->provider->write(&update, on_written, changing, resource->data);
}

void change_start(const struct endpoint *endpoint, const struct change *change,
		  change_done_fn *done, void *data)
{
	struct resource *resource = resource_ref(endpoint->resource);
	struct changing *changing = g_new(struct changing, 1);
	*changing = (struct changing){
		.endpoint = endpoint,
		.loop = resources_context(resource->resources)->loop,
		.change = *change,
		.done = done,
		.data = data,
		.deadline_ms = clock_now_ms() + CHANGE_TIMEOUT_MS,
	};
	changing->change.namespace = g_strdup(change->namespace);
	changing->change.name = g_strdup(change->name);
	changing->change.manager = g_strdup(change->manager);
	changing->change.client = g_strdup(change->client);
	json_incref((json_t *)change->body);
	loop_post(changing->loop, attempt, changing);
}
