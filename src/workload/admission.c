#include "workload/admission.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/secret.h"
#include "csi/client.h"

struct admission {
	struct catalog *catalog;
	struct registry *registry;
	struct workqueue *queue;
	/* The volumes that this node claims or is about to, each with its plugin's interned name;
	 * and how many those are for each plugin. */
	GHashTable *claimed;
	GHashTable *counts;
	GPtrArray *subscriptions;
};

static const char *node_of(const struct admission *admission)
{
	return admission->catalog->host->node;
}

static char *limit_topic(const char *plugin)
{
	return g_strconcat("limit:", plugin, NULL);
}

/* Adds to a plugin's count, and returns that. */
static int tally(GHashTable *counts, const char *plugin, int delta)
{
	char *interned = (char *)g_intern_string(plugin);
	int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, interned)) + delta;
	g_hash_table_insert(counts, interned, GINT_TO_POINTER(count));
	return count;
}

/* The limit is on attachments, which an inline volume does not have. */
static void count_in(struct admission *admission, const char *key, const struct volume *volume)
{
	const char *plugin = volume->spec.plugin;
	if (!volume->ephemeral &&
	    g_hash_table_insert(admission->claimed, g_strdup(key), (char *)g_intern_string(plugin)))
		tally(admission->counts, plugin, 1);
}

static void count_out(struct admission *admission, const char *key)
{
	const char *plugin = g_hash_table_lookup(admission->claimed, key);
	if (!plugin)
		return;

	g_hash_table_remove(admission->claimed, key);
	tally(admission->counts, plugin, -1);
	g_autofree char *topic = limit_topic(plugin);
	workqueue_wake(admission->queue, topic);
}

static void on_volume(const char *key, const void *detail, void *data)
{
	struct admission *admission = data;
	const struct volume *volume = catalog_volume(admission->catalog, key);
	if (volume_claim_on(volume, node_of(admission), CLAIM_CONTROLLER_DETACHED))
		count_in(admission, key, volume);
	else if (!catalog_is_changing(admission->catalog, key))
		count_out(admission, key);
	workqueue_wake(admission->queue, key);
}

static void on_plugin(const char *plugin, const void *event, void *data)
{
	struct admission *admission = data;
	g_autofree char *topic = limit_topic(plugin);
	workqueue_wake(admission->queue, plugin);
	workqueue_wake(admission->queue, topic);
}

struct admission *admission_new(struct catalog *catalog, struct registry *registry,
				struct workqueue *queue)
{
	struct admission *admission = g_new(struct admission, 1);
	*admission = (struct admission){
		.catalog = catalog,
		.registry = registry,
		.queue = queue,
		.claimed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.counts = g_hash_table_new(NULL, NULL),
		.subscriptions = subscriptions_new(),
	};
	g_ptr_array_add(admission->subscriptions, catalog_subscribe(catalog, on_volume, admission));
	g_ptr_array_add(admission->subscriptions,
			registry_subscribe(registry, PLUGIN_CSI_NODE, on_plugin, admission));
	table_each(catalog->volumes, on_volume, admission);
	return admission;
}

void admission_free(struct admission *admission)
{
	if (!admission)
		return;

	g_ptr_array_unref(admission->subscriptions);
	g_hash_table_unref(admission->counts);
	g_hash_table_unref(admission->claimed);
	g_free(admission);
}

static const struct csi_info *node_info(const struct admission *admission, const char *plugin,
					GError **error)
{
	const struct csi_client *client =
		registry_csi(admission->registry, PLUGIN_CSI_NODE, plugin, error);
	return client ? csi_client_info(client) : NULL;
}

/* A record that is ready without any call to a controller. */
static struct volume *new_record(const struct workload_record *workload,
				 const struct mount_intent *intent, const struct volume_spec *spec)
{
	g_autofree char *uid = g_uuid_string_random();
	struct volume *volume = volume_new(workload->namespace, intent->name, uid, spec);
	volume->created_ms = clock_wall_ms();
	volume->state = VOLUME_READY;
	return volume;
}

