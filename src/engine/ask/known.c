/* An engine that is given a name that it does not know makes an empty volume of its own. Podman
 * never asks its plugins first, and Docker passes over one that is away. So each engine must meet
 * each volume before a container names it.
 *
 * Engines are found when the daemon starts, when a volume is made, when Docker's or Podman's usual
 * files appear, when Podman is run, and when one calls. A dockerd is known for as long as it runs.
 * A Podman store is kept in a file, with the names of the volumes, which answer for a catalog that
 * is not read yet.
 *
 * An engine is surveyed whenever a volume comes or goes, and whenever someone needs its word. One
 * survey runs at a time for each engine, and all that is asked meanwhile shares the next. One that
 * fails is repeated. So is one that found a namesake, since only a user may remove that. */
#include "engine/ask/known.h"

#include <string.h>
#include <sys/inotify.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "engine/ask/answers.h"
#include "engine/ask/memory.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/log.h"

/* A further one is treated like an engine that cannot be asked. */
#define MAX_ENGINES 32

#define RETRY_FIRST_MS 1000
#define RETRY_LONGEST_MS 30000
#define NAMESAKE_RECHECK_MS 5000
/* From dockerd's PID file to its socket, or from a new configuration file to its contents. */
#define FILES_SETTLE_MS 2000
/* From the opening of Podman's program until /proc shows the process. */
#define EXEC_SETTLE_MS 10

struct known_engines {
	struct catalog *catalog;
	struct loop *loop;
	char *plugin_socket;
	struct threads *threads;
	GPtrArray *engines;
	struct survey *ended_docker;
	struct pauses *pauses;
	struct broadcast *subscribers;
	struct subscription *volume_changes, *catalog_changes;
	struct workqueue *reports;
	bool stopped;

	struct fd_watch *files;
	struct timer *find_timer, *exec_timer;
	bool finding, find_due;
	int64_t find_began_us, found_us;
	GPtrArray *found; /* the worker's */

	GHashTable *waiting; /* keys of the objects whose operations catch up */
	struct timer *wait_timer;

	json_t *last_volumes;
	struct engine_memory *memory;
};

struct round {
	struct known_engines *known;
	struct known_engine *engine; /* NULL once it is forgotten */
	struct engine_address *address;
	struct survey *survey;
	GHashTable *outdated; /* volumes that the engine may have forgotten meanwhile */
	int64_t began_us;
	bool gone;
	GError *error;
};

static GHashTable *set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static json_t *what_to_remember(void *data)
{
	const struct known_engines *known = data;
	json_t *stores = json_array();
	ARRAY_FOR_EACH(const struct known_engine, engine, known->engines)
		if (engine->address->podman && !engine->address->usual)
			json_array_append_new(stores, engine_address_to_json(engine->address));
	return json_pack("{so sO*}", "podman", stores, "volumes", known->last_volumes);
}

static void notify_waiting(void *data)
{
	struct known_engines *known = data;
	g_autoptr(GHashTable) keys = g_steal_pointer(&known->waiting);
	known->waiting = set_new();
	HASH_FOR_EACH(const char, key, keys) {
		operations_notify(known->catalog->context, "volume", key);
		operations_notify(known->catalog->context, "workload", key);
	}
}

static void queue_reports(const struct known_engine *engine)
{
	const char *kind = engine->address->podman ? "podman" : "docker";
	workqueue_add(engine->known->reports, kind);
	HASH_FOR_EACH(const char, name, engine->namesakes) {
		g_autofree char *key = g_strconcat(kind, "/", name, NULL);
		workqueue_add(engine->known->reports, key);
	}
}

static void engine_free(void *data)
{
	struct known_engine *engine = data;
	if (engine->round)
		engine->round->engine = NULL;
	engine_address_free(engine->address);
	survey_free(engine->survey);
	g_hash_table_unref(engine->met);
	g_hash_table_unref(engine->namesakes);
	g_clear_error(&engine->failure);
	timer_free(engine->timer);
	fd_watch_free(engine->exit);
	g_free(engine);
}

