/* The routes of plugins. A plugin's view has its command line, which may hold a credential. */
#include "api/route.h"
#include "base/error.h"
#include "base/units.h"
#include "view/plugin.h"

#define PLUGIN "/v1/plugins/{name}"
#define DEFAULT_LOG_LINES 1000

static bool check_name(const char *name, GError **error)
{
	return plugin_name_check(PLUGIN_ALL_TYPES, name, error);
}

static json_t *list(const struct api_call *call)
{
	return view_plugins(call->sources->plugins);
}

static bool find(const struct api_call *call, GError **error)
{
	const struct registry *registry = call->sources->plugins->registry;
	return registry_record(registry, call->name) || registry_knows(registry, call->name, error);
}

/* It does for any name, so a removal and a dry run can answer with it too. */
static json_t *view(const struct api_call *call, const char *key)
{
	return view_plugin(call->sources->plugins, key);
}

static bool get_logs(const struct api_call *call, GError **error)
{
	const struct plugin_service *service = call->sources->plugins;
	const char *lines = http_query(call->request, "lines");
	guint64 max_lines = DEFAULT_LOG_LINES;
	if (lines && !g_ascii_string_to_unsigned(lines, 10, 1, G_MAXINT32, &max_lines, NULL))
		return error_set(error, ERROR_INVALID, "lines: \"%s\" is not a count from 1 up",
				 lines);

	const struct deployment *deployment =
		supervisor_deployment(service->supervisor, call->name);
	if (deployment)
		return api_reply(call, view_plugin_logs(service, deployment, max_lines));
	return registry_knows(service->registry, call->name, error) &&
	       error_set(error, ERROR_NOT_FOUND,
			 "berthd does not run plugin %s, so it has no log of it", call->name);
}

static bool read_options(const struct api_call *call, struct plugin_change_options *options,
			 GError **error)
{
	options->deadline_ms = call->deadline_ms;
	const char *start_timeout = http_query(call->request, "startTimeout");
	if (start_timeout && !duration_parse(start_timeout, &options->start_timeout_ms, error))
		return error_prefix(error, "startTimeout");
	return api_read_flag(call->request, "dryRun", &options->dry_run, error) &&
	       api_read_flag(call->request, "force", &options->force, error);
}

static bool declare(const struct api_call *call, bool exclusive, GError **error)
{
	struct plugin_change_options options = {.exclusive = exclusive};
	struct plugin_declaration *declaration;
	if (!read_options(call, &options, error) ||
	    !(declaration = api_read_body(call->request, &plugin_declaration_schema, error)))
		return false;
	return api_await(
		call,
		plugin_declare(call->sources->plugins, call->name, declaration, &options, error),
		api_render_object);
}

static bool put_plugin(const struct api_call *call, GError **error)
{
	return declare(call, true, error);
}

static bool post_run(const struct api_call *call, GError **error)
{
	return declare(call, false, error);
}

static bool put_settings(const struct api_call *call, GError **error)
{
	struct plugin_change_options options = {0};
	json_t *settings;
	if (!read_options(call, &options, error) ||
	    !(settings = api_read_json(call->request, error)))
		return false;

	struct plugin_declaration *declaration = g_new0(struct plugin_declaration, 1);
	declaration->settings = settings;
	return api_await(
		call,
		plugin_declare(call->sources->plugins, call->name, declaration, &options, error),
		api_render_object);
}

static bool post_restart(const struct api_call *call, GError **error)
{
	struct plugin_change_options options = {0};
	return read_options(call, &options, error) &&
	       api_await(call, plugin_restart(call->sources->plugins, call->name, &options),
			 api_render_object);
}

static bool post_instance(const struct api_call *call, GError **error)
{
	struct plugin_addition *addition =
		api_read_body(call->request, &plugin_addition_schema, error);
	return addition && api_await(call,
				     plugin_add(call->sources->plugins, call->name, addition,
						call->deadline_ms, error),
				     api_render_object);
}

static struct operation *remove_plugin(const struct api_call *call, GError **error)
{
	bool force = false;
	if (!api_read_flag(call->request, "force", &force, error))
		return NULL;
	return plugin_remove(call->sources->plugins, call->name,
			     http_query(call->request, "instance"), force, call->deadline_ms);
}

static const struct api_route routes[] = {
	{"PUT", PLUGIN API_WAITS "&dryRun&force&startTimeout", put_plugin},
	{"PUT", PLUGIN "/settings" API_WAITS "&dryRun", put_settings},
	{"POST", PLUGIN "/instances" API_WAITS, post_instance, API_CREATES},
	{"POST", PLUGIN "/run" API_WAITS "&dryRun&force", post_run, API_CREATES},
	{"POST", PLUGIN "/restart" API_WAITS "&force&startTimeout", post_restart, API_CREATES},
	{"GET", PLUGIN "/logs?lines", get_logs},
	{NULL},
};

const struct api_kind api_plugin_kind = {
	.noun = "plugin",
	.collection = "/v1/plugins",
	.list_flags = API_PUBLISHABLE,
	.check_name = check_name,
	.list = list,
	.find = find,
	.view = view,
	.remove = remove_plugin,
	.render_removal = api_render_object,
	.remove_query = API_WAITS "&force&instance",
	.routes = routes,
};
