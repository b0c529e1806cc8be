#include "engine/ask/survey.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

/* Docker locks a container while it starts it or copies its files, and an inspection waits. */
#define INSPECT_TIMEOUT_MS 1000

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void container_free(void *data)
{
	struct container *container = data;
	g_free(container->id);
	g_free(container->name);
	g_strfreev(container->volumes);
	g_free(container->awaits);
	g_free(container);
}

static GHashTable *set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct survey *survey_new(void)
{
	struct survey survey = {set_new(),
				set_new(),
				false,
				set_new(),
				set_new(),
				set_new(),
				g_ptr_array_new_with_free_func(container_free)};
	return g_memdup2(&survey, sizeof(survey));
}

void survey_free(struct survey *survey)
{
	if (!survey)
		return;
	g_hash_table_unref(survey->volumes);
	g_hash_table_unref(survey->unmet);
	g_hash_table_unref(survey->met);
	g_hash_table_unref(survey->namesakes);
	g_hash_table_unref(survey->mount_counts);
	g_ptr_array_unref(survey->containers);
	g_free(survey);
}

/* Both engines describe a container alike. */
static bool is_active(const json_t *inspection)
{
	const char *status = json_get_string(json_object_get(inspection, "State"), "Status");
	return !strv_contains(
		(char *[]){"created", "configured", "initialized", "exited", "dead", NULL},
		status ?: "");
}

/* One that has never run is left alone, as Docker leaves it: its user saw the failure. */
static char *find_awaited_volume(const json_t *inspection)
{
	const json_t *state = json_object_get(inspection, "State");
	const char *policy = json_get_string(
		json_object_get(json_object_get(inspection, "HostConfig"), "RestartPolicy"),
		"Name");
	const char *promise = strstr(json_get_string(state, "Error") ?: "", RESTART_PROMISE);
	bool has_run = !g_str_has_prefix(json_get_string(state, "StartedAt") ?: "0001", "0001");
	if (!promise || !has_run || is_active(inspection) || text_is_empty(policy) ||
	    g_str_equal(policy, "no"))
		return NULL;
	promise += strlen(RESTART_PROMISE);
	return g_strndup(promise, strcspn(promise, "'"));
}

/* NULL if it has none of berth's volumes. */
static struct container *add_container(const struct engine_link *link, struct survey *survey,
				       const json_t *description, const char *name)
{
	char **volumes = NULL;
	const json_t *mounts = json_object_get(description, "Mounts");
	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const json_t *mount = json_array_get(mounts, i);
		if (text_equal(json_get_string(mount, "Driver"), link->address->driver))
			strv_append(&volumes, json_get_string(mount, "Name") ?: "");
	}
	if (!volumes)
		return NULL;

	const char *id = json_get_string(description, "Id") ?: "";
	struct container *container = g_new(struct container, 1);
	*container = (struct container){g_strdup(id), g_strdup(name ? name + (*name == '/') : id),
					volumes, .active = true};
	g_ptr_array_add(survey->containers, container);
	return container;
}

static json_t *inspect_in_docker(const struct engine_link *link, const char *id, GError **error)
{
	g_autofree char *path = g_strdup_printf("/containers/%s/json", id);
	struct engine_link brief = {link->address, link->cancel_fd, INSPECT_TIMEOUT_MS};
	return docker_request(&brief, "GET", path, error);
}

static bool list_docker_containers(const struct engine_link *link, struct survey *survey,
				   GError **error)
{
	json_auto_t *list = docker_request(link, "GET", "/containers/json?all=1", error);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		const char *name =
			json_string_value(json_array_get(json_object_get(item, "Names"), 0));
		struct container *container = add_container(link, survey, item, name);
		if (!container || text_equal(json_get_string(item, "State"), "running"))
			continue;

		g_autoptr(GError) failure = NULL;
		json_auto_t *inspection = inspect_in_docker(link, container->id, &failure);
		container->active = is_active(inspection);
		container->awaits = find_awaited_volume(inspection);
		if (error_is(failure, ERROR_NOT_FOUND))
			g_ptr_array_remove(survey->containers, container);
	}
	return list;
}

/* Docker remembers the driver of a volume that it has been asked about, and then never falls back
 * on one of its own. A list leaves no such memory. */
static bool meet_in_docker(const struct engine_link *link, struct survey *survey, GError **error)
{
	HASH_FOR_EACH(const char, name, survey->unmet) {
		g_autofree char *path = g_strconcat("/volumes/", name, NULL);
		g_autoptr(GError) failure = NULL;
		json_auto_t *volume = docker_request(link, "GET", path, &failure);
		if (error_is(failure, ERROR_NOT_FOUND))
			continue;
		if (!volume) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		bool ours = text_equal(json_get_string(volume, "Driver"), link->address->driver);
		g_hash_table_add(ours ? survey->met : survey->namesakes, g_strdup(name));
	}
	return true;
}

