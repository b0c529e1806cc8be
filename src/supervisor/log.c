/* A process's output, as it may be shown: without the secrets that the process was
 * started with, those that calls have carried to it, and those that the catalog holds now. */
#include "base/each.h"
#include "base/text.h"
#include "supervisor/log_redactor.h"
#include "supervisor/state.h"

/* The most that one request reads of a log. */
#define MAX_LOG_BYTES (1 << 20)
#define SUMMARY_FIRST_LINES 2
#define SUMMARY_LAST_LINES 10
#define SUMMARY_LINE_BYTES 300
/* Of more output than this, a summary sees only the end. */
#define SUMMARY_READ_BYTES 65536

void process_learn_own_secrets(const struct process *process)
{
	const struct supervisor *supervisor = process->supervisor;
	const struct process_record *record =
		deployment_find(supervisor_deployment(supervisor, process->group), process->id);
	g_auto(GStrv) keys = record ? process_spec_secret_keys(&record->spec) : NULL;
	STRV_FOR_EACH(key, supervisor->lookup_secret ? keys : NULL) {
		g_autoptr(GHashTable) values = NULL;
		supervisor->lookup_secret(key, &values, supervisor->lookup_data, NULL);
		HASH_FOR_EACH(char, value, values)
			log_redactor_learn(process->redactor, (char *[]){value, NULL});
	}
}

void supervisor_learn_secrets(struct supervisor *supervisor, const char *name, char *const *values)
{
	const struct deployment *deployment = supervisor_deployment(supervisor, name);
	ARRAY_FOR_EACH(const struct process_record, record,
		       deployment ? deployment->processes : NULL) {
		const struct process *process =
			g_hash_table_lookup(supervisor->processes, record->id);
		if (record->stage == STAGE_RETIRED)
			continue;
		if (log_redactor_is_full(process->redactor)) {
			events_warn(supervisor->context->events, supervisor->owner->noun, name,
				    "log-emptied",
				    "instance %s has been given too many secrets to blank them all",
				    process->id);
			instance_dir_remove_log(&process->instance_dir);
			log_redactor_forget(process->redactor);
			process_learn_own_secrets(process);
		}
		log_redactor_learn(process->redactor, values);
	}
}

char *process_blank_secrets(const struct process *process, const char *text)
{
	return log_redactor_clean(process->redactor, NULL, text);
}

/* Takes the text. */
static char **clean_lines(const struct process *process, char *text)
{
	g_autofree char *raw = text;
	const struct supervisor *supervisor = process->supervisor;
	g_auto(GStrv) others = *raw && supervisor->list_secrets
				       ? supervisor->list_secrets(supervisor->list_data)
				       : NULL;
	process_learn_own_secrets(process);
	g_autofree char *clean = log_redactor_clean(process->redactor, others, raw);
	return g_strsplit(clean, "\n", -1);
}

char **supervisor_log(const struct supervisor *supervisor, const char *id, size_t max_lines)
{
	const struct process *process = g_hash_table_lookup(supervisor->processes, id);
	return clean_lines(process,
			   instance_dir_read_log(&process->instance_dir, max_lines, MAX_LOG_BYTES));
}

char *process_summarise_log(const struct process *process)
{
	/* A log that has shrunk was rotated. */
	off_t new_bytes = instance_dir_log_size(&process->instance_dir) - process->log_start_bytes;
	size_t max_bytes = new_bytes < 0 ? SUMMARY_READ_BYTES : MIN(new_bytes, SUMMARY_READ_BYTES);
	g_auto(GStrv) lines = clean_lines(
		process, instance_dir_read_log(&process->instance_dir, G_MAXSIZE, max_bytes));

	g_autoptr(GString) summary = g_string_new(NULL);
	size_t count = strv_length(lines);
	for (size_t i = 0; i < count; i++) {
		if (i == SUMMARY_FIRST_LINES && count - i > SUMMARY_LAST_LINES) {
			g_string_append(summary, " | ...");
			i = count - SUMMARY_LAST_LINES;
		}
		g_autofree char *line = text_shorten(g_strstrip(lines[i]), SUMMARY_LINE_BYTES);
		g_string_append_printf(summary, "%s%s", i ? " | " : "", line);
	}
	return text_escape(summary->str);
}
