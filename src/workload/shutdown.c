/* The operation behind `berth shutdown`. From its start no workload is accepted and nothing is
 * mounted. Every workload is released but those whose live holders have something, and it ends
 * when those have ended too. */
#include "workload/state.h"

#include "base/each.h"
#include "mount/watch/monitor.h"
#include "workload/holder/holder.h"

static void wind_down(struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	enum holder_type holder = record->holder.type;
	bool outlasts_a_boot = holder == HOLDER_MANUAL || holder == HOLDER_TTL;
	holder_catch_up(workload);
	if (record->releasing || workload->dormant)
		return;
	bool still_waits = schema_list_length(record->volumes) > 0 &&
			   !mounter_has_published(workload->workloads->mounter, record->uid);
	/* A live holder keeps what it has. A bind that is in use cannot be unmounted. */
	if (!outlasts_a_boot && holder != HOLDER_BIND && !workload->provisional && !still_waits)
		return;

	workload_begin_release(workload, "the host is shutting down", false);
	workload_edit(workload)->returns = outlasts_a_boot && !workload->provisional;
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct workloads *workloads = data;
	if (!workloads->closing) {
		workloads->closing = true;
		events_note(workloads->context->events, "node", workloads->context->node,
			    "shutdown", "giving back every volume and device");
		HASH_FOR_EACH(struct workload, workload, workloads->by_key)
			wind_down(workload);
		monitor_end_repairs(workloads->mounter);
	}

	const struct workload *first = NULL;
	unsigned int left = 0;
	HASH_FOR_EACH(const struct workload, workload, workloads->by_key) {
		if (workload->dormant && workload_is_saved(workload))
			continue;
		first = first ?: workload;
		left++;
	}
	if (!first)
		return true;

	g_autofree char *step = workloads_describe(workloads, first->key);
	return operation_wait(operation, "workload %s (%u in all), which needs %s", first->key,
			      left, step ?: "its holder to end");
}

static void keep_workloads(void *workloads)
{
}

struct operation *workloads_shut_down(struct workloads *workloads, int64_t deadline_ms)
{
	static const struct operation_type type = {
		.advance = advance, .free = keep_workloads, .needs_no_catalog = true};
	return catalog_operation(workloads->catalog, SHUTDOWN_KIND, "", deadline_ms, &type,
				 workloads);
}

bool workloads_are_closing(const struct workloads *workloads)
{
	return workloads->closing;
}
