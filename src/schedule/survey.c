/* Which node runs a volume: its host, if it is local to one. Shared volumes of one plugin go to one
 * node, so that they can be cut together: a node that uses one of them, since that is where the
 * commands are of use and where a copy can be mounted, or else the plugin's leader. */
#include "schedule/survey.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/labels.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/schedule.h"
#include "cluster/nodes.h"
#include "os/clock.h"
#include "volume/origin.h"
#include "volume/snapshot/group.h"

const struct volume *schedule_find_volume(const struct catalog *catalog, const char *namespace,
					  const char *name, GError **error)
{
	g_autofree char *key = name_join(namespace, name);
	const struct volume *volume = volume_find_ready(catalog, key, error);
	if (volume && volume->holder)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is temporary, or is still being filled", name);
	return volume;
}

struct selection {
	const struct schedule *schedule;
	const struct label_selector *selector;
	GArray *volumes;
	GHashTable *named; /* a set of volumes */
};

static void add_if_selected(const char *key, const void *record, void *data)
{
	const struct volume *volume = record;
	struct selection *selection = data;
	if (volume->state == VOLUME_READY && !volume->ephemeral && !volume->holder &&
	    !volume->replaced && g_str_equal(volume->namespace, selection->schedule->namespace) &&
	    label_selector_matches(selection->selector, volume->spec.labels) &&
	    !g_hash_table_contains(selection->named, volume))
		g_array_append_vals(selection->volumes, &(struct scheduled){volume}, 1);
}

static int compare_by_name(const void *a, const void *b)
{
	return strcmp(((const struct scheduled *)a)->volume->name,
		      ((const struct scheduled *)b)->volume->name);
}

static void select_volumes(const struct catalog *catalog, const struct schedule *schedule,
			   struct schedule_survey *survey)
{
	g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
	STRV_FOR_EACH(name, schedule->spec.volumes) {
		g_autoptr(GError) error = NULL;
		const struct volume *volume = schedule_find_volume(
			catalog, schedule->namespace, name, survey->lack ? NULL : &error);
		if (volume && g_hash_table_add(named, (void *)volume))
			g_array_append_vals(survey->volumes, &(struct scheduled){volume}, 1);
		if (error)
			survey->lack = g_strdup(error->message);
	}
	g_autoptr(LabelSelector) selector =
		schedule->spec.selector ? label_selector_parse(schedule->spec.selector, NULL)
					: NULL;
	if (selector)
		table_each(catalog->volumes, add_if_selected,
			   &(struct selection){schedule, selector, survey->volumes, named});
	g_array_sort(survey->volumes, compare_by_name);
	if (survey->volumes->len == 0 && !survey->lack)
		survey->lack = g_strdup_printf("no volume matches the selector %s",
					       schedule->spec.selector);
}

/* `known` remembers the answers. */
static bool is_up(const struct catalog *catalog, GHashTable *known, const char *node)
{
	void *answer;
	if (!node || g_str_equal(node, catalog->context->node))
		return node;
	if (g_hash_table_lookup_extended(known, node, NULL, &answer))
		return answer;

	struct node_status status = {0};
	bool up = cluster_node_status(catalog->cluster, node, &status, NULL) &&
		  status.state == NODE_UP;
	g_strfreev(status.leads);
	g_hash_table_insert(known, (char *)node, GINT_TO_POINTER(up));
	return up;
}

static const char *find_user(const struct catalog *catalog, GHashTable *known,
			     const struct volume *volume)
{
	ARRAY_FOR_EACH(const struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN && is_up(catalog, known, claim->node))
			return claim->node;
	return NULL;
}

/* Until it has answered, it is not known whether it has snapshots or groups. */
static bool is_plugin_away(const struct volume_service *service, const struct volume *volume)
{
	const char *plugin = volume->spec.plugin;
	if (registry_csi(service->registry, PLUGIN_CSI_CONTROLLER, plugin, NULL))
		return false;
	g_autoptr(GError) error = NULL;
	volume_check_controller(service, volume, &error);
	return !registry_csi(service->registry, PLUGIN_CSI_NODE, plugin, NULL) ||
	       !(volume_has_controller(service, volume) || error_is(error, ERROR_UNSUPPORTED));
}

