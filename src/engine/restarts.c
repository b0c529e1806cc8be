#include "engine/restarts.h"

#include <unistd.h>

#include "base/each.h"
#include "base/name.h"
#include "engine/call.h"
#include "os/clock.h"

/* Between attempts for one container. */
#define REST_MS 5000
#define START_TIMEOUT_MS 130000

struct restarts {
	struct engine_setup setup;
	struct subscription *surveys;
	GHashTable *attempts; /* by the container's ID */
	bool stopped;
};

struct attempt {
	struct restarts *restarts;
	struct engine_address *address;
	char *id;
	char *name;
	char *volume;
	char *share_key;
	struct operation *acquire; /* while it waits for the volume */
	GError *error;
	struct timer *rest;
};

static void attempt_free(void *data)
{
	struct attempt *attempt = data;
	engine_address_free(attempt->address);
	g_free(attempt->id);
	g_free(attempt->name);
	g_free(attempt->volume);
	g_free(attempt->share_key);
	g_clear_error(&attempt->error);
	timer_free(attempt->rest);
	g_free(attempt);
}

/* If the container still waits, the survey begins the next attempt. */
static void on_rested(void *data)
{
	struct attempt *attempt = data;
	known_engines_ask(attempt->restarts->setup.known, attempt->address->podman);
	g_hash_table_remove(attempt->restarts->attempts, attempt->id);
}

static void end_attempt(struct attempt *attempt)
{
	attempt->acquire = NULL;
	shares_end_mount(attempt->restarts->setup.shares, attempt->share_key, false);
	timer_start(attempt->rest, REST_MS);
}

static void start_container(void *data)
{
	struct attempt *attempt = data;
	struct threads *threads = known_engines_threads(attempt->restarts->setup.known);
	struct engine_link link = {attempt->address, threads_cancel_fd(threads), START_TIMEOUT_MS};
	container_restart(&link, attempt->id, attempt->volume, &attempt->error);
}

static void on_started(void *data)
{
	struct attempt *attempt = data;
	struct events *events = attempt->restarts->setup.service->catalog->context->events;
	if (attempt->error)
		events_warn(events, "workload", attempt->share_key, "restart-failed",
			    "cannot start container %s: %s", attempt->name,
			    attempt->error->message);
	else
		events_note(events, "workload", attempt->share_key, "restarted",
			    "container %s has its volume again", attempt->name);
	end_attempt(attempt);
}

static void on_acquired(const struct operation_result *result, const GError *error, void *data)
{
	struct attempt *attempt = data;
	attempt->acquire = NULL;
	if (error || attempt->restarts->stopped)
		end_attempt(attempt);
	else
		threads_run(known_engines_threads(attempt->restarts->setup.known), start_container,
			    on_started, attempt);
}

static void begin_attempt(struct restarts *restarts, const struct engine_address *address,
			  const struct container *container)
{
	const struct catalog *catalog = restarts->setup.service->catalog;
	g_autofree char *volume_key = name_join(DEFAULT_NAMESPACE, container->awaits);
	const struct volume *volume = catalog_volume(catalog, volume_key);
	if (!volume)
		return;

	g_autofree char *workload = share_workload_name(volume->name, address->podman, geteuid());
	struct attempt *attempt = g_new(struct attempt, 1);
	*attempt = (struct attempt){
		.restarts = restarts,
		.address = engine_address_copy(address),
		.id = g_strdup(container->id),
		.name = g_strdup(container->name),
		.volume = g_strdup(volume->name),
		.share_key = name_join(DEFAULT_NAMESPACE, workload),
		.rest = timer_new(catalog->context->loop, on_rested, attempt),
	};
	g_hash_table_insert(restarts->attempts, attempt->id, attempt);
	shares_begin_mount(restarts->setup.shares, attempt->share_key);
	attempt->acquire = engine_acquire(&restarts->setup, volume, attempt->share_key, NULL,
					  clock_now_ms() + CALL_SLOW_TIMEOUT_MS, NULL);
	if (attempt->acquire)
		operation_on_done(attempt->acquire, on_acquired, attempt);
	else
		end_attempt(attempt);
}

static void give_up(struct attempt *attempt)
{
	if (attempt->acquire) {
		operation_cancel(attempt->acquire);
		end_attempt(attempt);
	}
}

static void on_survey(const char *key, const void *detail, void *data)
{
	struct restarts *restarts = data;
	g_autoptr(GHashTable) waiting = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(const struct known_engine, engine,
		       known_engines_list(restarts->setup.known)) {
		const GPtrArray *containers = engine->survey ? engine->survey->containers : NULL;
		ARRAY_FOR_EACH(const struct container, container, containers) {
			if (!container->awaits || restarts->stopped)
				continue;
			g_hash_table_add(waiting, container->id);
			if (!g_hash_table_contains(restarts->attempts, container->id))
				begin_attempt(restarts, engine->address, container);
		}
	}
	HASH_FOR_EACH(struct attempt, attempt, restarts->attempts)
		if (!g_hash_table_contains(waiting, attempt->id))
			give_up(attempt);
}

struct restarts *restarts_new(const struct engine_setup *setup)
{
	struct restarts *restarts = g_new(struct restarts, 1);
	*restarts = (struct restarts){
		*setup, known_engines_subscribe(setup->known, on_survey, restarts),
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, attempt_free)};
	return restarts;
}

void restarts_stop(struct restarts *restarts)
{
	restarts->stopped = true;
}

void restarts_free(struct restarts *restarts)
{
	subscription_free(restarts->surveys);
	g_hash_table_unref(restarts->attempts);
	g_free(restarts);
}
