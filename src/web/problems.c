#include "web/problems.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "os/clock.h"
#include "view/view.h"

enum level {
	LEVEL_PROBLEM,
	LEVEL_WARNING,
};

struct problems {
	const struct catalog *catalog;
	GArray *stalls;            /* of struct work_report */
	GHashTable *volume_stalls; /* from a volume's key to one of those */
	GHashTable *sick_plugins;  /* a set of those that have been listed */
	json_t *rows[2];           /* by level */
	int counts[2];
};

/* In its advice, commands are between backquotes. */
struct problem {
	enum level level;
	const char *kind;
	const char *object;
	const char *verdict; /* completes "Volume db ..." */
	const char *detail;
	const char *advice;
	const struct work_report *stall; /* or NULL */
};

static void add(struct problems *problems, const struct problem *problem)
{
	if (problems->counts[problem->level]++ >= PROBLEMS_MAX_LISTED)
		return;

	g_autofree char *detail = problem->detail ? view_without_log(problem->detail) : NULL;
	const struct work_report *stall = problem->stall;
	json_array_append_new(
		problems->rows[problem->level],
		json_pack("{s:s,s:s,s:o,s:s,s:o*,s:o,s:o*}", "level",
			  problem->level == LEVEL_PROBLEM ? "problem" : "warning", "kind",
			  problem->kind, "object", json_text(problem->object), "verdict",
			  problem->verdict, "detail", json_text(detail), "advice",
			  json_text(problem->advice), "since",
			  stall ? view_time(stall->since_ms + clock_wall_ms() - clock_now_ms())
				: NULL));
}

static void collect_stall(const struct work_report *report, void *stalls)
{
	if (report->stalled)
		g_array_append_vals(stalls, report, 1);
}

static bool is_about_volume(const struct problems *problems, const struct work_report *stall)
{
	return (g_str_equal(stall->kind, "mount") || g_str_equal(stall->kind, "volume")) &&
	       catalog_volume(problems->catalog, stall->object);
}

struct problems *problems_new(const struct page_sources *sources)
{
	struct problems *problems = g_new(struct problems, 1);
	*problems = (struct problems){
		sources->reports.volumes->catalog,
		g_array_new(false, false, sizeof(struct work_report)),
		g_hash_table_new(g_str_hash, g_str_equal),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		{json_array(), json_array()},
	};
	workboard_report(problems->catalog->context->board, collect_stall, problems->stalls);
	for (guint i = 0; i < problems->stalls->len; i++) {
		struct work_report *stall = &g_array_index(problems->stalls, struct work_report, i);
		if (is_about_volume(problems, stall))
			g_hash_table_insert(problems->volume_stalls, (char *)stall->object, stall);
	}
	return problems;
}

void problems_free(struct problems *problems)
{
	json_decref(problems->rows[LEVEL_PROBLEM]);
	json_decref(problems->rows[LEVEL_WARNING]);
	g_hash_table_unref(problems->sick_plugins);
	g_hash_table_unref(problems->volume_stalls);
	g_array_unref(problems->stalls);
	g_free(problems);
}

void problems_add_host(struct problems *problems, const json_t *nodes, const json_t *plugins)
{
	g_autoptr(GError) absence = NULL;
	if (!cluster_is_member(problems->catalog->cluster, &absence))
		add(problems,
		    &(struct problem){LEVEL_PROBLEM, "node", problems->catalog->context->node,
				      "is cut off from its cluster", absence->message,
				      "check etcd, then `berth node list`. Until then "
				      "what is shown here may be out of date"});
	size_t index;
	json_t *row;
	json_array_foreach(nodes, index, row) {
		const char *name = json_get_string(row, "name");
		g_autofree char *advice = g_strdup_printf("start its berthd. If the host is off "
							  "for good, `berth node fence %s` frees "
							  "its volumes",
							  name);
		bool has_claims = json_integer_value(json_object_get(row, "claims")) > 0;
		if (!absence && text_equal(json_get_string(row, "state"), "lost"))
			add(problems, &(struct problem){has_claims ? LEVEL_PROBLEM : LEVEL_WARNING,
							"node", name, "is lost", NULL, advice});
	}
	json_array_foreach(plugins, index, row) {
		const char *name = json_get_string(row, "name");
		if (json_is_true(json_object_get(row, "healthy")))
			continue;
		g_autofree char *advice = g_strdup_printf("see why with `berth plugin inspect %s`. "
							  "What is mounted stays, but nothing "
							  "new can be",
							  name);
		add(problems, &(struct problem){LEVEL_PROBLEM, "plugin", name, "does not answer",
						json_get_string(row, "message"), advice});
		g_hash_table_add(problems->sick_plugins, g_strdup(name));
	}
}