static void forget(void *data)
{
	struct known_engine *engine = data;
	struct known_engines *known = engine->known;
	bool last_docker = !engine->address->podman;
	queue_reports(engine);
	if (last_docker && engine->survey) {
		survey_free(known->ended_docker);
		known->ended_docker = g_steal_pointer(&engine->survey);
	}
	g_ptr_array_remove(known->engines, engine);
	ARRAY_FOR_EACH(const struct known_engine, other, known->engines)
		last_docker &= other->address->podman;
	engine_memory_save(known->memory);
	notify_waiting(known);
	broadcast_send(known->subscribers, last_docker ? ENGINES_DOCKER_ENDED : ENGINES_CHANGED,
		       NULL);
}

static void run_round(void *data)
{
	struct round *round = data;
	struct engine_link link = {round->address, threads_cancel_fd(round->known->threads),
				   ENGINE_REQUEST_TIMEOUT_MS};
	round->gone = !engine_address_is_current(round->address, round->known->plugin_socket);
	if (!round->gone)
		survey_run(&link, round->survey, &round->error);
}

static void record_round(struct known_engine *engine, struct round *round)
{
	engine->ended_us = round->began_us;
	if (!engine->failure)
		engine->failing_since_ms = clock_now_ms();
	g_clear_error(&engine->failure);
	engine->failure = g_steal_pointer(&round->error);
	queue_reports(engine);

	/* Podman has listed all that it has, and Docker has spoken only of what it was asked. */
	if (engine->address->podman && !engine->failure)
		g_hash_table_remove_all(engine->met);
	HASH_FOR_EACH(const char, name, round->survey->met)
		if (!g_hash_table_contains(round->outdated, name))
			g_hash_table_add(engine->met, g_strdup(name));
	if (engine->failure)
		return;

	g_hash_table_unref(engine->namesakes);
	engine->namesakes = g_hash_table_ref(round->survey->namesakes);
	survey_free(engine->survey);
	engine->survey = g_steal_pointer(&round->survey);
	engine->succeeded_us = round->began_us;
	if (!engine->address->podman)
		g_clear_pointer(&engine->known->ended_docker, survey_free);
	queue_reports(engine);
}

static void on_round_done(void *data)
{
	g_autofree struct round *round = data;
	struct known_engines *known = round->known;
	struct known_engine *engine = known->stopped ? NULL : round->engine;
	if (round->engine)
		round->engine->round = NULL;
	if (engine && round->gone) {
		forget(engine);
	} else if (engine) {
		record_round(engine, round);
		int64_t failing_ms = clock_now_ms() - engine->failing_since_ms;
		if (engine->due)
			timer_start(engine->timer, 0);
		else if (engine->failure)
			timer_start(engine->timer,
				    CLAMP(failing_ms / 4, RETRY_FIRST_MS, RETRY_LONGEST_MS));
		else if (g_hash_table_size(engine->namesakes) > 0)
			timer_start(engine->timer, NAMESAKE_RECHECK_MS);
		notify_waiting(known);
		broadcast_send(known->subscribers, ENGINES_CHANGED, NULL);
	}
	engine_address_free(round->address);
	survey_free(round->survey);
	g_hash_table_unref(round->outdated);
	g_clear_error(&round->error);
}

static void begin_round(void *data)
{
	struct known_engine *engine = data;
	struct known_engines *known = engine->known;
	engine->due = engine->round != NULL;
	if (engine->round || known->stopped || !table_is_loaded(known->catalog->volumes))
		return;

	struct survey *survey = survey_new();
	survey->first = !engine->survey;
	g_autofree const char **keys = table_keys(known->catalog->volumes, DEFAULT_NAMESPACE "/");
	STRV_FOR_EACH(key, keys) {
		const struct volume *volume = catalog_volume(known->catalog, key);
		if (volume->ephemeral)
			continue;
		g_hash_table_add(survey->volumes, g_strdup(volume->name));
		if (volume->state != VOLUME_DELETING &&
		    !pauses_cover(known->pauses, engine->address->podman, volume->name) &&
		    !g_hash_table_contains(engine->met, volume->name))
			g_hash_table_add(survey->unmet, g_strdup(volume->name));
	}
	struct round round = {known,  engine,    engine_address_copy(engine->address),
			      survey, set_new(), g_get_monotonic_time()};
	engine->round = g_memdup2(&round, sizeof(round));
	threads_run(known->threads, run_round, on_round_done, engine->round);
}

