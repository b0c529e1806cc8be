/* The input is what an engine answers, with a line of "---" between one answer and the next. The
 * two functions that would ask it are replaced. */
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "engine/ask/survey.h"
#include "fuzz.h"

static char **next;

static const char *next_answer(void)
{
	return *next ? *next++ : "";
}

json_t *docker_request(const struct engine_link *link, const char *method, const char *path,
		       GError **error)
{
	const char *answer = next_answer();
	return *answer ? json_parse(answer, strlen(answer), error)
		       : error_set(error, ERROR_NOT_FOUND, "dockerd says: no");
}

bool podman_request(const struct engine_link *link, const char *const *words, char **output,
		    GError **error)
{
	const char *answer = next_answer();
	if (output)
		*output = g_strdup(answer);
	return *answer || error_set(error, ERROR_FAILED, "podman failed");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = fuzz_text(data, size_bytes);
	g_auto(GStrv) answers = g_strsplit(text, "\n---\n", 0);
	for (int podman = 0; podman < 2; podman++) {
		next = answers;
		const struct engine_link link = {&(struct engine_address){podman, "id", "berth"}};
		struct survey *survey = survey_new();
		survey->first = true;
		g_hash_table_add(survey->volumes, g_strdup("db"));
		g_hash_table_add(survey->unmet, g_strdup("db"));

		g_autoptr(GError) error = NULL;
		bool succeeded = survey_run(&link, survey, &error);
		g_assert_true(succeeded == !error);
		ARRAY_FOR_EACH(const struct container, container, survey->containers) {
			g_assert_true(container->name && container->volumes[0]);
			g_assert_false(container->active && container->awaits);
			container_restart(&link, container->id, "db", NULL);
		}
		survey_free(survey);
	}
	return 0;
}
