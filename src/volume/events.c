#include "volume/events.h"

#include "base/each.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/snapshot.h"

static void tell_of_state(struct events *events, const char *key, const struct volume *before,
			  const struct volume *after)
{
	const char *plugin = after->spec.plugin;
	if (before && before->state == VOLUME_DELETING && after->state == VOLUME_FAILED) {
		g_autofree char *name = volume_csi_name(after);
		events_warn(events, "volume", key, "deregistered",
			    "plugin %s may still have it, as %s", plugin, after->handle ?: name);
	}
	if (before && (before->state == after->state || before->state == VOLUME_DELETING))
		return;
	if (after->state == VOLUME_FAILED)
		events_warn(events, "volume", key, "refused", "%s", after->last_failure.error);
	else if (after->state == VOLUME_READY)
		events_note(events, "volume", key, after->registered ? "registered" : "created",
			    "plugin %s knows it as %s", plugin, after->handle);
}

static bool is_attached(const struct attachment *attachment)
{
	return attachment && !attachment->implicit && attachment->state != ATTACHMENT_ATTACHING;
}

/* A mount that keeps failing has its attachment asked for again at each try, which would push all
 * else out of the history. */
static bool is_told_as_attached(const struct events *events, const char *key, const char *node)
{
	g_autofree char *to = g_strconcat("to node ", node, NULL);
	g_autofree char *from = g_strconcat("from node ", node, NULL);
	for (const GList *link = events_history(events)->tail; link; link = link->prev) {
		const struct event_entry *event = link->data;
		if (!text_equal(event->object, key) || !g_str_equal(event->kind, "volume"))
			continue;
		if (g_str_equal(event->message, to))
			return true;
		if (g_str_equal(event->message, from) || g_str_equal(event->reason, "used"))
			return false;
	}
	return false;
}

/* It names the settings, but not their values, which may hold credentials. */
static void tell_of_settings(struct events *events, const char *key,
			     const struct volume_spec *before, const struct volume_spec *after)
{
	if (before->protected != after->protected)
		events_note(events, "volume", key, after->protected ? "protected" : "unprotected",
			    "it can %s be deleted", after->protected ? "no longer" : "now");

	g_auto(GStrv) names = NULL;
	VOLUME_SETTINGS_FOR_EACH(setting) {
		if ((setting->change != CHANGE_ANY_TIME &&
		     setting->change != CHANGE_WHILE_UNUSED) ||
		    g_str_equal(setting->name, "protected"))
			continue;
		const struct field *field = volume_spec_field(setting);
		if (schema_field_is_zero(field, before) && schema_field_is_zero(field, after))
			continue;
		json_auto_t *old = schema_field_encode(field, before);
		json_auto_t *new = schema_field_encode(field, after);
		if (!json_equal(old, new))
			strv_append(&names, setting->name);
	}
	g_autofree char *list = names ? g_strjoinv(", ", names) : NULL;
	if (list)
		events_note(events, "volume", key, "modified", "new settings: %s", list);
}

static void tell_of_use(struct events *events, const char *key, const struct volume *before,
			const struct volume *after)
{
	ARRAY_FOR_EACH(struct attachment, old, before->attachments)
		if (is_attached(old) && (old->state == ATTACHMENT_DETACHING
						 ? !is_attached(volume_attachment(after, old->node))
						 : !volume_attachment(after, old->node)))
			events_note(events, "volume", key, "detached", "from node %s", old->node);
	ARRAY_FOR_EACH(struct attachment, new, after->attachments) {
		const struct attachment *old = volume_attachment(before, new->node);
		if (is_attached(new) && new->state == ATTACHMENT_ATTACHED && !is_attached(old) &&
		    !(old && old->leader_term.uncertain &&
		      is_told_as_attached(events, key, new->node)))
			events_note(events, "volume", key, "attached", "to node %s", new->node);
	}

	if (after->last_use &&
	    (!before->last_use || before->last_use->ended_ms != after->last_use->ended_ms))
		events_note(events, "volume", key, "used", "%s has let it go",
			    after->last_use->holder ?: "a workload");

	if (before->state == VOLUME_READY && after->capacity_bytes > before->capacity_bytes) {
		g_autofree char *size = size_format(after->capacity_bytes);
		events_note(events, "volume", key, "expanded", "to %s", size);
	}
	if (!strmap_equal(before->spec.mutable_parameters, after->spec.mutable_parameters))
		events_note(events, "volume", key, "modified", "it has new mutable parameters");
}

