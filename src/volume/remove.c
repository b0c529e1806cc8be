/* Deleting and deregistering a volume. */
#include "volume/service.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "catalog/claim_plan.h"
#include "volume/origin.h"

struct removal {
	const struct volume_service *service;
	char *key;
	enum volume_removal how;
	char *uid;  /* of the volume that is meant */
	bool found; /* that volume has been seen */
	bool begun; /* it has been seen being deleted, or we have asked for that */
	int64_t engines_asked_us;
	struct subscription *snapshots;
};

static void removal_free(void *data)
{
	struct removal *removal = data;
	subscription_free(removal->snapshots);
	g_free(removal->uid);
	g_free(removal->key);
	g_free(removal);
}

static void on_snapshot(const char *key, const void *change, void *data)
{
	const struct removal *removal = data;
	operations_notify(removal->service->catalog->context, "volume", removal->key);
}

static bool wait_for_claims(struct operation *operation, const struct removal *removal,
			    const struct volume *volume, GError **error)
{
	const struct volume_service *service = removal->service;
	g_autofree char *holders = volume_describe_claims(volume);
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN && !service->claim_is_ending(claim, service->data))
			return error_set(error, ERROR_BUSY, "volume %s is in use by %s",
					 volume->name, holders);
	return operation_wait(operation, "the last claims to go: %s; `berth status` says more",
			      holders);
}

static bool is_only_owed_detaches(const struct volume *volume)
{
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (!claim_is_owed_detach(claim))
			return false;
	return true;
}

static bool begin_deleting(struct operation *operation, struct removal *removal,
			   const struct volume *volume)
{
	g_autoptr(volume_record) deleting = volume_copy(volume);
	deleting->state = VOLUME_DELETING;
	schema_clear(&last_failure_schema, &deleting->last_failure);
	struct catalog_change *change = catalog_change_new(removal->service->catalog);
	struct leader_term leader_term;
	if (deleting->leader_term.term == 0 &&
	    catalog_change_as_leader(change, volume_leader_scope(volume), &leader_term))
		schema_assign(&leader_term_schema, &deleting->leader_term, &leader_term);
	catalog_change_volume(change, removal->key, deleting);
	return catalog_commit(operation, change);
}

/* A volume that is being deleted is first marked as failed. If it simply went, the events and any
 * command that waits for it would say that it was deleted. */
static bool forget(struct operation *operation, const struct removal *removal,
		   const struct volume *volume)
{
	if (volume->state != VOLUME_DELETING || volume->absent)
		return volume_service_write(removal->service, operation, removal->key, NULL);

	g_autoptr(volume_record) failed = volume_copy(volume);
	failed->state = VOLUME_FAILED;
	failed->absent = true;
	return volume_service_write(removal->service, operation, removal->key, failed);
}

static bool destroy(struct operation *operation, struct removal *removal,
		    const struct volume *volume, GError **error)
{
	const struct volume_service *service = removal->service;
	removal->begun = removal->begun || operation_result(operation)->changed ||
			 (volume->state == VOLUME_DELETING && !volume->last_failure.refused);
	if (removal->begun && volume->last_failure.refused)
		return volume_refusal(volume, "to delete volume", error);
	if (volume->state == VOLUME_DELETING && removal->begun && volume->handle)
		return volume_service_wait(service, operation, removal->key);
	if (volume->state == VOLUME_DELETING && removal->begun) {
		g_autofree char *step = volume_watcher_describe(service->watcher, removal->key);
		g_autofree char *advice =
			describe_leftover("volume", volume->csi_name, volume->uid);
		g_autofree char *text = g_strdup_printf("%s; %s", step ?: "the plugin", advice);
		return operation_follow(operation, text);
	}

	if (volume->handle && !volume_check_own_driver(service, volume, error))
		return false;
	if (volume_check_not_a_source(service->catalog, volume, error))
		return begin_deleting(operation, removal, volume);
	if (error_is(*error, ERROR_UNAVAILABLE)) {
		operation_wait(operation, "%s", (*error)->message);
		g_clear_error(error);
		if (!removal->snapshots)
			removal->snapshots =
				table_subscribe(service->catalog->snapshots, on_snapshot, removal);
	}
	return false;
}