static struct volume *adopted_record(const struct admission *admission,
				     const struct workload_record *workload,
				     const struct mount_intent *intent, GError **error)
{
	g_autofree char *hash = text_sha256(intent->handle);
	const char *owner =
		catalog_handle_owner(admission->catalog, intent->plugin, hash, node_of(admission));
	if (owner)
		return error_set(error, ERROR_CONFLICT, "volume %s is registered as %s",
				 intent->name, owner);

	struct volume_spec spec = {.plugin = intent->plugin,
				   .handle = intent->handle,
				   .access_mode = intent->adopted_as,
				   .block = intent->block};
	struct volume *volume = new_record(workload, intent, &spec);
	volume->adopted = true;
	if (registry_settings(admission->registry, intent->plugin)->host_local)
		volume->host = g_strdup(node_of(admission));
	return volume;
}

/* As kubelet makes it. */
static char *inline_handle(const struct workload_record *workload,
			   const struct mount_intent *intent)
{
	g_autofree char *joined = g_strconcat(workload->uid, intent->inline_name, NULL);
	g_autofree char *hash = text_sha256(joined);
	return g_strconcat("csi-", hash, NULL);
}

static struct volume *inline_record(const struct admission *admission,
				    const struct workload_record *workload,
				    const struct mount_intent *intent, GError **error)
{
	const struct inline_volume *source = intent->inline_volume;
	g_autofree char *handle = inline_handle(workload, intent);
	struct volume_spec spec = {.plugin = source->plugin,
				   .handle = handle,
				   .fs_type = source->fs_type,
				   .context = source->attributes};
	if (!text_is_empty(source->secret))
		strmap_set(&spec.secrets, secret_use_names[SECRET_NODE_PUBLISH], source->secret);

	GHashTable *values;
	struct volume *volume = NULL;
	if (volume_spec_check(&spec, workload->namespace, error) &&
	    secret_values(admission->catalog, volume_spec_secret(&spec, SECRET_NODE_PUBLISH),
			  &values, error)) {
		volume = new_record(workload, intent, &spec);
		volume->ephemeral = true;
		volume->host = g_strdup(node_of(admission));
	}
	strmap_free(spec.secrets);
	return volume ?: error_prefix(error, "volume %s", intent->inline_name);
}

/* A copy of the volume's record; or a new record, for a volume that exists only as a mount. */
static struct volume *record_for(const struct admission *admission, const char *key,
				 const struct workload_record *workload,
				 const struct mount_intent *intent, GError **error)
{
	bool is_stored = catalog_volume(admission->catalog, key) != NULL;
	if (!is_stored && intent->adopted_as)
		return adopted_record(admission, workload, intent, error);
	if (!is_stored && intent->inline_volume)
		return inline_record(admission, workload, intent, error);
	return volume_copy(catalog_find_volume(admission->catalog, key, error));
}

/* An inline volume is one workload's alone. */
static bool check_owner(const struct volume *volume, const struct workload_record *workload,
			const struct mount_intent *intent, GError **error)
{
	g_autofree char *handle = intent->inline_volume ? inline_handle(workload, intent) : NULL;
	if (handle ? text_equal(handle, volume->handle) : !volume->ephemeral)
		return true;
	if (!volume->ephemeral)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s has the name that an inline volume needs",
				 volume->name);

	g_autofree char *owner = volume_describe_claims(volume);
	if (handle)
		return error_set(error, ERROR_BUSY, "the removal of the inline volume of %s",
				 owner);
	return error_set(error, ERROR_CONFLICT, "volume %s is inline, and belongs to %s",
			 volume->name, owner);
}

static bool check_lifecycle(const struct admission *admission, const struct volume *volume,
			    GError **error)
{
	const char *plugin = volume->spec.plugin;
	const char *mode = volume->ephemeral ? "Ephemeral" : "Persistent";
	char **modes = registry_settings(admission->registry, plugin)->volume_lifecycle_modes;
	if (strv_contains(modes, mode) || (!volume->ephemeral && strv_length(modes) == 0))
		return true;
	return error_set(error, ERROR_UNSUPPORTED,
			 "plugin %s takes no %s volume: its setting volumeLifecycleModes lacks "
			 "\"%s\"",
			 plugin, volume->ephemeral ? "inline" : "ordinary", mode);
}

