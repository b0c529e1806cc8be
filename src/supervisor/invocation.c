#include "supervisor/invocation.h"

#include <string.h>

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"

/* What the service manager meant for berthd alone. */
static const char *const not_inherited[] = {
	"NOTIFY_SOCKET", "LISTEN_FDS",   "LISTEN_FDNAMES", "LISTEN_PID",
	"WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM", NULL};

/* The value, if `text` starts with "$(NAME)" and that is a variable. */
static const char *reference_at(const char *text, GHashTable *variables, const char **end)
{
	*end = g_str_has_prefix(text, "$(") ? strchr(text, ')') : NULL;
	if (!*end)
		return NULL;
	g_autofree char *name = g_strndup(text + 2, *end - text - 2);
	return strmap_get(variables, name);
}

/* "$$(NAME)" stands for a literal "$(NAME)". Whatever names no variable stays as it is, so a script
 * for a shell passes through. Values are not expanded again. */
static char *expand(const char *text, GHashTable *variables)
{
	GString *expanded = g_string_new(NULL);
	for (const char *end; *text; text++) {
		const char *value = reference_at(text, variables, &end);
		if (value) {
			g_string_append(expanded, value);
			text = end;
			continue;
		}
		g_string_append_c(expanded, *text);
		if (*text == '$' && reference_at(text + 1, variables, &end))
			text++;
	}
	return g_string_free(expanded, false);
}

/* Secrets are not among them, so none can end up in an argument. */
static GHashTable *variables_of(const struct process_spec *spec, const struct launch_env *around)
{
	g_autoptr(GHashTable) ours = strmap_copy(around->extra_env);
	strmap_set(&ours, "NODE_NAME", around->node);
	strmap_set(&ours, "BERTH_ROOT", around->root);
	if (around->cdi_directory)
		strmap_set(&ours, "BERTH_CDI_DIR", around->cdi_directory);
	if (spec->file_secrets)
		strmap_set(&ours, "BERTH_SECRETS_DIR", around->secrets_directory);
	strmap_set(&ours, INSTANCE_VARIABLE, around->id);

	GHashTable *variables = strmap_copy(ours);
	g_autofree const char **names = strmap_keys(spec->env);
	STRV_FOR_EACH(name, names) {
		g_autofree char *value = expand(strmap_get(spec->env, name), ours);
		strmap_set(&variables, name, value);
	}
	strmap_set(&variables, INSTANCE_VARIABLE, around->id);
	return variables;
}

static char **inherit(const struct launch_env *around)
{
	char **environment = g_strdupv((char **)around->inherited);
	STRV_FOR_EACH(name, not_inherited)
		environment = g_environ_unsetenv(environment, name);
	return environment;
}

static void export_all(char ***environment, GHashTable *variables)
{
	g_autofree const char **names = strmap_keys(variables);
	STRV_FOR_EACH(name, names)
		*environment =
			g_environ_setenv(*environment, name, strmap_get(variables, name), true);
}

void arguments_add(char ***arguments, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	g_autofree char *argument = g_strdup_vprintf(format, values);
	va_end(values);
	strv_append(arguments, argument);
}

void arguments_add_mounts(char ***arguments, const GPtrArray *mounts)
{
	static const char *const propagations[] = {
		[PROPAGATION_NONE] = "",
		[PROPAGATION_HOST_TO_CONTAINER] = ",rslave",
		[PROPAGATION_BIDIRECTIONAL] = ",rshared",
	};
	/* Podman would add rprivate, whose MS_REC crun also applies to the bind. The container
	 * would then keep a copy of each volume that was mounted when it started. */
	static const char without_mounts[] = ",bind,private";
	ARRAY_FOR_EACH(const struct image_mount, mount, mounts)
		arguments_add(arguments, "--volume=%s:%s:%s%s", mount->source, mount->target,
			      mount->read_only ? "ro" : "rw",
			      mount->hides_mounts ? without_mounts
						  : propagations[mount->propagation]);
}

static void add_at_both(char ***arguments, const char *path, const char *alias, const char *options)
{
	arguments_add(arguments, "--volume=%s:%s:%s", path, path, options);
	if (!g_str_equal(path, alias))
		arguments_add(arguments, "--volume=%s:%s:%s", path, alias, options);
}

