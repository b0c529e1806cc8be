/* One worker at a time writes all the labels that are due. That is no work queue's step, since a
 * volume is settled without its label. Every label is due at a start and whenever the driver comes
 * back, which labels what an earlier release made and a pool whose disk was away. */
#include "daemon/local/labels.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/secrets/mount_option.h"
#include "base/text.h"
#include "os/file.h"

#define RETRY_MS 5000

struct labeller {
	struct catalog *catalog;
	GPtrArray *subscriptions;
	GHashTable *due; /* from an entry's directory to its label's text */
	struct timer *retry;
	bool failing;
	bool stopped;

	/* The worker's, while it runs. It leaves in the batch what it could not write. */
	GHashTable *batch;
	GError *error;
};

char *local_pool_path(const char *root, const char *folder, const char *handle)
{
	return g_build_filename(root, "local", folder, handle, NULL);
}

bool volume_is_local_to(const struct volume *volume, const char *node)
{
	return text_equal(volume->spec.plugin, LOCAL_PLUGIN_NAME) && !volume->ephemeral &&
	       !handle_is_host_path(volume->handle) &&
	       (!volume->host || g_str_equal(volume->host, node));
}

/*
 * What a label says
 */

/* The driver reads neither secrets nor a context, and no option of its own has a credential. The
 * result borrows from the volume, and from *options, which the caller frees. */
static struct volume lasting_part(const struct volume *volume, char ***options)
{
	struct volume part = *volume;
	STRV_FOR_EACH(option, volume->spec.mount_options)
		if (!mount_options_have_credential((char *[]){(char *)option, NULL}))
			strv_append(options, option);
	part.spec.mount_options = *options;
	part.spec.secrets = part.spec.context = part.context = NULL;

	part.claims = part.attachments = part.unsettled_calls = NULL;
	part.reserved_by = NULL;
	part.first_spec = NULL;
	part.last_use = NULL;
	part.leader_term = (struct leader_term){0};
	part.last_failure = (struct last_failure){0};
	part.expansion = (struct expansion){0};
	part.modification = (struct modification){0};
	return part;
}

/* These two give NULL for a record that is to have no label. An adopted one is only a guess. */
static char *volume_label(const struct volume *volume, const char *node)
{
	if (!volume || !volume_is_local_to(volume, node) || volume->state != VOLUME_READY ||
	    volume->adopted)
		return NULL;
	g_auto(GStrv) options = NULL;
	struct volume part = lasting_part(volume, &options);
	json_auto_t *json = schema_encode(&volume_schema, &part);
	return json_print(json);
}

static char *snapshot_label(const struct snapshot *snapshot, const char *node)
{
	if (!snapshot || !volume_is_local_to(&snapshot->source, node) ||
	    snapshot->state != SNAPSHOT_READY)
		return NULL;
	g_auto(GStrv) options = NULL;
	struct snapshot part = *snapshot;
	part.source = lasting_part(&snapshot->source, &options);
	part.secret = NULL;
	/* Its group has no label, and the driver also deletes members one by one. */
	part.group = NULL;
	part.spec.parameters = NULL;
	json_auto_t *json = schema_encode(&snapshot_schema, &part);
	return json_print(json);
}

/*
 * Writing
 */

/* The driver makes and removes the directory. One that is not there needs no label. */
static gboolean write_label(void *directory, void *text, void *data)
{
	struct labeller *labeller = data;
	g_autofree char *path = g_build_filename(directory, LOCAL_LABEL_FILE, NULL);
	g_autofree char *old = file_read(path, LOCAL_LABEL_MAX_BYTES, NULL, NULL);
	if (text_equal(old, text))
		return true;

	/* The creation has been answered already, so a first label does not wait for the disk. */
	g_autoptr(GError) error = NULL;
	if ((old || file_write(path, text, 0600, FILE_VOLATILE, &error)) &&
	    file_write(path, text, 0600, FILE_DURABLE, &error))
		return true;
	if (error_is(error, ERROR_NOT_FOUND))
		return true;
	if (!labeller->error)
		labeller->error = g_steal_pointer(&error);
	return false;
}

static void write_batch(void *data)
{
	struct labeller *labeller = data;
	g_hash_table_foreach_remove(labeller->batch, write_label, labeller);
}

static void start_batch(void *data);

static void keep_unless_replaced(void *directory, void *text, void *due)
{
	if (!g_hash_table_contains(due, directory))
		g_hash_table_insert(due, g_strdup(directory), g_strdup(text));
}

