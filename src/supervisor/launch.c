#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/file.h"
#include "os/process.h"
#include "supervisor/pod/container.h"
#include "supervisor/pod/inputs.h"

static bool read_secret(const struct supervisor *supervisor, const char *reference,
			GHashTable **values, GError **error)
{
	g_autofree char *key = secret_reference_key(reference);
	if (!supervisor->lookup_secret)
		return error_set(error, ERROR_UNAVAILABLE, "secret %s cannot be read yet", key);
	return supervisor->lookup_secret(key, values, supervisor->lookup_data, error);
}

static bool gather_secret_env(const struct supervisor *supervisor, const struct process_spec *spec,
			      GHashTable **env, GError **error)
{
	STRV_FOR_EACH(reference, spec->env_secrets) {
		g_autoptr(GHashTable) values = NULL;
		if (!read_secret(supervisor, reference, &values, error))
			return false;
		g_autofree const char **keys = strmap_keys(values);
		STRV_FOR_EACH(key, keys) {
			if (!variable_name_is_valid(key))
				return error_set(
					error, ERROR_INVALID,
					"key \"%s\" of secret %s cannot be the name of a variable",
					key, reference);
		}
		strmap_set_all(env, values);
	}
	return true;
}

static bool write_secret_files(const struct process *process, const struct process_spec *spec,
			       GError **error)
{
	ARRAY_FOR_EACH(const struct secret_files, files, spec->file_secrets) {
		g_autoptr(GHashTable) values = NULL;
		g_autofree char *name = g_path_get_basename(files->secret);
		if (!read_secret(process->supervisor, files->secret, &values, error) ||
		    !instance_dir_write_secret(&process->instance_dir, name, values, error))
			return false;
	}
	return true;
}

#define SCHEMA_TYPE struct launch_extras
static const struct schema extras_schema = SCHEMA({
	FIELD_MAP("env", env),
	FIELD_LIST("mounts", mounts, &image_mount_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

static void extras_clear(struct launch_extras *extras)
{
	schema_clear(&extras_schema, extras);
}

struct launch_env process_launch_env(const struct process *process)
{
	const struct supervisor *supervisor = process->supervisor;
	return (struct launch_env){
		.id = process->id,
		.node = supervisor->context->node,
		.root = supervisor->context->root,
		.cdi_directory = supervisor->cdi_directory,
		.root_alias = supervisor->owner->root_alias,
		.secrets_directory = process->instance_dir.secrets,
		.monitor_pid_file = process->instance_dir.monitor_pid,
		.inherited = environ,
	};
}

/* berth's own programs are not on the PATH. Looking at each start follows an upgrade. */
static char *find_own_program(const char *program)
{
	return g_str_has_prefix(program, "berth-") && !strchr(program, '/')
		       ? program_find(program, NULL)
		       : NULL;
}

bool process_is_outdated(const struct process *process, const struct process_spec *spec)
{
	g_autofree char *own =
		spec->image || !spec->command ? NULL : find_own_program(spec->command[0]);
	g_autofree char *installed = own ? realpath(own, NULL) : NULL;
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", detached_pid(process->detached));
	/* The kernel adds " (deleted)" once the file has been replaced. */
	g_autofree char *running = installed ? g_file_read_link(link, NULL) : NULL;
	/* One that is still berth-launch will become the installed program. */
	return running && !g_str_equal(running, installed) &&
	       !g_str_has_suffix(running, "/berth-launch");
}

struct detached *process_spawn(struct process *process, struct invocation invocation,
			       const char *record, detached_ended_fn *ended, GError **error)
{
	g_autofree char *own = find_own_program(invocation.arguments[0]);
	if (own)
		text_set(&invocation.arguments[0], own);
	struct detached *detached =
		detached_spawn(process->supervisor->context->loop, &invocation,
			       process->instance_dir.log, record, ended, process, error);
	invocation_clear(&invocation);
	return detached;
}

struct detached *process_launch(struct process *process, const struct process_spec *spec,
				detached_ended_fn *ended, GError **error)
{
	const struct supervisor *supervisor = process->supervisor;
	__attribute__((cleanup(extras_clear))) struct launch_extras extras = {0};
	g_autoptr(GHashTable) secret_env = NULL;
	if (!instance_dir_prepare(&process->instance_dir, error) ||
	    !gather_secret_env(supervisor, spec, &secret_env, error) ||
	    !write_secret_files(process, spec, error) ||
	    (supervisor->owner->equip &&
	     !supervisor->owner->equip(process->owner_state, spec, &extras, error)))
		return NULL;
	if (spec->image && !spec->pod && supervisor->cdi_directory &&
	    !directory_make(supervisor->cdi_directory, 0755, error))
		return NULL;

	process_learn_own_secrets(process);
	struct launch_env launch_env = process_launch_env(process);
	launch_env.extra_env = extras.env;
	launch_env.extra_mounts = extras.mounts;
	launch_env.secret_env = secret_env;
	struct invocation invocation = {0};
	if (!spec->pod) {
		invocation = invocation_to_run(spec, &launch_env);
	} else if (!container_prepare(process, &launch_env, &invocation, error)) {
		invocation_clear(&invocation);
		return NULL;
	}
	return process_spawn(process, invocation, process->instance_dir.record, ended, error);
}

struct detached *process_launch_cleaner(struct process *process, const struct process_spec *spec,
					detached_ended_fn *ended, GError **error)
{
	struct launch_env launch_env = process_launch_env(process);
	return process_spawn(process, invocation_to_clean(spec, &launch_env), NULL, ended, error);
}

static bool check_engine(const struct supervisor *supervisor, GError **error)
{
	g_autofree char *engine = g_find_program_in_path(IMAGE_ENGINE);
	if (!engine)
		return error_set(error, ERROR_UNSUPPORTED,
				 "images run on Podman, and berthd finds no " IMAGE_ENGINE
				 " on its PATH");
	if (strchr(supervisor->context->root, ':'))
		return error_set(error, ERROR_UNSUPPORTED,
				 "the root %s cannot be given to an image: it has a colon",
				 supervisor->context->root);
	return true;
}

static bool check_program(const struct process_spec *spec, GError **error)
{
	const char *program = spec->command[0];
	/* Which file these mean is known only at the start. */
	if (strstr(program, "$(") || strmap_get(spec->env, "PATH"))
		return true;
	g_autofree char *path = find_own_program(program) ?: g_find_program_in_path(program);
	if (!path)
		return error_set(error, ERROR_INVALID, "cannot run %s: %s", program,
				 program[0] == '/' ? "there is no such executable file"
						   : "it is not on the PATH of berthd");
	return true;
}

static bool check_secrets(const struct supervisor *supervisor, const struct process_spec *spec,
			  GError **error)
{
	if (spec->pod) {
		json_auto_t *inputs = inputs_read(supervisor, spec, error);
		return inputs;
	}
	g_auto(GStrv) keys = process_spec_secret_keys(spec);
	STRV_FOR_EACH(key, keys) {
		g_autoptr(GHashTable) values = NULL;
		if (!read_secret(supervisor, key, &values, error))
			return false;
	}
	return true;
}

bool supervisor_check_launch(const struct supervisor *supervisor, const struct process_spec *spec,
			     GError **error)
{
	return process_spec_check(spec, supervisor->owner->noun, error) &&
	       (spec->image ? check_engine(supervisor, error) : check_program(spec, error)) &&
	       check_secrets(supervisor, spec, error);
}
