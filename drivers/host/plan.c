#include "drivers/host/plan.h"

#include <sys/sysmacros.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "drivers/host/node.h"
#include "drivers/host/resource_api.h"

static void add_text(json_t *attributes, const char *name, const char *value)
{
	if (value)
		json_object_set_new(attributes, name,
				    json_pack("{s:o}", "string", json_text(value)));
}

static json_t *describe(const struct node *node)
{
	json_t *attributes = json_pack("{s:{s:i}, s:{s:i}}", "major", "int", major(node->number),
				       "minor", "int", minor(node->number));
	add_text(attributes, "path", node->path);
	add_text(attributes, "link", node->link);
	add_text(attributes, "type", node->is_block ? "block" : "char");
	g_autofree const char **facts = strmap_keys(node->facts);
	STRV_FOR_EACH(fact, facts)
		add_text(attributes, fact, strmap_get(node->facts, fact));
	return json_pack("{s:s, s:o}", "name", node->name, "attributes", attributes);
}

/* Specs by the name of their slice. There is one even with no device, which tells "none is plugged
 * in" from "the driver has not spoken yet". */
static json_t *wanted_specs(const char *driver, const char *pool, const GPtrArray *nodes,
			    json_int_t generation)
{
	json_t *specs = json_object();
	unsigned int count =
		MAX(1, (nodes->len + PLAN_DEVICES_PER_SLICE - 1) / PLAN_DEVICES_PER_SLICE);
	for (unsigned int slice = 0, next = 0; slice < count; slice++) {
		json_t *devices = json_array();
		while (next < nodes->len && json_array_size(devices) < PLAN_DEVICES_PER_SLICE)
			json_array_append_new(devices, describe(nodes->pdata[next++]));

		g_autofree char *name = g_strdup_printf("%s-%u", driver, slice);
		json_object_set_new(specs, name,
				    json_pack("{s:s, s:s, s:{s:s, s:I, s:i}, s:o}", "driver",
					      driver, "nodeName", pool, "pool", "name", pool,
					      "generation", generation, "resourceSliceCount", count,
					      "devices", devices));
	}
	return specs;
}

static json_t *specs_by_name(const json_t *slices)
{
	json_t *specs = json_object();
	for (size_t i = 0; i < json_array_size(slices); i++) {
		const json_t *slice = json_array_get(slices, i);
		json_object_set(specs, json_get_string(json_object_get(slice, "metadata"), "name"),
				json_object_get(slice, "spec"));
	}
	return specs;
}

static json_int_t generation_of(const json_t *spec)
{
	return json_integer_value(json_object_get(json_object_get(spec, "pool"), "generation"));
}

/* The latest generation goes on if all that it has published is still wanted. */
static json_t *choose_specs(const char *driver, const char *pool, const GPtrArray *nodes,
			    json_t *present)
{
	const char *name;
	json_t *spec;
	json_int_t latest = 1;
	json_object_foreach(present, name, spec)
		latest = MAX(latest, generation_of(spec));

	json_auto_t *wanted = wanted_specs(driver, pool, nodes, latest);
	json_object_foreach(present, name, spec)
		if (generation_of(spec) == latest &&
		    !json_equal(spec, json_object_get(wanted, name)))
			return wanted_specs(driver, pool, nodes, latest + 1);
	return json_incref(wanted);
}

static char *path_of(const char *name)
{
	return g_strconcat("/resourceslices/", name, NULL);
}

static bool is_same_pool(const json_t *spec, const char *pool)
{
	return g_strcmp0(json_get_string(json_object_get(spec, "pool"), "name"), pool) == 0;
}

struct slice_write plan_next_write(const char *driver, const char *pool, const GPtrArray *nodes,
				   const json_t *published)
{
	json_auto_t *present = specs_by_name(published);
	json_auto_t *wanted = choose_specs(driver, pool, nodes, present);
	const char *name;
	json_t *spec;
	/* A slice cannot move to another pool, as it must if the node was renamed. */
	json_object_foreach(present, name, spec)
		if (!is_same_pool(spec, pool))
			return (struct slice_write){"DELETE", path_of(name)};

	json_object_foreach(wanted, name, spec) {
		const json_t *old = json_object_get(present, name);
		if (json_equal(old, spec))
			continue;
		return (struct slice_write){
			old ? "PUT" : "POST", old ? path_of(name) : g_strdup("/resourceslices"),
			json_pack("{s:s, s:s, s:{s:s}, s:O}", "apiVersion", RESOURCE_API, "kind",
				  "ResourceSlice", "metadata", "name", name, "spec", spec)};
	}
	json_object_foreach(present, name, spec)
		if (!json_object_get(wanted, name))
			return (struct slice_write){"DELETE", path_of(name)};
	return (struct slice_write){0};
}

void slice_write_clear(struct slice_write *write)
{
	g_free(write->path);
	json_decref(write->body);
}