static void assign_nodes(const struct volume_service *service, const struct schedule *schedule,
			 GArray *volumes)
{
	const struct catalog *catalog = service->catalog;
	const char *self = catalog->context->node;
	g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal); /* by plugin */
	for (guint i = 0; i < volumes->len; i++) {
		const struct volume *volume = g_array_index(volumes, struct scheduled, i).volume;
		if (!volume->host && !g_hash_table_lookup(users, volume->spec.plugin))
			g_hash_table_insert(users, volume->spec.plugin,
					    (char *)find_user(catalog, known, volume));
	}
	for (guint i = 0; i < volumes->len; i++) {
		struct scheduled *one = &g_array_index(volumes, struct scheduled, i);
		const struct volume *volume = one->volume;
		const char *plugin = volume->spec.plugin;
		const char *user = schedule->spec.separately ? find_user(catalog, known, volume)
							     : g_hash_table_lookup(users, plugin);
		const char *node = volume->host ?: user ?: cluster_leader(catalog->cluster, plugin);
		/* A driver without a controller has no leader. */
		g_autofree const char **nodes = node ? NULL : cluster_node_names(catalog->cluster);
		STRV_FOR_EACH(other, nodes)
			if (!node && is_up(catalog, known, other))
				node = other;

		one->node = is_up(catalog, known, node) ? node : NULL;
		one->state = schedule_state_of(catalog, schedule, volume);
		one->running = one->state && one->state->running &&
			       is_up(catalog, known, one->state->node);
		if (text_equal(one->node, self)) {
			one->plugin_away = is_plugin_away(service, volume);
			one->groups = group_is_offered(service->registry, plugin) &&
				      !handle_is_host_path(volume->handle);
		}
	}
}

char *scheduled_describe_wait(const struct scheduled *one)
{
	if (one->running)
		return g_strdup_printf("the run on node %s", one->state->node);
	if (!one->node)
		return g_strdup_printf("node %s, which is not up", one->volume->host ?: "");
	if (one->plugin_away)
		return g_strdup_printf("plugin %s", one->volume->spec.plugin);
	return g_strdup_printf("its turn on node %s", one->node);
}

static void judge(const struct schedule *schedule, struct schedule_survey *survey)
{
	int64_t now_ms = clock_wall_ms();
	const struct scheduled *failed = NULL, *late = NULL;
	guint count = 0;
	for (guint i = 0; i < survey->volumes->len; i++) {
		const struct scheduled *one = &g_array_index(survey->volumes, struct scheduled, i);
		int64_t overdue_ms = scheduled_overdue_ms(schedule, one);
		bool has_failed = one->state && one->state->error;
		failed = failed ?: has_failed ? one : NULL;
		late = late ?: overdue_ms <= now_ms ? one : NULL;
		count += has_failed || overdue_ms <= now_ms;
		if (overdue_ms > now_ms)
			survey->next_ms = MIN(survey->next_ms, overdue_ms);
	}

	/* Labels may come after the schedule, but not after its first time. */
	int64_t first_ms =
		schedule->spec.volumes ? 0 : schedule_next_ms(schedule, schedule->created_ms);
	if (first_ms > now_ms)
		survey->next_ms = MIN(survey->next_ms, first_ms);
	g_autofree char *more =
		count > 1 ? g_strdup_printf(" (and %u more)", count - 1) : g_strdup("");
	g_autofree char *wait = late ? scheduled_describe_wait(late) : NULL;
	if (failed)
		survey->problem = g_strdup_printf("volume %s%s: %s", failed->volume->name, more,
						  failed->state->error);
	else if (late)
		survey->problem = g_strdup_printf("volume %s%s is overdue, and is waiting for %s",
						  late->volume->name, more, wait);
	else if (first_ms <= now_ms)
		survey->problem = g_strdup(survey->lack);
	survey->health = !survey->problem  ? SCHEDULE_OK
			 : late && !failed ? SCHEDULE_OVERDUE
					   : SCHEDULE_FAILED;
}

void schedule_survey_take(const struct volume_service *service, const struct schedule *schedule,
			  struct schedule_survey *survey)
{
	*survey = (struct schedule_survey){g_array_new(false, false, sizeof(struct scheduled)),
					   .next_ms = INT64_MAX};
	select_volumes(service->catalog, schedule, survey);
	assign_nodes(service, schedule, survey->volumes);
	judge(schedule, survey);
}

void schedule_survey_clear(struct schedule_survey *survey)
{
	g_array_unref(survey->volumes);
	g_free(survey->lack);
	g_free(survey->problem);
}
