/* Takes a workload's claims. The normal path:
 *
 *	1. admission_check_claims finds each volume's record, gathers what the node knows, and asks
 *	   admission_plan.h. One "no" holds back all the volumes.
 *	2. admission_resolve writes each volume's plugin and handle into the workload.
 *	3. admission_take_claims adds all the claims to one transaction.
 *
 * The three run in one turn of the loop, so what was checked is what is written. If another host
 * changes a volume meanwhile the transaction conflicts, and the workload starts again from 1. If it
 * has to wait, it is given the topic that will wake it: a volume, one of that volume's lines, a
 * plugin, or that plugin's limit.
 *
 * A mount that is found without its claim skips the check, since it exists already. Its volume gets
 * a record if it has none. If a restored catalog has given the name to another disk, that record is
 * first moved aside, in a transaction of its own. */
#include "workload/admission.h"

#include "base/each.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "catalog/secret.h"
#include "csi/client.h"
#include "mount/attach_need.h"
#include "workload/admission_plan.h"
#include "workload/state.h"
#include "workload/volume_lookup.h"

struct admission {
	struct catalog *catalog;
	struct registry *registry;
	const struct mounter *mounter;
	struct workqueue *queue;
	const struct workloads *workloads;
	/* The volumes that this node claims or is about to, each with its plugin's interned name;
	 * and how many those are for each plugin. */
	GHashTable *claimed;
	GHashTable *counts;
	GPtrArray *subscriptions;
};

