/* Blocking calls to the daemon's API. An error reply becomes a GError of the same kind. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

#define CLIENT_DEFAULT_TIMEOUT_MS (5 * 60 * 1000)
#define CLIENT_NO_TIMEOUT INT64_MAX

struct request {
	const char *method;
	const char *path; /* with its query, if it has one */
	const json_t *body;
	/* The daemon may keep this request waiting. It is told the timeout, or not to wait if the
	 * command has a --no-wait flag that was given. */
	bool waits;
	const char *progress_path; /* an object whose "waitingFor" is shown on a terminal */
	int64_t timeout_ms;        /* 0 means that of --timeout */
	/* Or NULL. Gets that object first, and returns whether it has shown something instead. */
	bool (*show_progress)(const json_t *object, void *data);
	void *progress_data;
	/* What may be left if no reply comes, such as "the volume may have been created". */
	const char *aftermath;
	/* SIGINT, SIGTERM and SIGHUP make the call hang up and fail, and are noted in cli->signal,
	 * instead of ending berth on the spot. */
	bool interruptible;
	/* For work that ends with its request. If berthd is stopped meanwhile, the call waits for
	 * the next one and asks again, within its timeout. */
	bool outlasts_a_restart;
	bool brief; /* the reply may leave out what a person would not read */

	/* Set by the call. */
	int status; /* 0 if no reply came */
	bool sent;  /* the daemon may have seen the request */
};

/* "/v1/namespaces/NAMESPACE/COLLECTION/NAME", after checking the name; without the last part if
 * the name is NULL. A collection is a plural in -s or -es, such as "volumes". */
char *client_path(struct cli *cli, const char *collection, const char *name, GError **error);
/* "/v1/COLLECTION/NAME", for objects that have no namespace. */
char *client_global_path(struct cli *cli, const char *collection, const char *name, GError **error);
/* That of --timeout, or the default. */
int64_t client_timeout_ms(const struct cli *cli);
/* The query of a request that replaces a plugin's processes, from --force and --timeout. */
char *client_plugin_query(const struct cli *cli);

/* The reply's body, which the caller owns. */
json_t *client_call(struct cli *cli, struct request *request, GError **error);
json_t *client_get(struct cli *cli, const char *path, GError **error);
/* *found is NULL if there is no such object. */
bool client_look_up(struct cli *cli, const char *path, json_t **found, GError **error);
/* For a request that can be repeated: asks again while the daemon is away, until the timeout. */
json_t *client_call_patiently(struct cli *cli, struct request *request, GError **error);

/* Gets a reply of any length, and hands over each line, without its newline, as it comes. The
 * line is not escaped. Returns when the daemon ends the reply or fn fails. */
typedef bool client_line_fn(struct cli *cli, const char *line, GError **error);
bool client_stream(struct cli *cli, const char *path, client_line_fn *fn, GError **error);

/* Whether the daemon is there to be called. */
bool client_check_daemon(const struct cli *cli, GError **error);
