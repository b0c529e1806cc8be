#include "libexec/backup/restic.h"

#include <signal.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/secrets/mount_option.h"
#include "base/secrets/redact.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"

#define MESSAGE_MAX_BYTES 700
#define LOCK_FIRST_PAUSE_MS 500
#define LOCK_LONGEST_PAUSE_MS 30000

/* None of berthd's own but these, or a stray RESTIC_PASSWORD_FILE would outrank the secret. */
static char **make_environment(const struct order *order)
{
	static const char *const inherited[] = {"PATH", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR",
						NULL};
	g_autofree char *cache = g_build_filename(order->root, SCHEDULES_FOLDER, "cache", NULL);
	char **environment = g_environ_setenv(NULL, "RESTIC_CACHE_DIR", cache, true);
	environment = g_environ_setenv(environment, "RESTIC_PROGRESS_FPS", "4", true);
	environment = g_environ_setenv(environment, "TZ", "UTC", true);
	environment = g_environ_setenv(environment, "HOME", g_get_home_dir(), true);
	STRV_FOR_EACH(key, inherited)
		if (g_getenv(key))
			environment = g_environ_setenv(environment, key, g_getenv(key), true);
	g_autofree const char **keys = strmap_keys(order->environment);
	STRV_FOR_EACH(key, keys)
		environment = g_environ_setenv(environment, key,
					       strmap_get(order->environment, key), true);
	return environment;
}

static char *without_secrets(const struct order *order, const char *text)
{
	g_auto(GStrv) values = NULL;
	HASH_FOR_EACH(const char, value, order->environment) {
		g_autofree char *option = g_strconcat("url=", value, NULL);
		g_auto(GStrv) parts = mount_options_credentials((char *[]){option, NULL});
		strv_append(&values, value);
		STRV_FOR_EACH(part, parts)
			strv_append(&values, part);
	}
	struct redactor *redactor = redactor_new();
	g_auto(GStrv) forms = redactor_learn(redactor, values);
	char *clean = redactor_clean(redactor, forms, text, MESSAGE_MAX_BYTES);
	redactor_free(redactor);
	return clean;
}

/* Some errors come with Go's stack: a function, and an indented line for its file. */
static char *without_stack(const char *text)
{
	g_autoptr(GRegex) frame = g_regex_new("^\\S+\\n\\t\\S+\\.(go|s):\\d+\\n",
					      G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	return g_regex_replace_literal(frame, text, -1, 0, "", 0, NULL) ?: g_strdup(text);
}

static bool drop_output(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	return true;
}

/* restic exits with 1 for all of these, so its words must tell. */
static enum error_kind kind_of_failure(const char *text)
{
	if (strstr(text, "repository is already locked"))
		return ERROR_BUSY;
	return strstr(text, "Is there a repository at") ? ERROR_NOT_FOUND : ERROR_FAILED;
}

static bool run_once(const struct order *order, const struct restic_call *call, GError **error)
{
	g_autofree char *program = g_find_program_in_path("restic");
	if (!program)
		return error_set(error, ERROR_UNSUPPORTED,
				 "restic is not installed: it is in Debian's package restic");
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();
	g_ptr_array_add(arguments, program);
	STRV_FOR_EACH(argument, call->arguments)
		g_ptr_array_add(arguments, (char *)argument);
	g_ptr_array_add(arguments, NULL);

	g_auto(GStrv) environment = make_environment(order);
	struct child child = {(char **)arguments->pdata,
			      environment,
			      call->directory ?: "/",
			      call->input_fd ?: SPAWN_NULL,
			      call->on_output ?: drop_output,
			      call->data,
			      clock_now_ms() + call->timeout_ms,
			      SIGINT};
	g_autoptr(GError) failure = NULL;
	bool ended = child_run(&child, &failure);
	g_autofree char *words = without_stack(child.tail->str);
	g_autofree char *said = without_secrets(order, words);
	g_autofree char *limit = duration_format(call->timeout_ms);
	if (error_is(failure, ERROR_TIMEOUT))
		error_set(error, ERROR_TIMEOUT, "restic %s got no further for %s%s%s",
			  call->arguments[0], limit, *said ? ": " : "", said);
	else if (!ended)
		g_propagate_error(error, g_steal_pointer(&failure));
	else if (child.status != 0)
		error_set(error, kind_of_failure(child.tail->str),
			  "restic %s exited with status %d%s%s", call->arguments[0], child.status,
			  *said ? ": " : "", said);
	child_clear(&child);
	return ended && child.status == 0;
}

bool restic_run(const struct order *order, const struct restic_call *call, GError **error)
{
	int64_t deadline_ms = clock_now_ms() + call->lock_wait_ms;
	for (int64_t pause_ms = 0;;
	     pause_ms = CLAMP(2 * pause_ms, LOCK_FIRST_PAUSE_MS, LOCK_LONGEST_PAUSE_MS)) {
		g_autoptr(GError) failure = NULL;
		if (run_once(order, call, &failure))
			return true;
		if (!error_is(failure, ERROR_BUSY) ||
		    (pause_ms > 0 && clock_now_ms() > deadline_ms)) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		answer(json_pack("{s:s}", "waitingFor", "another restic to unlock the repository"));
		/* That removes only the locks of processes that are gone. Two who wait for each
		 * other must not keep in step. */
		const struct restic_call unlock = {(const char *[]){"unlock", NULL},
						   RESTIC_BRIEF_MS};
		if (!pause_for((int64_t)g_random_double_range(0, (double)pause_ms), error) ||
		    !run_once(order, &unlock, error))
			return false;
	}
}

static bool collect(struct child *child, const char *bytes, size_t size_bytes, GError **error)
{
	GString *text = child->data;
	g_string_append_len(text, bytes, (gssize)size_bytes);
	return text->len <= ANSWER_MAX_BYTES ||
	       error_set(error, ERROR_TOO_LARGE, "restic's answer is over the limit of %d MiB",
			 ANSWER_MAX_BYTES >> 20);
}

json_t *restic_ask(const struct order *order, const char *const *arguments, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct restic_call call = {arguments, RESTIC_BRIEF_MS, .on_output = collect, .data = text};
	if (!run_once(order, &call, error))
		return NULL;
	return json_parse(text->str, text->len, error)
		       ?: error_prefix(error, "read restic's answer");
}