static char *advise(const struct volume_report *report, const struct work_report *stall,
		    const char *node)
{
	const struct volume *volume = report->volume;
	bool is_default = g_str_equal(volume->namespace, "default");
	g_autofree char *name =
		g_strconcat(volume->name, is_default ? NULL : " -n ", volume->namespace, NULL);
	if (report->health == VOLUME_HEALTH_FAILED)
		return g_strdup_printf("create it again, or `berth volume delete %s`", name);
	if (report->health > VOLUME_HEALTH_ABNORMAL && stall)
		return g_strdup(stall->hint ?: "`berth status` says more");
	if (report->health > VOLUME_HEALTH_ABNORMAL)
		return g_strdup(volume_claim_on(volume, node, CLAIM_ANY_STATE)
					? "`berth status` says more"
					: "look at the node that has it; `berth node list` shows "
					  "if it is up");
	if (report->health == VOLUME_HEALTH_ABNORMAL)
		return g_strdup("check the storage behind it, and that you have a recent copy");
	if (report->space.scope != SPACE_OF_VOLUME)
		return g_strdup("free room there; `berth df` shows what berth has on it");
	if (report->pending_bytes)
		return g_strdup(
			"let its expansion finish; `berth volume list` says what that waits for");
	return g_strdup_printf("delete files from it, or `berth volume expand %s --size SIZE`",
			       name);
}

bool problems_concern(const struct volume_report *report)
{
	return volume_health_is_bad(report->health) ||
	       space_is_over(&report->space, SPACE_NEARLY_FULL_PERCENT);
}

void problems_add_volume(struct problems *problems, const char *key,
			 const struct volume_report *report)
{
	static const char *const verdicts[] = {
		[VOLUME_HEALTH_FULL] = "is full",
		[VOLUME_HEALTH_ABNORMAL] = "is in trouble, says its driver",
		[VOLUME_HEALTH_STALLED] = "is stalled",
		[VOLUME_HEALTH_UNREACHABLE] = "is unreachable",
		[VOLUME_HEALTH_FAILED] = "was refused by its driver",
	};
	if (!problems_concern(report))
		return;

	bool is_bad = volume_health_is_bad(report->health);
	const struct work_report *stall = g_hash_table_lookup(problems->volume_stalls, key);
	g_autofree char *advice = advise(report, stall, problems->catalog->context->node);
	g_autofree char *space = is_bad ? NULL : space_describe(&report->space);
	/* A full volume that nobody has is failing nobody's writes. */
	bool is_urgent = report->health == VOLUME_HEALTH_FULL
				 ? schema_list_length(report->volume->claims) > 0
				 : is_bad;
	add(problems, &(struct problem){is_urgent ? LEVEL_PROBLEM : LEVEL_WARNING, "volume", key,
					is_bad ? verdicts[report->health] : "is nearly full",
					report->why ?: space, advice, stall});
}

void problems_add_rest(struct problems *problems, const json_t *devices)
{
	for (guint i = 0; i < problems->stalls->len; i++) {
		const struct work_report *stall =
			&g_array_index(problems->stalls, struct work_report, i);
		if (is_about_volume(problems, stall) ||
		    (g_str_equal(stall->kind, "plugin") &&
		     g_hash_table_contains(problems->sick_plugins, stall->plugin ?: stall->object)))
			continue;
		g_autofree char *step = work_report_describe(stall);
		g_autofree char *detail = step ? g_strconcat("waiting for ", step, NULL) : NULL;
		add(problems,
		    &(struct problem){LEVEL_PROBLEM, stall->kind, stall->object, "is stalled",
				      detail, stall->hint ?: "`berth status` says more", stall});
	}

	size_t index;
	json_t *device;
	json_array_foreach(devices, index, device)
		if (text_equal(json_get_string(device, "health"), "unhealthy"))
			add(problems,
			    &(struct problem){LEVEL_WARNING, "device",
					      json_get_string(device, "name"), "is unhealthy",
					      json_get_string(device, "message"),
					      "`berth device list` shows who has it"});
}

json_t *problems_json(const struct problems *problems)
{
	json_t *rows = json_copy(problems->rows[LEVEL_PROBLEM]);
	json_array_extend(rows, problems->rows[LEVEL_WARNING]);
	return json_pack("{s:i,s:i,s:o}", "problems", problems->counts[LEVEL_PROBLEM], "warnings",
			 problems->counts[LEVEL_WARNING], "rows", rows);
}