static void on_batch_written(void *data)
{
	struct labeller *labeller = data;
	g_autoptr(GHashTable) failed = g_steal_pointer(&labeller->batch);
	g_autoptr(GError) error = g_steal_pointer(&labeller->error);
	if (error && !labeller->failing)
		events_warn(labeller->catalog->context->events, "plugin", LOCAL_PLUGIN_NAME,
			    "unlabelled",
			    "a name cannot be recorded in the pool, so `berthd --adopt` would not "
			    "bring it back; berthd keeps trying: %s",
			    error->message);
	labeller->failing = error != NULL;

	bool has_new = g_hash_table_size(labeller->due) > 0;
	if (!labeller->stopped)
		g_hash_table_foreach(failed, keep_unless_replaced, labeller->due);
	if (has_new)
		start_batch(labeller);
	else if (error && !labeller->stopped)
		timer_start(labeller->retry, RETRY_MS);
}

static GHashTable *label_table_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void start_batch(void *data)
{
	struct labeller *labeller = data;
	if (labeller->batch || g_hash_table_size(labeller->due) == 0)
		return;
	labeller->batch = labeller->due;
	labeller->due = label_table_new();
	loop_offload(labeller->catalog->context->loop, write_batch, on_batch_written, labeller);
}

/* A registered handle is whatever the user said. */
static void make_due(struct labeller *labeller, const char *folder, const char *handle,
		     const char *text)
{
	if (!name_check("handle", handle, NULL))
		return;
	g_hash_table_insert(labeller->due,
			    local_pool_path(labeller->catalog->context->root, folder, handle),
			    g_strdup(text));
	start_batch(labeller);
}

/*
 * Following the catalog
 */

static void on_volume(const char *key, const void *detail, void *data)
{
	struct labeller *labeller = data;
	const struct table_change *change = detail;
	const char *node = labeller->catalog->context->node;
	const struct volume *volume = change->after;
	g_autofree char *text = volume_label(volume, node);
	g_autofree char *before = text ? volume_label(change->before, node) : NULL;
	if (text && !text_equal(text, before))
		make_due(labeller, LOCAL_VOLUMES, volume->handle, text);
}

static void on_snapshot(const char *key, const void *detail, void *data)
{
	struct labeller *labeller = data;
	const struct table_change *change = detail;
	const struct snapshot *snapshot = change->after;
	g_autofree char *text = snapshot_label(snapshot, labeller->catalog->context->node);
	if (text)
		make_due(labeller, LOCAL_SNAPSHOTS, snapshot->handle, text);
}

static void label_volume(const char *key, const void *volume, void *labeller)
{
	on_volume(key, &(struct table_change){.after = volume}, labeller);
}

static void label_snapshot(const char *key, const void *snapshot, void *labeller)
{
	on_snapshot(key, &(struct table_change){.after = snapshot}, labeller);
}

static void label_all(struct labeller *labeller)
{
	table_each(labeller->catalog->volumes, label_volume, labeller);
	table_each(labeller->catalog->snapshots, label_snapshot, labeller);
}

static void on_plugin(const char *name, const void *detail, void *labeller)
{
	const struct plugin_event *event = detail;
	if (g_str_equal(name, LOCAL_PLUGIN_NAME) && event->change == PLUGIN_HEALTHY)
		label_all(labeller);
}

struct labeller *labeller_new(struct catalog *catalog, struct registry *registry)
{
	struct labeller *labeller = g_new(struct labeller, 1);
	*labeller = (struct labeller){catalog, subscriptions_new(), label_table_new(),
				      timer_new(catalog->context->loop, start_batch, labeller)};
	g_ptr_array_add(labeller->subscriptions,
			table_subscribe(catalog->volumes, on_volume, labeller));
	g_ptr_array_add(labeller->subscriptions,
			table_subscribe(catalog->snapshots, on_snapshot, labeller));
	g_ptr_array_add(labeller->subscriptions,
			registry_subscribe(registry, PLUGIN_CSI_CONTROLLER, on_plugin, labeller));
	label_all(labeller);
	return labeller;
}

void labeller_stop(struct labeller *labeller)
{
	labeller->stopped = true;
	timer_stop(labeller->retry);
}

void labeller_free(struct labeller *labeller)
{
	g_ptr_array_unref(labeller->subscriptions);
	timer_free(labeller->retry);
	g_hash_table_unref(labeller->due);
	g_free(labeller);
}
