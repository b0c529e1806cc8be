#include "mount/health.h"

#include <errno.h>
#include <sys/vfs.h>

#include "base/each.h"
#include "base/text.h"
#include "mount/reconstruct.h"

struct health {
	struct mounter *mounter;
	GHashTable *paths;   /* a set */
	GHashTable *probing; /* those of them that have a probe in flight */
	GQueue due;
	struct timer *round;
	struct timer *pump;
};

struct probe {
	struct health *health;
	char *path;
};

/* A probe holds the mount, so none may go to a target that is being unpublished. */
static struct target *find_target(const struct health *health, const char *path)
{
	struct target *target = NULL;
	struct place *place = layout_parse(health->mounter->host->root, path);
	reconstruct_find(health->mounter, place, &target);
	schema_free(&place_schema, place);
	return target && target->want != WANT_RELEASE ? target : NULL;
}

const char *health_ailment(int failure)
{
	switch (failure) {
	case ETIMEDOUT:
		return "its mount hangs: the server does not answer";
	case ENOTCONN:
	case ECONNABORTED:
	case EHOSTDOWN:
	case ESTALE:
	case EIO:
		return "its mount is dead: the server has gone";
	default:
		return NULL;
	}
}

static void note_result(struct health *health, const char *path, int failure)
{
	struct mounter *mounter = health->mounter;
	struct target *target = find_target(health, path);
	const char *ailment = health_ailment(failure);
	if (!target || (failure && !ailment) || text_equal(target->ailment, ailment))
		return;

	const char *label = node_volume_label(target->volume);
	text_set(&target->ailment, ailment);
	if (ailment) {
		target->volume->restage = true;
		journal_warn(mounter->host->journal, "volume", label, "unhealthy", "%s: %s", path,
			     ailment);
	} else {
		journal_note(mounter->host->journal, "volume", label, "healthy", "%s answers again",
			     path);
	}
	workqueue_add(mounter->queue, target->volume->id);
	mounter_notify(mounter, target->volume, target);
}

/* statfs is never answered from a cache. */
int health_ask_server(const char *path)
{
	struct statfs usage;
	return statfs(path, &usage) < 0 ? errno : 0;
}

static int ask_server(const void *data)
{
	const struct probe *probe = data;
	return health_ask_server(probe->path);
}

static void on_probed(int failure, void *data)
{
	struct probe *probe = data;
	struct health *health = probe->health;
	g_hash_table_remove(health->probing, probe->path);
	note_result(health, probe->path, failure);
	if (health->due.head)
		timer_start(health->pump, 0);
	g_free(probe->path);
	g_free(probe);
}

static void pump(void *data)
{
	struct health *health = data;
	while (health->due.head && g_hash_table_size(health->probing) < HEALTH_MAX_PROBES) {
		g_autofree char *path = g_queue_pop_head(&health->due);
		if (!find_target(health, path) || g_hash_table_contains(health->probing, path))
			continue;
		struct probe *probe = g_new(struct probe, 1);
		*probe = (struct probe){health, g_steal_pointer(&path)};
		g_hash_table_add(health->probing, probe->path);
		child_start(health->mounter->children, probe->path, HEALTH_PROBE_TIMEOUT_MS,
			    ask_server, on_probed, probe);
	}
}

static void schedule_round(struct health *health)
{
	int64_t count = g_hash_table_size(health->paths);
	if (count > 0 && !timer_is_running(health->round))
		timer_start(health->round,
			    MAX(HEALTH_SHORTEST_ROUND_MS, count * HEALTH_ROUND_MS_PER_MOUNT));
}

static void start_round(void *data)
{
	struct health *health = data;
	if (!health->due.head)
		HASH_FOR_EACH(char, path, health->paths)
			g_queue_push_tail(&health->due, g_strdup(path));
	pump(health);
	schedule_round(health);
}

struct health *health_new(struct mounter *mounter)
{
	struct health *health = g_new(struct health, 1);
	*health = (struct health){
		.mounter = mounter,
		.paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.probing = g_hash_table_new(g_str_hash, g_str_equal),
		.round = timer_new(mounter->host->loop, start_round, health),
		.pump = timer_new(mounter->host->loop, pump, health),
	};
	return health;
}

void health_free(struct health *health)
{
	if (!health)
		return;

	timer_free(health->pump);
	timer_free(health->round);
	g_queue_clear_full(&health->due, g_free);
	g_hash_table_unref(health->probing);
	g_hash_table_unref(health->paths);
	g_free(health);
}

void health_watch(struct health *health, const GPtrArray *places)
{
	g_hash_table_remove_all(health->paths);
	ARRAY_FOR_EACH(struct place, place, places)
		g_hash_table_add(health->paths, layout_path(health->mounter->host->root, place));
	schedule_round(health);
}

void health_probe_now(struct health *health)
{
	timer_start(health->round, 0);
}