static bool check_topology(const struct volume *volume, const struct csi_info *info, GError **error)
{
	if (csi_topology_reaches(info->topology, volume->topology))
		return true;

	json_auto_t *here = json_from_strmap(info->topology);
	json_auto_t *there = json_from_strmap(volume->topology->pdata[0]);
	g_autofree char *here_text = json_print(here), *there_text = json_print(there);
	return error_set(
		error, ERROR_CONFLICT,
		"volume %s cannot be reached from this node: its topology is %s%s, and the "
		"node's is %s",
		volume->name, there_text, volume->topology->len > 1 ? " among others" : "",
		here_text);
}

/* One check of one workload. The counts are by plugin, of the volumes seen so far. */
struct check {
	struct admission *admission;
	const struct workload_record *workload;
	GHashTable *wanted;
	GHashTable *new_to_node;
	char *topic;
};

static bool check_limit(struct check *check, const char *key, const char *plugin, int64_t limit,
			GError **error)
{
	struct admission *admission = check->admission;
	int added =
		tally(check->new_to_node, plugin, !g_hash_table_contains(admission->claimed, key));
	if (tally(check->wanted, plugin, 1) > limit)
		return error_set(error, ERROR_CONFLICT,
				 "plugin %s has a limit of %" PRId64
				 " volumes on a node, and the workload asks for more",
				 plugin, limit);
	if (added == 0 || tally(admission->counts, plugin, 0) + added <= limit)
		return true;

	g_free(check->topic);
	check->topic = limit_topic(plugin);
	return error_set(error, ERROR_BUSY,
			 "room on this node: plugin %s has a limit of %" PRId64 " volumes here",
			 plugin, limit);
}

static bool check_plugin(struct check *check, const char *key, const struct volume *volume,
			 GError **error)
{
	const char *plugin = volume->spec.plugin;
	const struct csi_info *info = node_info(check->admission, plugin, error);
	if (!info) {
		text_set(&check->topic, plugin);
		return error_is(*error, ERROR_UNAVAILABLE) && error_prefix(error, "its plugin");
	}
	return check_lifecycle(check->admission, volume, error) &&
	       check_topology(volume, info, error) &&
	       (info->max_volumes <= 0 || volume->ephemeral ||
		check_limit(check, key, plugin, info->max_volumes, error));
}

static bool check_volume(struct check *check, const struct mount_intent *intent, GError **error)
{
	struct admission *admission = check->admission;
	g_autofree char *key = name_join(check->workload->namespace, intent->name);
	const struct volume *volume = catalog_volume(admission->catalog, key);
	text_set(&check->topic, key);
	g_autoptr(volume_record) made =
		volume ? NULL : record_for(admission, key, check->workload, intent, error);
	if (!(volume = volume ?: made) || !check_owner(volume, check->workload, intent, error))
		return false;

	if (intent->handle && (!text_equal(intent->handle, volume->handle) ||
			       !g_str_equal(intent->plugin, volume->spec.plugin)))
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is no longer the one that the workload was given",
				 intent->name);
	if (volume_claim(volume, check->workload->uid))
		return true;

	/* What would never work is worth more to the user than what does not yet. An adopted mount
	 * exists already, whatever the access mode says. */
	g_autoptr(GError) busy = NULL;
	if (!intent->adopted_as &&
	    !volume_admits(volume, node_of(admission), intent->read_only, &busy) &&
	    !error_is(busy, ERROR_BUSY)) {
		g_propagate_error(error, g_steal_pointer(&busy));
		return false;
	}
	if (!check_plugin(check, key, volume, error))
		return false;
	if (busy) {
		g_propagate_error(error, g_steal_pointer(&busy));
		return false;
	}
	return !catalog_is_changing(admission->catalog, key) ||
	       error_set(error, ERROR_BUSY, "volume %s, which is being changed", intent->name);
}

