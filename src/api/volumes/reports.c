#include "api/volumes/reports.h"

#include "base/each.h"
#include "base/json.h"
#include "mount/watch/usage.h"
#include "view/report.h"
#include "view/usage.h"
#include "view/volume.h"

static struct reporter *reporter_of(const struct api_sources *sources)
{
	return reporter_new(&(struct report_sources){sources->volumes, sources->mounter,
						     sources->workloads, sources->shares});
}

static void add_report(const struct api_call *call, struct reporter *reporter, const char *key,
		       const struct csi_condition *condition, json_t *json)
{
	struct volume_report report = reporter_read(reporter, key, condition);
	view_add_usage(json, usage_of(call->sources->mounter, report.volume), condition);
	view_add_report(json, reporter, &report);

	/* Unless the engines have just been asked, it may name containers that are long gone. */
	const struct volume_service *service = call->sources->volumes;
	bool asked = false;
	api_read_flag(call->request, "containers", &asked, NULL);
	g_auto(GStrv) containers = asked ? service->name_containers(key, service->data) : NULL;
	if (containers)
		json_object_set_new(json, "containers", json_from_strv(containers));
}

void api_add_volume_report(const struct api_call *call, const char *key,
			   const struct operation_result *result, json_t *json)
{
	g_autoptr(Reporter) reporter = reporter_of(call->sources);
	add_report(call, reporter, key, result ? result->detail : NULL, json);
}

json_t *api_list_volumes(const struct api_call *call)
{
	json_t *volumes = json_array();
	g_autoptr(Reporter) reporter = reporter_of(call->sources);
	g_autofree const char **keys = table_keys(call->sources->catalog->volumes, call->key);
	STRV_FOR_EACH(key, keys) {
		json_t *json = view_volume(call->sources->volumes, key);
		add_report(call, reporter, key, NULL, json);
		json_array_append_new(volumes, json);
	}
	return volumes;
}
