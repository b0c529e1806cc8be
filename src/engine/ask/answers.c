#include "engine/ask/answers.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "os/clock.h"

/* An engine that is starting fails surveys for a while. */
#define FAILURE_STALLS_MS 60000

bool known_engines_can_ask(const struct known_engines *known, bool podman)
{
	bool any = false;
	ARRAY_FOR_EACH(const struct known_engine, engine, known_engines_list(known)) {
		if (engine->address->podman == podman && engine->failure)
			return false;
		any |= engine->address->podman == podman;
	}
	return any;
}

bool known_engines_has_answered(const struct known_engines *known, bool podman, int64_t since_us)
{
	ARRAY_FOR_EACH(const struct known_engine, engine, known_engines_list(known))
		if (engine->address->podman == podman && engine->succeeded_us < since_us)
			return false;
	return true;
}

unsigned int known_engines_podman_mount_count(const struct known_engines *known, const char *volume)
{
	unsigned int count = 0;
	ARRAY_FOR_EACH(const struct known_engine, engine, known_engines_list(known))
		if (engine->survey)
			count += GPOINTER_TO_INT(
				g_hash_table_lookup(engine->survey->mount_counts, volume));
	return count;
}

static void add_containers(const struct survey *survey, const char *volume, bool only_active,
			   char ***names)
{
	if (!survey)
		return;
	ARRAY_FOR_EACH(const struct container, container, survey->containers)
		if ((container->active || !only_active) &&
		    strv_contains(container->volumes, volume))
			strv_append(names, container->name);
}

char **known_engines_containers(const struct known_engines *known, bool podman, const char *volume,
				bool only_active)
{
	char **names = NULL;
	ARRAY_FOR_EACH(const struct known_engine, engine, known_engines_list(known)) {
		if (engine->address->podman == podman)
			add_containers(engine->survey, volume, only_active, &names);
	}
	if (!podman && !only_active)
		add_containers(known_engines_ended_docker(known), volume, false, &names);
	strv_sort(names);
	return names;
}

static char *describe_cure(const char *kind, const char *namesake)
{
	if (namesake)
		return g_strdup_printf(
			"save what you need from %s's own volume, remove the "
			"containers that have it, and run `%s volume rm %s%s`; or, if "
			"that is the one that you want, delete berth's",
			kind, kind, namesake,
			g_str_equal(kind, "podman") ? " && podman volume reload" : "");
	return g_strdup_printf("see that `%s volume ls` works (a mount that is stuck can hold it "
			       "up); until then a container may get an empty volume in place of a "
			       "new one of berth's",
			       kind);
}

void known_engines_report(struct work *work, void *data)
{
	const struct known_engines *known = data;
	g_auto(GStrv) parts = g_strsplit(work_key(work), "/", 2);
	const char *kind = parts[0], *name = parts[1];
	ARRAY_FOR_EACH(const struct known_engine, engine, known_engines_list(known)) {
		bool failing = engine->failure &&
			       clock_now_ms() - engine->failing_since_ms >= FAILURE_STALLS_MS;
		if (!g_str_has_prefix(engine->address->id, kind) ||
		    !(name ? g_hash_table_contains(engine->namesakes, name) : failing))
			continue;

		g_autofree char *hint = describe_cure(kind, name);
		g_autoptr(GError) error =
			name ? error_new(
				       ERROR_CONFLICT,
				       "%s has a volume of its own named %s, which its containers "
				       "get in place of berth's",
				       kind, name)
			     : g_error_copy(engine->failure);
		if (work_begin(work, &(struct work_step){"introduce volumes", .hint = hint}))
			work_park(work, error);
		return;
	}
}