static struct known_engine *find_engine(const struct known_engines *known, const char *id)
{
	ARRAY_FOR_EACH(struct known_engine, engine, known->engines)
		if (g_str_equal(engine->address->id, id))
			return engine;
	return NULL;
}

/* Takes the address, which may be NULL. A store's own Podman knows better than the host's. */
static void add_engine(struct known_engines *known, struct engine_address *address)
{
	struct known_engine *engine = address ? find_engine(known, address->id) : NULL;
	if (engine && address->podman && !address->usual &&
	    (engine->failure || !g_str_equal(engine->address->command[0], address->command[0]))) {
		engine_address_free(engine->address);
		engine->address = address;
		engine_memory_save(known->memory);
		return;
	}
	if (!address || engine || known->engines->len >= MAX_ENGINES) {
		engine_address_free(address);
		return;
	}

	engine = g_new(struct known_engine, 1);
	*engine = (struct known_engine){
		known,     address,   NULL,
		set_new(), set_new(), .timer = timer_new(known->loop, begin_round, engine)};
	g_ptr_array_add(known->engines, engine);
	if (!address->podman &&
	    !(engine->exit = process_watch_exit(known->loop, address->pid, forget, engine))) {
		g_ptr_array_remove(known->engines, engine);
		return;
	}
	log_info("found a container engine", "engine", address->id, "driver", address->driver);
	/* A Podman that has just started may still have to make its store. */
	bool is_new = address->podman && !address->usual && access(address->store, F_OK) != 0;
	timer_start(engine->timer, is_new ? FILES_SETTLE_MS : 0);
	engine_memory_save(known->memory);
}

static void find_engines(void *data)
{
	struct known_engines *known = data;
	known->found = engine_addresses_find(known->plugin_socket);
}

static void on_found(void *data)
{
	struct known_engines *known = data;
	g_autoptr(GPtrArray) found = g_steal_pointer(&known->found);
	ARRAY_FOR_EACH(const struct engine_address, address, found)
		add_engine(known, engine_address_copy(address));
	known->finding = false;
	known->found_us = known->find_began_us;
	if (known->find_due)
		timer_start(known->find_timer, 0);
	notify_waiting(known);
}

static void begin_finding(void *data)
{
	struct known_engines *known = data;
	known->find_due = known->finding;
	if (known->finding || known->stopped)
		return;

	/* Each time, since they may not have existed before. */
	static const char *const directories[] = {"/run", "/etc/containers",
						  "/etc/containers/containers.conf.d", NULL};
	STRV_FOR_EACH(directory, known->files ? directories : NULL)
		inotify_add_watch(fd_watch_fd(known->files), directory,
				  IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE);
	g_autofree char *podman = g_find_program_in_path("podman");
	if (podman && known->files)
		inotify_add_watch(fd_watch_fd(known->files), podman, IN_OPEN);
	known->finding = true;
	known->find_began_us = g_get_monotonic_time();
	loop_offload(known->loop, find_engines, on_found, known);
}

static void on_files(void *data)
{
	struct known_engines *known = data;
	char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t size = read(fd_watch_fd(known->files), buffer, sizeof(buffer));
	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(buffer + at);
		at += sizeof(*event) + event->len;
		bool matters = event->len == 0 || g_str_has_prefix(event->name, "docker") ||
			       strstr(event->name, ".conf");
		if (event->mask & IN_OPEN) {
			if (!timer_is_running(known->exec_timer))
				timer_start(known->exec_timer, EXEC_SETTLE_MS);
		} else if (matters && !timer_is_running(known->find_timer)) {
			timer_start(known->find_timer, FILES_SETTLE_MS);
		}
	}
}

static void ask_all(struct known_engines *known)
{
	timer_start(known->find_timer, 0);
	known_engines_ask(known, false);
	known_engines_ask(known, true);
}