/* berth answers the calls that this leads to without making or removing anything. */
static bool create_in_podman(const struct engine_link *link, const char *name, GError **error)
{
	return podman_request(link,
			      WORDS("volume", "create", "--driver", link->address->driver, name),
			      NULL, error);
}

/* `podman volume rm` takes a name that it does not have for the beginning of another. So if someone
 * removed the volume just before, it would destroy that one. To some releases "_" is any letter. */
static bool may_be_mistaken(const struct engine_link *link, const json_t *volumes, const char *name)
{
	g_autofree char *folded = g_ascii_strdown(name, -1);
	g_autofree char *pattern = g_strdelimit(g_strconcat(folded, "*", NULL), "_", '?');
	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *volume = json_array_get(volumes, i);
		g_autofree char *other = g_ascii_strdown(json_get_string(volume, "Name") ?: "", -1);
		if (!text_equal(json_get_string(volume, "Driver"), link->address->driver) &&
		    g_pattern_match_simple(pattern, other))
			return true;
	}
	return false;
}

/* Not `podman volume reload`: that also forgets the volumes of any other plugin that is away. */
static bool meet_in_podman(const struct engine_link *link, struct survey *survey, GError **error)
{
	/* A list waits for each volume that is being mounted, which a new volume must not. */
	HASH_FOR_EACH(const char, name, survey->first ? NULL : survey->unmet)
		create_in_podman(link, name, NULL);

	g_autofree char *output = NULL;
	if (!podman_request(link, WORDS("volume", "ls", "--format", "json"), &output, error))
		return false;
	json_auto_t *list = json_parse(output, strlen(output), error);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *volume = json_array_get(list, i);
		const char *name = json_get_string(volume, "Name") ?: "";
		bool ours = text_equal(json_get_string(volume, "Driver"), link->address->driver);
		int count = json_integer_value(json_object_get(volume, "MountCount"));
		if (ours)
			g_hash_table_insert(survey->mount_counts, g_strdup(name),
					    GINT_TO_POINTER(count));
		if (g_hash_table_contains(survey->volumes, name))
			g_hash_table_add(ours ? survey->met : survey->namesakes, g_strdup(name));
		else if (ours && !may_be_mistaken(link, list, name))
			/* Podman refuses while a container refers to it. */
			podman_request(link, WORDS("volume", "rm", name), NULL, NULL);
	}

	bool succeeded = list;
	HASH_FOR_EACH(const char, name, list ? survey->unmet : NULL) {
		if (g_hash_table_contains(survey->met, name) ||
		    g_hash_table_contains(survey->namesakes, name))
			continue;
		if (create_in_podman(link, name, succeeded ? error : NULL))
			g_hash_table_add(survey->met, g_strdup(name));
		else
			succeeded = false;
	}
	return succeeded;
}

/* A container that goes meanwhile fails the command, and the others are printed all the same. */
static json_t *inspect_in_podman(const struct engine_link *link, const char *ids, GError **error)
{
	g_autofree char *line = g_strconcat("container\ninspect\n", ids, NULL);
	g_auto(GStrv) words = g_strsplit(g_strchomp(line), "\n", 0);
	g_autofree char *output = NULL;
	g_autoptr(GError) failure = NULL;
	podman_request(link, (const char *const *)words, &output, &failure);
	if (failure && text_is_empty(output)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return NULL;
	}
	return json_parse(output, strlen(output), error);
}

static bool list_podman_containers(const struct engine_link *link, struct survey *survey,
				   GError **error)
{
	g_autofree char *ids = NULL;
	if (g_hash_table_size(survey->mount_counts) == 0)
		return true;
	if (!podman_request(link, WORDS("ps", "--all", "--quiet", "--no-trunc"), &ids, error))
		return false;

	json_auto_t *list = *g_strstrip(ids) ? inspect_in_podman(link, ids, error) : json_array();
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		struct container *container =
			add_container(link, survey, item, json_get_string(item, "Name"));
		if (container) {
			container->active = is_active(item);
			container->awaits = find_awaited_volume(item);
		}
	}
	return list;
}

bool survey_run(const struct engine_link *link, struct survey *survey, GError **error)
{
	if (link->address->podman)
		return meet_in_podman(link, survey, error) &&
		       list_podman_containers(link, survey, error);
	return meet_in_docker(link, survey, error) && list_docker_containers(link, survey, error);
}

bool container_restart(const struct engine_link *link, const char *id, const char *volume,
		       GError **error)
{
	bool podman = link->address->podman;
	json_auto_t *reply =
		podman ? inspect_in_podman(link, id, error) : inspect_in_docker(link, id, error);
	g_autofree char *awaited = find_awaited_volume(podman ? json_array_get(reply, 0) : reply);
	if (!text_equal(awaited, volume))
		return reply;
	if (podman)
		return podman_request(link, WORDS("start", id), NULL, error);

	g_autofree char *path = g_strdup_printf("/containers/%s/start", id);
	json_auto_t *started = docker_request(link, "POST", path, error);
	return started;
}