static const char *node_of(const struct admission *admission)
{
	return admission->catalog->context->node;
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

#define LINE_PREFIX "line:"

char *admission_line_topic(const char *key, enum volume_line line)
{
	static const char *const names[LINE_COUNT] = {"read:", "write:", "retire:"};
	return g_strconcat(LINE_PREFIX, names[line], key, NULL);
}

bool admission_is_line(const char *topic)
{
	return topic && g_str_has_prefix(topic, LINE_PREFIX);
}

/* A write of unknown outcome can land after its workload has gone back in line. */
static void wake_new_claimants(const struct admission *admission, const struct table_change *change)
{
	const struct volume *before = change->before, *after = change->after;
	guint old_count = schema_list_length(before->claims), next_old = 0;
	ARRAY_FOR_EACH(const struct claim, claim, after->claims) {
		guint old = next_old;
		while (old < old_count && before->claims->pdata[old] != claim)
			old++;
		if (old < old_count) {
			next_old = old + 1;
			continue;
		}
		const struct workload *workload =
			g_hash_table_lookup(admission->workloads->by_uid, claim->uid);
		if (workload)
			workqueue_add(admission->queue, workload->key);
	}
}

/* Claims that come and go mean the same to all in a line. Any other change may matter to one that
 * is far from its head. */
static void wake_lines(const struct admission *admission, const char *key,
		       const struct table_change *change)
{
	for (enum volume_line line = 0; line < LINE_COUNT; line++) {
		g_autofree char *topic = admission_line_topic(key, line);
		if (!workqueue_has_waiters(admission->queue, topic))
			continue;
		if (change && !(change->before && change->after &&
				volume_differs_only_in_use(change->before, change->after))) {
			workqueue_wake(admission->queue, topic);
			continue;
		}
		workqueue_advance_line(admission->queue, topic);
		if (change)
			wake_new_claimants(admission, change);
	}
}

static void on_volume(const char *key, const void *change, void *data)
{
	struct admission *admission = data;
	const struct volume *volume = catalog_volume(admission->catalog, key);
	if (volume_claim_on(volume, node_of(admission), CLAIM_ANY_STATE))
		count_in(admission, key, volume);
	else if (!catalog_is_changing(admission->catalog, key))
		count_out(admission, key);
	workqueue_wake(admission->queue, key);
	wake_lines(admission, key, change);
}

static void count_stored(const char *key, const void *volume, void *admission)
{
	on_volume(key, NULL, admission);
}

static void on_plugin(const char *plugin, const void *event, void *data)
{
	struct admission *admission = data;
	g_autofree char *topic = limit_topic(plugin);
	workqueue_wake(admission->queue, plugin);
	workqueue_wake(admission->queue, topic);
}

struct admission *admission_new(const struct workloads *workloads)
{
	struct catalog *catalog = workloads->catalog;
	struct registry *registry = workloads->registry;
	struct admission *admission = g_new(struct admission, 1);
	*admission = (struct admission){
		.catalog = catalog,
		.registry = registry,
		.mounter = workloads->mounter,
		.queue = workloads->queue,
		.workloads = workloads,
		.claimed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.counts = g_hash_table_new(NULL, NULL),
		.subscriptions = subscriptions_new(),
	};
	g_ptr_array_add(admission->subscriptions, catalog_subscribe(catalog, on_volume, admission));
	g_ptr_array_add(admission->subscriptions,
			registry_subscribe(registry, PLUGIN_CSI_NODE, on_plugin, admission));
	table_each(catalog->volumes, count_stored, admission);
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

static bool is_found(const struct admission *admission, const char *key,
		     const struct workload_record *workload, const struct mount_intent *intent)
{
	struct mount_status status =
		mounter_status(admission->mounter, workload->uid, intent->name);
	if (status.unclaimed || status.has_claim || !status.reconstructed || !workload->releasing)
		return status.unclaimed;

	/* A reboot has left only its directory. It may still be attached, and nothing but a claim
	 * gets it detached; but that is no reason to intrude on a rival. */
	const struct volume *volume = catalog_volume(admission->catalog, key);
	return !volume || (volume_is_intended(volume, intent) &&
			   volume_admits(volume, node_of(admission), intent->read_only, NULL));
}

/* The volume's record. For one that exists only as a mount it is a new one, which *made owns. */
static const struct volume *record_for(const struct admission *admission, const char *key,
				       const struct workload_record *workload,
				       const struct mount_intent *intent, struct volume **made,
				       GError **error)
{
	bool is_stored = catalog_volume(admission->catalog, key) != NULL;
	if (!is_stored && intent->inline_volume) {
		const char *plugin =
			intent->plugin
				?: registry_plugin_for(admission->registry,
						       intent->inline_volume->plugin, error);
		*made = plugin ? volume_new_inline(admission->catalog, workload, intent, error)
			       : NULL;
		if (*made)
			text_set(&(*made)->spec.plugin, plugin);
		return *made;
	}
	if (is_stored || !(intent->adopted_as || is_found(admission, key, workload, intent)))
		return catalog_find_volume(admission->catalog, key, error);

	enum csi_access_mode mode =
		intent->adopted_as
			?: mounter_recorded_access_mode(admission->mounter, workload->uid,
							intent->name);
	*made = volume_new_adopted(key, intent, mode);
	if (registry_settings(admission->registry, intent->plugin)->host_local)
		(*made)->host = g_strdup(node_of(admission));
	return *made;
}

/*
 * Checking
 */

/* One check of one workload. The counts are by plugin, of the volumes seen so far. */
struct check {
	struct admission *admission;
	const struct workload_record *workload;
	GHashTable *wanted;
	GHashTable *new_to_node;
	char *topic;
};

static GArray *users_from_before_fencing(const struct admission *admission,
					 const struct volume *volume)
{
	GArray *users = g_array_new(false, false, sizeof(struct volume_user));
	ARRAY_FOR_EACH(struct workload, old, admission->workloads->fenced) {
		const struct workload_record *record = workload_record(old);
		ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes)
			if (volume_is_intended(volume, intent))
				g_array_append_vals(
					users,
					&(struct volume_user){record->name, record->fence_count},
					1);
	}
	return users;
}

static bool check_volume(struct check *check, const struct mount_intent *intent, GError **error)
{
	struct admission *admission = check->admission;
	struct catalog *catalog = admission->catalog;
	g_autofree char *key = workload_volume_key(catalog, check->workload, intent);
	text_set(&check->topic, key);
	g_autoptr(volume_record) made = NULL;
	const struct volume *volume =
		record_for(admission, key, check->workload, intent, &made, error);
	if (!volume || !volume_check_owner(volume, check->workload, intent, error))
		return false;
	if (!volume_is_intended(volume, intent))
		return error_set(
			error, ERROR_CONFLICT,
			"volume %s is no longer the one that the workload was given, which "
			"plugin %s knows as %s; release the workload, and acquire it again",
			intent->name, intent->plugin, intent->handle);
	if (volume_claim(volume, check->workload->uid))
		return true;

	if (!volume_check_finished(volume, check->workload, intent, error))
		return false;

	const char *plugin = volume->spec.plugin;
	g_autoptr(GError) absence = NULL;
	const struct csi_info *info = node_info(admission, plugin, &absence);
	g_autoptr(GArray) users = users_from_before_fencing(admission, volume);
	struct admission_facts facts = {
		.volume = volume,
		.node = node_of(admission),
		.read_only = intent->read_only,
		.being_changed = catalog_is_changing(catalog, key),
		.fence_count = cluster_fence_count(catalog->cluster),
		.users = (const struct volume_user *)users->data,
		.user_count = users->len,
		.unclaimed_user =
			catalog->node_side.find_unclaimed_user(volume, catalog->node_side.data),
		.plugin = info,
		.plugin_absence = absence,
		.lifecycle_modes =
			registry_settings(admission->registry, plugin)->volume_lifecycle_modes,
	};
	if (!volume->ephemeral) {
		int added = tally(check->new_to_node, plugin,
				  !g_hash_table_contains(admission->claimed, key));
		facts.volumes_wanted = tally(check->wanted, plugin, 1);
		facts.volumes_on_node = added ? tally(admission->counts, plugin, 0) + added : 0;
	}

	enum admission_verdict verdict = admission_judge(&facts, error);
	g_autofree char *room = verdict == ADMISSION_WAIT_ROOM ? limit_topic(plugin) : NULL;
	if (room || !info || verdict == ADMISSION_WAIT_FENCED)
		text_set(&check->topic, room ?: info ? TOPIC_FENCED : plugin);
	if (verdict == ADMISSION_WAIT_VOLUME) {
		g_free(check->topic);
		check->topic =
			admission_line_topic(key, intent->read_only ? LINE_TO_READ : LINE_TO_WRITE);
	}
	return verdict == ADMISSION_GRANTED;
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

static enum found_mounts check_found(const struct admission *admission, const char *key,
				     const struct workload_record *workload,
				     const struct mount_intent *intent, char **topic,
				     GError **error)
{
	g_autoptr(volume_record) made = NULL;
	if (!is_found(admission, key, workload, intent) ||
	    !record_for(admission, key, workload, intent, &made, NULL))
		return FOUND_NOTHING;

	g_autoptr(GError) absence = NULL;
	bool has_plugin = node_info(admission, intent->plugin, &absence) != NULL;
	if (has_plugin && !catalog_is_changing(admission->catalog, key))
		return FOUND_CLAIMABLE;
	if (!error || *error)
		return FOUND_WAITING;

	text_set(topic, has_plugin ? key : intent->plugin);
	if (has_plugin)
		error_store(error, ERROR_BUSY, "volume %s, which is being changed", intent->name);
	else
		error_store(error, ERROR_UNAVAILABLE,
			    "its plugin, to record that it has volume %s mounted: %s", intent->name,
			    absence->message);
	return FOUND_WAITING;
}

enum found_mounts admission_check_found(struct admission *admission,
					const struct workload_record *record, char **topic,
					GError **error)
{
	enum found_mounts most = FOUND_NOTHING;
	if (!mounter_summarise(admission->mounter, record->uid).any_found)
		return most;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = workload_volume_key(admission->catalog, record, intent);
		enum found_mounts found = check_found(admission, key, record, intent, topic, error);
		most = MAX(most, found);
	}
	return most;
}

/*
 * Taking
 */

void admission_resolve(struct admission *admission, struct workload_record *record)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		if (intent->plugin)
			continue;
		g_autofree char *key = workload_volume_key(admission->catalog, record, intent);
		g_autoptr(volume_record) made = NULL;
		const struct volume *volume =
			record_for(admission, key, record, intent, &made, NULL);
		g_assert(volume);
		intent->plugin = g_strdup(volume->spec.plugin);
		intent->handle = g_strdup(volume->handle);
		intent->block = volume->spec.block;
	}
	record->fence_count = cluster_fence_count(admission->catalog->cluster);
}

