#include "workload/volume_lookup.h"

#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "os/clock.h"

bool volume_is_intended(const struct volume *volume, const struct mount_intent *intent)
{
	return !intent->handle || (text_equal(intent->handle, volume->handle) &&
				   g_str_equal(intent->plugin, volume->spec.plugin));
}

char *workload_volume_key(const struct catalog *catalog, const struct workload_record *workload,
			  const struct mount_intent *intent)
{
	g_autofree char *key = name_join(workload->namespace, intent->name);
	const struct volume *named = catalog_volume(catalog, key);
	if (!intent->handle || (named && volume_is_intended(named, intent)))
		return g_steal_pointer(&key);

	g_autofree char *hash = text_sha256(intent->handle);
	const char *owner =
		catalog_handle_owner(catalog, intent->plugin, hash, catalog->context->node);
	if (owner)
		return g_strdup(owner);
	/* A name that was only read off a directory gives way to the catalog's. */
	return named && intent->adopted_as
		       ? catalog_spare_key(workload->namespace, intent->name, hash)
		       : g_steal_pointer(&key);
}

/* As kubelet makes it. */
static char *inline_handle(const struct workload_record *workload,
			   const struct mount_intent *intent)
{
	g_autofree char *joined = g_strconcat(workload->uid, intent->inline_name, NULL);
	g_autofree char *hash = text_sha256(joined);
	return g_strconcat("csi-", hash, NULL);
}

bool volume_check_owner(const struct volume *volume, const struct workload_record *workload,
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

bool volume_check_finished(const struct volume *volume, const struct workload_record *workload,
			   const struct mount_intent *intent, GError **error)
{
	if (volume->filling && !g_str_equal(volume->holder->uid, workload->uid))
		return error_set(error, ERROR_BUSY, "volume %s, which is still being filled",
				 volume->name);
	return !volume->replaced || g_str_equal(volume->name, intent->name) ||
	       error_set(error, ERROR_CONFLICT,
			 "volume %s was reverted or moved while the workload did not have it; "
			 "release the workload, and acquire it again",
			 intent->name);
}

static struct volume *new_ready(const char *namespace, const char *name,
				const struct volume_spec *spec)
{
	g_autofree char *uid = g_uuid_string_random();
	struct volume *volume = volume_new(namespace, name, uid, spec);
	volume->created_ms = clock_wall_ms();
	volume->state = VOLUME_READY;
	return volume;
}

struct volume *volume_new_inline(const struct catalog *catalog,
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
	    secret_values(catalog, volume_spec_secret(&spec, SECRET_NODE_PUBLISH), &values,
			  error)) {
		volume = new_ready(workload->namespace, intent->name, &spec);
		volume->ephemeral = true;
		volume->host = g_strdup(catalog->context->node);
	}
	strmap_free(spec.secrets);
	return volume ?: error_prefix(error, "volume %s", intent->inline_name);
}

struct volume *volume_new_adopted(const char *key, const struct mount_intent *intent,
				  enum csi_access_mode mode)
{
	g_auto(GStrv) parts = g_strsplit(key, "/", 2);
	struct volume_spec spec = {.plugin = intent->plugin,
				   .handle = intent->handle,
				   .access_mode = mode,
				   .block = intent->block};
	struct volume *volume = new_ready(parts[0], parts[1], &spec);
	volume->adopted = true;
	return volume;
}