/* The key that a record has if it was moved aside. */
static char *leftover_key(const char *namespace, const char *name, const char *uid)
{
	g_autofree char *leftover = leftover_name(name, uid);
	return name_join(namespace, leftover);
}

static void tell_of_deletion(const struct catalog *catalog, const char *key,
			     const struct volume *volume)
{
	g_autofree char *aside = leftover_key(volume->namespace, volume->name, volume->uid);
	if (catalog_volume(catalog, aside))
		events_warn(catalog->context->events, "volume", key, "suspect",
			    "it may have left a disk, and goes on as %s", aside);
	else
		events_note(catalog->context->events, "volume", key, "deleted", "by plugin %s",
			    volume->spec.plugin);
}

/* False unless the volume that had this key goes on under another. */
static bool tell_of_new_name(const struct catalog *catalog, const char *key,
			     const struct volume *before, const struct volume *after)
{
	if (!before || !before->handle || (after && g_str_equal(before->uid, after->uid)))
		return false;
	g_autofree char *hash = text_sha256(before->handle);
	const char *owner = catalog_handle_owner(catalog, before->spec.plugin, hash,
						 before->host ?: catalog->context->node);
	const struct volume *moved = owner ? catalog_volume(catalog, owner) : NULL;
	if (!moved || !g_str_equal(moved->uid, before->uid))
		return false;
	events_note(catalog->context->events, "volume", key, after ? "replaced" : "renamed",
		    "what had this name is now %s", moved->name);
	return true;
}

static void on_volume(const char *key, const void *detail, void *data)
{
	const struct catalog *catalog = data;
	const struct table_change *change = detail;
	const struct volume *before = change->before, *after = change->after;
	struct events *events = catalog->context->events;
	/* What is being loaded is no news. */
	if ((after ?: before)->ephemeral || (!before && !catalog_is_current(catalog, NULL)))
		return;

	if (tell_of_new_name(catalog, key, before, after) || (!before && after->replaced))
		return;
	if (after)
		tell_of_state(events, key, before, after);
	if (after && before)
		tell_of_use(events, key, before, after);
	if (after && before && before->state == VOLUME_READY &&
	    g_str_equal(before->uid, after->uid))
		tell_of_settings(events, key, &before->spec, &after->spec);
	if (!after && before->state == VOLUME_DELETING)
		tell_of_deletion(catalog, key, before);
	else if (!after && before->state == VOLUME_READY)
		events_note(events, "volume", key, "deregistered", "plugin %s still has it, as %s",
			    before->spec.plugin, before->handle);
}

static void on_snapshot(const char *key, const void *detail, void *data)
{
	const struct catalog *catalog = data;
	const struct table_change *change = detail;
	const struct snapshot *before = change->before, *after = change->after;
	struct events *events = catalog->context->events;
	if (!before || (after && after->state == before->state))
		return;

	const char *plugin = before->source.spec.plugin;
	g_autofree char *aside = leftover_key(before->namespace, before->name, before->uid);
	if (after && before->state == SNAPSHOT_DELETING)
		events_warn(events, "snapshot", key, "deregistered", "plugin %s may still have it",
			    plugin);
	else if (!after && table_get(catalog->snapshots, aside))
		events_warn(events, "snapshot", key, "suspect",
			    "it may have been cut, and goes on as %s", aside);
	else if (after && after->state == SNAPSHOT_READY)
		events_note(events, "snapshot", key, "created", "of volume %s", after->spec.volume);
	else if (after && after->state == SNAPSHOT_FAILED)
		events_warn(events, "snapshot", key, "refused", "%s", after->last_failure.error);
	else if (!after && before->state == SNAPSHOT_DELETING)
		events_note(events, "snapshot", key, "deleted", "by plugin %s", plugin);
	else if (!after && before->group)
		events_note(events, "snapshot", key, "deleted", "its data goes with its group's");
	else if (!after && before->handle)
		events_note(events, "snapshot", key, "deregistered",
			    "plugin %s still has it, as %s", plugin, before->handle);
}

GPtrArray *volume_events_start(struct catalog *catalog)
{
	GPtrArray *subscriptions = subscriptions_new();
	g_ptr_array_add(subscriptions, table_subscribe(catalog->volumes, on_volume, catalog));
	g_ptr_array_add(subscriptions, table_subscribe(catalog->snapshots, on_snapshot, catalog));
	return subscriptions;
}