static void meet_again(struct known_engines *known, const char *volume)
{
	ARRAY_FOR_EACH(struct known_engine, engine, known->engines) {
		g_hash_table_remove(engine->met, volume);
		if (engine->round)
			g_hash_table_add(engine->round->outdated, g_strdup(volume));
	}
}

static void on_catalog(const char *unused, const void *detail, void *data)
{
	struct known_engines *known = data;
	if (!table_is_loaded(known->catalog->volumes))
		return;
	json_decref(known->last_volumes);
	known->last_volumes = json_object();
	g_autofree const char **keys = table_keys(known->catalog->volumes, DEFAULT_NAMESPACE "/");
	STRV_FOR_EACH(key, keys)
		json_object_set_new(known->last_volumes, strchr(key, '/') + 1, json_true());
	engine_memory_save(known->memory);
	ask_all(known);
}

static void on_volume(const char *key, const void *detail, void *data)
{
	struct known_engines *known = data;
	const struct table_change *change = detail;
	const struct volume *before = change->before, *after = change->after;
	if (!g_str_has_prefix(key, DEFAULT_NAMESPACE "/") ||
	    (before && after && text_equal(before->uid, after->uid)))
		return;

	const char *name = strchr(key, '/') + 1;
	if (after)
		json_object_set_new(known->last_volumes, name, json_true());
	else
		json_object_del(known->last_volumes, name);
	meet_again(known, name);
	engine_memory_save_soon(known->memory);
	ask_all(known);
}

static void recall(struct known_engines *known)
{
	json_auto_t *memory = engine_memory_read(known->memory);
	known->last_volumes = json_incref(json_object_get(memory, "volumes"));
	const json_t *stores = json_object_get(memory, "podman");
	for (size_t i = 0; i < json_array_size(stores); i++)
		add_engine(known, engine_address_from_json(json_array_get(stores, i),
							   known->plugin_socket));
}

static void on_pause_over(bool podman, const char *volume, void *data)
{
	if (volume)
		meet_again(data, volume);
	known_engines_ask(data, podman);
}

struct known_engines *known_engines_new(struct catalog *catalog, const char *plugin_socket,
					GError **error)
{
	struct loop *loop = catalog->context->loop;
	struct threads *threads = threads_new(loop, error);
	if (!threads)
		return NULL;

	struct known_engines *known = g_new(struct known_engines, 1);
	*known = (struct known_engines){
		.catalog = catalog,
		.loop = loop,
		.plugin_socket = g_strdup(plugin_socket),
		.threads = threads,
		.engines = g_ptr_array_new_with_free_func(engine_free),
		.pauses = pauses_new(loop, on_pause_over, known),
		.subscribers = broadcast_new(),
		.reports = workqueue_new(catalog->context->board, "engine", known_engines_report,
					 known),
		.find_timer = timer_new(loop, begin_finding, known),
		.exec_timer = timer_new(loop, begin_finding, known),
		.waiting = set_new(),
		.wait_timer = timer_new(loop, notify_waiting, known),
		.memory = engine_memory_new(catalog->context, what_to_remember, notify_waiting,
					    known),
	};
	return known;
}

void known_engines_start(struct known_engines *known)
{
	int files = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (files >= 0)
		known->files = fd_watch_new(known->loop, files, on_files, known);
	known->volume_changes = table_subscribe(known->catalog->volumes, on_volume, known);
	known->catalog_changes = tables_subscribe(known->catalog->tables, on_catalog, known);
	recall(known);
	on_catalog(NULL, NULL, known);
}

void known_engines_stop(struct known_engines *known)
{
	known->stopped = true;
	engine_memory_stop(known->memory);
	workqueue_stop(known->reports);
	threads_stop(known->threads);
}

void known_engines_free(struct known_engines *known)
{
	subscription_free(known->volume_changes);
	subscription_free(known->catalog_changes);
	pauses_free(known->pauses);
	g_ptr_array_unref(known->engines);
	survey_free(known->ended_docker);
	broadcast_free(known->subscribers);
	workqueue_free(known->reports);
	threads_free(known->threads);
	fd_watch_free(known->files);
	timer_free(known->find_timer);
	timer_free(known->exec_timer);
	timer_free(known->wait_timer);
	g_hash_table_unref(known->waiting);
	engine_memory_free(known->memory);
	json_decref(known->last_volumes);
	g_free(known->plugin_socket);
	g_free(known);
}

