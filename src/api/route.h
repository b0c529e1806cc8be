/* What the handlers of the API are made of: routes, kinds of object, and calls.
 *
 * A handler reads its request, says what is wanted, and waits. The rules are in the operations that
 * it starts, and the replies are made in view/. */
#pragma once

#include "api/api.h"
#include "catalog/secret.h"

struct api_kind;

/* What the routes work on. All of it is borrowed. */
struct api_sources {
	struct daemon_context *context;
	struct catalog *catalog;
	struct backups *backups;
	const struct plugin_service *plugins;
	struct volume_service *volumes;
	struct mounter *mounter;
	struct device_manager *devices;
	struct workloads *workloads;
	struct shares *shares;
	struct scheduler *scheduler;
	secret_user_fn *find_secret_user;
	secret_user_fn *find_config_map_user;
	void *data; /* for those */
};

/* One request, with what its path and its ?timeout say, checked. A handler borrows it. */
struct api_call {
	struct api *api;
	const struct api_sources *sources;
	struct http_request *request;
	const struct api_route *route;
	const struct api_kind *kind; /* or NULL */
	const char *namespace;       /* NULL if the path has none; likewise the name */
	const char *name;
	/* "namespace/name", or the name alone; without a name, what the keys start with. */
	const char *key;
	int64_t deadline_ms;
};

enum api_route_flag {
	/* In a cluster the request is held until this host has seen what others have written. */
	API_READS_CATALOG = 1 << 0,
	/* The same, but only if the object does not exist. */
	API_READS_CATALOG_IF_NEW = 1 << 1,
	/* Safe for a listener that is not as strong as root. Asked without a query, it changes
	 * nothing, calls no plugin, and shows no secret, no command line and no driver's log. */
	API_PUBLISHABLE = 1 << 2,
	/* It answers 201 if it has changed something, as every PUT does. */
	API_CREATES = 1 << 3,
};

/* True if it has ended the request, or will. Otherwise the error is the reply. */
typedef bool api_handler_fn(const struct api_call *call, GError **error);
/* The body of a reply, or NULL and the error. The result is NULL if nothing was awaited. */
typedef json_t *api_render_fn(const struct api_call *call, const struct operation_result *result,
			      GError **error);

struct api_route {
	const char *method;  /* NULL ends a list of routes */
	const char *pattern; /* see http_server_route */
	api_handler_fn *handler;
	unsigned int flags;
};

/* A kind of object. Its routes for list, get and delete are made from this. */
struct api_kind {
	const char *noun;
	const char *collection;  /* its path; an object's has "/{name}" added */
	unsigned int flags;      /* of list and get. Delete has API_READS_CATALOG if they do. */
	unsigned int list_flags; /* more, for list alone */
	int variant;             /* for functions that serve several kinds */
	/* Or NULL, for the usual rule. */
	bool (*check_name)(const char *name, GError **error);

	/* As table_keys. */
	const char **(*keys)(const struct api_call *call, const char *prefix);
	/* Instead of `keys`, for a list that is not made one view at a time. */
	json_t *(*list)(const struct api_call *call);
	/* Whether the call's object exists. The error may be NULL. */
	bool (*find)(const struct api_call *call, GError **error);
	/* Of one that exists. */
	json_t *(*view)(const struct api_call *call, const char *key);
	/* Or NULL. What list and get wait for first; NULL without an error if that is nothing. */
	struct operation *(*before_read)(const struct api_call *call, GError **error);
	/* Or NULL. Adds what that has found, or with a NULL result what is known without it. */
	void (*add_to_view)(const struct api_call *call, const char *key,
			    const struct operation_result *result, json_t *json);
	const char *read_query; /* or NULL; as in "?usage" */

	struct operation *(*remove)(const struct api_call *call, GError **error);
	api_render_fn *render_removal; /* or NULL, for {} */
	const char *remove_query;      /* or NULL, for API_WAITS */

	const struct api_route *routes; /* all its others */
};

/* api.c. Adds the routes of every kind. The sources are copied. */
void api_serve(struct api *api, const struct api_sources *sources);
/* The route is copied. It comes after those that were added before it. */
void api_add_route(struct api *api, const struct api_route *route, const struct api_kind *kind);
/* Adds what api_extend_status was given. */
void api_add_status_extensions(const struct api *api, json_t *status);
/* For the routes of events to keep. */
unsigned int *api_follower_count(struct api *api);

/* kinds.c */
void api_add_kinds(struct api *api);
/* The call's object, with the result's hint. */
api_render_fn api_render_object;

/* await.c. Replies when the operation ends, and cancels it if the client hangs up first. A NULL
 * `render` gives {}. With ?wait=false the operation is hurried. Returns whether there is an
 * operation, so that a handler can pass on one that failed to start. */
bool api_await(const struct api_call *call, struct operation *operation, api_render_fn *render);
/* Replies 200 with the body, which it takes. Likewise returns whether there is one. */
bool api_reply(const struct api_call *call, json_t *body);

extern const struct api_kind api_volume_kind, api_snapshot_kind, api_schedule_kind, api_secret_kind,
	api_config_map_kind, api_storage_class_kind, api_snapshot_class_kind,
	api_attributes_class_kind, api_workload_kind, api_node_kind, api_plugin_kind,
	api_device_class_kind, api_device_taint_rule_kind, api_claim_template_kind,
	api_resource_claim_kind;
/* Those that are not listed with a kind. */
extern const struct api_route api_status_routes[], api_event_routes[], api_backup_routes[],
	api_restic_routes[], api_device_routes[], api_backend_routes[],
	api_persistent_volume_routes[];
