#include "metrics/gauges.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "metrics/exposition.h"
#include "metrics/schedules.h"
#include "metrics/volumes.h"

/* More than any of the enums below has. */
#define MAX_STATES 16

static void print_one(GString *page, const char *name, const char *help, int64_t value)
{
	exposition_heading(page, name, "gauge", help);
	exposition_sample(page, name, "", value);
}

/* Every state is there, so that a query for an empty one gives 0. */
static void print_by_state(GString *page, const char *name, const char *help,
			   const char *const *states, const int64_t *counts)
{
	exposition_heading(page, name, "gauge", help);
	for (size_t i = 0; states[i]; i++) {
		g_autofree char *labels = exposition_labels("state", states[i], NULL);
		exposition_sample(page, name, labels, counts[i]);
	}
}

struct work_counts {
	int64_t unsettled, stalled;
};

static void count_work(const struct work_report *report, void *data)
{
	struct work_counts *counts = data;
	counts->unsettled++;
	counts->stalled += report->stalled;
}

static void print_daemon(const struct gauge_sources *sources, GString *page)
{
	const struct daemon_context *context = sources->catalog->context;
	g_autofree char *labels =
		exposition_labels("version", BERTH_VERSION, "node", context->node, NULL);
	exposition_heading(page, "berth_info", "gauge", "The daemon's version and node name.");
	exposition_sample(page, "berth_info", labels, 1);

	struct work_counts work = {0};
	workboard_report(context->board, count_work, &work);
	print_one(page, "berth_unsettled", "Objects with work under way or waiting.",
		  work.unsettled);
	print_one(page, "berth_stalled", "Those of them that are failing or overdue.",
		  work.stalled);
	print_one(page, "berth_member", "1 if this node may take claims and make mounts.",
		  cluster_is_member(sources->catalog->cluster, NULL));
}

static void print_plugins(const struct registry *registry, GString *page)
{
	const char *name = "berth_plugin_healthy";
	exposition_heading(page, name, "gauge", "1 if an instance of the plugin serves.");
	g_autofree const char **plugins = registry_names(registry);
	STRV_FOR_EACH(plugin, plugins) {
		for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++) {
			g_autofree char *labels = exposition_labels("plugin", plugin, "type",
								    plugin_type_names[type], NULL);
			if (registry_has(registry, type, plugin))
				exposition_sample(page, name, labels,
						  registry_serving(registry, type, plugin, NULL) !=
							  NULL);
		}
	}
}

static void print_workloads(const struct workloads *workloads, GString *page)
{
	int64_t counts[MAX_STATES] = {0};
	g_autofree const char **keys = workloads_keys(workloads);
	STRV_FOR_EACH(key, keys)
		counts[workloads_state(workloads, key)]++;
	print_by_state(page, "berth_workloads", "This node's workloads.", workload_state_names,
		       counts);
}

struct census {
	const struct gauge_sources *sources;
	int64_t volumes[MAX_STATES];
	int64_t filling;
	int64_t claims[MAX_STATES];
};

static void count_volume(const char *key, const void *record, void *data)
{
	struct census *census = data;
	const struct volume *volume = record;
	if (volume->filling && volume->state == VOLUME_READY)
		census->filling++;
	else
		census->volumes[volume->state]++;
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		census->claims[claim->state] +=
			text_equal(claim->node, census->sources->catalog->context->node);
}

static void print_volumes(const struct gauge_sources *sources, GString *page)
{
	struct census census = {sources};
	table_each(sources->catalog->volumes, count_volume, &census);
	g_auto(GStrv) states = g_strdupv((char **)volume_state_names);
	census.volumes[g_strv_length(states)] = census.filling;
	strv_append(&states, "filling");
	print_by_state(page, "berth_volumes", "The catalog's volumes, on all nodes.",
		       (const char *const *)states, census.volumes);
	print_by_state(page, "berth_claims", "This node's claims on volumes.", claim_state_names,
		       census.claims);
	volume_metrics_print(&sources->reports, page);
}

static void print_devices(struct device_manager *manager, GString *page)
{
	enum {
		FREE,
		ALLOCATED,
		UNHEALTHY
	};
	static const char *const states[] = {"free", "allocated", "unhealthy", NULL};
	int64_t counts[MAX_STATES] = {0};
	json_auto_t *devices = device_manager_list_devices(manager);
	for (size_t i = 0; i < json_array_size(devices); i++) {
		const json_t *device = json_array_get(devices, i);
		if (text_equal(json_get_string(device, "health"), "unhealthy"))
			counts[UNHEALTHY]++;
		else
			counts[json_array_size(json_object_get(device, "allocatedTo")) ? ALLOCATED
										       : FREE]++;
	}
	print_by_state(page, "berth_devices", "This node's devices.", states, counts);
}

void gauges_print(const struct gauge_sources *sources, GString *page)
{
	print_daemon(sources, page);
	print_plugins(sources->registry, page);
	print_workloads(sources->workloads, page);
	print_volumes(sources, page);
	schedule_gauges_print(sources->reports.volumes, page);
	print_devices(sources->devices, page);
}
