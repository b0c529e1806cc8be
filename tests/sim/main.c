#include <inttypes.h>
#include <stdio.h>

#include "world.h"

int main(int argc, char **argv)
{
	gint64 first = 1, count = 1000;
	gboolean tracing = false;
	const GOptionEntry entries[] = {
		{"first", 0, 0, G_OPTION_ARG_INT64, &first, "Start with this seed (1)", "SEED"},
		{"count", 0, 0, G_OPTION_ARG_INT64, &count, "Run this many seeds (1000)", "N"},
		{"trace", 0, 0, G_OPTION_ARG_NONE, &tracing, "Print each run, even if it passes"},
		{0},
	};
	g_autoptr(GError) error = NULL;
	g_autoptr(GOptionContext) context = g_option_context_new("- simulates berth's planners");
	g_option_context_add_main_entries(context, entries, NULL);
	if (!g_option_context_parse(context, &argc, &argv, &error)) {
		fprintf(stderr, "%s\n", error->message);
		return 2;
	}

	for (int64_t seed = first; seed < first + count; seed++) {
		g_autofree char *verdict = scenario_run(seed, tracing);
		if (!verdict)
			continue;
		if (!tracing)
			g_free(scenario_run(seed, true));
		printf("seed %" PRId64 " breaks %s\nTo see it again: %s --first %" PRId64
		       " --count 1\n",
		       seed, verdict, argv[0], seed);
		return 1;
	}
	printf("%" PRId64 " seeds from %" PRId64 " kept every guarantee\n", count, first);
	return 0;
}
