#include "daemon/daemon.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "engine/ask/answers.h"
#include "engine/engine.h"
#include "engine/restarts.h"
#include "os/clock.h"

/* An engine that has asked for the change itself cannot be asked about it until it has its reply.
 * Podman waits only seconds for that, and Docker looks up a name that it does not know. So Docker
 * waits for Podman, but not Podman for Docker. */
static bool engines_have_met(const char *key, int64_t *since_us, void *data)
{
	const struct daemon *daemon = data;
	bool saved = known_engines_save_names(daemon->known, key, since_us);
	const struct pauses *pauses = known_engines_pauses(daemon->known);
	const char *name = strchr(key, '/') + 1;
	bool met = pauses_have_call(pauses, true, name) ||
		   known_engines_catch_up_on_volume(daemon->known, key, since_us);
	return saved && met;
}

static bool check_no_container(const char *key, int64_t *since_us, void *data, GError **error)
{
	const struct daemon *daemon = data;
	const char *name = strchr(key, '/') + 1;
	if (!g_str_has_prefix(key, DEFAULT_NAMESPACE "/"))
		return true;
	if (!known_engines_catch_up_on_volume(daemon->known, key, since_us))
		return false;

	for (int podman = 0; podman < 2; podman++) {
		/* An engine that removes a volume has seen to its own containers. */
		if (pauses_have_call(known_engines_pauses(daemon->known), podman, name))
			continue;
		g_auto(GStrv) names = known_engines_containers(daemon->known, podman, name, false);
		g_autofree char *list = names ? g_strjoinv(", ", names) : NULL;
		if (list)
			return error_set(
				error, ERROR_CONFLICT,
				"stopped containers refer to volume %s: %s. Remove them with "
				"`%s rm`, or add --force to destroy its data all the same",
				name, list, podman ? "podman" : "docker");
	}
	return true;
}

static char **name_containers(const char *key, void *data)
{
	const struct daemon *daemon = data;
	char **all = NULL;
	for (int podman = 0; podman < 2 && g_str_has_prefix(key, DEFAULT_NAMESPACE "/"); podman++) {
		g_auto(GStrv) names = known_engines_containers(daemon->known, podman,
							       strchr(key, '/') + 1, false);
		STRV_FOR_EACH(name, names)
			strv_append(&all, name);
	}
	return all;
}

static void note_client(const struct ucred *client, void *data)
{
	const struct daemon *daemon = data;
	known_engines_note_client(daemon->known, client);
}

bool daemon_start_engine(struct daemon *daemon, GError **error)
{
	const struct options *options = daemon->options;
	daemon->known = known_engines_new(daemon->catalog, options->volume_plugin_socket, error);
	if (!daemon->known)
		return false;
	daemon_own(daemon, daemon->known, known_engines_stop, known_engines_free);
	daemon->service->engines_have_met = engines_have_met;
	daemon->service->check_no_container = check_no_container;
	daemon->service->name_containers = name_containers;
	daemon->service->note_client = note_client;

	/* Even without the socket, since an earlier run of the daemon may have had one. */
	daemon->shares = shares_new(daemon->context, daemon->node_state, daemon->workloads,
				    daemon->registry, daemon->known, error);
	if (!daemon->shares)
		return false;
	daemon_own(daemon, daemon->shares, shares_stop, shares_free);
	if (!options->volume_plugin_socket)
		return true;

	struct engine_setup setup = {daemon->service, daemon->workloads, daemon->shares,
				     daemon->known, clock_now_ms()};
	struct engine *engine =
		engine_new(&setup, options->volume_plugin_socket, options->group, error);
	if (!engine)
		return false;
	daemon_own(daemon, engine, engine_stop, engine_free);
	daemon_own(daemon, restarts_new(&setup), restarts_stop, restarts_free);
	known_engines_start(daemon->known);
	return true;
}