const GPtrArray *known_engines_list(const struct known_engines *known)
{
	return known->engines;
}

const struct survey *known_engines_ended_docker(const struct known_engines *known)
{
	return known->ended_docker;
}

struct threads *known_engines_threads(const struct known_engines *known)
{
	return known->threads;
}

struct subscription *known_engines_subscribe(struct known_engines *known, broadcast_fn *fn,
					     void *data)
{
	return broadcast_subscribe(known->subscribers, fn, data);
}

bool known_engines_note_docker(struct known_engines *known, pid_t pid)
{
	g_autofree char *id = g_strdup_printf("docker %d", pid);
	if (!find_engine(known, id))
		add_engine(known, engine_address_of_docker(pid, known->plugin_socket));
	const struct known_engine *engine = find_engine(known, id);
	return engine && !engine->survey &&
	       (!engine->failure || error_is(engine->failure, ERROR_TIMEOUT));
}

void known_engines_note_podman(struct known_engines *known, const struct peer *peer)
{
	add_engine(known, engine_address_of_podman(peer, known->plugin_socket));
}

void known_engines_note_client(struct known_engines *known, const struct ucred *client)
{
	if (known->plugin_socket)
		add_engine(known, engine_address_of_client(client, known->plugin_socket));
}

void known_engines_ask(struct known_engines *known, bool podman)
{
	ARRAY_FOR_EACH(struct known_engine, engine, known->engines)
		if (engine->address->podman == podman)
			timer_start(engine->timer, 0);
}

static bool has_waited_enough(struct known_engines *known, const char *key, int64_t since_us)
{
	if (g_get_monotonic_time() - since_us >= ENGINES_WAIT_MS * INT64_C(1000))
		return true;
	g_hash_table_add(known->waiting, g_strdup(key));
	if (!timer_is_running(known->wait_timer))
		timer_start(known->wait_timer, RETRY_FIRST_MS);
	return false;
}

bool known_engines_save_names(struct known_engines *known, const char *key, int64_t *since_us)
{
	/* A lone host's catalog is read before the socket is served. */
	if (!known->plugin_socket || !g_str_has_prefix(key, DEFAULT_NAMESPACE "/") ||
	    !cluster_is_shared(known->catalog->cluster))
		return true;
	if (*since_us == 0)
		*since_us = g_get_monotonic_time();
	return engine_memory_flush(known->memory, *since_us) ||
	       has_waited_enough(known, key, *since_us);
}

static bool catch_up(struct known_engines *known, const char *key, const char *volume,
		     int64_t *since_us)
{
	if (!known->plugin_socket || !g_str_has_prefix(key, DEFAULT_NAMESPACE "/"))
		return true;
	if (*since_us == 0)
		*since_us = g_get_monotonic_time();

	if (known->find_began_us < *since_us)
		timer_start(known->find_timer, 0);
	bool heard = known->found_us >= *since_us;
	ARRAY_FOR_EACH(const struct known_engine, engine, known->engines) {
		/* A Podman whose lists are held up can still meet a volume. */
		bool held_up = engine->address->podman && error_is(engine->failure, ERROR_TIMEOUT);
		if (engine->ended_us >= *since_us || (engine->failure && !held_up) ||
		    (volume && pauses_have_call(known->pauses, engine->address->podman, volume)))
			continue;
		heard = false;
		if (!engine->round || engine->round->began_us < *since_us)
			timer_start(engine->timer, 0);
	}
	return heard || has_waited_enough(known, key, *since_us);
}

bool known_engines_catch_up(struct known_engines *known, const char *key, int64_t *since_us)
{
	return catch_up(known, key, NULL, since_us);
}

bool known_engines_catch_up_on_volume(struct known_engines *known, const char *key,
				      int64_t *since_us)
{
	return catch_up(known, key, strchr(key, '/') + 1, since_us);
}

struct pauses *known_engines_pauses(const struct known_engines *known)
{
	return known->pauses;
}

const json_t *known_engines_last_volumes(const struct known_engines *known)
{
	return known->last_volumes;
}