static void add_volumes(char ***arguments, const struct process_spec *spec,
			const struct launch_env *around)
{
	arguments_add(arguments, "--volume=/dev:/dev");
	add_at_both(arguments, around->root, around->root_alias ?: around->root, "rshared");
	if (around->cdi_directory)
		add_at_both(arguments, around->cdi_directory, STANDARD_CDI_DIRECTORY, "rw");
	arguments_add_mounts(arguments, around->extra_mounts);
	arguments_add_mounts(arguments, spec->mounts);
	ARRAY_FOR_EACH(const struct secret_files, files, spec->file_secrets) {
		g_autofree char *name = g_path_get_basename(files->secret);
		if (files->target)
			arguments_add(arguments, "--volume=%s/%s:%s:ro", around->secrets_directory,
				      name, files->target);
	}
}

struct invocation invocation_of_engine(const struct launch_env *launch_env, char *const *words)
{
	struct invocation invocation = {.environment = inherit(launch_env)};
	strv_append(&invocation.arguments, IMAGE_ENGINE);
	STRV_FOR_EACH(word, words)
		strv_append(&invocation.arguments, word);
	return invocation;
}

/* berth-launch stands for the container, which writes straight to the log.
 *
 * Left to itself under systemd, the engine would put the container in a scope. A shutdown stops
 * scopes at once and refuses new ones, while the driver is needed until the last volume is
 * detached. */
struct invocation invocation_of_container(const struct launch_env *launch_env)
{
	char *pid_file = (char *)launch_env->monitor_pid_file;
	struct invocation invocation = {
		g_strdupv((char *[]){"berth-launch", "--container", pid_file, IMAGE_ENGINE, "run",
				     "--detach", "--rm", "--replace", "--stop-timeout=0",
				     "--log-driver=passthrough", "--cgroup-manager=cgroupfs",
				     "--cgroups=no-conmon", NULL}),
		inherit(launch_env)};
	arguments_add(&invocation.arguments, "--conmon-pidfile=%s", pid_file);
	arguments_add(&invocation.arguments, "--name=" CONTAINER_PREFIX "%s", launch_env->id);
	return invocation;
}

void invocation_add_variables(struct invocation *invocation, GHashTable *plain, GHashTable *secret)
{
	g_autofree const char **names = strmap_keys(plain);
	STRV_FOR_EACH(name, names)
		arguments_add(&invocation->arguments, "--env=%s=%s", name, strmap_get(plain, name));
	/* Without a value, the engine takes it from its own environment. */
	g_autofree const char **secret_names = strmap_keys(secret);
	STRV_FOR_EACH(name, secret_names)
		arguments_add(&invocation->arguments, "--env=%s", name);
	export_all(&invocation->environment, secret);
}

struct invocation invocation_to_run(const struct process_spec *spec,
				    const struct launch_env *launch_env)
{
	g_autoptr(GHashTable) variables = variables_of(spec, launch_env);
	struct invocation invocation = {0};
	if (spec->image) {
		invocation = invocation_of_container(launch_env);
		arguments_add(&invocation.arguments, "--privileged");
		arguments_add(&invocation.arguments, "--network=host");
		if (spec->host_pid)
			arguments_add(&invocation.arguments, "--pid=host");
		if (spec->entrypoint)
			arguments_add(&invocation.arguments, "--entrypoint=%s", spec->entrypoint);
		add_volumes(&invocation.arguments, spec, launch_env);
		invocation_add_variables(&invocation, variables, launch_env->secret_env);
		strv_append(&invocation.arguments, spec->image);
	} else {
		invocation.environment = inherit(launch_env);
		export_all(&invocation.environment, variables);
		export_all(&invocation.environment, launch_env->secret_env);
	}

	STRV_FOR_EACH(word, spec->command) {
		g_autofree char *argument = expand(word, variables);
		strv_append(&invocation.arguments, argument);
	}
	return invocation;
}

struct invocation invocation_to_clean(const struct process_spec *spec,
				      const struct launch_env *launch_env)
{
	struct invocation invocation = invocation_of_engine(
		launch_env, (char *[]){"rm", "--force", "--ignore", "--time=0", NULL});
	/* The engine keeps a container for as long as another is on its network. */
	if (process_spec_is(spec, ROLE_NETWORK))
		arguments_add(&invocation.arguments, "--depend");
	arguments_add(&invocation.arguments, CONTAINER_PREFIX "%s", launch_env->id);
	return invocation;
}

void invocation_clear(struct invocation *invocation)
{
	g_clear_pointer(&invocation->arguments, g_strfreev);
	g_clear_pointer(&invocation->environment, g_strfreev);
}
