#include "catalog/secret.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/schedule.h"
#include "catalog/snapshot.h"

#define SCHEMA_TYPE struct secret
const struct schema secret_schema = SCHEMA({
	FIELD_MAP("data", data),
	FIELD_END,
});
#undef SCHEMA_TYPE

/* Under its secret's key. Only its revision matters, and since all are alike, none can clash with
 * another when a catalog moves into etcd. */
struct secret_hold {
	char unused;
};

#define SCHEMA_TYPE struct secret_hold
const struct schema secret_hold_schema = SCHEMA({FIELD_END});
#undef SCHEMA_TYPE

bool secret_check(const struct secret *secret, GError **error)
{
	size_t size_bytes = 0;
	g_autofree const char **keys = strmap_keys(secret->data);
	STRV_FOR_EACH(key, keys) {
		/* Not quoted: a bad key is often a value in the wrong place. */
		if (!*key || key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.")])
			return error_set(
				error, ERROR_INVALID,
				"a secret's keys are made of letters, digits, \"-\", \"_\" "
				"and \".\"");
		size_bytes += strlen(key) + strlen(strmap_get(secret->data, key));
	}
	return size_bytes <= SECRET_MAX_BYTES ||
	       error_set(error, ERROR_TOO_LARGE, "the secret is larger than the limit of %d bytes",
			 SECRET_MAX_BYTES);
}

bool secret_values(const struct catalog *catalog, const char *key, GHashTable **values,
		   GError **error)
{
	const struct secret *secret = key ? table_get(catalog->secrets, key) : NULL;
	*values = secret ? secret->data : NULL;
	if (secret || !key)
		return true;
	return catalog_is_current(catalog, error) &&
	       error_set(error, ERROR_NOT_FOUND,
			 "there is no secret %s; make it with `berth secret create`", key);
}

/* Rewriting the secret itself would make its users conflict with each other, count its size against
 * the transaction, and look like a rotation. */
void secret_hold(const struct catalog *catalog, const char *key, struct txn *txn)
{
	txn_guard(txn, catalog->secrets, key);
	txn_put(txn, catalog->secret_holds, key, &(struct secret_hold){0});
}

bool secrets_require(const struct catalog *catalog, GHashTable *keys, struct txn *txn,
		     GError **error)
{
	GHashTable *values;
	HASH_FOR_EACH(char, key, keys) {
		if (!secret_values(catalog, key, &values, error))
			return false;
		secret_hold(catalog, key, txn);
	}
	return true;
}

struct secret_request {
	struct catalog *catalog;
	char *key;
	struct secret *secret;
	secret_user_fn *find_user;
	void *data;
	bool sent;
};

static void secret_request_free(void *data)
{
	struct secret_request *request = data;
	schema_free(&secret_schema, request->secret);
	g_free(request->key);
	g_free(request);
}

static bool write_secret(struct operation *operation, struct secret_request *request)
{
	struct catalog_change *change = catalog_change_new(request->catalog);
	txn_update(change->txn, request->catalog->secrets, request->key, request->secret);
	if (!request->secret)
		txn_update(change->txn, request->catalog->secret_holds, request->key, NULL);
	request->sent = true;
	return catalog_commit(operation, change);
}

static bool advance_put(struct operation *operation, void *data, GError **error)
{
	struct secret_request *request = data;
	return schema_equal(&secret_schema, table_get(request->catalog->secrets, request->key),
			    request->secret) ||
	       write_secret(operation, request);
}

static char *find_volume(const struct catalog *catalog, const char *secret_key)
{
	g_autofree const char **keys = table_keys(catalog->volumes, NULL);
	STRV_FOR_EACH(key, keys)
		HASH_FOR_EACH(char, used, catalog_volume(catalog, key)->spec.secrets)
			if (g_str_equal(used, secret_key))
				return g_strconcat("volume ", key, NULL);
	return NULL;
}

static char *find_snapshot(const struct catalog *catalog, const char *secret_key)
{
	g_autofree const char **keys = table_keys(catalog->snapshots, NULL);
	STRV_FOR_EACH(key, keys) {
		const struct snapshot *snapshot = table_get(catalog->snapshots, key);
		if (text_equal(snapshot->secret, secret_key))
			return g_strconcat("snapshot ", key, NULL);
	}
	return NULL;
}

static char *find_schedule(const struct catalog *catalog, const char *secret_key)
{
	g_autofree const char **keys = table_keys(catalog->schedules, NULL);
	STRV_FOR_EACH(key, keys) {
		const struct schedule *schedule = table_get(catalog->schedules, key);
		if (text_equal(schedule->spec.restic, secret_key))
			return g_strconcat("schedule ", key, NULL);
	}
	return NULL;
}

static bool advance_delete(struct operation *operation, void *data, GError **error)
{
	struct secret_request *request = data;
	if (!table_get(request->catalog->secrets, request->key))
		return request->sent ||
		       error_set(error, ERROR_NOT_FOUND, "there is no secret %s", request->key);

	g_autofree char *user = find_volume(request->catalog, request->key) ?: find_snapshot(request->catalog, request->key)
					?: find_schedule(request->catalog, request->key) ?: request->find_user(request->key, request->data);
	if (user)
		return error_set(error, ERROR_BUSY,
				 "secret %s is still needed by %s; to change it, create it again",
				 request->key, user);
	return write_secret(operation, request);
}

static const struct operation_type put_type = {.advance = advance_put, .free = secret_request_free};
static const struct operation_type delete_type = {.advance = advance_delete,
						  .free = secret_request_free};

struct operation *secret_put(struct catalog *catalog, const char *key, const struct secret *secret,
			     int64_t deadline_ms)
{
	struct secret_request request = {catalog, g_strdup(key),
					 schema_copy(&secret_schema, secret)};
	return catalog_operation(catalog, "secret", key, deadline_ms, &put_type,
				 g_memdup2(&request, sizeof(request)));
}

struct operation *secret_delete(struct catalog *catalog, const char *key, secret_user_fn *find_user,
				void *data, int64_t deadline_ms)
{
	struct secret_request request = {catalog, g_strdup(key), NULL, find_user, data};
	return catalog_operation(catalog, "secret", key, deadline_ms, &delete_type,
				 g_memdup2(&request, sizeof(request)));
}
