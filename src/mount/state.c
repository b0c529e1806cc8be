#include "mount/state.h"

#include <string.h>

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "catalog/claim_plan.h"
#include "csi/client.h"
#include "mount/watch/usage.h"

char *node_volume_id(const char *plugin, const char *handle_sha256)
{
	return g_strconcat(plugin, "/", handle_sha256, NULL);
}

static char *handle_sha256(const struct node_volume *volume)
{
	return strrchr(volume->id, '/') + 1;
}

struct node_volume *node_volume_ensure(struct mounter *mounter, const char *plugin,
				       const char *handle, const char *spec_name, bool block)
{
	g_autofree char *hash = text_sha256(handle);
	g_autofree char *id = node_volume_id(plugin, hash);
	struct node_volume *volume = g_hash_table_lookup(mounter->volumes, id);
	if (!volume) {
		volume = g_new0(struct node_volume, 1);
		volume->id = g_steal_pointer(&id);
		volume->plugin = g_strdup(plugin);
		volume->handle = g_strdup(handle);
		volume->block = block;
		volume->targets = g_ptr_array_sized_new(1);
		g_hash_table_insert(mounter->volumes, volume->id, volume);
	}
	if (!volume->spec_name)
		volume->spec_name = g_strdup(spec_name);
	return volume;
}

static void target_free(struct target *target)
{
	schema_free(&mount_intent_schema, target->intent);
	g_free(target->unhealthy_reason);
	g_free(target->refusal);
	g_free(target->workload);
	g_free(target->spec_name);
	g_free(target->uid);
	g_free(target);
}

void node_volume_free(void *data)
{
	struct node_volume *volume = data;
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		target_free(target);
	g_ptr_array_unref(volume->targets);
	measurement_free(volume->measurement);
	g_free(volume->expansion.last.error);
	g_strfreev(volume->owed_uids);
	g_free(volume->owed_node_id);
	g_free(volume->key);
	g_free(volume->spec_name);
	g_free(volume->handle);
	g_free(volume->plugin);
	g_free(volume->staging_name);
	g_free(volume->id);
	g_free(volume);
}

const struct volume *node_volume_record(const struct mounter *mounter,
					const struct node_volume *volume)
{
	return volume->key ? catalog_volume(mounter->catalog, volume->key) : NULL;
}

struct csi_client *node_volume_client(const struct mounter *mounter,
				      const struct node_volume *volume, GError **error)
{
	const struct volume *record = node_volume_record(mounter, volume);
	struct csi_client *client =
		registry_csi(mounter->registry, PLUGIN_CSI_NODE, volume->plugin, error);
	return client && (!record || volume_check_driver(record, csi_client_info(client), error))
		       ? client
		       : NULL;
}

const char *node_volume_label(const struct node_volume *volume)
{
	return volume->key ?: volume->spec_name ?: volume->id;
}

/* The volume has just taken in the record. Returns whether a claim lacked a target. */
static bool add_claimed_targets(struct mounter *mounter, struct node_volume *volume,
				const struct volume *record)
{
	g_autofree bool *has_target = g_new0(bool, schema_list_length(record->claims) + 1);
	ARRAY_FOR_EACH(const struct target, target, volume->targets)
		has_target[target->claim_place] = true;

	guint known = volume->targets->len;
	g_autofree char *spec_name = layout_spec_name(record->namespace, record->name);
	ARRAY_FOR_EACH_AT(const struct claim, claim, index, record->claims) {
		if (has_target[index + 1] || !g_str_equal(claim->node, mounter->context->node) ||
		    claim_is_owed_detach(claim) || target_find(mounter, volume, claim->uid))
			continue;
		struct target *target = target_ensure(mounter, volume, claim->uid, spec_name);
		target->workload = g_strdup(claim->workload);
		/* Who knows what was done under a claim that no workload accounts for. */
		volume->maybe_open |= target->want == WANT_RELEASE;
	}
	return volume->targets->len > known;
}

void node_volume_refresh(struct mounter *mounter, struct node_volume *volume)
{
	text_set(&volume->key, catalog_handle_owner(mounter->catalog, volume->plugin,
						    handle_sha256(volume), mounter->context->node));
	const struct volume *record = node_volume_record(mounter, volume);
	volume->had_record |= record != NULL;
	int64_t round = volume->expansion.round;
	bool was_unclaimed = mount_first_unclaimed(volume) != NULL;
	mount_note_record(volume, record, mounter->context->node);
	if (record && add_claimed_targets(mounter, volume, record))
		mount_note_record(volume, record, mounter->context->node);
	/* A workload must take a lost claim again, and one that was waiting for that may go on. */
	if (was_unclaimed || mount_first_unclaimed(volume))
		mounter_notify(mounter, volume, NULL);
	/* A workload may have been held back for an expansion that is no longer due. */
	if (round != 0 && round != volume->expansion.round)
		mounter_notify(mounter, volume, NULL);
	workqueue_add(mounter->queue, volume->id);
}

