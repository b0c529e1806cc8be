/* GET /v1/status, which lists all that is not settled, and POST /v1/retry. */
#include <unistd.h>

#include "api/route.h"
#include "base/json.h"
#include "base/text.h"
#include "view/unsettled.h"
#include "workload/workloads.h"

static bool get_status(const struct api_call *call, GError **error)
{
	const struct api_sources *sources = call->sources;
	const struct daemon_context *context = sources->context;
	json_t *status = json_pack("{s:s,s:s,s:o,s:i,s:i,s:i}", "version", BERTH_VERSION, "node",
				   context->node, "root", json_text(context->root), "pid", getpid(),
				   "volumes", (int)table_size(sources->catalog->volumes),
				   "workloads", (int)workloads_count(sources->workloads));
	api_add_status_extensions(call->api, status);
	/* Unlike a query key, a header does not make a daemon that awaits its restart refuse. */
	bool brief = text_equal(http_header(call->request, "Prefer"), "return=minimal");
	view_add_unsettled(status, context->board, brief ? STATUS_BRIEF_LISTED : STATUS_MAX_LISTED);
	return api_reply(call, status);
}

static bool post_retry(const struct api_call *call, GError **error)
{
	return api_reply(call, json_pack("{s:i}", "retried",
					 workboard_retry(call->sources->context->board)));
}

const struct api_route api_status_routes[] = {
	{"GET", "/v1/status", get_status, API_PUBLISHABLE},
	{"POST", "/v1/retry", post_retry},
	{NULL},
};
