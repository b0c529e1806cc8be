/* Deleting and deregistering a volume. */
#include "volume/request.h"

#include "base/each.h"
#include "base/error.h"
#include "volume/origin.h"

struct removal {
	const struct volume_desk *desk;
	char *key;
	enum volume_removal how;
	char *uid;  /* of the volume that was there at first */
	bool begun; /* it has been seen being deleted, or we have asked for that */
};

static void removal_free(void *data)
{
	struct removal *removal = data;
	g_free(removal->uid);
	g_free(removal->key);
	g_free(removal);
}

static bool wait_for_claims(struct operation *operation, const struct removal *removal,
			    const struct volume *volume, GError **error)
{
	const struct volume_desk *desk = removal->desk;
	g_autofree char *holders = volume_describe_claims(volume);
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		if (claim->state == CLAIM_TAKEN && !desk->claim_is_ending(claim, desk->data))
			return error_set(error, ERROR_BUSY, "volume %s is in use by %s",
					 volume->name, holders);
	return operation_wait(operation, "the last claims to go: %s; `berth status` says more",
			      holders);
}

static bool begin_deleting(struct operation *operation, struct removal *removal,
			   const struct volume *volume)
{
	g_autoptr(volume_record) deleting = volume_copy(volume);
	deleting->state = VOLUME_DELETING;
	schema_clear(&trouble_schema, &deleting->trouble);
	struct catalog_change *change = catalog_change_new(removal->desk->catalog);
	struct custody custody;
	if (deleting->custody.term == 0 && catalog_change_as_leader(change, volume, &custody))
		schema_assign(&custody_schema, &deleting->custody, &custody);
	catalog_change_volume(change, removal->key, deleting);
	return operation_commit(operation, change);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct removal *removal = data;
	const struct volume_desk *desk = removal->desk;
	if (!removal->uid) {
		const struct volume *first =
			catalog_find_volume(desk->catalog, removal->key, error);
		if (!first)
			return false;
		removal->uid = g_strdup(first->uid);
	}
	const struct volume *volume = catalog_volume(desk->catalog, removal->key);
	if (!volume || !g_str_equal(volume->uid, removal->uid))
		return true;

	bool unconfirmed = volume->state == VOLUME_VALIDATING || volume->state == VOLUME_FAILED;
	bool retained = removal->how == VOLUME_DELETE && volume->state == VOLUME_READY &&
			!volume->registered && volume->spec.reclaim_policy == RECLAIM_RETAIN;
	bool only_forget = removal->how == VOLUME_DEREGISTER || retained || volume->absent ||
			   (volume->registered && unconfirmed);
	if (volume->registered && removal->how == VOLUME_DELETE && !only_forget)
		return error_set(error, ERROR_CONFLICT,
				 "volume %s was registered, not created by berth. To forget it use "
				 "`berth volume deregister`; to destroy its data add --force",
				 volume->name);
	if (schema_list_length(volume->claims) > 0)
		return wait_for_claims(operation, removal, volume, error);
	if (retained && !operation_result(operation)->hint)
		operation_result(operation)->hint =
			g_strdup_printf("its data is retained: plugin %s knows it as %s",
					volume->spec.plugin, volume->handle);
	if (only_forget)
		return volume_desk_write(desk, operation, removal->key, NULL);

	removal->begun = removal->begun || volume->state == VOLUME_DELETING ||
			 operation_result(operation)->changed;
	if (removal->begun && volume->trouble.refused)
		return volume_refusal(volume, "to delete volume", error);
	if (volume->state == VOLUME_DELETING)
		return volume_desk_wait(desk, operation, removal->key);
	return volume_check_not_a_source(desk->catalog, volume, error) &&
	       begin_deleting(operation, removal, volume);
}

struct operation *volume_remove(const struct volume_desk *desk, const char *key,
				enum volume_removal how, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = removal_free};
	struct removal removal = {desk, g_strdup(key), how};
	return operation_start(desk->catalog, "volume", key, deadline_ms, &type,
			       g_memdup2(&removal, sizeof(removal)));
}
