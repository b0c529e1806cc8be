#include "supervisor/pod/arguments.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "libexec/pod/names.h"

/* Under no directory that a pod may have from the host. */
#define PROGRAM_INSIDE "/.berth-pod"

static void add_namespaces(char ***arguments, const struct pod_spec *pod, const char *network_id)
{
	if (pod->host_network) {
		arguments_add(arguments, "--network=host");
		arguments_add(arguments, "--uts=host");
	} else {
		arguments_add(arguments, "--hostname=%.63s", pod->name);
	}
	if (network_id)
		arguments_add(arguments, "--network=container:" CONTAINER_PREFIX "%s", network_id);
	STRV_FOR_EACH(alias, network_id ? NULL : pod->host_aliases)
		arguments_add(arguments, "--add-host=%s", alias);
	if (pod->host_ipc)
		arguments_add(arguments, "--ipc=host");
	else if (network_id)
		arguments_add(arguments, "--ipc=container:" CONTAINER_PREFIX "%s", network_id);
}

static void add_rights(char ***arguments, const struct pod_spec *pod,
		       const struct container_spec *container)
{
	if (pod->host_pid)
		arguments_add(arguments, "--pid=host");
	if (container->privileged)
		arguments_add(arguments, "--privileged");
	STRV_FOR_EACH(name, container->privileged ? NULL : container->drop_capabilities)
		arguments_add(arguments, "--cap-drop=%s", name);
	STRV_FOR_EACH(name, container->privileged ? NULL : container->add_capabilities)
		arguments_add(arguments, "--cap-add=%s", name);
	if (container->read_only_root)
		arguments_add(arguments, "--read-only");
	if (container->no_new_privileges)
		arguments_add(arguments, "--security-opt=no-new-privileges");

	/* The engine takes a primary group only together with a user. */
	if (container->user && container->group)
		arguments_add(arguments, "--user=%s:%s", container->user, container->group);
	else if (container->user)
		arguments_add(arguments, "--user=%s", container->user);
	else if (container->group)
		arguments_add(arguments, "--group-add=%s", container->group);
	if (pod->fs_group)
		arguments_add(arguments, "--group-add=%s", pod->fs_group);
	STRV_FOR_EACH(group, pod->supplemental_groups)
		arguments_add(arguments, "--group-add=%s", group);
}

/* A word with a secret in it becomes a variable, and the name of that stands in its place. */
static char **expand_words(char *const *words, const struct pod_variables *variables,
			   GHashTable **hidden)
{
	char **expanded = NULL;
	STRV_FOR_EACH(word, words) {
		bool has_secret = false;
		g_autofree char *text = pod_expand(word, variables, &has_secret);
		g_autofree char *name =
			g_strdup_printf(HIDDEN_ARGUMENT_PREFIX "%zu", strmap_size(*hidden));
		if (has_secret)
			strmap_set(hidden, name, text);
		strv_append(&expanded, has_secret ? name : text);
	}
	return expanded;
}

static bool add_entrypoint(char ***arguments, const struct process_spec *spec, const char *program,
			   char *const *command, bool wraps, GError **error)
{
	json_auto_t *words = json_from_strv(command);
	if (wraps && command) {
		arguments_add(arguments, "--volume=%s:" PROGRAM_INSIDE ":ro", program);
		json_array_insert_new(words, 0, json_string("--"));
		json_array_insert_new(words, 0, json_string(PROGRAM_INSIDE));
	} else if (wraps && spec->pod->host_pid) {
		return error_set(
			error, ERROR_UNSUPPORTED,
			"with hostPID, a container needs a command to have a secret in its "
			"args, or the Kubernetes API without hostNetwork; give it the "
			"image's entrypoint as one");
	} else if (wraps) {
		/* Only the engine knows the image's entrypoint, and it tells that to an init. */
		arguments_add(arguments, "--init");
		arguments_add(arguments, "--init-path=%s", program);
	}
	g_autofree char *text = json_print(words);
	if (command)
		arguments_add(arguments, "--entrypoint=%s", text);
	return true;
}

bool container_invocation(const struct process_spec *spec, const struct container_launch *launch,
			  struct invocation *invocation, GError **error)
{
	const struct container_spec *container = spec->container;
	const struct launch_env *around = launch->around;
	*invocation = invocation_of_container(around);
	char ***arguments = &invocation->arguments;
	/* Podman's defaults where they differ from those of a pod. */
	static const char *const as_in_a_pod[] = {"--pull=never",
						  "--http-proxy=false",
						  "--no-healthcheck",
						  "--systemd=false",
						  "--security-opt=label=disable",
						  "--pids-limit=-1",
						  NULL};
	STRV_FOR_EACH(flag, as_in_a_pod)
		strv_append(arguments, flag);
	arguments_add(arguments, "--pidfile=%s", launch->pid_file);
	add_namespaces(arguments, spec->pod, launch->network_id);
	if (!container) {
		arguments_add(arguments, "--volume=%s:" PROGRAM_INSIDE ":ro", launch->program);
		const char *const holder[] = {"--cap-drop=ALL", "--rootfs", launch->empty_directory,
					      PROGRAM_INSIDE,   "--hold",   NULL};
		STRV_FOR_EACH(word, holder)
			strv_append(arguments, word);
		return true;
	}

	add_rights(arguments, spec->pod, container);
	STRV_FOR_EACH(name, launch->cdi_devices)
		arguments_add(arguments, "--device=%s", name);
	arguments_add_mounts(arguments, around->extra_mounts);
	if (container->working_directory)
		arguments_add(arguments, "--workdir=%s", container->working_directory);

	g_autoptr(GHashTable) secret = NULL;
	g_auto(GStrv) command = expand_words(container->command, launch->variables, &secret);
	g_auto(GStrv) words = expand_words(container->arguments, launch->variables, &secret);
	bool wraps = secret || strmap_get(around->extra_env, FORWARD_SOCKET_VARIABLE);
	if (!add_entrypoint(arguments, spec, launch->program, command, wraps, error))
		return false;
	strmap_set_all(&secret, launch->variables->secret);
	g_autoptr(GHashTable) plain = strmap_copy(around->extra_env);
	strmap_set_all(&plain, launch->variables->plain);
	strmap_set(&plain, INSTANCE_VARIABLE, around->id);
	invocation_add_variables(invocation, plain, secret);

	strv_append(arguments, launch->image_id ?: container->image);
	STRV_FOR_EACH(word, words)
		strv_append(arguments, word);
	return true;
}
