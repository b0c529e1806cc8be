/* The engines of this host that berth can ask, and what each last said. A volume is given by its
 * name in the default namespace. */
#pragma once

#include "catalog/catalog.h"
#include "engine/ask/pauses.h"
#include "engine/ask/survey.h"
#include "engine/ask/threads.h"

/* How long a user's request waits for the engines. It then goes by what they last said. */
#define ENGINES_WAIT_MS 10000

struct known_engines;

/* Only known.c and its helpers change one. It is borrowed until the loop turns. */
struct known_engine {
	struct known_engines *known;
	struct engine_address *address;
	struct survey *survey; /* the last that succeeded, or NULL */
	GHashTable *met;
	GHashTable *namesakes;

	/* On g_get_monotonic_time: when surveys began. */
	int64_t succeeded_us;
	int64_t ended_us;

	GError *failure; /* of the last survey, or NULL */
	int64_t failing_since_ms;
	struct round *round; /* the survey that is under way, or NULL */
	bool due;            /* another is to follow it */
	struct timer *timer;
	struct fd_watch *exit; /* of dockerd */
};

/* The socket may be NULL. It knows no engine until it is started, once that socket is there. */
struct known_engines *known_engines_new(struct catalog *catalog, const char *plugin_socket,
					GError **error);
void known_engines_start(struct known_engines *known);
void known_engines_stop(struct known_engines *known);
void known_engines_free(struct known_engines *known);

/* Of struct known_engine. */
const GPtrArray *known_engines_list(const struct known_engines *known);
/* The last word of a dockerd that has ended, until the next one answers; or NULL. */
const struct survey *known_engines_ended_docker(const struct known_engines *known);
struct threads *known_engines_threads(const struct known_engines *known);

/* The keys: an engine has been surveyed or forgotten; the last dockerd has ended. */
#define ENGINES_CHANGED "changed"
#define ENGINES_DOCKER_ENDED "docker-ended"
struct subscription *known_engines_subscribe(struct known_engines *known, broadcast_fn *fn,
					     void *data);

/* A process has called the plugin socket. The first says whether it is a dockerd that is still
 * starting, and so does not serve its own clients yet. */
bool known_engines_note_docker(struct known_engines *known, pid_t pid);
void known_engines_note_podman(struct known_engines *known, const struct peer *peer);
/* A client of the API is about to make a volume, and may run Podman next. */
void known_engines_note_client(struct known_engines *known, const struct ucred *client);

/* Surveys the engines of one kind, soon. */
void known_engines_ask(struct known_engines *known, bool podman);

/* For the `advance` of an operation on the volume or workload with this key. True once every engine
 * has been surveyed since the first call, which sets *since_us from 0. The operation is notified.
 */
bool known_engines_catch_up(struct known_engines *known, const char *key, int64_t *since_us);
/* Likewise for a volume, but without the kind of engine whose own call about it is under way. That
 * cannot be asked until it has its reply. */
bool known_engines_catch_up_on_volume(struct known_engines *known, const char *key,
				      int64_t *since_us);
/* Likewise, once known_engines_last_volumes would outlast a crash. Told "no such volume" while etcd
 * is away, Docker would forget the volume and make an empty one. */
bool known_engines_save_names(struct known_engines *known, const char *key, int64_t *since_us);

/* The engines of a kind are surveyed whenever one of these ends. */
struct pauses *known_engines_pauses(const struct known_engines *known);

/* The volumes' names as the catalog last had them, perhaps in an earlier run of the daemon; NULL if
 * it has never been read. Borrowed. */
const json_t *known_engines_last_volumes(const struct known_engines *known);