static bool find_first(struct removal *removal, GError **error)
{
	const struct volume *first =
		catalog_find_volume(removal->service->catalog, removal->key, error);
	if (!first)
		return false;
	if (removal->uid && !g_str_equal(removal->uid, first->uid))
		return error_set(error, ERROR_CONFLICT,
				 "volume %s is not the one with the UID %s, and was left alone",
				 first->name, removal->uid);
	removal->uid = removal->uid ?: g_strdup(first->uid);
	removal->found = true;
	return true;
}

/* A volume that has left its key is gone, unless it was moved aside for a new one. */
static bool check_gone(const struct removal *removal, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(removal->key, "/", 2);
	g_autofree char *name = leftover_name(parts[1], removal->uid);
	g_autofree char *key = name_join(parts[0], name);
	return !catalog_volume(removal->service->catalog, key) ||
	       error_set(
		       error, ERROR_CONFLICT,
		       "volume %s is not deleted yet, and goes on as %s since its name was needed",
		       parts[1], name);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct removal *removal = data;
	if (!removal->found && !find_first(removal, error))
		return false;
	const struct volume *volume = catalog_volume(removal->service->catalog, removal->key);
	if (!volume || !g_str_equal(volume->uid, removal->uid))
		return check_gone(removal, error);
	if (removal->begun && volume->state == VOLUME_FAILED)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s was deregistered before it could be deleted",
				 volume->name);

	/* One that never became ready has nothing to protect, and could not be modified. */
	if (volume->state == VOLUME_READY && !volume_check_unprotected(volume, error))
		return false;

	bool unconfirmed = volume->state == VOLUME_VALIDATING || volume->state == VOLUME_FAILED;
	bool retained = removal->how == VOLUME_DELETE && volume->state == VOLUME_READY &&
			!volume->registered && volume->spec.reclaim_policy == RECLAIM_RETAIN;
	bool only_forget = removal->how == VOLUME_DEREGISTER || retained || volume->absent ||
			   (volume->registered && unconfirmed);
	if (!only_forget && handle_is_host_path(volume->handle) &&
	    registry_has_driver(removal->service->registry, volume->spec.plugin, LOCAL_PLUGIN_NAME))
		return error_set(
			error, ERROR_CONFLICT,
			"volume %s is a path of the host, which berth never deletes. To forget it "
			"use `berth volume deregister`",
			volume->name);
	if (volume->registered && removal->how == VOLUME_DELETE && !only_forget)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s was registered, not created by berth. To forget it use "
				 "`berth volume deregister`; to destroy its data add --force",
				 volume->name);
	g_autoptr(GError) unknown_use = NULL;
	if (!catalog_check_claims_known(removal->service->catalog, volume, &unknown_use))
		return operation_wait(operation, "%s", unknown_use->message);
	/* To deregister is to write off whatever is owed. */
	if (schema_list_length(volume->claims) > 0 &&
	    !(removal->how == VOLUME_DEREGISTER && is_only_owed_detaches(volume)))
		return wait_for_claims(operation, removal, volume, error);
	const struct volume_service *service = removal->service;
	if (removal->how == VOLUME_DELETE && !only_forget && volume->state == VOLUME_READY &&
	    !service->check_no_container(removal->key, &removal->engines_asked_us, service->data,
					 error))
		return operation_wait(operation, "the container engines to list their containers");
	if (retained && !operation_result(operation)->hint)
		operation_result(operation)->hint =
			g_strdup_printf("its data is retained: plugin %s knows it as %s",
					volume->spec.plugin, volume->handle);
	return only_forget ? forget(operation, removal, volume)
			   : destroy(operation, removal, volume, error);
}

struct operation *volume_remove(const struct volume_service *service, const char *key,
				const char *uid, enum volume_removal how, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = removal_free};
	struct removal removal = {service, g_strdup(key), how, g_strdup(uid)};
	return catalog_operation(service->catalog, "volume", key, deadline_ms, &type,
				 g_memdup2(&removal, sizeof(removal)));
}