/* The record of a volume with VOLUME_MAX_CLAIMS has no room to say who holds each. */
#define MAX_DESCRIBED_CLAIMS 100

/* What a transaction has left beside the most volumes, and this node's record and session. */
#define MAX_LEADER_GUARDS (STORE_MAX_OPERATIONS - WORKLOAD_MAX_VOLUMES - 2)

/* To make the leader's move along with a claim saves a commit, but in a cluster takes a guard for
 * each plugin. */
static bool has_room_to_lead(const struct admission *admission,
			     const struct workload_record *record)
{
	if (!cluster_is_shared(admission->catalog->cluster))
		return true;
	g_autoptr(GHashTable) plugins = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		g_hash_table_add(plugins, intent->plugin);
	return g_hash_table_size(plugins) <= MAX_LEADER_GUARDS;
}

static void take_claim(struct admission *admission, struct catalog_change *change, const char *key,
		       const struct workload_record *workload, const struct mount_intent *intent,
		       bool may_lead)
{
	g_autoptr(volume_record) made = NULL;
	g_autoptr(volume_record) volume =
		volume_copy(record_for(admission, key, workload, intent, &made, NULL));
	const struct csi_info *info = node_info(admission, volume->spec.plugin, NULL);
	struct claim claim = {workload->name,
			      workload->uid,
			      (char *)node_of(admission),
			      info->node_id,
			      intent->read_only,
			      .state = workload->releasing ? CLAIM_UNPUBLISHING : CLAIM_TAKEN};
	if (schema_list_length(volume->claims) < MAX_DESCRIBED_CLAIMS)
		claim.holder = workload->known_as;
	struct leader_term leader_term;
	bool attaches =
		volume_needs_attach(admission->registry, admission->catalog->cluster, volume, info);
	if (is_found(admission, key, workload, intent))
		volume_admit_found(volume, &claim, attaches);
	else
		volume_admit(volume, &claim, attaches,
			     may_lead ? catalog_change_as_leader(
						change, volume_leader_scope(volume), &leader_term)
				      : NULL);
	if (text_equal(volume->spec.workload, workload->name))
		text_set(&volume->workload_node, node_of(admission));
	if (volume->ephemeral)
		secrets_require(admission->catalog, volume->spec.secrets, change->txn, NULL);
	catalog_change_volume(change, key, volume);
	count_in(admission, key, volume);
}