void node_volume_refresh_record(struct mounter *mounter, const struct volume *record)
{
	if (!record || !record->handle)
		return;

	g_autofree char *hash = text_sha256(record->handle);
	g_autofree char *id = node_volume_id(record->spec.plugin, hash);
	struct node_volume *volume = g_hash_table_lookup(mounter->volumes, id);
	if (!volume && volume_claim_on(record, mounter->context->node, CLAIM_ANY_STATE)) {
		g_autofree char *spec_name = layout_spec_name(record->namespace, record->name);
		volume = node_volume_ensure(mounter, record->spec.plugin, record->handle, spec_name,
					    record->spec.block);
	}
	if (volume) {
		node_volume_refresh(mounter, volume);
		/* A refused attach is news to the workloads that wait for it. */
		const struct attachment *attachment =
			volume_attachment(record, mounter->context->node);
		if (attachment && attachment->last_failure.refused)
			mounter_notify(mounter, volume, NULL);
	}
}

GPtrArray *targets_of(const struct mounter *mounter, const char *uid)
{
	return g_hash_table_lookup(mounter->by_uid, uid);
}

struct target *target_find(const struct mounter *mounter, const struct node_volume *volume,
			   const char *uid)
{
	GPtrArray *targets = uid ? targets_of(mounter, uid) : NULL;
	ARRAY_FOR_EACH(struct target, target, targets)
		if (target->volume == volume)
			return target;
	return NULL;
}

struct target *target_ensure(struct mounter *mounter, struct node_volume *volume, const char *uid,
			     const char *spec_name)
{
	struct target *target = target_find(mounter, volume, uid);
	if (target)
		return target;

	target = g_new0(struct target, 1);
	target->uid = g_strdup(uid);
	target->volume = volume;
	target->spec_name = g_strdup(spec_name);
	if (mounter->is_held && !mounter->is_held(uid, mounter->held_data))
		target->want = WANT_RELEASE;
	g_ptr_array_add(volume->targets, target);

	if (!targets_of(mounter, uid))
		g_hash_table_insert(mounter->by_uid, g_strdup(uid), g_ptr_array_sized_new(1));
	g_ptr_array_add(targets_of(mounter, uid), target);
	return target;
}

void target_remove(struct mounter *mounter, struct target *target)
{
	GPtrArray *siblings = targets_of(mounter, target->uid);
	g_ptr_array_remove(siblings, target);
	if (siblings->len == 0)
		g_hash_table_remove(mounter->by_uid, target->uid);
	g_ptr_array_remove(target->volume->targets, target);
	mounter_notify(mounter, target->volume, target);
	target_free(target);
}

struct node_volume *node_volume_staged_at(const struct mounter *mounter, const char *name,
					  const char *hash)
{
	g_autofree char *own_id = node_volume_id(name, hash);
	struct node_volume *own = g_hash_table_lookup(mounter->volumes, own_id), *likely = NULL;
	if (own && text_equal(own->staging_name, name))
		return own;

	g_autofree const char **plugins = registry_names(mounter->registry);
	STRV_FOR_EACH(plugin, plugins) {
		g_autofree char *id = node_volume_id(plugin, hash);
		struct node_volume *volume = g_hash_table_lookup(mounter->volumes, id);
		if (volume && text_equal(volume->staging_name, name))
			return volume;
		if (volume && !volume->staging_name &&
		    registry_has_driver(mounter->registry, plugin, name))
			likely = volume;
	}
	return own && !own->staging_name ? own : likely;
}

void node_volume_settle_staging(const struct mounter *mounter, struct node_volume *volume)
{
	if (volume->staging_name || volume->block)
		return;
	const struct csi_client *client =
		registry_csi(mounter->registry, PLUGIN_CSI_NODE, volume->plugin, NULL);
	const char *driver = client ? csi_client_info(client)->name : NULL;
	bool is_free = name_check("plugin", driver, NULL) &&
		       !registry_knows(mounter->registry, driver, NULL);

	/* Two plugins may have one driver, and their backends may count their disks alike. */
	g_autofree char *name = g_strdup(is_free ? driver : volume->plugin);
	for (int attempt = 1;; attempt++) {
		const struct node_volume *rival =
			node_volume_staged_at(mounter, name, handle_sha256(volume));
		if (!rival || !rival->staging_name)
			break;
		g_free(name);
		name = g_strdup_printf("%s.%d", volume->plugin, attempt);
	}
	volume->staging_name = g_steal_pointer(&name);
}

struct place place_of(const struct node_volume *volume, const struct target *target)
{
	return (struct place){
		.uid = target ? target->uid : NULL,
		.spec_name = target ? target->spec_name : volume->spec_name,
		.plugin = volume->staging_name ?: volume->plugin,
		.handle_sha256 = handle_sha256(volume),
		.block = volume->block,
	};
}

void mounter_notify(struct mounter *mounter, const struct node_volume *volume,
		    const struct target *target)
{
	if (target) {
		broadcast_send(mounter->subscribers, target->uid, NULL);
		return;
	}
	ARRAY_FOR_EACH(struct target, each, volume->targets)
		broadcast_send(mounter->subscribers, each->uid, NULL);
}

void mounter_note_skipped(struct mounter *mounter, const struct node_volume *volume,
			  const struct target *target, enum csi_method method)
{
	g_autofree char *text =
		g_strdup_printf("%s of volume %s by plugin %s", csi_method_name(method),
				node_volume_label(volume), volume->plugin);
	events_warn(mounter->context->events, "volume", node_volume_label(volume), "forced",
		    "a release went ahead without %s", text);
	ARRAY_FOR_EACH(struct target, each, volume->targets)
		if (each->forced && (!target || each == target))
			broadcast_send(mounter->subscribers, each->uid, text);
}