bool admission_check_claims(struct admission *admission, const struct workload_record *record,
			    char **topic, GError **error)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) new_to_node = g_hash_table_new(NULL, NULL);
	struct check check = {admission, record, wanted, new_to_node};
	GError *worst = NULL;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autoptr(GError) obstacle = NULL;
		if (check_volume(&check, intent, &obstacle) ||
		    (worst && (admission_can_wait(obstacle) || !admission_can_wait(worst))))
			continue;
		g_clear_error(&worst);
		worst = g_steal_pointer(&obstacle);
		text_set(topic, check.topic);
	}
	g_free(check.topic);
	bool passed = !worst;
	if (worst)
		g_propagate_error(error, worst);
	return passed;
}

void admission_resolve(struct admission *admission, struct workload_record *record)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		if (intent->plugin)
			continue;
		g_autofree char *key = name_join(record->namespace, intent->name);
		const struct volume *volume = catalog_volume(admission->catalog, key);
		g_autoptr(volume_record) made =
			volume ? NULL : record_for(admission, key, record, intent, NULL);
		volume = volume ?: made;
		g_assert(volume);
		intent->plugin = g_strdup(volume->spec.plugin);
		intent->handle = g_strdup(volume->handle);
		intent->block = volume->spec.block;
	}
	record->fence_count = cluster_fence_count(admission->catalog->cluster);
}

/* A node half need not advertise the controller that another host runs. */
static bool has_controller_elsewhere(const struct cluster *cluster, const struct volume *volume)
{
	bool made_by_one = !volume->registered && !volume->adopted;
	return cluster_is_shared(cluster) &&
	       (made_by_one || cluster_leader(cluster, volume->spec.plugin));
}

/* When in doubt it does, and the leader finds out. */
static bool needs_attach(const struct admission *admission, const struct volume *volume,
			 const struct csi_info *node)
{
	const struct registry *registry = admission->registry;
	const char *plugin = volume->spec.plugin;
	if (volume->ephemeral || !registry_settings(registry, plugin)->attach_required)
		return false;

	const struct csi_client *controller =
		registry_csi(registry, PLUGIN_CSI_CONTROLLER, plugin, NULL);
	if (controller)
		return csi_controller_can(csi_client_info(controller), CSI_CONTROLLER_CAN_PUBLISH);
	return !volume->needs_no_attach &&
	       (csi_plugin_has(node, CSI_PLUGIN_CONTROLLER_SERVICE) ||
		registry_has(registry, PLUGIN_CSI_CONTROLLER, plugin) ||
		has_controller_elsewhere(admission->catalog->cluster, volume));
}

static void take_claim(struct admission *admission, struct catalog_change *change, const char *key,
		       const struct workload_record *workload, const struct mount_intent *intent)
{
	g_autoptr(volume_record) volume = record_for(admission, key, workload, intent, NULL);
	const struct csi_info *info = node_info(admission, volume->spec.plugin, NULL);
	struct claim claim = {workload->name, workload->uid, (char *)node_of(admission),
			      info->node_id, intent->read_only};
	struct custody custody;
	const struct custody *leader = catalog_change_as_leader(change, volume, &custody);
	bool attaches = needs_attach(admission, volume, info);
	if (intent->adopted_as)
		volume_assume_attached(volume, &claim, attaches);
	volume_admit(volume, &claim, attaches, leader);
	if (volume->ephemeral)
		secrets_require(admission->catalog, volume->spec.secrets, change->txn, NULL);
	catalog_change_volume(change, key, volume);
	count_in(admission, key, volume);
}

struct catalog_change *admission_take_claims(struct admission *admission,
					     const struct workload_record *record)
{
	struct catalog_change *change = NULL;
	unsigned int adopted = 0;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = name_join(record->namespace, intent->name);
		if (volume_claim(catalog_volume(admission->catalog, key), record->uid))
			continue;
		/* An adopted workload has its volumes already, so it need not claim them at once.
		 */
		if (intent->adopted_as && ++adopted > WORKLOAD_MAX_VOLUMES / 2)
			break;
		change = change ?: catalog_change_new(admission->catalog);
		take_claim(admission, change, key, record, intent);
	}
	if (change)
		cluster_guard_member(admission->catalog->cluster, change->txn);
	return change;
}