struct catalog_change *admission_take_found(struct admission *admission,
					    const struct workload_record *record)
{
	struct catalog_change *change = catalog_change_new(admission->catalog);
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = workload_volume_key(admission->catalog, record, intent);
		if (!txn_has_room(change->txn) ||
		    check_found(admission, key, record, intent, NULL, NULL) != FOUND_CLAIMABLE)
			continue;
		const struct volume *named = catalog_volume(admission->catalog, key);
		if (named && !volume_is_intended(named, intent))
			catalog_change_move_aside(change, key);
		else
			take_claim(admission, change, key, record, intent, false);
	}
	cluster_guard_joined(admission->catalog->cluster, change->txn);
	return change;
}

struct catalog_change *admission_take_claims(struct admission *admission,
					     const struct workload_record *record)
{
	struct catalog_change *change = NULL;
	unsigned int adopted = 0;
	bool may_lead = has_room_to_lead(admission, record);
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = workload_volume_key(admission->catalog, record, intent);
		if (volume_claim(catalog_volume(admission->catalog, key), record->uid))
			continue;
		/* An adopted workload can have more volumes than one transaction takes. */
		if (intent->adopted_as && ++adopted > WORKLOAD_MAX_VOLUMES / 2)
			break;
		change = change ?: catalog_change_new(admission->catalog);
		take_claim(admission, change, key, record, intent, may_lead);
	}
	if (change)
		cluster_guard_member(admission->catalog->cluster, change->txn);
	return change;
}
