#include "view/unsettled.h"

#include "base/json.h"
#include "os/clock.h"
#include "view/view.h"

static void collect(const struct work_report *report, void *reports)
{
	g_array_append_vals(reports, report, 1);
}

/* Stalls first, then the oldest. */
static int compare_reports(const void *a, const void *b)
{
	const struct work_report *first = a, *second = b;
	if (first->stalled != second->stalled)
		return second->stalled - first->stalled;
	return (first->since_ms > second->since_ms) - (first->since_ms < second->since_ms);
}

static json_t *report_json(const struct work_report *report, int64_t to_wall_ms)
{
	json_t *json = json_pack("{s:s,s:o,s:s*,s:o*,s:s*,s:o,s:o*,s:b}", "kind", report->kind,
				 "object", json_text(report->object), "step", report->step,
				 "waitingFor", json_text(report->waiting_for), "plugin",
				 report->plugin, "since", view_time(report->since_ms + to_wall_ms),
				 "hint", json_text(report->hint), "stalled", report->stalled);
	if (report->last_error) {
		json_object_set_new(json, "failures", json_integer(report->failures));
		json_object_set_new(json, "lastError", json_text(report->last_error->message));
	}
	if (report->next_retry_ms)
		json_object_set_new(json, "nextRetry",
				    view_time(report->next_retry_ms + to_wall_ms));
	return json;
}

void view_add_unsettled(json_t *status, struct workboard *board, unsigned int max_listed)
{
	g_autoptr(GArray) reports = g_array_new(false, false, sizeof(struct work_report));
	workboard_report(board, collect, reports);
	g_array_sort(reports, compare_reports);

	json_t *listed = json_array();
	int64_t to_wall_ms = clock_wall_ms() - clock_now_ms();
	unsigned int stalled_count = 0;
	for (guint i = 0; i < reports->len; i++) {
		const struct work_report *report = &g_array_index(reports, struct work_report, i);
		stalled_count += report->stalled;
		if (i < max_listed)
			json_array_append_new(listed, report_json(report, to_wall_ms));
	}
	json_object_set_new(status, "unsettledCount", json_integer(reports->len));
	json_object_set_new(status, "stalledCount", json_integer(stalled_count));
	json_object_set_new(status, "unsettled", listed);
}
