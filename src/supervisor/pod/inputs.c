#include "supervisor/pod/inputs.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/file.h"

#define MAX_INPUTS_BYTES (16 << 20)
/* No event tells that the catalog can be read again. */
#define CATALOG_RETRY_MS 5000

static void name_needed_keys(const GPtrArray *uses, const char *id, GError *error)
{
	g_auto(GStrv) keys = NULL;
	ARRAY_FOR_EACH(const struct pod_use, use, uses) {
		g_autofree char *other = pod_reference_id(use->from);
		if (use->key && g_str_equal(other, id) && !strv_contains(keys, use->key))
			strv_append(&keys, use->key);
	}
	if (!keys)
		return;
	g_autofree char *list = g_strjoinv(", ", keys);
	g_autofree char *before = error->message;
	error->message = g_strdup_printf("%s, with the key%s %s", before, keys[1] ? "s" : "", list);
}

static bool read_use(const struct supervisor *supervisor, const char *namespace,
		     const GPtrArray *uses, const struct pod_use *use, json_t *inputs,
		     GError **error)
{
	const struct pod_reference *from = use->from;
	secret_lookup_fn *lookup =
		from->secret ? supervisor->lookup_secret : supervisor->lookup_config_map;
	g_autofree char *id = pod_reference_id(from);
	g_autofree char *key = name_join(namespace, from->secret ?: from->config_map);
	g_autoptr(GHashTable) values = NULL;
	g_autoptr(GError) failure = NULL;
	if (!lookup)
		return error_set(error, ERROR_UNAVAILABLE, "%s cannot be read yet", key);
	if (!lookup(key, &values, supervisor->lookup_data, &failure)) {
		bool is_missing = error_is(failure, ERROR_NOT_FOUND);
		if (is_missing && from->optional)
			return true;
		if (is_missing)
			name_needed_keys(uses, id, failure);
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	g_autofree char *binary_key = g_strconcat(use->key ?: "", BINARY_KEY_SUFFIX, NULL);
	if (use->key && !strmap_get(values, use->key) && !strmap_get(values, binary_key))
		return from->optional ||
		       error_set(error, ERROR_NOT_FOUND, "%s %s has no key \"%s\"",
				 from->secret ? "secret" : "config map", key, use->key);

	if (!json_object_get(inputs, id))
		json_object_set_new(inputs, id, json_object());
	g_autofree const char **names = strmap_keys(values);
	STRV_FOR_EACH(name, names)
		if (!use->key || g_str_equal(name, use->key) || g_str_equal(name, binary_key))
			json_object_set_new(json_object_get(inputs, id), name,
					    json_text(strmap_get(values, name)));
	return true;
}

json_t *inputs_read(const struct supervisor *supervisor, const struct process_spec *spec,
		    GError **error)
{
	json_auto_t *inputs = json_object();
	g_autoptr(GPtrArray) uses =
		spec->container ? container_uses(spec->pod, spec->container) : NULL;
	ARRAY_FOR_EACH(const struct pod_use, use, uses)
		if (!read_use(supervisor, pod_namespace(spec->pod), uses, use, inputs, error))
			return NULL;
	return json_incref(inputs);
}

json_t *inputs_load(const struct process *process)
{
	size_t size_bytes = 0;
	g_autofree char *text =
		file_read(process->instance_dir.inputs, MAX_INPUTS_BYTES, &size_bytes, NULL);
	return text ? json_parse(text, size_bytes, NULL) : NULL;
}

bool inputs_store(const struct process *process, const json_t *inputs, GError **error)
{
	/* One that a loss of power has torn is taken from the catalog again. */
	g_autofree char *text = json_print(inputs);
	return file_write(process->instance_dir.inputs, text, 0600, FILE_VOLATILE, error);
}

char **inputs_find_stale_pods(struct supervisor *supervisor, const char *name, bool even_tried)
{
	g_auto(GStrv) stale = NULL;
	bool is_due = even_tried;
	const struct deployment *deployment = supervisor_deployment(supervisor, name);
	ARRAY_FOR_EACH(const struct process_record, record,
		       deployment ? deployment->processes : NULL) {
		const struct process *process =
			g_hash_table_lookup(supervisor->processes, record->id);
		if (!record->spec.container || record->stage == STAGE_RETIRED)
			continue;
		g_autoptr(GError) error = NULL;
		json_auto_t *kept = inputs_load(process);
		json_auto_t *present = kept ? inputs_read(supervisor, &record->spec, &error) : NULL;
		if (error_is(error, ERROR_UNAVAILABLE) && !supervisor->stopped)
			timer_start(supervisor->refresh, CATALOG_RETRY_MS);
		if (!present || json_equal(present, kept))
			continue;
		/* One that is being replaced is listed too, or it would be called back in place of
		 * a stale trial. */
		bool is_kept = deployment_keeps(deployment, record->id);
		bool is_new = is_kept && !json_equal(present, process->tried_inputs);
		if (even_tried || !is_kept || is_new)
			strv_append(&stale, record->pod_id);
		is_due = is_due || is_new;
	}
	return is_due ? g_steal_pointer(&stale) : NULL;
}

void inputs_forget_tried(const struct supervisor *supervisor)
{
	HASH_FOR_EACH(struct process, process, supervisor->processes) {
		const struct process_record *record =
			process->tried_inputs ? process_view_of(process).record : NULL;
		json_auto_t *present = record ? inputs_read(supervisor, &record->spec, NULL) : NULL;
		if (present && !json_equal(present, process->tried_inputs))
			g_clear_pointer(&process->tried_inputs, json_decref);
	}
}

void inputs_note_tried(const struct supervisor *supervisor, const struct deployment *deployment)
{
	ARRAY_FOR_EACH(const struct process_record, record, deployment->processes) {
		struct process *process = g_hash_table_lookup(supervisor->processes, record->id);
		if (!process || deployment_keeps(deployment, record->id))
			continue;
		json_decref(process->tried_inputs);
		process->tried_inputs = inputs_read(supervisor, &record->spec, NULL);
	}
}
